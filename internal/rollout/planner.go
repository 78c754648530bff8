package rollout

import (
	"cmp"
	"slices"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// planner is a Plan that is being built. It applies each action to the plan's inventory as it chooses it, so that the next choice sees the result.
type planner Plan

// NewPlan plans the rollout from an inventory to the desired state. It does not modify its arguments.
// Any inventory on the way gives the rest of the same actions, which is how an interrupted operation resumes.
func NewPlan(nodes *state.Inventory, desired Desired) *Plan {
	p := &planner{
		Desired: desired, Inventory: nodes.Clone(), AllMembers: slices.Clone(nodes.Members),
		Pools: map[string]spec.Pool{}, Removed: map[string]bool{}, SurgeWarnings: map[string]string{}, used: newUsage(),
	}
	for _, pool := range desired.File.Pools() {
		p.Pools[pool.Name] = pool
	}
	p.Software = p.Inventory.AddSoftware(desired.File.Software())
	if desired.RepairOnly {
		p.planRepair()
	} else {
		p.planAll()
	}
	if desired.OnlyPool != "" {
		p.keepOnly(desired.OnlyPool)
	}
	return (*Plan)(p)
}

// keepOnly drops every action but the additions and removals in one pool.
func (p *planner) keepOnly(pool string) {
	var kept []Action
	for _, action := range p.Actions {
		action.Members = slices.DeleteFunc(slices.Clone(action.Members), func(m state.Member) bool { return m.Pool != pool })
		if len(action.Members) > 0 && (action.Verb == Add || action.Verb == Remove) {
			kept = append(kept, action)
		}
	}
	p.Actions = kept
}

func (p *planner) planAll() {
	p.markRemovals()
	p.finishInterrupted()
	// Adding a node may restart the control plane's services.
	p.resumeUpdates(true)
	p.growControlPlane()
	if !p.Surge && len(p.surplusWorkers()) > 0 {
		p.finishUpdates(false)
		p.removeSurplusWorkers()
	}
	p.growWorkers()

	// The control plane shrinks before it is updated, because etcd with two voters loses its quorum when either restarts.
	p.finishUpdates(true)
	p.addBatches(Remove, p.surplus(spec.ControlPlanePool))
	p.updateAll(true)
	p.replaceAll(p.Pools[spec.ControlPlanePool])
	if p.Inventory.Published != p.Software {
		p.Inventory.Published, p.Actions = p.Software, append(p.Actions, Action{Verb: Publish})
	}

	p.finishUpdates(false)
	p.removeSurplusWorkers()
	p.updateAll(false)
	for _, pool := range p.File.Pools()[1:] {
		p.replaceAll(pool)
	}
}

// planRepair removes the picked and the abandoned nodes, fills the pools, and returns to service the nodes
// that another operation left half updated. That operation's removals and further updates are left to it.
func (p *planner) planRepair() {
	for _, m := range p.AllMembers {
		if p.Removed[m.Name] = m.Abandoned || slices.Contains(p.Picked, m.Name); m.Stage == state.Leaving && !p.Removed[m.Name] {
			p.Inventory.Remove(m.Name)
		}
	}
	p.finishInterrupted()
	p.addBatches(Update, p.where(func(m state.Member) bool { return m.Stage == state.Updating && !p.Down[m.Name].Skipped }))
	p.growControlPlane()
	p.growWorkers()
}

func (p *planner) where(keep func(state.Member) bool) []state.Member {
	return slices.DeleteFunc(slices.Clone(p.Inventory.Members), func(m state.Member) bool { return !keep(m) })
}

// staying returns the members of a pool that stay.
func (p *planner) staying(pool string) []state.Member {
	return p.where(func(m state.Member) bool { return m.Pool == pool && !p.Removed[m.Name] })
}

// leaving returns the members of a pool that leave.
func (p *planner) leaving(pool string) []state.Member {
	return p.where(func(m state.Member) bool { return m.Pool == pool && p.Removed[m.Name] })
}

// markRemovals decides which members leave. A pool that has too many loses those that are still joining,
// then those that were picked, then those that are down, and then the newest.
func (p *planner) markRemovals() {
	for _, m := range p.Inventory.Members {
		p.Removed[m.Name] = p.Pools[m.Pool].Count == 0 || m.Stage == state.Leaving || slices.Contains(p.Picked, m.Name) || (*Plan)(p).needsNewServer(m)
	}
	worth := func(m state.Member) int {
		_, isDown := p.Down[m.Name]
		return slices.Index([]bool{m.Stage == state.Joining, m.Picked, isDown, true}, true)
	}
	for name, pool := range p.Pools {
		staying := p.staying(name)
		slices.Reverse(staying)
		slices.SortStableFunc(staying, func(a, b state.Member) int { return cmp.Compare(worth(a), worth(b)) })
		for _, m := range staying[:max(len(staying)-pool.Count, 0)] {
			p.Removed[m.Name] = true
		}
		for _, m := range p.overSurge(pool) {
			p.Removed[m.Name] = true
		}
	}
}

// finishInterrupted finishes the removals and joins that an earlier run began. Before any join, it removes the
// leaving nodes that are down or have not joined, because etcd accepts no new member while one is down.
func (p *planner) finishInterrupted() {
	// These workers are drained already, so nothing is gained by removing them in turn.
	leaving := p.where(func(m state.Member) bool { return m.Stage == state.Leaving })
	for _, action := range Batches(Remove, leaving, len(leaving)) {
		p.add(action)
	}
	p.addBatches(Remove, p.where(func(m state.Member) bool { return p.Removed[m.Name] && m.Stage == state.Joining && !m.ControlPlane() }))
	for _, m := range p.where(func(m state.Member) bool { return p.Removed[m.Name] }) {
		_, isDown := p.Down[m.Name]
		voters := p.where(func(m state.Member) bool { return m.ControlPlane() && m.Stage != state.Joining })
		if m.Stage == state.Joining || isDown && (!m.ControlPlane() || len(voters) > 1) {
			p.add(Action{Verb: Remove, Members: []state.Member{m}})
		}
	}
	for _, controlPlane := range []bool{true, false} {
		joining := p.where(func(m state.Member) bool { return m.Stage == state.Joining && m.ControlPlane() == controlPlane })
		for i, m := range joining {
			// The file may since have fixed what kept the node from joining.
			joining[i].Software = p.softwareFor(m.ControlPlane())
		}
		p.add(Action{Verb: Add, Members: joining})
	}
}

// shortfall returns how many nodes a pool would lack if every leaving node were replaced. It is negative if the pool has too many.
func (p *planner) shortfall(pool string) int {
	return p.Pools[pool].Count - len(p.staying(pool)) - len(p.leaving(pool))
}

// surplus returns the members that leave a pool without a replacement.
func (p *planner) surplus(pool string) []state.Member {
	return p.leaving(pool)[:max(-p.shortfall(pool), 0)]
}

func (p *planner) growControlPlane() {
	for range p.shortfall(spec.ControlPlanePool) {
		p.add(Action{Verb: Add, Members: p.newMembers(p.Pools[spec.ControlPlanePool], 1)})
	}
}

func (p *planner) growWorkers() {
	var added []state.Member
	for _, pool := range p.File.Pools()[1:] {
		added = append(added, p.newMembers(pool, p.shortfall(pool.Name))...)
	}
	p.add(Action{Verb: Add, Members: added})
}

// surplusWorkers returns the surplus of each pool of workers that has one.
func (p *planner) surplusWorkers() (byPool [][]state.Member) {
	var pools []string
	for _, m := range p.Inventory.Members {
		if !m.ControlPlane() && !slices.Contains(pools, m.Pool) {
			pools = append(pools, m.Pool)
			if surplus := p.surplus(m.Pool); len(surplus) > 0 {
				byPool = append(byPool, surplus)
			}
		}
	}
	return byPool
}

// finishUpdates deals with the control-plane nodes, or the workers, that an earlier run has left half updated. They are out
// of service, so each must be back or gone before another node of that role is drained.
func (p *planner) finishUpdates(controlPlane bool) {
	p.resumeUpdates(controlPlane)
	for _, m := range p.where(func(m state.Member) bool {
		return m.Stage == state.Updating && m.ControlPlane() == controlPlane && p.Removed[m.Name]
	}) {
		if p.shortfall(m.Pool) < 0 {
			p.add(Action{Verb: Remove, Members: []state.Member{m}})
		} else {
			p.replace(p.Pools[m.Pool], []state.Member{m})
		}
	}
}

// resumeUpdates finishes the updates of those half-updated nodes that stay.
func (p *planner) resumeUpdates(controlPlane bool) {
	// With two voters, etcd loses its quorum when either restarts, so the surplus one must leave first.
	if controlPlane && len(p.where(state.Member.ControlPlane)) == 2 {
		return
	}
	staying := p.where(func(m state.Member) bool {
		return m.Stage == state.Updating && m.ControlPlane() == controlPlane && !p.Removed[m.Name] && !p.Down[m.Name].Skipped
	})
	for i := range staying {
		staying[i].Software = p.softwareFor(controlPlane)
	}
	p.addBatches(Update, staying)
}

// updateAll updates the control-plane nodes, or the workers, whose software is not the desired one.
func (p *planner) updateAll(controlPlane bool) {
	wanted := p.Inventory.Software[p.Software]
	due := p.where(func(m state.Member) bool {
		behind := m.Stage == state.Updating || !p.Inventory.Software[m.Software].Same(wanted, m.Pool)
		return behind && m.ControlPlane() == controlPlane && !p.Removed[m.Name] && !p.Down[m.Name].Skipped
	})
	// A node that is out of service already, or down, must be back before a healthy one is drained.
	var byUrgency [3][]state.Member
	for _, m := range due {
		m.Software = p.Software
		_, isDown := p.Down[m.Name]
		urgency := slices.Index([]bool{m.Stage == state.Updating, isDown, true}, true)
		byUrgency[urgency] = append(byUrgency[urgency], m)
	}
	for _, members := range byUrgency {
		p.addBatches(Update, members)
	}
}

// replaceAll replaces as many leaving members as the pool needs.
func (p *planner) replaceAll(pool spec.Pool) {
	p.replace(pool, p.leaving(pool.Name)[:max(pool.Count-len(p.staying(pool.Name)), 0)])
}

// add appends an action to the plan, and applies it to the inventory.
func (p *planner) add(action Action) {
	if len(action.Members) == 0 {
		return
	}
	p.Actions = append(p.Actions, action)
	p.used.count((*Plan)(p), action)
	for _, m := range action.Members {
		if m.Stage = ""; action.Verb == Remove {
			p.Inventory.Remove(m.Name)
		} else {
			*p.Inventory.Find(m.Name) = m
		}
	}
}

func (p *planner) addBatches(verb Verb, members []state.Member) {
	for _, action := range Batches(verb, members, p.MaxUnavailable) {
		p.add(action)
	}
}

// newMembers adds members to the inventory, each in the zone that has the fewest.
func (p *planner) newMembers(pool spec.Pool, count int) (added []state.Member) {
	if count <= 0 {
		return nil
	}
	build, zones := p.Inventory.AddBuild(p.Choices.BuildOf(pool)), p.Choices.ZonesOf(pool)
	inZone, grouped := map[string]int{}, 0
	for _, m := range p.where(func(m state.Member) bool { return m.Pool == pool.Name }) {
		if !p.Removed[m.Name] {
			inZone[m.Zone]++
		}
		if !m.Ungrouped {
			grouped++
		}
	}
	for i := range count {
		m := state.Member{Name: p.Inventory.NewName(), Pool: pool.Name, Build: build, Stage: state.Joining}
		m.Software, m.EtcdJoined = p.softwareFor(m.ControlPlane()), m.ControlPlane()
		m.Ungrouped = p.Choices.Pools[pool.Name].Spread && p.GroupSize > 0 && grouped+i >= p.GroupSize
		if len(zones) > 0 {
			m.Zone = slices.MinFunc(zones, func(a, b string) int { return cmp.Compare(inZone[a], inZone[b]) })
			inZone[m.Zone]++
		}
		added = append(added, m)
	}
	p.Inventory.Members, p.AllMembers = append(p.Inventory.Members, added...), append(p.AllMembers, added...)
	return added
}

// softwareFor returns the software of a new node. A worker takes its kubelet's settings from the cluster, and may be
// no newer than any API server, so it gets the desired software only once that is published.
func (p *planner) softwareFor(controlPlane bool) string {
	wanted, published := p.Inventory.Software[p.Software], p.Inventory.Software[p.Inventory.Published]
	if controlPlane || wanted.Version == published.Version && spec.Digest(wanted.Kubelet) == spec.Digest(published.Kubelet) {
		return p.Software
	}
	return p.Inventory.Published
}
