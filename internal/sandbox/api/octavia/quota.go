package octavia

import (
	"cmp"

	"example.com/kcl/internal/sandbox/api/rest"
)

func (k kind) quotaName() string {
	return cmp.Or(map[kind]string{kindBalancer: "load_balancer", kindMonitor: "health_monitor"}[k], string(k))
}

func (s *state) limit(k kind) int {
	if limit, ok := s.config.Quota[k.quotaName()]; ok {
		return limit
	}
	return -1
}

func (s *state) checkQuota(k kind, projectID string, wanted int) error {
	used := len(s.rows.Where(func(r row) bool { return r.base().kind == k && r.base().ProjectID == projectID }))
	if limit := s.limit(k); limit >= 0 && used+wanted > limit {
		return rest.Forbidden("Quota has been met for resources: %s", k.title())
	}
	return nil
}

// showQuota tells of no usage, as Octavia does not.
func (s *Service) showQuota(r *rest.Request) (rest.Reply, error) {
	if !r.Caller.Owns(r.PathValue("project")) {
		return rest.Reply{}, forbidden()
	}
	quota := rest.Object{"l7policy": -1, "l7rule": -1}
	for _, k := range []kind{kindBalancer, kindListener, kindPool, kindMember, kindMonitor} {
		// Two of them go by two names.
		quota[k.quotaName()], quota[string(k)] = s.state.limit(k), s.state.limit(k)
	}
	return rest.OK(rest.Object{"quota": quota})
}
