package repair

import (
	"slices"
	"testing"

	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/spec"
)

func worker(name string) inventory.Node { return inventory.Node{Node: spec.Node{Name: name}} }

func notReady() rollout.NodeFault {
	return rollout.NodeFault{Reason: "it is not Ready", ServerStatus: "ACTIVE"}
}

func TestRepairPlansTheLeastHarmFirst(t *testing.T) {
	const want = "it is not Ready: fix the network and wait; if that fails, restart its services; if that fails, reboot it; if that fails, replace it, with its disk"
	if got := describe(worker("node-1"), notReady(), false); got.Text != want || !got.LastResort {
		t.Errorf("%+v", got)
	}
}

func TestRepairDeletesNoServerThatItHasNotRebootedInVain(t *testing.T) {
	nodes := []inventory.Node{worker("node-0"), worker("node-1"), worker("node-2")}
	health := maintenance.Health{Down: map[string]rollout.NodeFault{"node-1": notReady(), "node-2": notReady()}}
	r := &repair{rebootFailed: map[string]bool{"node-0": true, "node-1": true}, task: &maintenance.Task{Health: health}}
	if got := inventory.Names(inventory.Where(nodes, r.isBeyondRepair)); !slices.Equal(got, []string{"node-1"}) {
		t.Errorf("it would replace %q", got)
	}
}
