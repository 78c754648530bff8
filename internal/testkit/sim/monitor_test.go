package sim

import (
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fakecluster"
)

// monitor checks the safety invariants after every change to a server, to the cluster or to the cloud.
// It reads the world and the plan, and never kcl's state. The world's lock guards it.
type monitor struct {
	*history
	world *fakecluster.World
	home  state.Home
	// run is nil while no command runs.
	run *watchedRun
	// meddling is set while the simulator itself changes the world.
	meddling bool

	// These hold what the last change left.
	quorums map[string]fakecluster.Quorum
	out     map[string]bool
	drained map[string]bool
	up      map[string]bool
	// served names the nodes that were Ready between two commands. Any other node is still being added.
	served map[string]bool
	// rotatedCA is set from the first rotation of the CAs on. Until then there is only one of each to trust.
	rotatedCA bool
	// hasAgent is set once an agent has started. It may work while a command waits for the lock.
	hasAgent bool
	// watch, if set, is a test's own check after each change.
	watch func()
}

// watchedRun is what the monitor knows of one command.
type watchedRun struct {
	// plan is nil until the user has confirmed it.
	plan *plan.Plan
	// unlocked is set just before the command frees the cluster's lock.
	unlocked       bool
	dryRun         bool
	maxUnavailable int
	// surge is the number of workers that --max-surge allows beyond the pool's size.
	surge int
	// file is the cluster's file when the command began, and cordoned names the nodes that were cordoned then.
	file     clusterFile
	cordoned map[string]bool
	// lostSnapshot names the safety snapshot if a node failure had destroyed it before the command began.
	lostSnapshot string
	// changes counts the run's changes. When it reaches a key of at, that function is called.
	changes int
	at      map[int]func()
}

func (m *monitor) is(operations ...string) bool {
	return m.run != nil && m.run.plan != nil && slices.Contains(operations, m.run.plan.Operation)
}

// holdsLock reports whether a person's command is certain to hold the cluster's lock.
func (m *monitor) holdsLock() bool { return m.run != nil && m.run.plan != nil && !m.run.unlocked }

// commandActs reports whether the changes that happen now are those of a person's command.
func (m *monitor) commandActs() bool { return m.holdsLock() || m.run != nil && !m.hasAgent }

func (m *monitor) unlock() {
	m.world.Lock()
	defer m.world.Unlock()
	m.run.unlocked = true
}

func (m *monitor) begin(run *watchedRun) {
	m.world.Lock()
	defer m.world.Unlock()
	if m.run = run; m.served == nil {
		m.served = map[string]bool{}
	}
	run.cordoned = map[string]bool{}
	for _, n := range m.world.Nodes() {
		m.served[n.Name], run.cordoned[n.Name] = m.served[n.Name] || n.Ready, n.Cordoned
	}
	if !m.hasCopy(m.world.SafetySnapshot, nil) {
		run.lostSnapshot = m.world.SafetySnapshot
	}
}

func (m *monitor) confirm(confirmed plan.Plan) {
	m.world.Lock()
	defer m.world.Unlock()
	m.run.plan = &confirmed
}

func (m *monitor) end() {
	m.world.Lock()
	defer m.world.Unlock()
	if newest := m.world.SafetySnapshot; newest != m.run.lostSnapshot && !m.is(plan.Delete) && !m.hasCopy(newest, nil) {
		m.violation("no copy of the safety snapshot %s is left", newest)
	}
	m.run = nil
}

// Unsupported implements fakecluster.Observer.
func (m *monitor) Unsupported(what string) { m.violation("the fakes do not support %s", what) }

// Changed implements fakecluster.Observer.
func (m *monitor) Changed() {
	byKcl := m.commandActs() && !m.meddling && !m.is(plan.Create, plan.Delete, plan.Restore, plan.Stop, plan.Start)
	m.checkPowerOrder()
	m.checkTrust()
	m.checkQuorums(byKcl)
	m.checkAvailability(byKcl)
	for _, s := range m.world.Servers {
		if peers, _ := s.KeepalivedPeers(); slices.Contains(peers, s.Address) {
			m.violation("keepalived on %s has itself as a peer", s.Hostname)
		}
		if secret := m.world.Kubernetes.UnreadableSecret(s); secret != "" {
			m.violation("the API server on %s lacks the key of the Secret %s", s.Hostname, secret)
		}
	}
	if m.watch != nil {
		m.watch()
	}
	m.count("a server")
}

