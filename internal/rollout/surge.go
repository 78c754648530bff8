package rollout

import (
	"cmp"
	"fmt"
	"slices"

	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// endpointAddresses is how many addresses of the nodes' subnet a surge leaves for the API's virtual IP and for load balancers.
const endpointAddresses = 8

// surgeOf returns how many extra nodes a pool may have while its nodes are replaced.
// With 0, each old node is removed before its replacement is added.
func (p *planner) surgeOf(pool spec.Pool) (nodes int) {
	setting := cmp.Or(p.MaxSurge, pool.MaxSurge)
	switch {
	// The only control-plane node has the only copy of the data, so it is never removed before its replacement has joined.
	case pool.Name == spec.ControlPlanePool && (p.Surge || pool.Count == 1):
		return 1
	case !p.Surge:
		return 0
	case setting == "":
		// A user who lets several workers be out of service at once has no objection to as many being drained.
		nodes, _ = spec.SurgeOf(spec.DefaultSurge, pool.Count)
		return max(nodes, p.MaxUnavailable, 1)
	}
	nodes, _ = spec.SurgeOf(setting, pool.Count)
	return nodes
}

// replace replaces members of a pool, a batch at a time.
func (p *planner) replace(pool spec.Pool, old []state.Member) {
	surge := p.surgeOf(pool)
	for len(old) > 0 {
		var size int
		if surge > 0 {
			size = p.withinLimits(pool, min(surge, len(old)))
			p.add(Action{Verb: Add, Members: p.newMembers(pool, size), Replaces: true})
			p.add(Action{Verb: Remove, Members: old[:size], Replaces: true})
		} else {
			size = min(batchSize(old[0], p.MaxUnavailable), len(old))
			p.add(Action{Verb: Remove, Members: old[:size], Replaces: true})
			p.add(Action{Verb: Add, Members: p.newMembers(pool, size), Replaces: true})
		}
		old = old[size:]
	}
}

// withinLimits returns how many of the wanted new nodes the quotas and the cluster's CIDRs have room for at this point of the plan.
// It returns at least 1, and leaves it to ExceededQuota to find that not even one node fits.
func (p *planner) withinLimits(pool spec.Pool, wanted int) int {
	size, limit := wanted, ""
	bound := func(name string, room int) {
		if room = max(room, 1); room < size {
			size, limit = room, name
		}
	}
	needs := resource.NodeNeeds(p.Choices.BuildOf(pool), pool, p.Choices)
	for _, q := range p.Quotas {
		switch {
		case !q.Known || q.Limit < 0:
		case needs[q.Name] > 0:
			bound("the quota of "+q.Name, (q.Left()-p.used.now[q.Name])/needs[q.Name])
		// A pool that fits in its server group stays in it. A larger one has nodes outside it in any case.
		case q.Name == resource.QuotaMembers && p.Choices.Pools[pool.Name].Spread && pool.Count <= q.Limit:
			bound("the quota of "+q.Name, q.Limit-len(p.where(func(m state.Member) bool { return m.Pool == pool.Name && !m.Ungrouped })))
		}
	}
	bound("flannel.network", p.File.Flannel.NodeLimit()-len(p.Inventory.Members))
	if p.File.Network.Existing == "" {
		bound("network.subnet", p.File.Network.NodeLimit()-endpointAddresses-len(p.Inventory.Members))
	}
	if _, warned := p.SurgeWarnings[pool.Name]; size < wanted && !warned {
		p.SurgeWarnings[pool.Name] = fmt.Sprintf("Pool %s gets new nodes %d at a time instead of %d, because %s has no room for more.", pool.Name, size, wanted, limit)
	}
	return size
}

// overSurge returns the newest of a pool's joining nodes, as far as they exceed the command's own surge.
// Without this, a rollout that the cloud had no hosts for could not be resumed in smaller batches.
func (p *planner) overSurge(pool spec.Pool) []state.Member {
	if p.MaxSurge == "" || !p.Surge || pool.Name == spec.ControlPlanePool {
		return nil
	}
	members := p.where(func(m state.Member) bool {
		return m.Pool == pool.Name && m.Stage != state.Leaving && (m.Stage != state.Joining || !p.Removed[m.Name])
	})
	joining := slices.DeleteFunc(slices.Clone(members), func(m state.Member) bool { return m.Stage != state.Joining })
	missing := max(pool.Count-(len(members)-len(joining)), 0)
	return joining[min(missing+p.surgeOf(pool), len(joining)):]
}

// removeSurplusWorkers removes the workers that get no replacement, including those of pools that the file no longer has.
// Outdated workers are in that list if an earlier run has added their replacements, and then they leave at the pace of the surge.
func (p *planner) removeSurplusWorkers() {
	var others []state.Member
	for _, surplus := range p.surplusWorkers() {
		pool := p.Pools[surplus[0].Pool]
		replaced := min(len(surplus), len(p.staying(pool.Name)))
		if surge := p.surgeOf(pool); surge > p.MaxUnavailable && (*Plan)(p).needsNewServer(surplus[0]) {
			for batch := range slices.Chunk(surplus[:replaced], surge) {
				p.add(Action{Verb: Remove, Members: batch})
			}
			surplus = surplus[replaced:]
		}
		others = append(others, surplus...)
	}
	p.addBatches(Remove, others)
}
