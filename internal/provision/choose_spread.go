package provision

import (
	"slices"

	"example.com/kcl/internal/spec"
)

// spread settles which pools get a server group. Left to kcl, a pool goes
// without one where it could not have one, and the user is told. Bare metal needs none.
func (c *chooser) spread(novaCan bool) {
	mode := c.file.AntiAffinity
	anyVirtual := slices.ContainsFunc(c.file.Nodes(), func(n spec.Node) bool { return !n.BareMetal() })
	if mode == spec.AntiAffinitySoft && !novaCan && anyVirtual {
		c.report("antiAffinity", refuse("Remove it.", "this Nova has no soft anti-affinity"))
	}
	groups, members := c.quota(QuotaServerGroups), c.quota(QuotaMembers)
	for _, pool := range c.file.Pools() {
		chosen, known := c.Pools[pool.Name]
		_, older := c.before.Pools[pool.Name]
		if !known || older && c.made.Has(KindServer) || c.made.Holds(KindServerGroup, serverGroupName(c.file.Name, pool.Name)) {
			continue // A server cannot join a group later.
		}
		groups.Needed, members.Needed = groups.Needed+1, pool.Count
		chosen.Spread = novaCan && !pool.BareMetal() && (mode == spec.AntiAffinitySoft || mode == spec.AntiAffinityAuto)
		if chosen.Spread && mode == spec.AntiAffinityAuto && (groups.Short() || members.Short()) {
			chosen.Spread = false
			c.warn("antiAffinity", refuse("Ask for more quota, or write `antiAffinity: none`.",
				"pool %s is not spread over hosts: the quota leaves %d server groups, of %d members each", pool.Name, groups.Left(), members.Limit))
		}
		if c.Pools[pool.Name] = chosen; !chosen.Spread {
			groups.Needed--
		}
	}
}

func (c *chooser) quota(name string) Quota {
	if i := slices.IndexFunc(c.Quotas, func(q Quota) bool { return q.Name == name }); i >= 0 {
		return c.Quotas[i]
	}
	return Quota{}
}

// spreadOverZones gives each zone a part of a control plane whose file names none.
func (c *chooser) spreadOverZones() {
	pool := c.file.Pools()[0]
	chosen, known := c.Pools[pool.Name]
	switch chosen.Zones = nil; {
	case !known:
		return
	case len(pool.Zones) > 0:
	case c.made.Has(KindServer, KindVolume):
		chosen.Zones = c.before.Pools[pool.Name].Zones
	case pool.Count > 1 && len(c.stock.zones) > 1 && pool.BootVolume.Zone == "" && !pool.BareMetal():
		chosen.Zones = slices.Sorted(slices.Values(c.stock.zones))[:min(pool.Count, len(c.stock.zones))]
	}
	c.Pools[pool.Name] = chosen
}
