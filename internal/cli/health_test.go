package cli

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"example.com/kcl/internal/doctor"
	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/status"
)

// These clusters stop after the network phase, so there is no server to dial.

func TestStatusGivesReasonsAndAgreesWithTheDoctor(t *testing.T) {
	w := newLockWorld(t, api.Options{})
	w.kcl("status").is(t, 0, "not healthy", "server/node-0: server demo-node-0 is missing", "Next: Run `kcl repair`")
	w.kcl("status", "--exit-code").is(t, 1, "not healthy")
	w.kcl("status", "--exit-code", "--watch").is(t, 2)

	var (
		status    status.Status
		diagnosis doctor.Report
	)
	w.check(json.Unmarshal([]byte(w.kcl("status", "-o", "json", "--exit-code").is(t, 1).stdout), &status))
	w.check(json.Unmarshal([]byte(w.kcl("doctor", "-o", "json").is(t, 1).stdout), &diagnosis))
	outcomes := map[string]doctor.Outcome{}
	for _, check := range diagnosis.Checks {
		outcomes[check.Check] = check.Outcome
	}
	if len(status.Conditions.Causes()) == 0 {
		t.Fatalf("no cause among %+v", status.Conditions)
	}
	for _, c := range status.Conditions {
		if outcome, checked := outcomes[c.Name]; !checked || (c.Err() == nil) != (outcome == doctor.OK) {
			t.Errorf("status has %+v, and the doctor %q", c, outcome)
		}
	}
}

func TestVerifyFailsAtOnceWithAKnownCause(t *testing.T) {
	w := newLockWorld(t, api.Options{})
	w.kcl("verify", "demo").is(t, 1, "the test was not started", "server demo-node-0 is missing", "kcl repair")
	if w.isLocked() {
		t.Error("the lock was not released")
	}
}

func TestStatusAndDoctorNameTheRunningOperation(t *testing.T) {
	w := newLockWorld(t, api.Options{})
	w.editRecord(func(c *state.Cluster) {
		c.Inventory = c.Nodes().Clone()
		c.Inventory.Members[0].Stage = state.Joining
	})
	w.kcl("status").is(t, 0, "operation: ", "has not finished")
	w.kcl("doctor").is(t, 1, "operation: ", "has not finished")

	w.lockAs("a-colleague")
	const running = "Zoë B@desk is running `kcl rotate certs`"
	w.kcl("status").is(t, 0, running).lacks(t, "has not finished", "command again", "kcl repair")
	w.kcl("status", "-o", "json").is(t, 0, `"running":{"operation":"rotate certs","holder":"Zoë B@desk"}`)
	w.kcl("doctor").is(t, 1, running).lacks(t, "has not finished", "command again", "kcl repair")
}

func TestTheClaimOfADeadRunIsNotARunningOperation(t *testing.T) {
	w := newLockWorld(t, api.Options{})
	home, place := state.Home(w.env["KCL_HOME"]), w.state().Cluster().Cloud
	w.lockAs(sure(home.RunID("demo", place, func(string) bool { return false })))
	w.kcl("status").is(t, 0, "kcl repair").lacks(t, "is running")

	defer sure(home.Lock("demo", place)).Close()
	w.kcl("status").is(t, 0, "is running `kcl rotate certs`")
}

func TestStatusDuringAFirstCreateDoesNotAdviseAnother(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal, "--until", "trust").is(t, 0)
	w.kcl("status").is(t, 0, "`kcl create` again")
	defer sure(state.Home(w.env["KCL_HOME"]).Lock("demo", w.state().Cluster().Cloud)).Close()
	w.kcl("status").is(t, 0, "another kcl on this machine is changing the cluster").lacks(t, "`kcl create` again")
}

func TestAClusterThatAColleagueDeletedIsGone(t *testing.T) {
	w := newLockWorld(t, api.Options{})
	mine, id := w.env["KCL_HOME"], w.state().Cluster().ID
	w.env["KCL_HOME"] = filepath.Join(t.TempDir(), "colleague")
	w.kcl("delete", "demo", "--id", id, "--yes").is(t, 0)
	w.env["KCL_HOME"] = mine

	advice := "`kcl delete demo --id " + id + "`"
	w.kcl("status", "--exit-code").is(t, 1, "cluster demo is gone", advice).lacks(t, "kcl repair", "Warning")
	w.kcl("doctor").is(t, 1, "cluster demo is gone", advice, "has 1 finding").lacks(t, "kcl repair", "kcl rotate", "kcl restore")
	w.kcl("list").is(t, 0, "gone")
	w.kcl("delete", "demo", "--id", id, "--yes").is(t, 0)
	w.kcl("list", "-o", "json").is(t, 0, "[]")
}
