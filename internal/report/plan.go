package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
)

// Plan writes what an operation would do, with a line for each phase.
func Plan(w io.Writer, p plan.Plan) { writePlan(w, p, phaseRows) }

// DetailedPlan is Plan with a line for each step.
func DetailedPlan(w io.Writer, p plan.Plan) { writePlan(w, p, stepRows) }

// BriefPlan is Plan with one line for all the steps, so that the rest of it fits on a screen.
func BriefPlan(w io.Writer, p plan.Plan) {
	writePlan(w, p, func(steps []engine.Planned) [][]string { return [][]string{{stepsToGo(steps)}} })
}

func writePlan(w io.Writer, plan plan.Plan, rowsOf func([]engine.Planned) [][]string) {
	Line(w, "Plan: %s cluster %s", plan.Operation, plan.Cluster)
	var rows [][]string
	for _, fact := range plan.Facts {
		rows = append(rows, []string{fact.Name, fact.Value})
	}
	table(w, "  ", rows)
	fmt.Fprintln(w)

	switch {
	case len(plan.Removes) > 0:
		rows = nil
		for _, r := range plan.Removes {
			rows = append(rows, []string{"- " + r.Kind, r.Name, r.ID})
		}
	case plan.Settled():
		rows = [][]string{{"Nothing to change."}}
	case plan.Alters():
		rows = changeRows(plan)
	default:
		rows = rowsOf(plan.Steps)
	}
	table(w, "  ", rows)
	fmt.Fprintln(w)
	if !plan.Alters() && len(plan.Changes) > 0 {
		table(w, "  ", diffRows(plan.Changes))
		fmt.Fprintln(w)
	}
	if len(plan.Keeps) > 0 {
		Kept(w, plan)
		fmt.Fprintln(w)
	}
	Warnings(w, plan.Warnings)
}

// Kept writes the resources that a delete keeps, and how to remove those that hold data.
func Kept(w io.Writer, plan plan.Plan) {
	var (
		rows     [][]string
		withData []string
	)
	for _, k := range plan.Keeps {
		rows = append(rows, []string{k.Kind, k.Name, k.ID, k.Why})
		if k.OnRequest && !slices.Contains(withData, k.ClusterID) {
			withData = append(withData, k.ClusterID)
		}
	}
	Line(w, "Kept:")
	table(w, "  ", rows)
	for _, id := range withData {
		Line(w, "To remove the data: kcl delete %s --id %s --delete-volumes", plan.Cluster, id)
	}
}

const destructiveMark = " (destructive)"

func diffRows(changes []plan.Change) (rows [][]string) {
	for _, c := range changes {
		if c.Destructive {
			c.Text += destructiveMark
		}
		rows = append(rows, []string{c.Sign + " " + c.Subject, c.Text})
		for _, line := range c.Details {
			rows = append(rows, []string{"", "  " + line})
		}
	}
	return rows
}

// changeRows reads like a diff. The drift that kcl found follows what was asked for.
func changeRows(plan plan.Plan) [][]string {
	rows, mark := diffRows(plan.Changes), map[bool]string{true: destructiveMark}
	for _, s := range plan.Steps {
		switch {
		// An operation's own steps are already listed as its changes.
		case len(plan.Changes) > 0 && !operation.Reconciles(s.Phase):
		case s.Outlook == engine.WillWait:
			rows = append(rows, []string{"… " + ownID(s.ID), "wait for " + s.Message + mark[s.Destructive]})
		case s.Outlook == engine.WillChange:
			rows = append(rows, []string{"~ " + ownID(s.ID), s.Message + mark[s.Destructive]})
		}
	}
	return rows
}

func stepRows(steps []engine.Planned) (rows [][]string) {
	for _, phase := range byPhase(steps) {
		for _, s := range phase {
			outlook := strings.TrimSuffix(string(s.Outlook)+": "+s.Message, ": ")
			if s.Destructive {
				outlook += destructiveMark
			}
			rows = append(rows, []string{operation.PhaseTitle(s.Phase), s.ID, outlook})
		}
	}
	return rows
}

func phaseRows(steps []engine.Planned) (rows [][]string) {
	for _, phase := range byPhase(steps) {
		var changes []string
		for _, s := range phase {
			if s.Destructive {
				changes = append(changes, s.Message+destructiveMark)
			}
		}
		rows = append(rows, []string{operation.PhaseTitle(phase[0].Phase), stepsToGo(phase), strings.Join(changes, "; ")})
	}
	return rows
}

func stepsToGo(steps []engine.Planned) string {
	left := 0
	for _, s := range steps {
		if s.Outlook != engine.IsDone {
			left++
		}
	}
	if left == 0 {
		return "done"
	}
	return fmt.Sprintf("%d of %d steps remaining", left, len(steps))
}

func byPhase(steps []engine.Planned) (phases [][]engine.Planned) {
	for _, phase := range operation.Phases() {
		if in := slices.DeleteFunc(slices.Clone(steps), func(s engine.Planned) bool { return s.Phase != phase }); len(in) > 0 {
			phases = append(phases, in)
		}
	}
	return phases
}
