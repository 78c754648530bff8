package provision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"

	"example.com/kcl/internal/cloud"
)

// quotaTimeout bounds a question that may go unanswered: a cluster can be made without knowing the quota.
const quotaTimeout = 30 * time.Second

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
	Name string `json:"name"`
	// Known is false if the cloud would not tell Used and Limit.
	Known bool `json:"known"`
	Used  int  `json:"used"`
	// Limit is below zero if there is none.
	Limit  int `json:"limit"`
	Needed int `json:"needed,omitempty"`
}

// Short reports whether more is needed than is known to be left.
func (q Quota) Short() bool { return q.Known && q.Limit >= 0 && q.Needed > 0 && q.Needed > q.Left() }

// Left is meaningful if there is a known limit.
func (q Quota) Left() int { return max(q.Limit-q.Used, 0) }

// Quotas reads the limits of Nova, Neutron and, if asked, Cinder. It leaves
// Needed to the caller, and fails on nothing: many clouds keep quota from members.
func (p *Project) Quotas(ctx context.Context, withVolumes bool) []Quota {
	var compute, network, volume []Quota
	_ = together(ctx,
		func(ctx context.Context) error { compute = p.computeQuotas(ctx); return nil },
		func(ctx context.Context) error { network = p.networkQuotas(ctx); return nil },
		func(ctx context.Context) error {
			if withVolumes && p.session.Volume != nil {
				volume = p.volumeQuotas(ctx)
			}
			return nil
		},
	)
	return slices.Concat(compute, volume, network)
}

func (p *Project) computeQuotas(ctx context.Context) []Quota {
	return limits(ctx, p.session.Compute, [][3]string{
		{QuotaServers, "totalInstancesUsed", "maxTotalInstances"},
		{QuotaCPUs, "totalCoresUsed", "maxTotalCores"},
		{QuotaRAM, "totalRAMUsed", "maxTotalRAMSize"},
		{QuotaServerGroups, "totalServerGroupsUsed", "maxServerGroups"},
		{QuotaMembers, "", "maxServerGroupMembers"},
	})
}

func (p *Project) volumeQuotas(ctx context.Context) []Quota {
	return limits(ctx, p.session.Volume, [][3]string{
		{QuotaVolumes, "totalVolumesUsed", "maxTotalVolumes"},
		{QuotaGigabytes, "totalGigabytesUsed", "maxTotalVolumeGigabytes"},
	})
}

// limits reads Nova's or Cinder's. Each row has a name, and the keys of its use and its limit.
func limits(ctx context.Context, client *gophercloud.ServiceClient, rows [][3]string) (quotas []Quota) {
	var body struct {
		Limits struct{ Absolute map[string]int }
	}
	err := readQuota(ctx, client, &body, "limits")
	for _, keys := range rows {
		used, hasUsed := body.Limits.Absolute[keys[1]]
		limit, hasLimit := body.Limits.Absolute[keys[2]]
		quotas = append(quotas, Quota{Name: keys[0], Known: err == nil && (hasUsed || keys[1] == "") && hasLimit, Used: used, Limit: limit})
	}
	return quotas
}

func (p *Project) networkQuotas(ctx context.Context) (quotas []Quota) {
	var body struct {
		Quota map[string]struct{ Used, Reserved, Limit int }
	}
	err := readQuota(ctx, p.session.Network, &body, "quotas", p.session.Project.ID, "details.json")
	for _, keys := range [][2]string{
		{QuotaFloatingIPs, "floatingip"},
		{QuotaPorts, "port"},
		{QuotaNetworks, "network"},
		{QuotaSubnets, "subnet"},
		{QuotaRouters, "router"},
		{QuotaGroups, "security_group"},
		{QuotaRules, "security_group_rule"},
	} {
		// What is not listed, this Neutron does not have.
		if q, listed := body.Quota[keys[1]]; listed || err != nil {
			quotas = append(quotas, Quota{Name: keys[0], Known: listed, Used: q.Used + q.Reserved, Limit: q.Limit})
		}
	}
	return quotas
}

// balancerQuota counts the load balancers itself, since Octavia tells only the limit.
func (p *Project) balancerQuota(ctx context.Context) Quota {
	var body struct {
		Quota struct {
			Limit    *int `json:"load_balancer"`
			NewLimit *int `json:"loadbalancer"`
		}
	}
	client := p.session.LoadBalancer
	err := readQuota(ctx, client, &body, "lbaas", "quotas", p.session.Project.ID)
	if err == nil && cmp.Or(body.Quota.Limit, body.Quota.NewLimit) == nil {
		err = readQuota(ctx, client, &body, "lbaas", "quotas", "defaults")
	}
	used, listErr := listAll(ctx, loadbalancers.List(client, loadbalancers.ListOpts{ProjectID: p.session.Project.ID}), loadbalancers.ExtractLoadBalancers)
	limit := cmp.Or(body.Quota.Limit, body.Quota.NewLimit)
	if errors.Join(err, listErr) != nil || limit == nil {
		return Quota{Name: QuotaLoadBalancers}
	}
	return Quota{Name: QuotaLoadBalancers, Known: true, Used: len(used), Limit: *limit}
}

func readQuota(ctx context.Context, client *gophercloud.ServiceClient, body any, path ...string) error {
	ctx, cancel := context.WithTimeout(ctx, quotaTimeout)
	defer cancel()
	response, err := client.Get(ctx, client.ServiceURL(path...), body, nil)
	if err != nil {
		return fmt.Errorf("read the quota: %w", cloud.Explain(err))
	}
	return response.Body.Close()
}
