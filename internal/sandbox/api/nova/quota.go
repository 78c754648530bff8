package nova

import "example.com/kcl/internal/sandbox/api/rest"

// allowance is one quota of a project.
type allowance struct {
	// name is the quota's own. limitKey and usedKey are its keys in /limits.
	name, limitKey, usedKey string
	limit, used             int
	// unregistered is set for a limit that is shown as 0, and not enforced.
	unregistered bool
	// cost is set for the quotas that every server counts against.
	cost func(flavor) int
}

func (a allowance) lacks(wanted int) bool {
	return !a.unregistered && a.limit >= 0 && a.used+wanted > a.limit
}

// quotaService reports and enforces the quotas of each project.
type quotaService struct{ state *state }

func (s *quotaService) limit(name string, standard int) int {
	if limit, ok := s.state.config.Quota[name]; ok {
		return limit
	}
	return standard
}

func (s *quotaService) serverAllowances(projectID string) []allowance {
	all := []allowance{
		{name: "instances", limitKey: "maxTotalInstances", usedKey: "totalInstancesUsed", limit: 10, cost: func(flavor) int { return 1 }},
		{name: "cores", limitKey: "maxTotalCores", usedKey: "totalCoresUsed", limit: 20, cost: func(f flavor) int { return f.vcpus }},
		{name: "ram", limitKey: "maxTotalRAMSize", usedKey: "totalRAMUsed", limit: 50 * 1024, cost: func(f flavor) int { return f.ram }},
	}
	servers := s.state.servers.Where(func(srv *server) bool { return srv.projectID == projectID })
	for i := range all {
		a := &all[i]
		if a.limit = s.limit(a.name, a.limit); s.state.config.UnifiedLimits && a.name != "instances" {
			a.limit, a.unregistered = 0, true
		}
		for _, srv := range servers {
			a.used += a.cost(srv.flavor)
		}
	}
	return all
}

func (s *quotaService) groupAllowance(projectID string) allowance {
	return allowance{
		name: "server_groups", limitKey: "maxServerGroups", usedKey: "totalServerGroupsUsed",
		limit: s.limit("server_groups", 10), used: len(s.state.groupsOf(projectID)),
	}
}

// memberLimit holds for each group, so Nova shows no usage of it.
func (s *quotaService) memberLimit() int { return s.limit("server_group_members", 10) }

func (s *quotaService) allowances(projectID string) []allowance {
	return append(s.serverAllowances(projectID), s.groupAllowance(projectID),
		allowance{name: "server_group_members", limitKey: "maxServerGroupMembers", limit: s.memberLimit()})
}

func (s *quotaService) checkQuota(projectID string, f flavor) error {
	for _, a := range s.serverAllowances(projectID) {
		if a.lacks(a.cost(f)) {
			return rest.Forbidden("Quota exceeded for %s: Requested %d, but already used %d of %d %[1]s", a.name, a.cost(f), a.used, a.limit)
		}
	}
	return nil
}

func (s *quotaService) showLimits(r *rest.Request) (rest.Reply, error) {
	absolute := rest.Object{"maxServerMeta": maxMetadataItems}
	for _, a := range s.allowances(r.Caller.ProjectID) {
		absolute[a.limitKey] = a.limit
		if a.usedKey != "" {
			absolute[a.usedKey] = a.used
		}
	}
	return rest.OK(rest.Object{"limits": rest.Object{"rate": []string{}, "absolute": absolute}})
}

func (s *quotaService) showQuota(detailed bool) rest.Handler {
	return func(r *rest.Request) (rest.Reply, error) {
		project := r.PathValue("project")
		if !r.Caller.Owns(project) {
			return rest.Reply{}, rest.Forbidden("Policy doesn't allow os_compute_api:os-quota-sets:show to be performed.")
		}
		set := rest.Object{"id": project}
		for _, a := range s.allowances(project) {
			set[a.name] = a.limit
			if detailed {
				set[a.name] = rest.Object{"limit": a.limit, "in_use": a.used, "reserved": 0}
			}
		}
		return rest.OK(rest.Object{"quota_set": set})
	}
}
