package report

import (
	"fmt"
	"io"
	"strconv"

	"example.com/kcl/internal/ops/cloudtest"
	"example.com/kcl/internal/provision/resource"
)

// QuotaNeeds writes what a cluster takes of each quota.
func QuotaNeeds(w io.Writer, quotas []resource.Quota) {
	rows := [][]string{{"QUOTA", "USED", "LIMIT", "LEFT", "NEEDED"}}
	for _, q := range quotas {
		rows = append(rows, append(quotaRow(q), strconv.Itoa(q.Needed)))
	}
	table(w, "  ", rows)
	fmt.Fprintln(w)
}

// CloudTestSummary writes a line for each stage of a cloud test.
func CloudTestSummary(w io.Writer, r cloudtest.Report) {
	var rows [][]string
	for _, stage := range r.Stages {
		last := Duration(stage.Time)
		if stage.Outcome == cloudtest.Skipped {
			last = stage.Details[0]
		}
		rows = append(rows, []string{stage.Name, stage.Outcome, last})
	}
	table(w, "  ", rows)
}

// CloudTest writes the whole report of a cloud test.
func CloudTest(w io.Writer, r cloudtest.Report) {
	outcome := cloudtest.Failed
	if r.Passed {
		outcome = cloudtest.Passed
	}
	Line(w, "Cloud test with kcl %s: %s", r.Version, outcome)
	fmt.Fprintln(w)
	CloudTestSummary(w, r)
	fmt.Fprintln(w)
	var rows [][]string
	for _, fact := range r.Facts {
		rows = append(rows, []string{fact.Name, fact.Value})
	}
	table(w, "  ", rows)
	for _, stage := range r.Stages {
		if stage.Outcome == cloudtest.Skipped || len(stage.Details) == 0 {
			continue
		}
		fmt.Fprintf(w, "\n%s:\n", stage.Name)
		for _, line := range stage.Details {
			Line(w, "  %s", line)
		}
	}
}
