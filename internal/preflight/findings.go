package preflight

import (
	"errors"
	"fmt"
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec/clusterfile"
)

// findings collects the problems of a cluster file, so that they are reported together.
type findings struct {
	file     *clusterfile.Resolved
	problems clusterfile.Problems
	// refused is set once a problem depends on the cloud or the cluster, and not on the input alone.
	refused bool
}

// invalid adds a mistake in the input.
func (f *findings) invalid(field, cause, fix string) {
	f.problems = f.problems.With(f.file.Problem(field, cause, fix))
}

// refuse adds a valid value that the cloud or the cluster cannot take.
func (f *findings) refuse(field, cause, fix string) {
	f.invalid(field, cause, fix)
	f.refused = true
}

func (f *findings) refuseAll(problems clusterfile.Problems) {
	f.problems, f.refused = append(f.problems, problems...), f.refused || len(problems) > 0
}

// warn adds a warning to the file's own.
func (f *findings) warn(field, cause, fix string) {
	f.file.Warnings = f.file.Warnings.With(f.file.Problem(field, cause, fix))
}

// collect adds a refusal or bad input, at the field unless it has positions of its own. It returns any other error.
func (f *findings) collect(field string, err error) error {
	if !failure.Is(err, failure.Refused) && !failure.Is(err, failure.BadInput) {
		return err
	}
	var problems clusterfile.Problems
	if !errors.As(err, &problems) {
		problems = clusterfile.Problems{f.file.Problem(field, err.Error(), failure.Describe(err).Fix)}
	}
	f.problems, f.refused = append(f.problems, problems...), f.refused || failure.Is(err, failure.Refused)
	return nil
}

func (f *findings) err() error {
	switch {
	case f.refused:
		return failure.New(failure.Refused, "%w", f.problems).WithCode(failure.CodePreflightFailed)
	case len(f.problems) > 0:
		return failure.New(failure.BadInput, "%w", f.problems)
	}
	return nil
}

// refuseOverQuota adds each quota that is too small for the phases that will run.
func (f *findings) refuseOverQuota(quotas []resource.Quota, phases []engine.Phase) {
	for _, q := range quotas {
		if q.Short() && slices.Contains(phases, provision.PhaseOf(q.Service)) {
			field, fix := QuotaAdvice(q)
			f.refuse(field, fmt.Sprintf("the quota of %s has %d left of %d, and the cluster needs %d", q.Name, q.Left(), q.Limit, q.Needed), fix)
		}
	}
}

// QuotaAdvice names the field that uses a quota, and says what to do if the quota is too small.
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
	case resource.QuotaNetworks, resource.QuotaSubnets, resource.QuotaRouters:
		return "network", "Set network.existing to a network that the project has, " + more
	}
	return "network", "Delete a cluster that you no longer need, " + more
}
