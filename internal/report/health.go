package report

import (
	"fmt"
	"io"
	"strings"

	"example.com/kcl/internal/health"
	"example.com/kcl/internal/status"
)

// shownCauses keeps the reasons of a large cluster on one screen.
const shownCauses = 10

// healthState sums up the conditions for the State line.
func healthState(s status.Status) string {
	switch {
	case s.Gone:
		return "gone"
	case s.Stopped:
		return "stopped"
	case !s.CreateFinished:
		return "unfinished"
	case s.Healthy:
		return "healthy"
	case s.Conditions.Causes().Failing():
		return "not healthy"
	}
	return "unknown, because some checks could not run"
}

// causes writes the reason for each root cause. A fix that several share follows the last of them.
func causes(w io.Writer, conditions health.Conditions) {
	all := conditions.Causes()
	if len(all) == 0 {
		return
	}
	fmt.Fprintln(w)
	shown := all[:min(len(all), shownCauses)]
	for i, c := range shown {
		Line(w, "%s: %s", c.Name, c.Reason)
		if i == len(shown)-1 || shown[i+1].Fix != c.Fix {
			Line(w, "  Next: %s", c.Fix)
		}
	}
	if more := len(all) - len(shown); more > 0 {
		Line(w, "... and %d more, which `kcl doctor` lists.", more)
	}
}

// OtherProblems leaves out the problems that a condition has reported.
func OtherProblems(s status.Status) (problems []string) {
	var reasons strings.Builder
	for _, c := range s.Conditions {
		reasons.WriteString(c.Reason + "\n")
	}
	for _, problem := range s.Problems {
		if !strings.Contains(reasons.String(), problem) {
			problems = append(problems, problem)
		}
	}
	return problems
}
