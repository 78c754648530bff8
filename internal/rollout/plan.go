package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Verb is what a move does.
type Verb string

const (
	Add     Verb = "add"
	Remove  Verb = "remove"
	Update  Verb = "update"
	Publish Verb = "publish"
)

// Action is one stage on the way from the nodes that a cluster has to those that its file asks for.
type Action struct {
	Verb Verb
	// Members are of one pool, unless they are workers that join or leave for good.
	Members []state.Member
	// Replaces is set for the two halves of a replacement.
	Replaces bool
}

func (m Action) Names() (names []string) {
	for _, member := range m.Members {
		names = append(names, member.Name)
	}
	return names
}

func (m Action) ControlPlane() bool { return len(m.Members) > 0 && m.Members[0].ControlPlane() }

// Desired are all that decides the moves, beside the roster.
type Desired struct {
	File    *spec.Cluster
	Choices state.Choices
	// Picked nodes must go, and ailing ones are down.
	Picked []string
	Down   map[string]NodeFault
	// RepairOnly limits the moves to the nodes that are picked, missing or out of service. No healthy node is drained or removed.
	RepairOnly bool
	// MaxUnavailable is the number of workers that may be out of service at once.
	MaxUnavailable int
	// Surge makes a new node before the one that it replaces goes.
	Surge bool
	// GroupSize is the most that a server group takes, or 0 if there is no limit to keep to.
	GroupSize int
}

// Plan plays the moves on a copy of the roster as it chooses them. The same wishes
// give the rest of the same moves from any roster on the way, which is how an operation resumes.
type Plan struct {
	Desired
	// Inventory is as the moves so far leave it, and seen has every member that it ever had.
	Inventory  *state.Roster
	AllMembers []state.Member
	Pools      map[string]spec.Pool
	Software   string
	// Removed holds the members that have no place in their pool.
	Removed map[string]bool
	Actions []Action
}

func NewPlan(roster *state.Roster, w Desired) *Plan {
	r := &Plan{Desired: w, Inventory: roster.Clone(), AllMembers: slices.Clone(roster.Members), Pools: map[string]spec.Pool{}, Removed: map[string]bool{}}
	for _, pool := range w.File.Pools() {
		r.Pools[pool.Name] = pool
	}
	r.Software = r.Inventory.KeepSoftware(w.File.Software())
	if w.RepairOnly {
		r.repairOnly()
		return r
	}
	r.sortOut()

	r.finishAndClear()
	r.fill(r.Pools[spec.ControlPlanePool])
	if !r.Surge {
		r.shrinkWorkers()
	}
	r.growWorkers()

	// Of two voters neither can be restarted.
	_, going := r.split(spec.ControlPlanePool)
	r.InBatches(Remove, going[:max(-r.short(r.Pools[spec.ControlPlanePool]), 0)])
	r.updateAll(true)
	r.replaceAll(r.Pools[spec.ControlPlanePool])
	if r.Inventory.Published != r.Software {
		r.Inventory.Published, r.Actions = r.Software, append(r.Actions, Action{Verb: Publish})
	}

	r.shrinkWorkers()
	r.updateAll(false)
	for _, pool := range w.File.Pools()[1:] {
		r.replaceAll(pool)
	}
	return r
}

// repairOnly removes the picked nodes and those that were given up before, fills the pools, and returns to service
// the nodes that another operation left half done. That operation's removals and further updates are left to it.
func (r *Plan) repairOnly() {
	for _, m := range r.AllMembers {
		if r.Removed[m.Name] = m.Abandoned || slices.Contains(r.Picked, m.Name); m.Stage == state.Leaving && !r.Removed[m.Name] {
			r.Inventory.Remove(m.Name)
		}
	}
	r.finishAndClear()
	r.InBatches(Update, r.where(func(m state.Member) bool { return m.Stage == state.Updating && !r.Down[m.Name].Skipped }))
	r.fill(r.Pools[spec.ControlPlanePool])
	r.growWorkers()
}

// Drained names the nodes that the moves update or remove.
func (r *Plan) Drained() (names []string) {
	for _, m := range r.Actions {
		if m.Verb != Add {
			names = append(names, m.Names()...)
		}
	}
	return names
}

// Added lists the members that the moves add, or finish adding.
func (r *Plan) Added() (members []state.Member) {
	for _, m := range r.Actions {
		if m.Verb == Add {
			members = append(members, m.Members...)
		}
	}
	return members
}

func (r *Plan) where(keep func(state.Member) bool) []state.Member {
	return slices.DeleteFunc(slices.Clone(r.Inventory.Members), func(m state.Member) bool { return !keep(m) })
}

// split returns a pool's members that stay, and those that go.
func (r *Plan) split(pool string) (staying, going []state.Member) {
	for _, m := range r.Inventory.Members {
		switch {
		case m.Pool != pool:
		case r.Removed[m.Name]:
			going = append(going, m)
		default:
			staying = append(staying, m)
		}
	}
	return staying, going
}

