package resource

import (
	"slices"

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

// Needs returns the quotas that the missing parts of the cluster draw on, with Needed set.
func (l Layout) Needs(quotas []Quota, owned Resources) []Quota {
	needed := map[string]int{}
	// Only the registry is read here, so the inventory needs no session.
	for _, c := range NewInventory(nil).registry {
		if kind := c.Info(); kind.Count != nil {
			needed[kind.Quotas[0].Name] = kind.Count(l) - owned.count(kind.Name)
		}
	}
	l.networkNeeds(needed, owned)
	l.serverNeeds(needed, owned)
	quotas = slices.Clone(quotas)
	for i := range quotas {
		quotas[i].Needed = needed[quotas[i].Name]
	}
	return slices.DeleteFunc(quotas, func(q Quota) bool { return q.Needed <= 0 })
}

func (l Layout) nodePorts() int { return len(l.Cluster.Nodes()) * (1 + len(l.Choices.Additional)) }

func (l Layout) ownNetworks() int {
	if l.Choices.Existing != nil {
		return 0
	}
	return 1
}

func (l Layout) securityGroups() int {
	if l.Choices.Unfiltered {
		return 0
	}
	return l.Groups
}

func (l Layout) floatingIPs() int {
	switch {
	case l.Choices.ExternalNetwork.ID == "":
		return 0
	case l.Choices.Endpoint == spec.EndpointNodes:
		return l.Cluster.ControlPlane.Count
	}
	return 1
}

// networkNeeds adds the ports that belong to no node, and the security group rules.
func (l Layout) networkNeeds(needed map[string]int, owned Resources) {
	// Neutron gives each new group an egress rule for IPv4 and one for IPv6.
	const egressRules = 2
	if owned.Holds(KindPort, LockName(l.Cluster.Name)) {
		needed[QuotaPorts]++
	}
	// The port of a load balancer's address has no owner tag, so it is counted only before any port exists.
	if l.Choices.Endpoint == spec.EndpointKeepalived || l.Choices.Endpoint == spec.EndpointOctavia && !owned.Has(KindPort) {
		needed[QuotaPorts]++
	}
	if l.Choices.Existing == nil {
		needed[QuotaPorts] += needed[QuotaRouters]
	}
	if !l.Choices.Unfiltered && needed[QuotaGroups] == l.Groups {
		needed[QuotaRules] = l.Groups*egressRules + l.Rules
	}
}

func (l Layout) serverNeeds(needed map[string]int, owned Resources) {
	hasVolume := owned.nodesWith(KindVolume)
	for _, n := range owned.NodesWithoutServer(l.Cluster) {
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
		if l.Choices.Pools[pool.Name].Spread && !owned.Holds(KindServerGroup, ServerGroupName(l.Cluster.Name, pool.Name)) {
			needed[QuotaServerGroups]++
			needed[QuotaMembers] = max(needed[QuotaMembers], pool.Count)
		}
	}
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