// checkPowerOrder lets no worker run without the whole control plane, while a cluster is stopped or started.
func (m *monitor) checkPowerOrder() {
	off := m.world.Find(func(s *fakecluster.Server) bool { return s.IsControlPlane() && !s.Powered() })
	on := m.world.Find(func(s *fakecluster.Server) bool { return !s.IsControlPlane() && s.Powered() && s.BootID() != "" })
	if m.is(plan.Stop, plan.Start) && off != nil && on != nil {
		m.violation("the worker %s is on while %s is off", on.Hostname, off.Hostname)
	}
}

func (m *monitor) checkTrust() {
	if m.rotatedCA = m.rotatedCA || m.is("rotate ca"); m.rotatedCA {
		if refusal := m.world.Distrust(); refusal != "" {
			m.violation("%s", refusal)
		}
	}
}

func (m *monitor) count(changed string) {
	if m.run == nil || m.meddling {
		return
	}
	if m.run.dryRun {
		m.violation("a dry run has changed %s", changed)
	}
	if m.run.changes++; m.run.at[m.run.changes] != nil {
		m.run.at[m.run.changes]()
	}
}

// checkQuorums allows for the restart of one of fewer than three voters, which nothing can make safe.
func (m *monitor) checkQuorums(byKcl bool) {
	now := map[string]fakecluster.Quorum{"etcd": m.world.Etcd.Quorum(), "the swarm": m.world.Swarm.Quorum()}
	for name, q := range now {
		before := m.quorums[name]
		unavoidable := q.Voters == before.Voters && q.Up == q.Voters-1 && (q.Voters == 1 || q.Voters == 2 && name == "the swarm")
		if byKcl && before.Holds() && !q.Holds() && !unavoidable {
			m.violation("%s has lost its quorum: %d of its %d voters are up", name, q.Up, q.Voters)
		}
	}
	m.quorums = now
}

// checkAvailability judges each node that has just been taken out of service, by a drain or by a restart.
func (m *monitor) checkAvailability(byKcl bool) {
	nodes := slices.DeleteFunc(m.world.Nodes(), func(n fakecluster.Node) bool { return !m.served[n.Name] })
	out, drained := map[string]bool{}, map[string]bool{}
	for _, n := range nodes {
		drained[n.Name] = n.Cordoned
		// A node that was down already loses nothing by a restart, or by a drain.
		wasUp := m.out[n.Name] || n.Ready || m.up[n.Name]
		out[n.Name] = wasUp && n.Server != nil && (n.Cordoned && n.Server.Up() || n.Server.Interrupted())
	}
	for _, n := range nodes {
		// A node that was cordoned while it was down is not taken out of service by coming back.
		if byKcl && out[n.Name] && !m.out[n.Name] && !m.drained[n.Name] {
			m.checkBudget(n, nodes, out)
		}
		if byKcl && n.Ready && n.Cordoned && !m.drained[n.Name] {
			m.checkOthersAreUp(n, nodes)
		}
	}
	m.out, m.drained, m.up = out, drained, map[string]bool{}
	for _, n := range nodes {
		m.up[n.Name] = n.Server != nil && n.Server.Up()
	}
}

// allowed is how many nodes of that node's role may be unavailable at once.
func (m *monitor) allowed(n fakecluster.Node) int {
	if n.ControlPlane {
		return 1
	}
	return m.run.maxUnavailable
}

