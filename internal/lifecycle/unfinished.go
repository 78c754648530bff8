package lifecycle

import (
	"fmt"
	"strings"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/state"
)

// unfinishedWork says what an operation has left to do with the nodes, or is empty.
func unfinishedWork(record state.Cluster) string {
	if record.Roster == nil {
		return ""
	}
	moves := findRoute(record.Roster, wishes{file: record.Spec, choices: record.Choices, surge: true}).moves
	if len(moves) == 0 {
		return ""
	}
	operation := "an operation"
	if record.Roster.Command != "" {
		operation = "`" + record.Roster.Command + "`"
	}
	return strings.TrimSpace(fmt.Sprintf("%s has not finished, and its next step is to %s %s", operation, moves[0].verb, moves[0]))
}

// unfinishedAdvice says how to finish what unfinishedWork reports.
func unfinishedAdvice(record state.Cluster) string {
	const apply = "`kcl config | kcl apply -f - --dry-run` shows what is left, and `kcl apply` with that file finishes it too."
	if record.Nodes().Command == "" {
		return "Run its command again. " + apply
	}
	return "Run that command again. " + apply
}

// refuseUnfinished is for a command that would not finish what another has begun with the nodes.
func refuseUnfinished(record state.Cluster) error {
	if work := unfinishedWork(record); work != "" {
		return failure.New(failure.Refused, "in cluster %s, %s", record.Name, work).WithFix("%s", unfinishedAdvice(record))
	}
	return nil
}
