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
	if moves := findRoute(record.Roster, wishes{file: record.Spec, choices: record.Choices, surge: true}).moves; len(moves) > 0 {
		return strings.TrimSpace(fmt.Sprintf("an operation has not finished, and its next move is to %s %s", moves[0].verb, moves[0]))
	}
	return ""
}

// refuseUnfinished is for a command that would not finish what another has begun with the nodes.
func refuseUnfinished(record state.Cluster) error {
	if work := unfinishedWork(record); work != "" {
		return failure.New(failure.Refused, "in cluster %s, %s", record.Name, work).WithFix("Run its command again, or `kcl repair`.")
	}
	return nil
}
