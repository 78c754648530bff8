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
)

// OptionalTimeout bounds a question that may go unanswered: a cluster can be made without knowing the quota.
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

// QuotaKeys says where a service reports a quota.
type QuotaKeys struct {
	Name string
	// Limit and Used are keys in Nova's or Cinder's limits. Neutron reports both figures under the key Limit.
	Limit, Used string
}

// Quotas reads the limits of Nova, Neutron and, if asked, Cinder. It leaves Needed to the caller.
// It never fails, because many clouds hide quotas from members.
func (inv *Inventory) Quotas(ctx context.Context, withVolumes bool) []Quota {
	keys := map[Service][]QuotaKeys{}
	for _, c := range inv.registry {
		keys[c.Info().Service] = append(keys[c.Info().Service], c.Info().Quotas...)
	}
	var compute, network, volume []Quota
	_ = Concurrently(ctx,
		func(ctx context.Context) error {
			compute = limits(ctx, Nova, inv.Session.Compute, keys[Nova])
			return nil
		},
		func(ctx context.Context) error { network = networkQuotas(ctx, inv.Session, keys[Neutron]); return nil },
		func(ctx context.Context) error {
			if withVolumes && inv.Session.Volume != nil {
				volume = limits(ctx, Cinder, inv.Session.Volume, keys[Cinder])
			}
			return nil
		},
	)
	return slices.Concat(compute, volume, network)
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

// BalancerQuota counts the load balancers itself, since Octavia tells only the limit.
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
