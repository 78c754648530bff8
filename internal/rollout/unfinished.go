package rollout

import (
	"fmt"
	"strings"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/state"
)

// UnfinishedWork says what an interrupted operation has left to do with the nodes. It is empty if there is nothing.
func UnfinishedWork(record state.Cluster) string {
	if record.Inventory == nil {
		return ""
	}
	actions := NewPlan(record.Inventory, Desired{File: record.Spec, Choices: record.Choices, Surge: true}).Actions
	if len(actions) == 0 {
		return ""
	}
	operation := "an operation"
	if record.Inventory.Command != "" {
		operation = "`" + record.Inventory.Command + "`"
	}
	return strings.TrimSpace(fmt.Sprintf("%s has not finished, and its next step is to %s %s", operation, actions[0].Verb, actions[0]))
}

// UnfinishedAdvice says how to finish what UnfinishedWork reports.
func UnfinishedAdvice(record state.Cluster) string {
	const apply = "`kcl config | kcl apply -f - --dry-run` shows the remaining steps, and `kcl apply` with that file finishes it too."
	switch record.Nodes().Command {
	case "":
		return "Run that operation's command again. " + apply
	case state.AgentCommand:
		return "The agent tries again by itself, unless it is paused. `kcl replace NODE` replaces a node that cannot join. " + apply
	}
	return "Run that command again. " + apply
}

// RefuseUnfinished refuses a command that would not finish what another command has begun with the nodes.
func RefuseUnfinished(record state.Cluster) error {
	if work := UnfinishedWork(record); work != "" {
		return failure.New(failure.Refused, "in cluster %s, %s", record.Name, work).WithCode(failure.CodeUnfinished).WithFix("%s", UnfinishedAdvice(record))
	}
	return nil
}

// IsRestoring reports whether a restore has begun to change the cluster, and has not finished.
func IsRestoring(restore state.Restore) bool {
	return restore.HoldsUnits() || restore.Stage == state.Settling
}

// UnfinishedOperation returns nil if no operation has left work undone.
func UnfinishedOperation(record state.Cluster) error {
	if IsRestoring(record.Restore) {
		return failure.New(failure.Failed, "the restore of %s has not finished", record.Restore.Source).WithFix("Run `kcl restore` again.")
	}
	if work := UnfinishedWork(record); work != "" {
		return failure.New(failure.Failed, "%s", work).WithFix("%s", UnfinishedAdvice(record))
	}
	return nil
}

// RefuseHeldUnits refuses a command while an unfinished restore keeps the control plane from starting.
func RefuseHeldUnits(restore state.Restore) error {
	if !restore.HoldsUnits() {
		return nil
	}
	return failure.New(failure.Refused, "the restore of %s has not finished", restore.Source).WithCode(failure.CodeUnfinished).WithFix("Finish it first: run `kcl restore`.")
}

// FinishRecord clears the fields that only a running operation needs.
func FinishRecord(record *state.Cluster) {
	// A repair leaves another command's removals undone, and that command must still know which nodes it had picked.
	finished := UnfinishedWork(*record) == ""
	record.Inventory, record.PreviousFiles = record.Nodes().Clone(), nil
	for i := range record.Inventory.Members {
		// Pods may be back on the node, so a reboot that resumes must drain it again.
		member := &record.Inventory.Members[i]
		member.Picked, member.BootID = member.Picked && !finished, ""
	}
	record.Inventory.Prune()
}
