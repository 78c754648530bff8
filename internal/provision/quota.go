package provision

import (
	"context"
	"time"

	"github.com/gophercloud/gophercloud/v2"
)

// quotaTimeout is short, because a cluster can be made without knowing the quota.
const quotaTimeout = 10 * time.Second

// The names of the quotas that a cluster draws on. RAM is counted in MB.
const (
	QuotaServers     = "servers"
	QuotaCPUs        = "vCPUs"
	QuotaRAM         = "RAM"
	QuotaFloatingIPs = "floating IPs"
	QuotaPorts       = "ports"
	QuotaNetworks    = "networks"
	QuotaSubnets     = "subnets"
	QuotaRouters     = "routers"
	QuotaGroups      = "sec. groups"
	QuotaRules       = "sec. rules"
)

// Quota is one limit of a project.
type Quota struct {
	Name string
	// Known is false if the cloud would not tell Used and Limit.
	Known bool
	// Limit is below zero if there is none.
	Used, Limit, Needed int
}

// Short reports whether more is needed than is known to be left.
func (q Quota) Short() bool { return q.Known && q.Limit >= 0 && q.Used+q.Needed > q.Limit }

// Quotas reads the project's limits and their use. It leaves Needed to the caller.
func (p *Project) Quotas(ctx context.Context) []Quota {
	return append(p.computeQuotas(ctx), p.networkQuotas(ctx)...)
}

func (p *Project) computeQuotas(ctx context.Context) (quotas []Quota) {
	var body struct {
		Limits struct{ Absolute map[string]int }
	}
	read := readQuota(ctx, p.session.Compute, &body, "limits")
	for _, keys := range [][3]string{
		{QuotaServers, "totalInstancesUsed", "maxTotalInstances"},
		{QuotaCPUs, "totalCoresUsed", "maxTotalCores"},
		{QuotaRAM, "totalRAMUsed", "maxTotalRAMSize"},
	} {
		used, hasUsed := body.Limits.Absolute[keys[1]]
		limit, hasLimit := body.Limits.Absolute[keys[2]]
		quotas = append(quotas, Quota{Name: keys[0], Known: read && hasUsed && hasLimit, Used: used, Limit: limit})
	}
	return quotas
}

func (p *Project) networkQuotas(ctx context.Context) (quotas []Quota) {
	var body struct {
		Quota map[string]struct{ Used, Reserved, Limit int }
	}
	read := readQuota(ctx, p.session.Network, &body, "quotas", p.session.Project.ID, "details.json")
	for _, keys := range [][2]string{
		{QuotaFloatingIPs, "floatingip"},
		{QuotaPorts, "port"},
		{QuotaNetworks, "network"},
		{QuotaSubnets, "subnet"},
		{QuotaRouters, "router"},
		{QuotaGroups, "security_group"},
		{QuotaRules, "security_group_rule"},
	} {
		q, listed := body.Quota[keys[1]]
		quotas = append(quotas, Quota{Name: keys[0], Known: read && listed, Used: q.Used + q.Reserved, Limit: q.Limit})
	}
	return quotas
}

// readQuota reports whether it could. Many clouds keep quota from members.
func readQuota(ctx context.Context, client *gophercloud.ServiceClient, body any, path ...string) bool {
	ctx, cancel := context.WithTimeout(ctx, quotaTimeout)
	defer cancel()
	response, err := client.Get(ctx, client.ServiceURL(path...), body, nil)
	if err != nil {
		return false
	}
	response.Body.Close()
	return true
}
