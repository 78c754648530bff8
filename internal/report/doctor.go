package report

import (
	"fmt"
	"io"
	"strings"

	"example.com/kcl/internal/doctor"
)

// Diagnosis writes every check on a line, and then each finding in full.
func Diagnosis(w io.Writer, d doctor.Report) {
	var rows [][]string
	for _, r := range d.Checks {
		outcome, detail := string(r.Outcome), r.Detail
		switch r.Outcome {
		case doctor.Finding:
			outcome = strings.ToUpper(outcome)
		case doctor.Skipped:
			detail = strings.TrimSuffix("because of "+r.Because+": "+detail, ": ")
		}
		if detail == "" {
			detail = "-"
		}
		rows = append(rows, []string{outcome, r.Check, detail})
	}
	table(w, "", rows)
	for _, r := range d.Checks {
		if r.Outcome != doctor.Finding {
			continue
		}
		fmt.Fprintln(w)
		Line(w, "%s: %s", r.Check, r.Detail)
		for _, line := range r.Evidence {
			Line(w, "  | %s", line)
		}
		Line(w, "  Next: %s", r.Fix)
	}
	fmt.Fprintln(w)
	switch d.Findings {
	case 0:
		Line(w, "Cluster %s has no finding.", d.Cluster)
	case 1:
		Line(w, "Cluster %s has 1 finding.", d.Cluster)
	default:
		Line(w, "Cluster %s has %d findings.", d.Cluster, d.Findings)
	}
}
