package lifecycle

import (
	"cmp"
	"slices"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// verb is what a move does.
type verb string

const (
	adding     verb = "add"
	removing   verb = "remove"
	updating   verb = "update"
	publishing verb = "publish"
)

// move is one stage on the way from the nodes that a cluster has to those that its file asks for.
type move struct {
	verb verb
	// members are of one pool, unless they are workers that join or leave for good.
	members []state.Member
	// replaces is set for the two halves of a replacement.
	replaces bool
}

func (m move) names() (names []string) {
	for _, member := range m.members {
		names = append(names, member.Name)
	}
	return names
}

func (m move) controlPlane() bool { return len(m.members) > 0 && m.members[0].ControlPlane() }

// wishes are all that decides the moves, beside the roster.
type wishes struct {
	file    *spec.Cluster
	choices state.Choices
	// picked nodes must go, and ailing ones are down.
	picked []string
	ailing map[string]ailment
	// repairs limits the moves to the nodes that are picked, missing or out of service. No healthy node is drained or removed.
	repairs bool
	// batch is the number of workers that may be out of service at once.
	batch int
	// surge makes a new node before the one that it replaces goes.
	surge bool
	// groupSize is the most that a server group takes, or 0 if there is no limit to keep to.
	groupSize int
}

// route plays the moves on a copy of the roster as it chooses them. The same wishes
// give the rest of the same moves from any roster on the way, which is how an operation resumes.
type route struct {
	wishes
	// roster is as the moves so far leave it, and seen has every member that it ever had.
	roster   *state.Roster
	seen     []state.Member
	pools    map[string]spec.Pool
	software string
	// going holds the members that have no place in their pool.
	going map[string]bool
	moves []move
}

func findRoute(roster *state.Roster, w wishes) *route {
	r := &route{wishes: w, roster: roster.Clone(), seen: slices.Clone(roster.Members), pools: map[string]spec.Pool{}, going: map[string]bool{}}
	for _, pool := range w.file.Pools() {
		r.pools[pool.Name] = pool
	}
	r.software = r.roster.KeepSoftware(w.file.Software())
	if w.repairs {
		r.repairOnly()
		return r
	}
	r.sortOut()

	r.finishAndClear()
	r.fill(r.pools[spec.ControlPlanePool])
	if !r.surge {
		r.shrinkWorkers()
	}
	r.growWorkers()

	// Of two voters neither can be restarted.
	_, going := r.split(spec.ControlPlanePool)
	r.inBatches(removing, going[:max(-r.short(r.pools[spec.ControlPlanePool]), 0)])
	r.updateAll(true)
	r.replaceAll(r.pools[spec.ControlPlanePool])
	if r.roster.Published != r.software {
		r.roster.Published, r.moves = r.software, append(r.moves, move{verb: publishing})
	}

	r.shrinkWorkers()
	r.updateAll(false)
	for _, pool := range w.file.Pools()[1:] {
		r.replaceAll(pool)
	}
	return r
}

// repairOnly removes the picked nodes and those that were given up before, fills the pools, and returns to service
// the nodes that another operation left half done. That operation's removals and further updates are left to it.
func (r *route) repairOnly() {
	for _, m := range r.seen {
		if r.going[m.Name] = m.Abandoned || slices.Contains(r.picked, m.Name); m.Stage == state.Leaving && !r.going[m.Name] {
			r.roster.Remove(m.Name)
		}
	}
	r.finishAndClear()
	r.inBatches(updating, r.where(func(m state.Member) bool { return m.Stage == state.Updating && !r.ailing[m.Name].avoided }))
	r.fill(r.pools[spec.ControlPlanePool])
	r.growWorkers()
}

// drained names the nodes that the moves update or remove.
func (r *route) drained() (names []string) {
	for _, m := range r.moves {
		if m.verb != adding {
			names = append(names, m.names()...)
		}
	}
	return names
}

// added lists the members that the moves add, or finish adding.
func (r *route) added() (members []state.Member) {
	for _, m := range r.moves {
		if m.verb == adding {
			members = append(members, m.members...)
		}
	}
	return members
}

func (r *route) where(keep func(state.Member) bool) []state.Member {
	return slices.DeleteFunc(slices.Clone(r.roster.Members), func(m state.Member) bool { return !keep(m) })
}

// split returns a pool's members that stay, and those that go.
func (r *route) split(pool string) (staying, going []state.Member) {
	for _, m := range r.roster.Members {
		switch {
		case m.Pool != pool:
		case r.going[m.Name]:
			going = append(going, m)
		default:
			staying = append(staying, m)
		}
	}
	return staying, going
}

func (r *route) outdated(m state.Member) bool {
	pool := r.pools[m.Pool]
	return pool.Count > 0 && (!r.roster.Builds[m.Build].Same(r.choices.BuildOf(pool)) || len(pool.Zones) > 0 && !slices.Contains(pool.Zones, m.Zone))
}

// sortOut decides who goes. Of a pool that has too many, that is who is of least use, and then the newest.
func (r *route) sortOut() {
	for _, m := range r.roster.Members {
		r.going[m.Name] = r.pools[m.Pool].Count == 0 || m.Stage == state.Leaving || slices.Contains(r.picked, m.Name) || r.outdated(m)
	}
	use := func(m state.Member) int {
		_, ails := r.ailing[m.Name]
		return slices.Index([]bool{m.Stage == state.Joining, m.Picked, ails, true}, true)
	}
	for name, pool := range r.pools {
		staying, _ := r.split(name)
		slices.Reverse(staying)
		slices.SortStableFunc(staying, func(a, b state.Member) int { return cmp.Compare(use(a), use(b)) })
		for _, m := range staying[:max(len(staying)-pool.Count, 0)] {
			r.going[m.Name] = true
		}
	}
}

// finishAndClear ends what an earlier run began, and first removes the nodes that go and
// serve nobody: etcd takes no new member while one is down.
func (r *route) finishAndClear() {
	r.inBatches(removing, r.where(func(m state.Member) bool { return m.Stage == state.Leaving }))
	for _, m := range r.where(func(m state.Member) bool { return r.going[m.Name] }) {
		_, ails := r.ailing[m.Name]
		voters := r.where(func(m state.Member) bool { return m.ControlPlane() && m.Stage != state.Joining })
		if m.Stage == state.Joining || ails && (!m.ControlPlane() || len(voters) > 1) {
			r.do(move{verb: removing, members: []state.Member{m}})
		}
	}
	for _, controlPlane := range []bool{true, false} {
		joining := r.where(func(m state.Member) bool { return m.Stage == state.Joining && m.ControlPlane() == controlPlane })
		for i, m := range joining {
			// What kept it from joining may be what the file has mended since.
			joining[i].Software = r.softwareFor(m.ControlPlane())
		}
		r.do(move{verb: adding, members: joining})
	}
}

// short is how many nodes a pool lacks, even if all that go are replaced.
func (r *route) short(pool spec.Pool) int {
	staying, going := r.split(pool.Name)
	return pool.Count - len(staying) - len(going)
}

func (r *route) fill(controlPlane spec.Pool) {
	for range r.short(controlPlane) {
		r.do(move{verb: adding, members: r.recruit(controlPlane, 1)})
	}
}

func (r *route) growWorkers() {
	var recruits []state.Member
	for _, pool := range r.file.Pools()[1:] {
		recruits = append(recruits, r.recruit(pool, r.short(pool))...)
	}
	r.do(move{verb: adding, members: recruits})
}

// shrinkWorkers removes those that go with no successor.
func (r *route) shrinkWorkers() {
	var pools []string
	for _, m := range r.roster.Members {
		if !m.ControlPlane() && !slices.Contains(pools, m.Pool) {
			pools = append(pools, m.Pool)
		}
	}
	var spare []state.Member
	for _, name := range pools {
		pool := r.pools[name]
		pool.Name = name
		_, going := r.split(name)
		spare = append(spare, going[:max(-r.short(pool), 0)]...)
	}
	r.inBatches(removing, spare)
}

func (r *route) updateAll(controlPlane bool) {
	wanted := r.roster.Software[r.software]
	due := r.where(func(m state.Member) bool {
		behind := m.Stage == state.Updating || !r.roster.Software[m.Software].Same(wanted, controlPlane)
		return behind && m.ControlPlane() == controlPlane && !r.going[m.Name] && !r.ailing[m.Name].avoided
	})
	for i := range due {
		due[i].Software = r.software
	}
	// A node that is out of service already, or down, must be back before a healthy one goes.
	var begun, down, healthy []state.Member
	for _, m := range due {
		switch _, ails := r.ailing[m.Name]; {
		case m.Stage == state.Updating:
			begun = append(begun, m)
		case ails:
			down = append(down, m)
		default:
			healthy = append(healthy, m)
		}
	}
	r.inBatches(updating, begun)
	r.inBatches(updating, down)
	r.inBatches(updating, healthy)
}

func (r *route) replaceAll(pool spec.Pool) {
	for {
		staying, going := r.split(pool.Name)
		if len(staying) >= pool.Count {
			return
		}
		old := going[:min(r.batchOf(going[0]), len(going))]
		// The only control-plane node has the only copy of the data, so it never goes first.
		if r.surge || pool.Name == spec.ControlPlanePool && pool.Count == 1 {
			r.do(move{verb: adding, members: r.recruit(pool, len(old)), replaces: true})
			r.do(move{verb: removing, members: old, replaces: true})
		} else {
			r.do(move{verb: removing, members: old, replaces: true})
			r.do(move{verb: adding, members: r.recruit(pool, len(old)), replaces: true})
		}
	}
}

func (r *route) batchOf(m state.Member) int {
	if m.ControlPlane() {
		return 1
	}
	return max(r.batch, 1)
}

// inBatches takes the control plane one node at a time.
func (r *route) inBatches(what verb, members []state.Member) {
	for len(members) > 0 {
		size := 1
		for size < min(r.batchOf(members[0]), len(members)) && !members[size].ControlPlane() {
			size++
		}
		r.do(move{verb: what, members: members[:size]})
		members = members[size:]
	}
}

func (r *route) do(m move) {
	if len(m.members) == 0 {
		return
	}
	r.moves = append(r.moves, m)
	for _, member := range m.members {
		if member.Stage = ""; m.verb == removing {
			r.roster.Remove(member.Name)
		} else {
			*r.roster.Find(member.Name) = member
		}
	}
}

// recruit puts new members on the roster.
func (r *route) recruit(pool spec.Pool, count int) (recruits []state.Member) {
	if count <= 0 {
		return nil
	}
	build, zones := r.roster.KeepBuild(r.choices.BuildOf(pool)), r.choices.ZonesOf(pool)
	inZone, grouped := map[string]int{}, 0
	for _, m := range r.where(func(m state.Member) bool { return m.Pool == pool.Name }) {
		if !r.going[m.Name] {
			inZone[m.Zone]++
		}
		if !m.Ungrouped {
			grouped++
		}
	}
	for i := range count {
		m := state.Member{Name: r.roster.NewName(), Pool: pool.Name, Build: build, Stage: state.Joining}
		m.Software, m.EtcdJoined = r.softwareFor(m.ControlPlane()), m.ControlPlane()
		m.Ungrouped = r.choices.Pools[pool.Name].Spread && r.groupSize > 0 && grouped+i >= r.groupSize
		if len(zones) > 0 {
			m.Zone = slices.MinFunc(zones, func(a, b string) int { return cmp.Compare(inZone[a], inZone[b]) })
			inZone[m.Zone]++
		}
		recruits = append(recruits, m)
	}
	r.roster.Members, r.seen = append(r.roster.Members, recruits...), append(r.seen, recruits...)
	return recruits
}

// softwareFor is what a new node gets. A worker takes its kubelet's settings from the
// cluster, and may be no newer than any API server, so it waits until the wish is published.
func (r *route) softwareFor(controlPlane bool) string {
	wanted, published := r.roster.Software[r.software], r.roster.Software[r.roster.Published]
	if controlPlane || wanted.Version == published.Version && spec.Digest(wanted.Kubelet) == spec.Digest(published.Kubelet) {
		return r.software
	}
	return r.roster.Published
}
