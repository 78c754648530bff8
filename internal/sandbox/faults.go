package sandbox

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"example.com/kcl/internal/sandbox/api"
)

// Faults is what has been injected into a sandbox, oldest first.
type Faults []api.InjectedFault

// Inject adds a fault to the running sandbox, and returns all that it has.
func (s Sandbox) Inject(ctx context.Context, fault api.Fault) (Faults, error) {
	if err := fault.Check(); err != nil {
		return nil, OptionsError{err}
	}
	return s.callFaults(ctx, http.MethodPost, fault)
}

// Faults lists the faults of the running sandbox.
func (s Sandbox) Faults(ctx context.Context) (Faults, error) {
	return s.callFaults(ctx, http.MethodGet, nil)
}

// ClearFaults removes the faults of the running sandbox, and returns them.
func (s Sandbox) ClearFaults(ctx context.Context) (Faults, error) {
	return s.callFaults(ctx, http.MethodDelete, nil)
}

func (s Sandbox) callFaults(ctx context.Context, method string, body any) (faults Faults, err error) {
	r, err := s.running()
	if err == nil {
		err = r.call(ctx, method, faultsPath, body, &faults)
	}
	return faults, err
}

// String returns the faults as a table.
func (faults Faults) String() string {
	if len(faults) == 0 {
		return "The sandbox has no faults.\n"
	}
	rows := []string{"KIND\tHITS\tRATE\tSEED\tFIRED"}
	for _, f := range faults {
		fired := fmt.Sprint(f.Fired)
		if f.Times > 0 {
			fired += fmt.Sprint(" of ", f.Times)
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%v\t%d\t%s", f.Kind, targetOf(f.Fault), cmp.Or(f.Rate, 1), f.Seed, fired))
	}
	return table(rows...)
}

func targetOf(f api.Fault) string {
	words := strings.Fields(f.Service + " " + strings.ToUpper(f.Method))
	if pattern := f.Path + f.Name; pattern != "" {
		words = append(words, fmt.Sprintf("%#q", pattern))
	}
	return cmp.Or(strings.Join(words, " "), "all")
}
