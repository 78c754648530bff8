package lifecycle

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
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

func TestRepairFinishesNoRemovalOrUpdateOfAnotherCommand(t *testing.T) {
	for seed := range uint64(400) {
		random := rand.New(rand.NewPCG(seed, 1))
		roster, w := rosterOf(anyWish(random, "1.33.4")), anyWish(random, "1.34.3")
		// Another command is killed at some move.
		killed := findRoute(roster, w)
		roster.Builds, roster.Software = killed.roster.Builds, killed.roster.Software
		last := random.IntN(len(killed.moves))
		for i, m := range killed.moves[:last+1] {
			play(t, roster, m, i < last, killed.software)
		}

		w.repairs = true
		for _, m := range findRoute(roster, w).moves {
			for _, member := range m.members {
				if m.verb == removing || m.verb == updating && roster.Find(member.Name).Stage != state.Updating {
					t.Fatalf("seed %d: after %q was killed, a repair would %s", seed, told(killed.moves[:last+1]), told([]move{m}))
				}
			}
		}
	}
}

func TestRepairReplacesWhatItPicksAndFinishesItsOwnWork(t *testing.T) {
	w := wishFor("1.33.4", "j", 1, spec.Pool{Name: "a", Count: 2})
	w.repairs = true
	roster := rosterOf(wishFor("1.33.4", "i", 1, spec.Pool{Name: "a", Count: 2}))
	picking := w
	picking.picked, picking.ailing = []string{"node-1"}, map[string]ailment{"node-1": {avoided: true}}
	if got := told(findRoute(roster, picking).moves); got != "remove 1; add 3" {
		t.Errorf("a node that stays down: %q", got)
	}
	roster.Members[1].Stage, roster.Members[1].Abandoned = state.Leaving, true
	if got := told(findRoute(roster, w).moves); got != "remove 1; add 3" {
		t.Errorf("after an interrupted repair: %q", got)
	}
}

func TestRepairPlansTheLeastHarmFirst(t *testing.T) {
	r := &repair{change: &change{ailing: map[string]ailment{"node-1": {reason: "it is not Ready", server: "ACTIVE"}}}}
	const want = "it is not Ready: fix the network and wait; failing that, restart its services; failing that, reboot it; failing that, replace it, with its disk"
	if got := r.describe(threeMachines()[1]); got.Text != want || !got.LastResort {
		t.Errorf("%+v", got)
	}
}

func TestUnfinishedWorkNamesItsCommand(t *testing.T) {
	w := wishFor("1.33.4", "j", 1)
	record := state.Cluster{Spec: w.file, Choices: w.choices, Roster: rosterOf(wishFor("1.33.4", "i", 1))}
	record.Roster.Command = "kcl upgrade --image j"
	if got := unfinishedWork(record); !strings.HasPrefix(got, "`kcl upgrade --image j` has not finished") || strings.Contains(unfinishedAdvice(record), "repair") {
		t.Errorf("%s. %s", got, unfinishedAdvice(record))
	}
}

func TestALocalFileThatWasEditedIsNotSentAndStopsNoRepair(t *testing.T) {
	env, store, dir := Env{Getenv: func(string) string { return "" }}, customMachines(distro.Debian, "")[0].store, t.TempDir()
	given := customFile(distro.Debian, "files: [{path: /a, from: edited.conf}]")
	key := localKey(given.Files[0])
	err := errors.Join(os.WriteFile(filepath.Join(dir, "edited.conf"), []byte("new"), 0o600), store.Update(func(c *state.Cluster) {
		c.Spec, c.Verified, c.Local = given.Cluster, "yes", map[string]state.LocalFile{key: {SHA256: "old"}}
	}))
	stored := must(clusterfile.Revise(given.Cluster, given.Defaults, dir, func(*spec.Cluster) {}))
	in, readErr := readInputs(env, stored, store, true, false)
	if err != nil || readErr != nil || in.local[key].SHA256 != "old" || !strings.Contains(fmt.Sprint(warningsOf(stored)), "is not sent") {
		t.Errorf("%v, %v: %+v, with the warnings %q", err, readErr, in.local, warningsOf(stored))
	}
}

func TestRepairDeletesNoServerThatItHasNotRebootedInVain(t *testing.T) {
	nodes := threeMachines()
	r := &repair{rebootFailed: map[string]bool{"node-0": true, "node-1": true}, change: &change{ailing: map[string]ailment{
		"node-1": {reason: "it is not Ready", server: "ACTIVE"}, "node-2": {reason: "it is not Ready", server: "ACTIVE"},
	}}}
	if got := namesOf(only(nodes, r.isBeyondRepair)); !slices.Equal(got, []string{"node-1"}) {
		t.Errorf("it would replace %q", got)
	}
}

func TestRepairKeepsThePickOfAnUnfinishedScale(t *testing.T) {
	w := wishFor("1.33.4", "i", 1, spec.Pool{Name: "a", Count: 1})
	record := state.Cluster{Spec: w.file, Choices: w.choices, Roster: rosterOf(wishFor("1.33.4", "i", 1, spec.Pool{Name: "a", Count: 2}))}
	record.Roster.Members[1].Picked = true
	if tidyRecord(&record); told(findRoute(record.Roster, w).moves) != "remove 1" {
		t.Errorf("the scale would now %s", told(findRoute(record.Roster, w).moves))
	}
}
