package inventory_test

import (
	"fmt"
	"slices"
	"testing"

	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// withWorkers returns a cluster of one control-plane node, and of workers that are at these stages.
func withWorkers(stages ...state.Stage) state.Cluster {
	nodes := &state.Inventory{Members: []state.Member{{Name: "node-0", Pool: spec.ControlPlanePool}}}
	for i, stage := range stages {
		nodes.Members = append(nodes.Members, state.Member{Name: fmt.Sprint("node-", i+1), Pool: "default", Stage: stage})
	}
	return state.Cluster{Spec: &spec.Cluster{}, Inventory: nodes}
}

func TestTheOldestWorkersThatStayHoldTheCopies(t *testing.T) {
	record := withWorkers(state.Leaving, "", state.Updating, "", state.Leaving)
	if got := inventory.SnapshotHolders(record); !slices.Equal(got, []string{"node-2", "node-3"}) {
		t.Errorf("the holders are %q", got)
	}
	for name, want := range map[string]bool{"node-0": true, "node-1": true, "node-3": true, "node-4": false, "node-5": false} {
		if inventory.MayHoldSnapshots(record.Inventory, name) != want {
			t.Errorf("mayHoldSnapshots(%s) is not %t", name, want)
		}
	}
}
