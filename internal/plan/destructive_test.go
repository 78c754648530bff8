package plan

import (
	"net/netip"
	"strings"
	"testing"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

func cidrs(texts ...string) (list []netip.Prefix) {
	for _, text := range texts {
		list = append(list, netip.MustParsePrefix(text))
	}
	return list
}

func TestLostProtections(t *testing.T) {
	office := spec.Access{AllowedCIDRs: cidrs("192.0.2.0/24"), SSHKeys: []string{"a", "b"}}
	for name, c := range map[string]struct {
		edit func(*spec.Cluster)
		want string
	}{
		"nothing":              {func(*spec.Cluster) {}, ""},
		"no deletion guard":    {func(c *spec.Cluster) { c.DeletionProtection = false }, "deletionProtection"},
		"no CIDRs":             {func(c *spec.Cluster) { c.Access.AllowedCIDRs = nil }, "access.allowedCIDRs"},
		"everyone":             {func(c *spec.Cluster) { c.Access.AllowedCIDRs = cidrs("192.0.2.0/24", "0.0.0.0/0") }, "access.allowedCIDRs"},
		"everyone, in halves":  {func(c *spec.Cluster) { c.Access.AllowedCIDRs = cidrs("0.0.0.0/1", "128.0.0.0/1") }, "access.allowedCIDRs"},
		"one half, twice over": {func(c *spec.Cluster) { c.Access.AllowedCIDRs = cidrs("0.0.0.0/1", "0.0.0.0/2", "64.0.0.0/2") }, ""},
		"one key fewer":        {func(c *spec.Cluster) { c.Access.SSHKeys = []string{"b"} }, ""},
		"no key":               {func(c *spec.Cluster) { c.Access.SSHKeys = nil }, "access.sshKeys"},
	} {
		saved := spec.Cluster{DeletionProtection: true, Access: office}
		wanted := saved
		c.edit(&wanted)
		got := ""
		for _, lost := range preflight.lostProtections(&saved, &wanted) {
			got += lost.Subject
		}
		if got != c.want {
			t.Errorf("%s: want %q, got %q", name, c.want, got)
		}
	}
	if lost := preflight.lostProtections(&spec.Cluster{}, &spec.Cluster{}); lost != nil {
		t.Errorf("a cluster that never had them loses %v", lost)
	}
}

func TestADowngradeIsDestructiveAndTakingBackAFailedUpgradeIsNot(t *testing.T) {
	older := rollout.wishFor("1.34.1", "i", 1, spec.Pool{Name: "a", Count: 1})
	told := func(roster *state.Roster) []Change {
		op := &operation.Operation{Store: state.Home(t.TempDir()).Draft(state.Cluster{Spec: older.File})}
		op.tellDowngrades(roster)
		return op.Plan.Unrequested()
	}
	if got := told(rollout.rosterOf(rollout.wishFor("1.34.3", "i", 1, spec.Pool{Name: "a", Count: 1}))); len(got) != 1 || got[0].Subject != "version" {
		t.Errorf("1.34.3 to 1.34.1: %+v", got)
	}
	halfway := rollout.rosterOf(older)
	halfway.Members[0].Stage, halfway.Members[0].Software = state.Updating, halfway.KeepSoftware(rollout.wishFor("1.34.3", "i", 1).File.Software())
	if got := told(halfway); len(got) != 0 {
		t.Errorf("a failed upgrade: %+v", got)
	}
}

func TestOnlyWhatWasConfirmedIsDestroyed(t *testing.T) {
	data := kubeapi.NodeData{Volumes: []kubeapi.LocalVolume{{Name: "pg", Claim: "app/data-pg-0"}}, HostPaths: []string{"/srv (pod app/a)"}, BlockingPDBs: []string{"app/pg"}}
	plan := func(node Change) Plan {
		return Plan{Operation: "scale", Changes: maintenance.withNodeData([]Change{node}, "node-1", data, false)}
	}
	scale := plan(Change{Sign: Removes, Subject: "node-1", Destructive: true, Requested: true})
	err := scale.RefuseUnrequested()
	if evidence := failure.Describe(err).Evidence; !failure.Is(err, failure.Refused) || len(evidence) != 1 || !strings.Contains(evidence[0], "PersistentVolume pg: the data of claim app/data-pg-0") {
		t.Errorf("a local volume: %v, %q", err, evidence)
	}
	if details := strings.Join(scale.Changes[0].Details, "\n"); !strings.Contains(details, "hostPath /srv") || !strings.Contains(details, "PodDisruptionBudget app/pg") {
		t.Errorf("the plan says %q", details)
	}
	if drained := plan(Change{Sign: Alters, Subject: "node-1"}); drained.RefuseUnrequested() != nil || len(drained.Changes[0].Details) != 1 {
		t.Errorf("a drain loses neither a volume nor a hostPath: %+v", drained.Changes)
	}

	// A repair may begin, and stops only when it comes to its last resort.
	repair := &operation.Operation{Plan: plan(Change{Sign: Alters, Subject: "node-1", Destructive: true, Requested: true, LastResort: true})}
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

func TestADestructiveStepCountsAsAChangeDoes(t *testing.T) {
	steps := []engine.Planned{{Outlook: engine.WillChange, Destructive: true, Subject: "node-1", Message: "delete boot volume demo-node-1"}}
	for operation, refused := range map[string]bool{Create: true, Repair: true, Delete: false} {
		if err := (Plan{Operation: operation, Steps: steps}).RefuseUnrequested(); (err != nil) != refused {
			t.Errorf("%s: %v", operation, err)
		}
	}
}
