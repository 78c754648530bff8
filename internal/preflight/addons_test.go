package preflight

import (
	"fmt"
	"testing"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/provision/choose"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
)

func TestOnlyTheFirstRemovalOfPolicyEnforcementNeedsConsent(t *testing.T) {
	both := []string{string(addons.NetworkPolicy), string(addons.MetricsServer)}
	for name, c := range map[string]struct {
		before               state.Addons
		created              bool
		changes, needConsent int
	}{
		"a running cluster":    {state.Addons{Enabled: both}, true, 2, 1},
		"an unfinished create": {state.Addons{Enabled: both}, false, 2, 0},
		"a resumed removal":    {state.Addons{Leaving: both}, true, 2, 0},
		"never on":             {state.Addons{}, true, 0, 0},
	} {
		file := spec.Defaults()
		file.Addons = spec.Addons{}
		record := state.Cluster{Spec: file, Milestones: map[state.Milestone]bool{state.AddonApplied: true, state.CreateFinished: c.created}, Choices: state.Choices{Addons: c.before}}
		result := &Result{Request: Request{File: &clusterfile.Resolved{Cluster: file}}}
		a := &addonChooser{checker: &checker{Result: result, op: &operation.Operation{}}, record: record, chosen: &choose.Chosen{}}
		a.followFile(t.Context())
		if plan := a.op.Plan; len(plan.Changes) != c.changes || len(plan.Unrequested()) != c.needConsent || len(addons.Removing(a.chosen.Addons)) != c.changes {
			t.Errorf("%s: %+v", name, plan.Changes)
		}
		if got := fmt.Sprint(addons.Enabled(a.chosen.Addons)); got != "[dns-budget]" {
			t.Errorf("%s: %s is on", name, got)
		}
	}
}

func TestTurningOnAnAddonHasTheClusterVerifiedAgain(t *testing.T) {
	all := fixture.GoldenMachines(t, "plain")
	passed := connect.Verification{Clients: &connect.Clients{Store: fixture.Store(all[0]), Nodes: all}}
	fixture.Must(0, passed.MarkPassed())
	fixture.Must(0, fixture.Store(all[0]).Update(func(c *state.Cluster) { c.Choices.Addons.Enabled = []string{string(addons.NetworkPolicy)} }))
	if passed.Passed() {
		t.Error("enforcement would never be tested")
	}
}
