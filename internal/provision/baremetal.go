package provision

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/flavors"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// bareMetalTimeout allows for a boot into Ironic's agent, the writing of the disk and a reboot.
// A deletion gets as long, since Nova may finish a build before it begins one.
const bareMetalTimeout = 90 * time.Minute

// serverPatience is how long Nova may take to build or delete a server of the type.
func serverPatience(serverType string) time.Duration {
	if serverType == spec.ServerBareMetal {
		return bareMetalTimeout
	}
	return serverTimeout
}

// flavorTypes returns the type of server that each chosen flavor makes, by its ID. It leaves
// out those that it cannot learn, and fails on nothing: a cloud may keep extra specs from members.
func (p *Project) flavorTypes(ctx context.Context, chosen map[string]state.Flavor) map[string]string {
	ctx, cancel := context.WithTimeout(ctx, quotaTimeout)
	defer cancel()
	var (
		mu    sync.Mutex
		calls []func(context.Context) error
		types = map[string]string{}
	)
	for _, flavor := range chosen {
		calls = append(calls, func(ctx context.Context) error {
			if specs, err := flavors.ListExtraSpecs(ctx, p.session.Compute, flavor.ID).Extract(); err == nil {
				mu.Lock()
				defer mu.Unlock()
				types[flavor.ID] = typeOfFlavor(specs)
			}
			return nil
		})
	}
	_ = together(ctx, calls...)
	return types
}

// typeOfFlavor knows Ironic's flavors by their asking for a whole node's resource class in place
// of processors. A custom class beside processors is a device, such as a GPU.
func typeOfFlavor(extraSpecs map[string]string) string {
	none := func(amount string) bool { return amount == "" || amount == "0" }
	for key, amount := range extraSpecs {
		if strings.HasPrefix(key, "resources:CUSTOM_") && !none(amount) && extraSpecs["resources:VCPU"] == "0" && none(extraSpecs["resources:PCPU"]) {
			return spec.ServerBareMetal
		}
	}
	return spec.ServerVirtual
}

// serverTypes compares each pool's type with its flavor's, and warns of what bare metal may lack.
func (c *chooser) serverTypes(flavorTypes map[string]string) {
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
			c.warn(c.file.FieldOf(pool.Name, "bootVolume"), refuse("If the servers fail to build, use a flavor that has a disk, and no bootVolume.",
				"pool %s boots from volumes, which bare metal can only if its operator has set that up", pool.Name))
		}
	}
	if len(physical) == 0 {
		return
	}
	if !c.Unfiltered {
		c.Warnings = append(c.Warnings, "Security groups, and with them access.allowedCIDRs, may filter nothing on bare metal ("+
			strings.Join(physical, ", ")+"). Whoever reaches such a node may reach all its ports.")
	}
	c.bareMetalQuota()
}

// matchType only warns where a file may be right after all: it was written before the key
// existed, or the cloud is too old to give its nodes resource classes.
func (c *chooser) matchType(pool spec.Pool, flavorType string) {
	field, name := c.file.FieldOf(pool.Name, "flavor"), c.Flavors[pool.Flavor].Name
	switch {
	case flavorType == spec.ServerVirtual && pool.BareMetal():
		c.warn(field, refuse("Set `serverType: virtual` beside it, or choose another.", "flavor %q does not look like bare metal, which serverType asks for", name))
	case flavorType != spec.ServerBareMetal || pool.BareMetal() || !c.lacksServers(pool):
	case pool.ServerType == spec.ServerVirtual:
		c.report(field, refuse("Set `serverType: baremetal` beside it, or choose another.", "flavor %q is bare metal, and serverType is virtual", name))
	default:
		c.warn(field, refuse("Set `serverType: baremetal` beside it, or its servers may get no user-data and too little time.", "flavor %q is bare metal", name))
	}
}

// bareMetalQuota warns and does not refuse. Nova's older quota counts a bare-metal flavor's
// vCPUs and RAM, its unified limits do not, and a member cannot tell which is in use.
func (c *chooser) bareMetalQuota() {
	needed, lacking := map[string]int{}, c.made.unserved(c.file.Cluster)
	at := slices.IndexFunc(lacking, func(n spec.Node) bool { return n.BareMetal() })
	if at < 0 {
		return
	}
	for _, n := range lacking {
		needed[QuotaCPUs] += c.Flavors[n.Flavor].VCPUs
		needed[QuotaRAM] += c.Flavors[n.Flavor].RAM
	}
	for _, name := range []string{QuotaCPUs, QuotaRAM} {
		quota := c.quota(name)
		if quota.Needed = needed[name]; quota.Short() {
			c.warn(c.file.FieldOf(lacking[at].Pool, "flavor"), refuse("Ask the cloud's operator whether it counts, or for more.",
				"if the quota of %s counts bare metal, as most do, the cluster needs %d and %d are left", name, quota.Needed, quota.Left()))
		}
	}
}
