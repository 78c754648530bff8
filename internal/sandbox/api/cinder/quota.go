package cinder

import (
	"net/http"
	"strconv"

	"example.com/kcl/internal/sandbox/api/rest"
)

// allowance is one quota of a project.
type allowance struct{ limit, used int }

func (a allowance) lacks(wanted int) bool { return a.limit >= 0 && a.used+wanted > a.limit }

// quotaService reports and enforces the quotas of each project.
type quotaService struct{ state *state }

func (s *quotaService) limit(name string, standard int) int {
	if limit, ok := s.state.config.Quota[name]; ok {
		return limit
	}
	return standard
}

// allowances counts every volume, whatever its status.
func (s *quotaService) allowances(projectID string) (volumes, gigabytes allowance) {
	volumes.limit, gigabytes.limit = s.limit("volumes", 10), s.limit("gigabytes", 1000)
	for _, v := range s.state.volumes.Where(func(v *volume) bool { return v.projectID == projectID }) {
		volumes.used++
		gigabytes.used += v.size
	}
	return volumes, gigabytes
}

func (s *quotaService) checkQuota(projectID string, size int) error {
	if err := s.checkGigabytes(projectID, size); err != nil {
		return err
	}
	if volumes, _ := s.allowances(projectID); volumes.lacks(1) {
		return rest.Errorf(http.StatusRequestEntityTooLarge,
			"VolumeLimitExceeded: Maximum number of volumes allowed (%d) exceeded for quota 'volumes'.", volumes.limit)
	}
	return nil
}

func (s *quotaService) checkGigabytes(projectID string, size int) error {
	if _, gigabytes := s.allowances(projectID); gigabytes.lacks(size) {
		return rest.Errorf(http.StatusRequestEntityTooLarge,
			"VolumeSizeExceedsAvailableQuota: Requested volume or snapshot exceeds allowed gigabytes quota. "+
				"Requested %dG, quota is %dG and %dG has been consumed.", size, gigabytes.limit, gigabytes.used)
	}
	return nil
}

func (s *quotaService) showLimits(r *rest.Request) (rest.Reply, error) {
	volumes, gigabytes := s.allowances(r.Caller.ProjectID)
	return rest.OK(rest.Object{"limits": rest.Object{"rate": []string{}, "absolute": rest.Object{
		"maxTotalVolumes": volumes.limit, "totalVolumesUsed": volumes.used,
		"maxTotalVolumeGigabytes": gigabytes.limit, "totalGigabytesUsed": gigabytes.used,
	}}})
}

func (s *quotaService) showQuota(r *rest.Request) (rest.Reply, error) {
	project := r.PathValue("project")
	if !r.Caller.Owns(project) {
		return rest.Reply{}, rest.Forbidden("Policy doesn't allow volume_extension:quotas:show to be performed.")
	}
	withUsage, _ := strconv.ParseBool(r.URL.Query().Get("usage")) // Absent is false.
	show := func(a allowance) any {
		if withUsage {
			return rest.Object{"limit": a.limit, "in_use": a.used, "reserved": 0}
		}
		return a.limit
	}
	volumes, gigabytes := s.allowances(project)
	return rest.OK(rest.Object{"quota_set": rest.Object{
		"id": project, "volumes": show(volumes), "gigabytes": show(gigabytes), "per_volume_gigabytes": show(allowance{limit: -1}),
	}})
}