func (r *Plan) outdated(m state.Member) bool {
	pool := r.Pools[m.Pool]
	return pool.Count > 0 && (!r.Inventory.Builds[m.Build].Same(r.Choices.BuildOf(pool)) || len(pool.Zones) > 0 && !slices.Contains(pool.Zones, m.Zone))
}

// sortOut decides who goes. Of a pool that has too many, that is who is of least use, and then the newest.
func (r *Plan) sortOut() {
	for _, m := range r.Inventory.Members {
		r.Removed[m.Name] = r.Pools[m.Pool].Count == 0 || m.Stage == state.Leaving || slices.Contains(r.Picked, m.Name) || r.outdated(m)
	}
	use := func(m state.Member) int {
		_, ails := r.Down[m.Name]
		return slices.Index([]bool{m.Stage == state.Joining, m.Picked, ails, true}, true)
	}
	for name, pool := range r.Pools {
		staying, _ := r.split(name)
		slices.Reverse(staying)
		slices.SortStableFunc(staying, func(a, b state.Member) int { return cmp.Compare(use(a), use(b)) })
		for _, m := range staying[:max(len(staying)-pool.Count, 0)] {
			r.Removed[m.Name] = true
		}
	}
}

// finishAndClear ends what an earlier run began, and first removes the nodes that go and
// serve nobody: etcd takes no new member while one is down.
func (r *Plan) finishAndClear() {
	r.InBatches(Remove, r.where(func(m state.Member) bool { return m.Stage == state.Leaving }))
	for _, m := range r.where(func(m state.Member) bool { return r.Removed[m.Name] }) {
		_, ails := r.Down[m.Name]
		voters := r.where(func(m state.Member) bool { return m.ControlPlane() && m.Stage != state.Joining })
		if m.Stage == state.Joining || ails && (!m.ControlPlane() || len(voters) > 1) {
			r.do(Action{Verb: Remove, Members: []state.Member{m}})
		}
	}
	for _, controlPlane := range []bool{true, false} {
		joining := r.where(func(m state.Member) bool { return m.Stage == state.Joining && m.ControlPlane() == controlPlane })
		for i, m := range joining {
			// What kept it from joining may be what the file has mended since.
			joining[i].Software = r.softwareFor(m.ControlPlane())
		}
		r.do(Action{Verb: Add, Members: joining})
	}
}

// short is how many nodes a pool lacks, even if all that go are replaced.
func (r *Plan) short(pool spec.Pool) int {
	staying, going := r.split(pool.Name)
	return pool.Count - len(staying) - len(going)
}

func (r *Plan) fill(controlPlane spec.Pool) {
	for range r.short(controlPlane) {
		r.do(Action{Verb: Add, Members: r.recruit(controlPlane, 1)})
	}
}

func (r *Plan) growWorkers() {
	var recruits []state.Member
	for _, pool := range r.File.Pools()[1:] {
		recruits = append(recruits, r.recruit(pool, r.short(pool))...)
	}
	r.do(Action{Verb: Add, Members: recruits})
}

// shrinkWorkers removes those that go with no successor.
func (r *Plan) shrinkWorkers() {
	var pools []string
	for _, m := range r.Inventory.Members {
		if !m.ControlPlane() && !slices.Contains(pools, m.Pool) {
			pools = append(pools, m.Pool)
		}
	}
	var spare []state.Member
	for _, name := range pools {
		pool := r.Pools[name]
		pool.Name = name
		_, going := r.split(name)
		spare = append(spare, going[:max(-r.short(pool), 0)]...)
	}
	r.InBatches(Remove, spare)
}

func (r *Plan) updateAll(controlPlane bool) {
	wanted := r.Inventory.Software[r.Software]
	due := r.where(func(m state.Member) bool {
		behind := m.Stage == state.Updating || !r.Inventory.Software[m.Software].Same(wanted, controlPlane)
		return behind && m.ControlPlane() == controlPlane && !r.Removed[m.Name] && !r.Down[m.Name].Skipped
	})
	for i := range due {
		due[i].Software = r.Software
	}
	// A node that is out of service already, or down, must be back before a healthy one goes.
	var begun, down, healthy []state.Member
	for _, m := range due {
		switch _, ails := r.Down[m.Name]; {
		case m.Stage == state.Updating:
			begun = append(begun, m)
		case ails:
			down = append(down, m)
		default:
			healthy = append(healthy, m)
		}
	}
	r.InBatches(Update, begun)
	r.InBatches(Update, down)
	r.InBatches(Update, healthy)
}

