package maintenance

import (
	"context"
	"slices"
	"testing"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/testkit/fixture"
)

// fakeAdmin is an API in which the named nodes are not Ready, and no pod can be evicted.
type fakeAdmin struct {
	orchestrator.Admin
	notReady []string
}

func (a fakeAdmin) nodes(context.Context) (map[string]orchestrator.NodeState, error) {
	nodes := map[string]orchestrator.NodeState{}
	for _, m := range threeMachines() {
		nodes[m.Server] = orchestrator.NodeState{Ready: !slices.Contains(a.notReady, m.Name)}
	}
	return nodes, nil
}

func (fakeAdmin) Drained(context.Context, string, bool) (engine.Verdict, error) {
	return engine.Verdict{}, failure.New(failure.Refused, "a pod has no controller")
}

func threeMachines() (all []inventory.Node) {
	for i, name := range []string{"node-0", "node-1", "node-2"} {
		all = append(all, inventory.Node{Node: spec.Node{Name: name, Server: "demo-" + name, ControlPlane: i == 0}})
	}
	return all
}

func TestADrainGoesByTheHealthThatItFindsAtItsTurn(t *testing.T) {
	for name, c := range map[string]struct {
		node, downAtPlan string
		downNow          []string
		begins, strict   bool
	}{
		"all are healthy":                          {"node-1", "", nil, true, true},
		"another worker was down, and still is":    {"node-1", "node-2", []string{"node-2"}, false, true},
		"another worker has gone down since":       {"node-1", "", []string{"node-2"}, false, true},
		"the node was down, and has recovered":     {"node-1", "node-1", nil, true, true},
		"the node is down, and so is another":      {"node-1", "node-1", []string{"node-1", "node-2"}, true, false},
		"the control plane, to fix a down worker":  {"node-0", "node-2", []string{"node-2"}, true, true},
		"the control plane, after a worker failed": {"node-0", "", []string{"node-2"}, false, true},
	} {
		api := fakeAdmin{notReady: c.downNow}
		d := newDrain(threeMachines(), []string{c.node}, map[string]rollout.NodeFault{c.downAtPlan: {Reason: "it is down", ServerStatus: "ACTIVE"}}, rollout.Options{})
		begins, ends := fixture.Must(d.mayBegin(t.Context(), api)).IsDone(), fixture.Must(d.mayEnd(t.Context(), api)).IsDone()
		_, err := d.drained(d.nodes[0])(t.Context(), api)
		if begins != c.begins || ends != c.begins || (err != nil) != c.strict {
			t.Errorf("%s: begins %t, ends %t, the drain gives %v", name, begins, ends, err)
		}
	}
}

func TestNoHealthyWorkerIsDrainedBeforeOneThatIsDown(t *testing.T) {
	two := spec.Pool{Name: "a", Count: 2}
	for name, c := range map[string]struct {
		rollout.Desired
		down    rollout.NodeFault
		moves   string
		refused bool
	}{
		"it answers SSH, so it is updated first": {rollout.wishFor("1.34.3", "i", 1, two), rollout.NodeFault{}, "update 0; publish; update 2; update 1", false},
		"it cannot be updated":                   {rollout.wishFor("1.34.3", "i", 1, two), rollout.NodeFault{Skipped: true}, "update 0; publish; update 1", true},
		"it is the one that goes":                {rollout.wishFor("1.34.3", "i", 1, spec.Pool{Name: "a", Count: 1}), rollout.NodeFault{Skipped: true}, "remove 2; update 0; publish; update 1", false},
		"nothing is drained":                     {rollout.wishFor("1.33.4", "i", 1, spec.Pool{Name: "a", Count: 3}), rollout.NodeFault{Skipped: true}, "add 3", false},
	} {
		c.down.Reason = "it is not Ready"
		c.Down = map[string]rollout.NodeFault{"node-2": c.down}
		before := rollout.rosterOf(rollout.wishFor("1.33.4", "i", 1, two))
		r := rollout.NewPlan(before, c.Desired)
		if err := r.RefuseDrainBesideDownNode(before); rollout.told(r.Actions) != c.moves || (err != nil) != c.refused {
			t.Errorf("%s: %q, %v", name, rollout.told(r.Actions), err)
		}
	}
}
