package resource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// OptionalTimeout bounds a request whose answer a cluster can do without, such as a quota.
const OptionalTimeout = 30 * time.Second

// The names of the quotas that a cluster draws on. RAM is counted in MB, and
// members in one server group.
const (
	QuotaServers       = "servers"
	QuotaCPUs          = "vCPUs"
	QuotaRAM           = "RAM"
	QuotaServerGroups  = "server groups"
	QuotaMembers       = "group members"
	QuotaVolumes       = "volumes"
	QuotaGigabytes     = "volume GB"
	QuotaFloatingIPs   = "floating IPs"
	QuotaPorts         = "ports"
	QuotaNetworks      = "networks"
	QuotaSubnets       = "subnets"
	QuotaRouters       = "routers"
	QuotaGroups        = "sec. groups"
	QuotaRules         = "sec. rules"
	QuotaLoadBalancers = "load balancers"
)

// Quota is one limit of a project.
type Quota struct {
	Name    string  `json:"name"`
	Service Service `json:"-"`
	// Known is false if the cloud did not report Used and Limit.
	Known bool `json:"known"`
	Used  int  `json:"used"`
	// Limit is below zero if there is none.
	Limit  int `json:"limit"`
	Needed int `json:"needed,omitempty"`
}

// Short reports whether more is needed than is known to be left.
func (q Quota) Short() bool { return q.Known && q.Limit >= 0 && q.Needed > 0 && q.Needed > q.Left() }

// Left is the unused part of the limit. It is meaningful only if there is a known limit.
func (q Quota) Left() int { return max(q.Limit-q.Used, 0) }

// QuotaKeys says where a service reports a quota.
type QuotaKeys struct {
	Name string
	// Limit and Used are keys in Nova's or Cinder's limits. Neutron reports both figures under the key Limit.
	Limit, Used string
}

// Quotas reads the limits of Nova, Neutron and, if asked, Cinder. It leaves Needed to the caller.
// It never fails, because many clouds hide quotas from members.
func (inv *Inventory) Quotas(ctx context.Context, withVolumes bool) []Quota {
	var compute, network, volume []Quota
	_ = Concurrently(ctx,
		func(ctx context.Context) error {
			compute = limits(ctx, Nova, inv.Session.Compute, inv.quotaKeys(Nova))
			return nil
		},
		func(ctx context.Context) error {
			network = networkQuotas(ctx, inv.Session, inv.quotaKeys(Neutron))
			return nil
		},
		func(ctx context.Context) error {
			if withVolumes {
				volume = inv.VolumeQuotas(ctx)
			}
			return nil
		},
	)
	return slices.Concat(compute, volume, network)
}

// VolumeQuotas reads Cinder's limits alone.
func (inv *Inventory) VolumeQuotas(ctx context.Context) []Quota {
	if inv.Session.Volume == nil {
		return nil
	}
	return limits(ctx, Cinder, inv.Session.Volume, inv.quotaKeys(Cinder))
}

func (inv *Inventory) quotaKeys(service Service) (keys []QuotaKeys) {
	for _, c := range inv.registry {
		if kind := c.Info(); kind.Service == service {
			keys = append(keys, kind.Quotas...)
		}
	}
	return keys
}

// limits reads the quotas of Nova or Cinder, which report them in the same form.
func limits(ctx context.Context, service Service, client *gophercloud.ServiceClient, wanted []QuotaKeys) (quotas []Quota) {
	var body struct {
		Limits struct{ Absolute map[string]int }
	}
	err := readQuota(ctx, client, &body, "limits")
	for _, keys := range wanted {
		used, hasUsed := body.Limits.Absolute[keys.Used]
		limit, hasLimit := body.Limits.Absolute[keys.Limit]
		quotas = append(quotas, Quota{Name: keys.Name, Service: service, Known: err == nil && (hasUsed || keys.Used == "") && hasLimit, Used: used, Limit: limit})
	}
	// With unified limits, Nova reports 0 for a limit that is not registered, and by default enforces none. Only that of servers must be registered.
	for i, q := range quotas {
		if (q.Name == QuotaCPUs || q.Name == QuotaRAM) && q.Limit == 0 && body.Limits.Absolute["maxTotalInstances"] != 0 {
			quotas[i].Known = false
		}
	}
	return quotas
}

func networkQuotas(ctx context.Context, s *cloud.Session, wanted []QuotaKeys) (quotas []Quota) {
	var body struct {
		Quota map[string]struct{ Used, Reserved, Limit int }
	}
	err := readQuota(ctx, s.Network, &body, "quotas", s.Project.ID, "details.json")
	for _, keys := range wanted {
		// Neutron leaves out the quotas of the extensions that it lacks.
		if q, listed := body.Quota[keys.Limit]; listed || err != nil {
			quotas = append(quotas, Quota{Name: keys.Name, Service: Neutron, Known: listed, Used: q.Used + q.Reserved, Limit: q.Limit})
		}
	}
	// Reports show these first, in this order. The conversion puts any other quota after them.
	first := []string{QuotaFloatingIPs, QuotaPorts, QuotaNetworks, QuotaSubnets, QuotaRouters}
	slices.SortStableFunc(quotas, func(a, b Quota) int {
		return cmp.Compare(uint(slices.Index(first, a.Name)), uint(slices.Index(first, b.Name)))
	})
	return quotas
}

