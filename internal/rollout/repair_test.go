package rollout

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
)

func TestRepairFinishesNoRemovalOrUpdateOfAnotherCommand(t *testing.T) {
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 1))
		roster, w := rosterOf(anyWish(random, "1.33.4")), anyWish(random, "1.34.3")
		// Another command is killed at some move.
		killed := NewPlan(roster, w)
		roster.Builds, roster.Software = killed.Inventory.Builds, killed.Inventory.Software
		last := random.IntN(len(killed.Actions))
		for i, m := range killed.Actions[:last+1] {
			play(t, roster, m, i < last, killed.Software)
		}

		w.RepairOnly = true
		for _, m := range NewPlan(roster, w).Actions {
			for _, member := range m.Members {
				if m.Verb == Remove || m.Verb == Update && roster.Find(member.Name).Stage != state.Updating {
					t.Fatalf("seed %d: after %q was killed, a repair would %s", seed, told(killed.Actions[:last+1]), told([]Action{m}))
				}
			}
		}
	}
}

func TestRepairReplacesWhatItPicksAndFinishesItsOwnWork(t *testing.T) {
	w := wishFor("1.33.4", "j", 1, spec.Pool{Name: "a", Count: 2})
	w.RepairOnly = true
	roster := rosterOf(wishFor("1.33.4", "i", 1, spec.Pool{Name: "a", Count: 2}))
	picking := w
	picking.Picked, picking.Down = []string{"node-1"}, map[string]NodeFault{"node-1": {Skipped: true}}
	if got := told(NewPlan(roster, picking).Actions); got != "remove 1; add 3" {
		t.Errorf("a node that stays down: %q", got)
	}
	roster.Members[1].Stage, roster.Members[1].Abandoned = state.Leaving, true
	if got := told(NewPlan(roster, w).Actions); got != "remove 1; add 3" {
		t.Errorf("after an interrupted repair: %q", got)
	}
}

func TestRepairPlansTheLeastHarmFirst(t *testing.T) {
	r := &repair.repair{Task: &maintenance.Task{Down: map[string]NodeFault{"node-1": {Reason: "it is not Ready", ServerStatus: "ACTIVE"}}}}
	const want = "it is not Ready: fix the network and wait; failing that, restart its services; failing that, reboot it; failing that, replace it, with its disk"
	if got := r.describe(maintenance.threeMachines()[1]); got.Text != want || !got.LastResort {
		t.Errorf("%+v", got)
	}
}

func TestUnfinishedWorkNamesItsCommand(t *testing.T) {
	w := wishFor("1.33.4", "j", 1)
	record := state.Cluster{Spec: w.File, Choices: w.Choices, Roster: rosterOf(wishFor("1.33.4", "i", 1))}
	record.Roster.Command = "kcl upgrade --image j"
	if got := UnfinishedWork(record); !strings.HasPrefix(got, "`kcl upgrade --image j` has not finished") || strings.Contains(UnfinishedAdvice(record), "repair") {
		t.Errorf("%s. %s", got, UnfinishedAdvice(record))
	}
}

func TestALocalFileThatWasEditedIsNotSentAndStopsNoRepair(t *testing.T) {
	env, store, dir := session.Env{Getenv: func(string) string { return "" }}, fixture.CustomMachines(distro.Debian, "")[0].State, t.TempDir()
	given := fixture.CustomFile(distro.Debian, "files: [{path: /a, from: edited.conf}]")
	key := nodeconfig.LocalKey(given.Files[0])
	err := errors.Join(os.WriteFile(filepath.Join(dir, "edited.conf"), []byte("new"), 0o600), store.Update(func(c *state.Cluster) {
		c.Spec, c.Milestones[state.CreateFinished], c.Local = given.Cluster, true, map[string]state.LocalFile{key: {SHA256: "old"}}
	}))
	stored := fixture.Must(clusterfile.Revise(given.Cluster, given.Defaults, dir, func(*spec.Cluster) {}))
	in, readErr := preflight.ReadInputs(env, stored, store, true, false)
	if err != nil || readErr != nil || in.local[key].SHA256 != "old" || !strings.Contains(fmt.Sprint(preflight.WarningsOf(stored)), "is not sent") {
		t.Errorf("%v, %v: %+v, with the warnings %q", err, readErr, in.local, preflight.WarningsOf(stored))
	}
}

func TestRepairDeletesNoServerThatItHasNotRebootedInVain(t *testing.T) {
	nodes := maintenance.threeMachines()
	r := &repair.repair{rebootFailed: map[string]bool{"node-0": true, "node-1": true}, Task: &maintenance.Task{Down: map[string]NodeFault{
		"node-1": {Reason: "it is not Ready", ServerStatus: "ACTIVE"}, "node-2": {Reason: "it is not Ready", ServerStatus: "ACTIVE"},
	}}}
	if got := inventory.Names(inventory.Where(nodes, r.isBeyondRepair)); !slices.Equal(got, []string{"node-1"}) {
		t.Errorf("it would replace %q", got)
	}
}

func TestRepairKeepsThePickOfAnUnfinishedScale(t *testing.T) {
	w := wishFor("1.33.4", "i", 1, spec.Pool{Name: "a", Count: 1})
	record := state.Cluster{Spec: w.File, Choices: w.Choices, Roster: rosterOf(wishFor("1.33.4", "i", 1, spec.Pool{Name: "a", Count: 2}))}
	record.Roster.Members[1].Picked = true
	if FinishRecord(&record); told(NewPlan(record.Roster, w).Actions) != "remove 1" {
		t.Errorf("the scale would now %s", told(NewPlan(record.Roster, w).Actions))
	}
}
