package maintenance

import (
	"context"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/testkit/fixture"
)

// fakeAdmin is an API in which the named nodes are not Ready, and no pod can be evicted.
type fakeAdmin struct {
	orchestrator.Admin
	notReady []string
}

func (a fakeAdmin) Nodes(context.Context) (map[string]health.NodeState, error) {
	nodes := map[string]health.NodeState{}
	for _, m := range threeNodes() {
		nodes[m.Server] = health.NodeState{Ready: !slices.Contains(a.notReady, m.Name)}
	}
	return nodes, nil
}

func (fakeAdmin) Drained(context.Context, string, bool) (engine.Verdict, error) {
	return engine.Verdict{}, failure.New(failure.Refused, "a pod has no controller")
}

func threeNodes() (all []inventory.Node) {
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
		d := newDrain(threeNodes(), []string{c.node}, map[string]rollout.NodeFault{c.downAtPlan: {Reason: "it is down", ServerStatus: "ACTIVE"}}, false)
		begins, ends := fixture.Must(d.mayBegin(t.Context(), api)).IsDone(), fixture.Must(d.mayEnd(t.Context(), api)).IsDone()
		_, err := d.drained(d.nodes[0])(t.Context(), api)
		if begins != c.begins || ends != c.begins || (err != nil) != c.strict {
			t.Errorf("%s: begins %t, ends %t, the drain gives %v", name, begins, ends, err)
		}
	}
}

func TestABatchWaitsIfOnlySomeOfItsNodesAreDown(t *testing.T) {
	batch := []string{"node-1", "node-2"}
	for down, want := range []bool{true, false, true} {
		verdict, err := newDrain(threeNodes(), batch, nil, false).mayBegin(t.Context(), fakeAdmin{notReady: batch[:down]})
		if err != nil || verdict.IsDone() != want {
			t.Errorf("with %d of its nodes down: %v, %v", down, verdict, err)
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
		"it answers SSH, so it is updated first": {fixture.Desired("1.34.3", "i", 1, two), rollout.NodeFault{}, "update 0; publish; update 2; update 1", false},
		"it cannot be updated":                   {fixture.Desired("1.34.3", "i", 1, two), rollout.NodeFault{Skipped: true}, "update 0; publish; update 1", true},
		"it is the one that goes":                {fixture.Desired("1.34.3", "i", 1, spec.Pool{Name: "a", Count: 1}), rollout.NodeFault{Skipped: true}, "remove 2; update 0; publish; update 1", false},
		"nothing is drained":                     {fixture.Desired("1.33.4", "i", 1, spec.Pool{Name: "a", Count: 3}), rollout.NodeFault{Skipped: true}, "add 3", false},
	} {
		c.down.Reason = "it is not Ready"
		c.Down = map[string]rollout.NodeFault{"node-2": c.down}
		before := fixture.InventoryOf(fixture.Desired("1.33.4", "i", 1, two))
		r := rollout.NewPlan(before, c.Desired)
		if err := r.RefuseDrainBesideDownNode(before); fixture.Actions(r.Actions) != c.moves || (err != nil) != c.refused {
			t.Errorf("%s: %q, %v", name, fixture.Actions(r.Actions), err)
		}
	}
}

func TestOnlyWhatWasConfirmedIsDestroyed(t *testing.T) {
	data := kubeapi.NodeData{Volumes: []kubeapi.LocalVolume{{Name: "pg", Claim: "app/data-pg-0"}}, HostPaths: []string{"/srv (pod app/a)"}, BlockingPDBs: []string{"app/pg"}}
	planFor := func(node plan.Change) plan.Plan {
		return plan.Plan{Operation: "scale", Changes: withNodeData([]plan.Change{node}, "node-1", data, false)}
	}
	scale := planFor(plan.Change{Sign: plan.Removes, Subject: "node-1", Destructive: true, Requested: true})
	err := scale.RefuseUnrequested()
	if evidence := failure.Describe(err).Evidence; !failure.Is(err, failure.Refused) || len(evidence) != 1 || !strings.Contains(evidence[0], "PersistentVolume pg: the data of claim app/data-pg-0") {
		t.Errorf("a local volume: %v, %q", err, evidence)
	}
	if details := strings.Join(scale.Changes[0].Details, "\n"); !strings.Contains(details, "hostPath /srv") || !strings.Contains(details, "PodDisruptionBudget app/pg") {
		t.Errorf("the plan says %q", details)
	}
	if drained := planFor(plan.Change{Sign: plan.Alters, Subject: "node-1"}); drained.RefuseUnrequested() != nil || len(drained.Changes[0].Details) != 1 {
		t.Errorf("a drain loses neither a volume nor a hostPath: %+v", drained.Changes)
	}

	// A repair may begin, and stops only when it comes to its last resort.
	repair := &operation.Operation{Plan: planFor(plan.Change{Sign: plan.Alters, Subject: "node-1", Destructive: true, Requested: true, LastResort: true})}
	if err := repair.Plan.RefuseUnrequested(); err != nil {
		t.Error(err)
	}
	for _, c := range []struct {
		subject        string
		allow, refused bool
	}{{"node-1", false, false}, {"PersistentVolume pg", false, true}, {"PersistentVolume pg", true, false}, {"PersistentVolume new", true, true}, {"node-2", true, true}} {
		repair.AllowDestroy = c.allow
		if err := repair.MayDestroy(c.subject, ""); failure.Is(err, failure.Refused) != c.refused {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
