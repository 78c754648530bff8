package rollout_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
)

func TestRepairFinishesNoRemovalOrUpdateOfAnotherCommand(t *testing.T) {
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 1))
		nodes, desired := fixture.InventoryOf(randomDesired(random, "1.33.4")), randomDesired(random, "1.34.3")
		// Another command is killed at some action.
		killed := rollout.NewPlan(nodes, desired)
		nodes.Builds, nodes.Software = killed.Inventory.Builds, killed.Inventory.Software
		last := random.IntN(len(killed.Actions))
		for i, m := range killed.Actions[:last+1] {
			play(t, nodes, m, i < last, killed.Software)
		}

		desired.RepairOnly = true
		for _, m := range rollout.NewPlan(nodes, desired).Actions {
			for _, member := range m.Members {
				if m.Verb == rollout.Remove || m.Verb == rollout.Update && nodes.Find(member.Name).Stage != state.Updating {
					t.Fatalf("seed %d: after %q was killed, a repair would %s", seed, fixture.Actions(killed.Actions[:last+1]), fixture.Actions([]rollout.Action{m}))
				}
			}
		}
	}
}

func TestRepairReplacesWhatItPicksAndFinishesItsOwnWork(t *testing.T) {
	desired := fixture.Desired("1.33.4", "j", 1, spec.Pool{Name: "a", Count: 2})
	desired.RepairOnly = true
	nodes := fixture.InventoryOf(fixture.Desired("1.33.4", "i", 1, spec.Pool{Name: "a", Count: 2}))
	picking := desired
	picking.Picked, picking.Down = []string{"node-1"}, map[string]rollout.NodeFault{"node-1": {Skipped: true}}
	if got := fixture.Actions(rollout.NewPlan(nodes, picking).Actions); got != "remove 1; add 3" {
		t.Errorf("a node that stays down: %q", got)
	}
	nodes.Members[1].Stage, nodes.Members[1].Abandoned = state.Leaving, true
	if got := fixture.Actions(rollout.NewPlan(nodes, desired).Actions); got != "remove 1; add 3" {
		t.Errorf("after an interrupted repair: %q", got)
	}
}

func TestUnfinishedWorkNamesItsCommand(t *testing.T) {
	desired := fixture.Desired("1.33.4", "j", 1)
	record := state.Cluster{Spec: desired.File, Choices: desired.Choices, Inventory: fixture.InventoryOf(fixture.Desired("1.33.4", "i", 1))}
	record.Inventory.Command = "kcl upgrade --image j"
	if got := rollout.UnfinishedWork(record); !strings.HasPrefix(got, "`kcl upgrade --image j` has not finished") || strings.Contains(rollout.UnfinishedAdvice(record), "repair") {
		t.Errorf("%s. %s", got, rollout.UnfinishedAdvice(record))
	}
}

func TestRepairKeepsThePickOfAnUnfinishedScale(t *testing.T) {
	desired := fixture.Desired("1.33.4", "i", 1, spec.Pool{Name: "a", Count: 1})
	record := state.Cluster{Spec: desired.File, Choices: desired.Choices, Inventory: fixture.InventoryOf(fixture.Desired("1.33.4", "i", 1, spec.Pool{Name: "a", Count: 2}))}
	record.Inventory.Members[1].Picked = true
	if rollout.FinishRecord(&record); fixture.Actions(rollout.NewPlan(record.Inventory, desired).Actions) != "remove 1" {
		t.Errorf("the scale would now %s", fixture.Actions(rollout.NewPlan(record.Inventory, desired).Actions))
	}
}
