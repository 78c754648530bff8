package provision

import (
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Layout is a cluster as it is to be.
type Layout struct {
	Cluster *spec.Cluster
	Choices state.Choices
	// Groups counts its security groups, and Rules the rules that kcl adds to them.
	Groups, Rules int
}

// Needs returns the quotas that the rest of the cluster draws on, with Needed set.
func (l Layout) Needs(quotas []Quota, made Resources) []Quota {
	needed := map[string]int{}
	l.networkNeeds(needed, made)
	l.serverNeeds(needed, made)
	quotas = slices.Clone(quotas)
	for i := range quotas {
		quotas[i].Needed = needed[quotas[i].Name]
	}
	return slices.DeleteFunc(quotas, func(q Quota) bool { return q.Needed <= 0 })
}

func (l Layout) networkNeeds(needed map[string]int, made Resources) {
	// Neutron gives each new group an egress rule for IPv4 and one for IPv6.
	const egressRules = 2
	needed[QuotaPorts] = len(l.Cluster.Nodes())*(1+len(l.Choices.Additional)) - made.count(KindPort)
	if made.Holds(KindPort, lockName(l.Cluster.Name)) {
		needed[QuotaPorts]++
	}
	addresses := 1
	switch l.Choices.Endpoint {
	case spec.EndpointNodes:
		addresses = l.Cluster.ControlPlane.Count
	case spec.EndpointKeepalived:
		needed[QuotaPorts]++
	case spec.EndpointOctavia:
		// The port of a load balancer's address has no mark, so it is counted at the start alone.
		if !made.Has(KindPort) {
			needed[QuotaPorts]++
		}
	}
	if l.Choices.ExternalNetwork.ID != "" {
		needed[QuotaFloatingIPs] = addresses - made.count(KindFloatingIP)
	}
	if l.Choices.Existing == nil {
		needed[QuotaNetworks], needed[QuotaSubnets] = 1-made.count(KindNetwork), 1-made.count(KindSubnet)
		needed[QuotaRouters] = 1 - made.count(KindRouter)
		needed[QuotaPorts] += needed[QuotaRouters]
	}
	if !l.Choices.Unfiltered {
		needed[QuotaGroups] = l.Groups - made.count(KindSecurityGroup)
		if needed[QuotaGroups] == l.Groups {
			needed[QuotaRules] = l.Groups*egressRules + l.Rules
		}
	}
}

func (l Layout) serverNeeds(needed map[string]int, made Resources) {
	hasVolume := made.nodesWith(KindVolume)
	for _, n := range made.unserved(l.Cluster) {
		needed[QuotaServers]++
		// Whether bare metal counts here is not known; see bareMetalQuota.
		if flavor := l.Choices.Flavors[n.Flavor]; !n.BareMetal() {
			needed[QuotaCPUs] += flavor.VCPUs
			needed[QuotaRAM] += flavor.RAM
		}
		if size := l.Choices.Pools[n.Pool].VolumeSize; size > 0 && !hasVolume[n.Name] {
			needed[QuotaVolumes]++
			needed[QuotaGigabytes] += size
		}
	}
	for _, pool := range l.Cluster.Pools() {
		if l.Choices.Pools[pool.Name].Spread && !made.Holds(KindServerGroup, serverGroupName(l.Cluster.Name, pool.Name)) {
			needed[QuotaServerGroups]++
			needed[QuotaMembers] = max(needed[QuotaMembers], pool.Count)
		}
	}
}

// Phase is the one in which a create first draws on the quota.
func (q Quota) Phase() engine.Phase {
	if slices.Contains([]string{QuotaFloatingIPs, QuotaPorts, QuotaNetworks, QuotaSubnets, QuotaRouters, QuotaGroups, QuotaRules}, q.Name) {
		return PhaseNetwork
	}
	return PhaseServers
}

// NodeNeeds is what one node draws on the quotas.
func NodeNeeds(build state.Build, controlPlane bool, choices state.Choices) map[string]int {
	needed := map[string]int{QuotaServers: 1, QuotaPorts: 1 + len(choices.Additional)}
	if !build.BareMetal {
		needed[QuotaCPUs], needed[QuotaRAM] = build.Flavor.VCPUs, build.Flavor.RAM
	}
	if build.VolumeSize > 0 {
		needed[QuotaVolumes], needed[QuotaGigabytes] = 1, build.VolumeSize
	}
	if controlPlane && choices.Endpoint == spec.EndpointNodes && choices.ExternalNetwork.ID != "" {
		needed[QuotaFloatingIPs] = 1
	}
	return needed
}
