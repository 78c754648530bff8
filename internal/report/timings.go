package report

import (
	"fmt"
	"io"
	"slices"
	"time"

	"example.com/kcl/internal/engine"
)

// Timings is a run's critical path: the chain of steps that decided how long it took. All times are in seconds.
type Timings struct {
	Schema int        `json:"schema"`
	Kind   string     `json:"kind"`
	Path   []PathStep `json:"path"`
	Total  float64    `json:"total"`
	Lag    float64    `json:"lag"`
}

// PathStep is one step of the critical path.
type PathStep struct {
	Step    string  `json:"step"`
	Seconds float64 `json:"seconds"`
	Lag     float64 `json:"lag"`
}

// Timings starts at the step that ended last, and repeatedly follows the dependency that ended last.
// The time spent generating keys counts as preflight's lag.
func (r *Run) Timings(preflight, keys time.Duration) Timings {
	t := Timings{Schema: engine.Schema, Kind: "timings"}
	for candidates := r.All.Steps; len(candidates) > 0; {
		last := slices.MaxFunc(candidates, func(a, b *Step) int { return a.Ended.Compare(b.Ended) })
		t.Path = append(t.Path, PathStep{Step: last.ID, Seconds: last.Elapsed(last.Ended).Seconds(), Lag: last.Lag})
		candidates = nil
		for _, id := range last.Needs {
			candidates = append(candidates, r.byID[id])
		}
	}
	t.Path = append(t.Path, PathStep{Step: "preflight", Seconds: preflight.Seconds(), Lag: keys.Seconds()})
	slices.Reverse(t.Path)
	for _, leg := range t.Path {
		t.Total, t.Lag = t.Total+leg.Seconds, t.Lag+leg.Lag
	}
	return t
}

// CriticalPath writes timings as a table.
func CriticalPath(w io.Writer, t Timings) {
	rows := [][]string{{"STEP", "   TOOK", "    LAG"}}
	for _, leg := range t.Path {
		rows = append(rows, []string{leg.Step, fmt.Sprintf("%6.2fs", leg.Seconds), fmt.Sprintf("%6.2fs", leg.Lag)})
	}
	Line(w, "The steps that determined the total time:")
	table(w, "  ", rows)
	Line(w, "Of %.1fs, kcl's own pauses and key generation added at most %.1fs (%.1f%%).", t.Total, t.Lag, 100*t.Lag/t.Total)
}