// BalancerQuota counts the load balancers itself, since Octavia reports only the limit.
func (inv *Inventory) BalancerQuota(ctx context.Context) Quota {
	var body struct {
		Quota struct {
			Limit    *int `json:"load_balancer"`
			NewLimit *int `json:"loadbalancer"`
		}
	}
	client := inv.Session.LoadBalancer
	err := readQuota(ctx, client, &body, "lbaas", "quotas", inv.Session.Project.ID)
	if err == nil && cmp.Or(body.Quota.Limit, body.Quota.NewLimit) == nil {
		err = readQuota(ctx, client, &body, "lbaas", "quotas", "defaults")
	}
	used, listErr := inv.LoadBalancers.List(ctx)
	limit := cmp.Or(body.Quota.Limit, body.Quota.NewLimit)
	if errors.Join(err, listErr) != nil || limit == nil {
		return Quota{Name: QuotaLoadBalancers, Service: Octavia}
	}
	return Quota{Name: QuotaLoadBalancers, Service: Octavia, Known: true, Used: len(used), Limit: *limit}
}

func readQuota(ctx context.Context, client *gophercloud.ServiceClient, body any, path ...string) error {
	ctx, cancel := context.WithTimeout(ctx, OptionalTimeout)
	defer cancel()
	response, err := client.Get(ctx, client.ServiceURL(path...), body, nil)
	if err != nil {
		return fmt.Errorf("read the quota: %w", cloud.Explain(err))
	}
	return response.Body.Close()
}

// Layout describes a complete cluster, for calculating its quota needs.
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
	l.dataVolumeNeeds(needed, owned)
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
	if l.Choices.NoSecurityGroups {
		return 0
	}
	return l.Groups
}

func (l Layout) floatingIPs() (count int) {
	switch {
	case l.Choices.ExternalNetwork.ID == "":
		return 0
	case l.Choices.Address.ID == "":
		count++
	}
	if l.Choices.Endpoint == spec.EndpointNodes {
		count += l.Cluster.ControlPlane.Count - 1
	}
	for _, pool := range l.Cluster.Workers {
		if pool.FloatingIPs {
			count += pool.Count
		}
	}
	return count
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
	if rules, _ := owned.size(func(r Resource) bool { return r.Kind == KindSecurityGroup }); !l.Choices.NoSecurityGroups {
		needed[QuotaRules] = max(needed[QuotaGroups], 0)*egressRules + l.Rules - rules
	}
}

func (l Layout) serverNeeds(needed map[string]int, owned Resources) {
	hasVolume := owned.nodesWith(KindVolume)
	for _, n := range owned.NodesWithoutServer(l.Cluster) {
		needed[QuotaServers]++
		// It is not known whether bare metal counts against these quotas, so package choose only warns about it.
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

// dataVolumeNeeds adds the data volumes that are missing, and what the others have to grow by.
func (l Layout) dataVolumeNeeds(needed map[string]int, owned Resources) {
	// A volume that has left the file is deleted only after the new ones have been created.
	isWanted := func(r Resource) bool {
		return slices.ContainsFunc(l.Cluster.Pools(), func(p spec.Pool) bool {
			return slices.ContainsFunc(p.Volumes, func(v spec.Volume) bool { return v.Name == r.disk })
		})
	}
	gigabytes, count := owned.size(isWanted)
	for _, pool := range l.Cluster.Pools() {
		for _, v := range pool.Volumes {
			gigabytes, count = gigabytes-pool.Count*v.Size, count-pool.Count
		}
	}
	needed[QuotaVolumes] += max(-count, 0)
	needed[QuotaGigabytes] += max(-gigabytes, 0)
}

// NodeNeeds is what one node of a pool draws on the quotas.
func NodeNeeds(build state.Build, pool spec.Pool, choices state.Choices) map[string]int {
	needed := map[string]int{QuotaServers: 1, QuotaPorts: 1 + len(choices.Additional)}
	if !build.BareMetal {
		needed[QuotaCPUs], needed[QuotaRAM] = build.Flavor.VCPUs, build.Flavor.RAM
	}
	if build.VolumeSize > 0 {
		needed[QuotaVolumes], needed[QuotaGigabytes] = 1, build.VolumeSize
	}
	for _, v := range pool.Volumes {
		needed[QuotaVolumes]++
		needed[QuotaGigabytes] += v.Size
	}
	if pool.FloatingIPs || pool.Name == spec.ControlPlanePool && choices.Endpoint == spec.EndpointNodes && choices.ExternalNetwork.ID != "" {
		needed[QuotaFloatingIPs] = 1
	}
	return needed
}
