package choose

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/flavors"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// spread settles which pools get a server group. In auto mode, a pool that cannot have one gets none, with a warning. Bare metal needs none.
func (c machineChooser) spread(novaCan bool) {
	mode := c.file.AntiAffinity
	anyVirtual := slices.ContainsFunc(c.file.WithEveryPool().Nodes(), func(n spec.Node) bool { return !n.BareMetal() })
	if mode == spec.AntiAffinitySoft && !novaCan && anyVirtual {
		c.report("antiAffinity", failure.Refuse("Remove it.", "this Nova has no soft anti-affinity"))
	}
	groups, members := c.quota(resource.QuotaServerGroups), c.quota(resource.QuotaMembers)
	for _, pool := range c.file.Pools() {
		chosen, known := c.Pools[pool.Name]
		_, older := c.before.Pools[pool.Name]
		if !known || older && c.owned.Has(resource.KindServer) || c.owned.Holds(resource.KindServerGroup, resource.ServerGroupName(c.file.Name, pool.Name)) {
			continue // A server cannot join a group later.
		}
		groups.Needed, members.Needed = groups.Needed+1, pool.Count
		chosen.Spread = novaCan && !pool.BareMetal() && (mode == spec.AntiAffinitySoft || mode == spec.AntiAffinityAuto)
		if chosen.Spread && mode == spec.AntiAffinityAuto && (groups.Short() || members.Short()) {
			chosen.Spread = false
			c.warn("antiAffinity", failure.Refuse("Ask for more quota, or write `antiAffinity: none`.",
				"pool %s is not spread over hosts: the quota leaves %d server groups, of %d members each", pool.Name, groups.Left(), members.Limit))
		}
		if c.Pools[pool.Name] = chosen; !chosen.Spread {
			groups.Needed--
		}
	}
}

func (c machineChooser) quota(name string) resource.Quota {
	if i := slices.IndexFunc(c.Quotas, func(q resource.Quota) bool { return q.Name == name }); i >= 0 {
		return c.Quotas[i]
	}
	return resource.Quota{}
}

// spreadOverZones spreads the control plane over the availability zones if the file names none.
func (c machineChooser) spreadOverZones() {
	pool := c.file.Pools()[0]
	chosen, known := c.Pools[pool.Name]
	switch chosen.Zones, chosen.SpareZones = nil, nil; {
	case !known:
		return
	case len(pool.Zones) > 0:
	case c.owned.Has(resource.KindServer, resource.KindVolume):
		chosen.Zones, chosen.SpareZones = c.before.Pools[pool.Name].Zones, c.before.Pools[pool.Name].SpareZones
	case pool.Count > 1 && len(c.catalog.zones) > 1 && pool.BootVolume.Zone == "" && !pool.BareMetal():
		all := slices.Sorted(slices.Values(c.catalog.zones))
		used := min(pool.Count, len(all))
		chosen.Zones, chosen.SpareZones = all[:used:used], append([]string(nil), all[used:]...)
	}
	c.Pools[pool.Name] = chosen
}

// flavorTypes returns the server type of each chosen flavor, by flavor ID. It never fails, and omits a flavor
// whose extra specs it cannot read, because a cloud may hide them from members.
func flavorTypes(ctx context.Context, session *cloud.Session, chosen map[string]state.Flavor) map[string]string {
	ctx, cancel := context.WithTimeout(ctx, resource.OptionalTimeout)
	defer cancel()
	var (
		mu    sync.Mutex
		calls []func(context.Context) error
		types = map[string]string{}
	)
	for _, flavor := range chosen {
		calls = append(calls, func(ctx context.Context) error {
			if specs, err := flavors.ListExtraSpecs(ctx, session.Compute, flavor.ID).Extract(); err == nil {
				mu.Lock()
				defer mu.Unlock()
				types[flavor.ID] = typeOfFlavor(specs)
			}
			return nil
		})
	}
	_ = resource.Concurrently(ctx, calls...)
	return types
}

