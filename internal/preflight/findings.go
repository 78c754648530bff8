package preflight

import (
	"errors"
	"fmt"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec/clusterfile"
)

// Findings gathers all that stands in a create's way, so that it is told at once.
type Findings struct {
	problems clusterfile.Problems
	// refused is false while every problem is the input's own, whatever the cloud holds.
	refused bool
}

func (f *Findings) refuse(problems ...clusterfile.Problem) {
	f.problems, f.refused = append(f.problems, problems...), f.refused || len(problems) > 0
}

// Take notes an error that is a finding, at a field of the file. It returns any other.
func (f *Findings) Take(file *clusterfile.Resolved, field string, err error) error {
	if !failure.Is(err, failure.Refused) && !failure.Is(err, failure.BadInput) {
		return err
	}
	var problems clusterfile.Problems
	if !errors.As(err, &problems) {
		problems = clusterfile.Problems{file.Problem(field, err.Error(), failure.Describe(err).Fix)}
	}
	f.problems, f.refused = append(f.problems, problems...), f.refused || failure.Is(err, failure.Refused)
	return nil
}

// quota refuses what would not fit, in the phases that will run.
func (f *Findings) quota(file *clusterfile.Resolved, quotas []resource.Quota, runs func(engine.Phase) bool) {
	for _, q := range quotas {
		if !q.Short() || !runs(provision.PhaseOf(q.Service)) {
			continue
		}
		field, fix := QuotaAdvice(q)
		cause := fmt.Sprintf("the quota of %s has %d left of %d, and the cluster needs %d", q.Name, q.Left(), q.Limit, q.Needed)
		f.refuse(file.Problem(field, cause, fix))
	}
}

func QuotaAdvice(q resource.Quota) (field, fix string) {
	const more = "free some, or ask the cloud's operator for more."
	switch q.Name {
	case resource.QuotaServers, resource.QuotaPorts, resource.QuotaVolumes:
		return "workers", "Use fewer nodes, " + more
	case resource.QuotaCPUs, resource.QuotaRAM:
		return "flavor", "Use fewer or smaller nodes, " + more
	case resource.QuotaGigabytes:
		return "bootVolume.size", "Use fewer or smaller volumes, " + more
	case resource.QuotaServerGroups, resource.QuotaMembers:
		return "antiAffinity", "Remove it, use smaller pools, " + more
	}
	return "network", "Delete a cluster that you no longer need, " + more
}

func (f *Findings) Err() error {
	switch {
	case f.refused:
		return failure.New(failure.Refused, "%w", f.problems)
	case len(f.problems) > 0:
		return failure.New(failure.BadInput, "%w", f.problems)
	}
	return nil
}
