package report

import (
	"fmt"
	"io"
	"strings"

	"example.com/kcl/internal/doctor"
)

// Diagnosis writes every check on a line, and then each finding and piece of advice in full.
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
		if r.Outcome == doctor.Finding {
			explain(w, r.Check+": "+r.Detail, r.Evidence, r.Fix)
		}
	}
	for _, a := range d.Advice {
		explain(w, "Advice: "+a.Detail, a.Items, a.Fix)
	}
	fmt.Fprintln(w)
	switch d.Findings {
	case 0:
		Line(w, "Cluster %s has no findings.", d.Cluster)
	case 1:
		Line(w, "Cluster %s has 1 finding.", d.Cluster)
	default:
		Line(w, "Cluster %s has %d findings.", d.Cluster, d.Findings)
	}
}

func explain(w io.Writer, heading string, details []string, fix string) {
	fmt.Fprintln(w)
	Line(w, "%s", heading)
	for _, line := range details {
		Line(w, "  | %s", line)
	}
	Line(w, "  Next: %s", fix)
}