// typeOfFlavor recognizes an Ironic flavor, which requests a custom resource class instead of CPUs. A custom
// class in addition to CPUs is a device, such as a GPU.
func typeOfFlavor(extraSpecs map[string]string) string {
	none := func(amount string) bool { return amount == "" || amount == "0" }
	for key, amount := range extraSpecs {
		if strings.HasPrefix(key, "resources:CUSTOM_") && !none(amount) && extraSpecs["resources:VCPU"] == "0" && none(extraSpecs["resources:PCPU"]) {
			return spec.ServerBareMetal
		}
	}
	return spec.ServerVirtual
}

// serverTypes compares each pool's server type with its flavor's, and warns about features that bare metal may lack.
func (c machineChooser) serverTypes(flavorTypes map[string]string) {
	var physical []string
	for _, pool := range c.file.Pools() {
		if _, known := c.Pools[pool.Name]; !known {
			continue
		}
		c.matchType(pool, flavorTypes[c.Flavors[pool.Flavor].ID])
		if !pool.BareMetal() {
			continue
		}
		physical = append(physical, pool.Name)
		if c.Pools[pool.Name].VolumeSize > 0 && c.lacksServers(pool) {
			c.warn(c.file.FieldOf(pool.Name, "bootVolume"), failure.Refuse("If the servers fail to build, use a flavor that has a disk, and no bootVolume.",
				"pool %s boots from volumes, which bare metal supports only if the cloud's operator has enabled it", pool.Name))
		}
	}
	if len(physical) == 0 {
		return
	}
	if !c.NoSecurityGroups {
		c.Warnings = append(c.Warnings, "Security groups, and with them access.allowedCIDRs, may filter nothing on bare metal ("+
			strings.Join(physical, ", ")+"). Anyone who can reach such a node may reach all its ports.")
	}
	c.bareMetalQuota()
}

// matchType only warns where the file may still be right: it may be older than the serverType key, or the cloud
// may be too old to give its nodes resource classes.
func (c machineChooser) matchType(pool spec.Pool, flavorType string) {
	field, name := c.file.FieldOf(pool.Name, "flavor"), c.Flavors[pool.Flavor].Name
	switch {
	case flavorType == spec.ServerVirtual && pool.BareMetal():
		c.warn(field, failure.Refuse("Set `serverType: virtual` beside it, or choose another.", "flavor %q does not look like bare metal, which serverType asks for", name))
	case flavorType != spec.ServerBareMetal || pool.BareMetal() || !c.lacksServers(pool):
	case pool.ServerType == spec.ServerVirtual:
		c.report(field, failure.Refuse("Set `serverType: baremetal` beside it, or choose another.", "flavor %q is bare metal, and serverType is virtual", name))
	default:
		c.warn(field, failure.Refuse("Set `serverType: baremetal` beside it, or its servers may get no user-data and too little time.", "flavor %q is bare metal", name))
	}
}

// bareMetalQuota warns and does not refuse. Nova's older quota counts a bare-metal flavor's
// vCPUs and RAM, its unified limits do not, and a member cannot tell which is in use.
func (c machineChooser) bareMetalQuota() {
	needed, lacking := map[string]int{}, c.owned.NodesWithoutServer(c.file.Cluster)
	at := slices.IndexFunc(lacking, func(n spec.Node) bool { return n.BareMetal() })
	if at < 0 {
		return
	}
	for _, n := range lacking {
		needed[resource.QuotaCPUs] += c.Flavors[n.Flavor].VCPUs
		needed[resource.QuotaRAM] += c.Flavors[n.Flavor].RAM
	}
	for _, name := range []string{resource.QuotaCPUs, resource.QuotaRAM} {
		quota := c.quota(name)
		if quota.Needed = needed[name]; quota.Short() {
			c.warn(c.file.FieldOf(lacking[at].Pool, "flavor"), failure.Refuse("Ask the cloud's operator whether it counts, or for more.",
				"if the quota of %s counts bare metal, as most do, the cluster needs %d and %d are left", name, quota.Needed, quota.Left()))
		}
	}
}