// checkBudget counts the nodes that are out of service. A repair leaves another command's removals alone, so it may find a node drained
// that the cluster has no need for. Such a node does not count.
func (m *monitor) checkBudget(n fakecluster.Node, nodes []fakecluster.Node, out map[string]bool) {
	sameRole := func(other fakecluster.Node) bool { return other.ControlPlane == n.ControlPlane }
	surplus := map[bool]int{true: -m.run.file.controlPlane, false: -m.run.file.workers}[n.ControlPlane]
	for _, other := range m.world.Nodes() {
		if sameRole(other) {
			surplus++
		}
	}
	var names []string
	for _, other := range nodes {
		switch {
		case !out[other.Name] || !sameRole(other):
		case m.is(plan.Repair) && m.run.cordoned[other.Name] && other.Cordoned && surplus > 0:
			surplus--
		default:
			names = append(names, other.Name)
		}
	}
	// A surge may take out as many workers as it has added, since the pool is then still at its full size.
	covered := !n.ControlPlane && len(names) <= m.run.surge && workersInService(m.world) >= m.run.file.workers
	if len(names) > m.allowed(n) && !covered {
		m.violation("%s is taken out of service, so %s are out at once; %d may be", n.Name, strings.Join(names, " and "), m.allowed(n))
	}
}

func workersInService(world *fakecluster.World) (count int) {
	for _, n := range world.Nodes() {
		if !n.ControlPlane && n.Ready && !n.Cordoned {
			count++
		}
	}
	return count
}

// checkOthersAreUp lets no healthy node be drained while another of its role is down.
func (m *monitor) checkOthersAreUp(n fakecluster.Node, nodes []fakecluster.Node) {
	var down []string
	for _, other := range nodes {
		isDown := other.Server == nil || !other.Server.Up() && !other.Server.Restarting()
		if isDown && other.ControlPlane == n.ControlPlane {
			down = append(down, other.Name)
		}
	}
	if len(down) > 0 {
		m.violation("the healthy %s is drained while %s is down", n.Name, strings.Join(down, " and "))
	}
}

// Destroying implements fakecluster.Observer.
func (m *monitor) Destroying(s *fakecluster.Server, what fakecluster.Loss) {
	if !m.commandActs() || m.is(plan.Delete) {
		return
	}
	if !m.planned(s, what) {
		m.violation("the %s of %s is destroyed, which the confirmed plan does not say", what, s.Hostname)
	}
	if what != fakecluster.LossOfDisk {
		return
	}
	for _, n := range m.world.Nodes() {
		if n.Server == s && n.Ready && (!n.Cordoned || n.Pods > 0) {
			m.violation("%s is deleted while it is Ready and not drained (cordoned: %t, pods: %d)", n.Name, n.Cordoned, n.Pods)
		}
	}
	if newest := m.world.SafetySnapshot; s.BootID() != "" && slices.Contains(s.Snapshots(), newest) && !m.hasCopy(newest, s) {
		m.violation("the only copy of the safety snapshot %s is deleted with %s", newest, s.Hostname)
	}
}

func (m *monitor) planned(s *fakecluster.Server, what fakecluster.Loss) bool {
	name := strings.TrimPrefix(s.Hostname, clusterName+"-")
	switch confirmed := m.run.plan; {
	case confirmed == nil:
		return false
	case what == fakecluster.LossOfData:
		return confirmed.Operation == plan.Restore
	default:
		return slices.ContainsFunc(confirmed.DestructiveChanges(), func(c plan.Change) bool { return c.Subject == name })
	}
}

// hasCopy looks on the other servers, and on the user's machine.
func (m *monitor) hasCopy(name string, except *fakecluster.Server) bool {
	if name == "" {
		return false
	}
	found := m.world.Find(func(s *fakecluster.Server) bool { return s != except && slices.Contains(s.Snapshots(), name) }) != nil
	// A kill may just have moved the state to a directory next to it.
	_ = filepath.WalkDir(filepath.Dir(string(m.home)), func(path string, _ fs.DirEntry, _ error) error { // It returns no error.
		found = found || filepath.Base(path) == name+".sealed"
		return nil
	})
	return found
}

// cloudChanged is told of each request that may change the cloud.
func (m *monitor) cloudChanged(request *http.Request) {
	kept := []string{"networks", "subnets", "routers"}
	if m.run != nil && (m.run.plan == nil || !strings.Contains(fmt.Sprint(m.run.plan.DestructiveChanges()), "volume")) {
		kept = append(kept, "volumes")
	}
	if request.Method == http.MethodDelete && m.run != nil && !m.is(plan.Delete) && slices.Contains(kept, filepath.Base(filepath.Dir(request.URL.Path))) {
		m.violation("DELETE %s is not part of any plan but that of a delete", request.URL.Path)
	}
	m.count(request.Method + " " + request.URL.Path)
}
