package preflight

import (
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/spec"
)

// Options adjusts a create.
type Options struct {
	// Until names the last phase to run. Empty means all.
	Until  string
	DryRun bool
	// OverQuota lets a review show what does not fit.
	OverQuota bool
}

func (o Options) runs(phase engine.Phase) bool {
	phases, _ := PhasesUntil(o.Until) // Create has checked it.
	return slices.Contains(phases, phase)
}

func PhasesUntil(last string) ([]engine.Phase, error) {
	phases := operation.Phases()
	if last == "" {
		return phases, nil
	}
	if i := slices.Index(phases, engine.Phase(last)); i >= 0 {
		return phases[:i+1], nil
	}
	var names []string
	for _, phase := range phases {
		names = append(names, string(phase))
	}
	return nil, failure.New(failure.BadInput, "there is no phase %q", last).WithFix("%s", spec.Suggest(last, names))
}
