package sim

import (
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fakecluster"
)

// failNode takes one node down, in one of four ways. It spares a control plane that could not recover without a restore.
func (q *sequence) failNode() {
	var (
		victim *fakecluster.Server
		lone   bool
	)
	q.site.change(func() {
		world := q.site.world
		etcd, swarm := world.Etcd.Quorum(), world.Swarm.Quorum()
		controlPlane := slices.DeleteFunc(slices.Clone(world.Servers), func(s *fakecluster.Server) bool { return !s.IsControlPlane() })
		spare := len(controlPlane) == etcd.Up && etcd.Up >= 3 && (!q.file.swarm || swarm.Up == etcd.Up)
		if victim = pick(q.random, world.Servers...); victim.IsControlPlane() && !spare {
			if lone = len(controlPlane) == 1; !lone {
				victim = nil
			}
		}
	})
	if victim == nil {
		return
	}
	q.nodeIsDown = true
	switch way := q.random.IntN(4); {
	case way == 0:
		q.note("%s loses power", victim.Hostname)
		q.site.change(victim.PowerOff)
	case way == 1 || lone:
		unit := pick(q.random, victim.Services()...)
		if victim.IsControlPlane() && q.random.IntN(2) == 0 {
			unit = fakecluster.EtcdUnit
		}
		q.note("%s crashes on %s", unit, victim.Hostname)
		q.site.change(func() { victim.Systemd.Crash(unit) })
	case way == 2:
		q.note("the disk of %s breaks", victim.Hostname)
		q.site.change(func() { breakDisk(victim) })
	default:
		q.deleteServer(victim)
	}
}

func breakDisk(s *fakecluster.Server) {
	s.Broken = true
	for _, unit := range s.Services() {
		s.Systemd.Crash(unit)
	}
}

func (q *sequence) deleteServer(s *fakecluster.Server) {
	q.note("someone deletes the server %s", s.Hostname)
	q.must(q.site.deleteInCloud("servers", s.ID))
}

// deleteBrokenControlPlane gives up the servers on which a restore cannot finish, so that it creates new ones.
func (q *sequence) deleteBrokenControlPlane() {
	for _, s := range q.servers(func(s *fakecluster.Server) bool { return s.IsControlPlane() && s.Broken }) {
		q.deleteServer(s)
	}
}

// deleteBrokenNewServers gives up the servers that broke before their join was finished, so that kcl creates them again.
func (q *sequence) deleteBrokenNewServers() {
	stores, err := q.site.home.List(clusterName)
	q.must(err)
	for _, s := range q.servers(func(s *fakecluster.Server) bool { return s.Broken }) {
		if member := stores[0].Cluster().Nodes().Find(strings.TrimPrefix(s.Hostname, clusterName+"-")); member != nil && member.Stage == state.Joining {
			q.deleteServer(s)
		}
	}
}

func (q *sequence) servers(match func(*fakecluster.Server) bool) []*fakecluster.Server {
	q.site.world.Lock()
	defer q.site.world.Unlock()
	return slices.DeleteFunc(slices.Clone(q.site.world.Servers), func(s *fakecluster.Server) bool { return !match(s) })
}

// loseControlPlane deletes most or all of the control plane's servers, so that only a restore helps.
func (q *sequence) loseControlPlane() {
	servers := q.servers((*fakecluster.Server).IsControlPlane)
	q.random.Shuffle(len(servers), func(i, j int) { servers[i], servers[j] = servers[j], servers[i] })
	for _, s := range servers[:pick(q.random, len(servers)/2+1, len(servers))] {
		q.deleteServer(s)
	}
}

// drift changes something that kcl manages, and that leaves every node in service.
func (q *sequence) drift() {
	world := q.site.world
	q.hasDrift = true
	switch kind := q.random.IntN(4); {
	case kind == 0:
		rules := slices.DeleteFunc(q.site.cloud.Resources(), func(r api.Resource) bool {
			return r.Kind != "security_group_rule" || slices.Contains(q.resourcesBefore, r)
		})
		rule := pick(q.random, rules...)
		q.note("someone deletes a security group rule (%s)", rule.Name)
		q.must(q.site.deleteInCloud("security-group-rules", rule.ID))
	case kind == 1 && !q.file.swarm:
		object := pick(q.random, "deployments/coredns", "daemonsets/kube-proxy", "deployments/metrics-server")
		q.note("someone deletes %s", object)
		q.site.change(func() { world.Kubernetes.DeleteObject("/apis/apps/v1/namespaces/kube-system/" + object) })
	default:
		// To put most of these back, kcl has to restart a service.
		files := []string{"/etc/kcl/hosts", "/etc/sysconfig/flanneld", "/etc/etcd/etcd.env", "/etc/kcl/host.env", "/etc/kcl/proxy.env", "/etc/kcl/keepalived.env"}
		q.editOnEveryNode(pick(q.random, files...))
	}
}

func (q *sequence) editOnEveryNode(file string) {
	q.note("someone edits %s on every node", file)
	q.site.change(func() {
		for _, s := range q.site.world.Servers {
			if s.Disk.Has(file) {
				s.Disk.Write(file, 0o644, s.Disk.Read(file)+"# edited\n")
			}
		}
	})
}

// failWorkerSoon makes a worker's disk break while a command runs. It does so between two moments at which kcl acts,
// because no check can see a failure that comes at the very moment of the action.
func (q *sequence) failWorkerSoon(name string) {
	world := q.site.world
	time.AfterFunc(time.Nanosecond, func() {
		q.site.change(func() {
			if s := world.Find(func(s *fakecluster.Server) bool { return strings.HasSuffix(s.Hostname, name) }); s != nil && !s.IsControlPlane() {
				q.note("  the disk of %s breaks", s.Hostname)
				q.nodeIsDown = true
				breakDisk(s)
			}
		})
	})
}
