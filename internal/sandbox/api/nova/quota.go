package nova

import "example.com/kcl/internal/sandbox/api/rest"

// allowance is one quota of a project.
type allowance struct {
	// name is the quota's own, and title its part in the keys of /limits.
	name, title string
	limit, used int
	cost        func(flavor) int
}

func (s *Service) allowances(projectID string) []allowance {
	all := []allowance{
		{name: "instances", title: "Instances", limit: 10, cost: func(flavor) int { return 1 }},
		{name: "cores", title: "Cores", limit: 20, cost: func(f flavor) int { return f.vcpus }},
		{name: "ram", title: "RAM", limit: 50 * 1024, cost: func(f flavor) int { return f.ram }},
	}
	servers := s.servers.Where(func(srv *server) bool { return srv.projectID == projectID })
	for i := range all {
		a := &all[i]
		if limit, ok := s.config.Quota[a.name]; ok {
			a.limit = limit
		}
		for _, srv := range servers {
			a.used += a.cost(srv.flavor)
		}
	}
	return all
}

func (s *Service) checkQuota(projectID string, f flavor) error {
	for _, a := range s.allowances(projectID) {
		if a.limit >= 0 && a.used+a.cost(f) > a.limit {
			return rest.Forbidden("Quota exceeded for %s: Requested %d, but already used %d of %d %[1]s", a.name, a.cost(f), a.used, a.limit)
		}
	}
	return nil
}

func (s *Service) showLimits(r *rest.Request) (rest.Reply, error) {
	absolute := rest.Object{"maxServerMeta": maxMetadataItems}
	for _, a := range s.allowances(r.Caller.ProjectID) {
		limitKey := "maxTotal" + a.title
		if a.name == "ram" {
			limitKey += "Size"
		}
		absolute[limitKey] = a.limit
		absolute["total"+a.title+"Used"] = a.used
	}
	return rest.OK(rest.Object{"limits": rest.Object{"rate": []string{}, "absolute": absolute}})
}

func (s *Service) showQuota(detailed bool) rest.Handler {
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