func (r *Plan) replaceAll(pool spec.Pool) {
	for {
		staying, going := r.split(pool.Name)
		if len(staying) >= pool.Count {
			return
		}
		old := going[:min(r.batchOf(going[0]), len(going))]
		// The only control-plane node has the only copy of the data, so it never goes first.
		if r.Surge || pool.Name == spec.ControlPlanePool && pool.Count == 1 {
			r.do(Action{Verb: Add, Members: r.recruit(pool, len(old)), Replaces: true})
			r.do(Action{Verb: Remove, Members: old, Replaces: true})
		} else {
			r.do(Action{Verb: Remove, Members: old, Replaces: true})
			r.do(Action{Verb: Add, Members: r.recruit(pool, len(old)), Replaces: true})
		}
	}
}

func (r *Plan) batchOf(m state.Member) int {
	if m.ControlPlane() {
		return 1
	}
	return max(r.MaxUnavailable, 1)
}

// InBatches takes the control plane one node at a time.
func (r *Plan) InBatches(what Verb, members []state.Member) {
	for len(members) > 0 {
		size := 1
		for size < min(r.batchOf(members[0]), len(members)) && !members[size].ControlPlane() {
			size++
		}
		r.do(Action{Verb: what, Members: members[:size]})
		members = members[size:]
	}
}

func (r *Plan) do(m Action) {
	if len(m.Members) == 0 {
		return
	}
	r.Actions = append(r.Actions, m)
	for _, member := range m.Members {
		if member.Stage = ""; m.Verb == Remove {
			r.Inventory.Remove(member.Name)
		} else {
			*r.Inventory.Find(member.Name) = member
		}
	}
}

// recruit puts new members on the roster.
func (r *Plan) recruit(pool spec.Pool, count int) (recruits []state.Member) {
	if count <= 0 {
		return nil
	}
	build, zones := r.Inventory.KeepBuild(r.Choices.BuildOf(pool)), r.Choices.ZonesOf(pool)
	inZone, grouped := map[string]int{}, 0
	for _, m := range r.where(func(m state.Member) bool { return m.Pool == pool.Name }) {
		if !r.Removed[m.Name] {
			inZone[m.Zone]++
		}
		if !m.Ungrouped {
			grouped++
		}
	}
	for i := range count {
		m := state.Member{Name: r.Inventory.NewName(), Pool: pool.Name, Build: build, Stage: state.Joining}
		m.Software, m.EtcdJoined = r.softwareFor(m.ControlPlane()), m.ControlPlane()
		m.Ungrouped = r.Choices.Pools[pool.Name].Spread && r.GroupSize > 0 && grouped+i >= r.GroupSize
		if len(zones) > 0 {
			m.Zone = slices.MinFunc(zones, func(a, b string) int { return cmp.Compare(inZone[a], inZone[b]) })
			inZone[m.Zone]++
		}
		recruits = append(recruits, m)
	}
	r.Inventory.Members, r.AllMembers = append(r.Inventory.Members, recruits...), append(r.AllMembers, recruits...)
	return recruits
}

// softwareFor is what a new node gets. A worker takes its kubelet's settings from the
// cluster, and may be no newer than any API server, so it waits until the wish is published.
func (r *Plan) softwareFor(controlPlane bool) string {
	wanted, published := r.Inventory.Software[r.Software], r.Inventory.Software[r.Inventory.Published]
	if controlPlane || wanted.Version == published.Version && spec.Digest(wanted.Kubelet) == spec.Digest(published.Kubelet) {
		return r.Software
	}
	return r.Inventory.Published
}

// StageID names a stage of the move.
func (m Action) StageID(stage string) string { return stage + "/" + m.Members[0].Name }

func (m Action) String() string {
	const named = 3
	names := m.Names()
	if len(names) > named {
		return fmt.Sprintf("%s and %d more", names[0], len(names)-1)
	}
	return strings.Join(names, ", ")
}

// WantsSnapshot is true before the control plane is touched, unless a run has begun on it, and so has taken one.
func (r *Plan) WantsSnapshot(before *state.Roster) bool {
	begun := slices.ContainsFunc(before.Members, func(m state.Member) bool { return m.ControlPlane() && m.Stage != "" })
	return !begun && slices.ContainsFunc(r.Actions, Action.ControlPlane)
}

// Options says how nodes are taken out of service.
type Options struct {
	// MaxUnavailable is for workers. The control plane goes one node at a time.
	MaxUnavailable int
	DrainTimeout   time.Duration
	// Force gives up pods that have no controller, and passes over disruption budgets.
	Force bool
}

// DefaultDrainTimeout bounds the drain of one node.
const DefaultDrainTimeout = 10 * time.Minute

// NodeFault is why a node is down.
type NodeFault struct {
	Reason string
	// ServerStatus is Nova's status, or empty if the server is gone.
	ServerStatus string
	// Unreachable nodes take no command, and avoided ones are left out of the operation's stages.
	Unreachable, Skipped bool
}

func (a NodeFault) Refusal(node string) error {
	return failure.New(failure.Refused, "%s is down, as %s; nothing was changed", node, a.Reason).WithFix("Run `kcl repair` first.")
}
