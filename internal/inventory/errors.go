package inventory

import (
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/state"
)

func NoConsoleError(m Node) error {
	return failure.New(failure.Failed, "%s is bare metal, of which Nova keeps no console log", m.Name).
		WithFix("Leave out --console for its journal. Its screen is for the cloud's operator to see.")
}

const CreateAgain = "Run the cluster's `kcl create` again"

// RepairCommand names the command that fixes drift.
func RepairCommand(record state.Cluster) string {
	if record.IsCreated() {
		return "Run `kcl repair`"
	}
	return CreateAgain
}

const RepairOrRestore = "Run `kcl repair`. If etcd has lost its quorum for good, run `kcl restore --snapshot latest`."
