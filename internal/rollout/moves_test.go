package rollout

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

func wishFor(version, image string, controlPlane int, workers ...spec.Pool) Desired {
	file := spec.Defaults()
	file.Version, file.Image, file.Flavor, file.ControlPlane.Count, file.Workers = version, image, "f", controlPlane, workers
	return Desired{File: file, MaxUnavailable: 1, Surge: true, Choices: state.Choices{Images: map[string]state.Image{image: {Named: state.Named{ID: image}}}}}
}

func rosterOf(w Desired) *state.Roster {
	return state.Cluster{Spec: w.File, Choices: w.Choices}.Nodes()
}

func told(moves []Action) string {
	var lines []string
	for _, m := range moves {
		lines = append(lines, strings.TrimSpace(string(m.Verb)+" "+strings.ReplaceAll(strings.Join(m.Names(), ","), "node-", "")))
	}
	return strings.Join(lines, "; ")
}

func TestMoves(t *testing.T) {
	two := spec.Pool{Name: "a", Count: 2}
	with := func(w Desired, edit func(*Desired)) Desired {
		edit(&w)
		return w
	}
	down := map[string]NodeFault{"node-1": {Skipped: true}}
	for name, c := range map[string]struct {
		controlPlane int
		Desired
		want string
	}{
		"nothing":                 {1, wishFor("1.33.4", "i", 1, two), ""},
		"the newest goes":         {1, wishFor("1.33.4", "i", 1, spec.Pool{Name: "a", Count: 1}), "remove 2"},
		"one that is down, first": {1, with(wishFor("1.33.4", "i", 1, spec.Pool{Name: "a", Count: 1}), func(w *Desired) { w.Down = down }), "remove 1"},
		"a renamed pool":          {1, wishFor("1.33.4", "i", 1, spec.Pool{Name: "b", Count: 2}), "add 3,4; remove 1; remove 2"},
		"a version":               {3, with(wishFor("1.34.3", "i", 3, two), func(w *Desired) { w.MaxUnavailable = 5 }), "update 0; update 1; update 2; publish; update 3,4"},
		"an image":                {1, wishFor("1.33.4", "j", 1, two), "add 3; remove 0; add 4; remove 1; add 5; remove 2"},
		"an image, with no room":  {1, with(wishFor("1.33.4", "j", 1, two), func(w *Desired) { w.Surge = false }), "add 3; remove 0; remove 1; add 4; remove 2; add 5"},
		"fewer, and a version":    {3, wishFor("1.34.3", "i", 1, two), "remove 1; remove 2; update 0; publish; update 3; update 4"},
		"a dead member":           {3, with(wishFor("1.33.4", "i", 3, two), func(w *Desired) { w.Down, w.Picked = down, []string{"node-1"} }), "remove 1; add 5"},
		"the API's arguments": {1, with(wishFor("1.33.4", "i", 1, two), func(w *Desired) { w.File.API.ExtraArgs = map[string]string{"v": "2"} }),
			"update 0; publish"},
	} {
		if got := told(NewPlan(rosterOf(wishFor("1.33.4", "i", c.controlPlane, two)), c.Desired).Actions); got != c.want {
			t.Errorf("%s: want %q, got %q", name, c.want, got)
		}
	}
}

func anyWish(random *rand.Rand, version string) Desired {
	var pools []spec.Pool
	for _, name := range []string{"a", "b"} {
		if random.IntN(4) > 0 {
			pools = append(pools, spec.Pool{Name: name, Count: random.IntN(4)})
		}
	}
	w := wishFor(version, []string{"i", "j"}[random.IntN(2)], 1+2*random.IntN(3), pools...)
	w.MaxUnavailable, w.Surge = 1+random.IntN(3), random.IntN(3) > 0
	return w
}

// play makes a move on a roster as its stages do, or only begins it.
func play(t *testing.T, r *state.Roster, m Action, whole bool, wanted string) {
	for _, member := range m.Members {
		if r.Had(member.Name) || m.ControlPlane() && len(m.Members) > 1 {
			t.Fatalf("%s brings a name back, or takes several control-plane nodes", told([]Action{m}))
		}
		member.Stage = map[Verb]state.Stage{Add: state.Joining, Remove: state.Leaving, Update: state.Updating}[m.Verb]
		if whole {
			member.Stage = ""
		}
		if r.Enrol(member); whole && m.Verb == Remove {
			r.Remove(member.Name)
		}
	}
	if whole && m.Verb == Publish {
		r.Published = wanted
	}
}

func mustBeSafe(t *testing.T, r *state.Roster) {
	var controlPlane, workers []string
	halfway := 0
	for _, m := range r.Members {
		switch version := r.Software[m.Software].Version; {
		case !m.ControlPlane():
			workers = append(workers, version)
		case m.Stage == "" || m.Stage == state.Updating:
			controlPlane = append(controlPlane, version)
		default:
			halfway++
		}
	}
	if len(controlPlane) == 0 || halfway > 1 {
		t.Fatalf("the control plane has %d nodes, and %d are coming or going", len(controlPlane), halfway)
	}
	if newest := slices.Max(append(workers, r.Software[r.Published].Version)); newest > slices.Min(controlPlane) {
		t.Fatalf("a kubelet or kube-proxy has %s, and the API servers have %q", newest, controlPlane)
	}
}

func TestAnyRouteIsSafeAndEndsAtTheFileHoweverOftenItIsCut(t *testing.T) {
	for seed := range uint64(400) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			roster, version := rosterOf(anyWish(random, "1.33.4")), []string{"1.33.4", "1.34.3"}[random.IntN(2)]
			w := anyWish(random, version)
			for cuts := 5; cuts >= 0; cuts-- {
				if random.IntN(5) == 0 {
					w = anyWish(random, version) // The user thinks again.
				}
				r := NewPlan(roster, w)
				roster.Builds, roster.Software = r.Inventory.Builds, r.Inventory.Software
				for _, m := range r.Actions {
					whole := cuts == 0 || random.IntN(4) > 0
					play(t, roster, m, whole, r.Software)
					if mustBeSafe(t, roster); !whole {
						break
					}
				}
			}
			if left := NewPlan(roster, w).Actions; len(left) > 0 {
				t.Fatalf("left to do: %s", told(left))
			}
			if got, want := census(roster), census(rosterOf(w)); !slices.Equal(got, want) {
				t.Fatalf("want %q, got %q", want, got)
			}
		})
	}
}

func census(r *state.Roster) (nodes []string) {
	for _, m := range r.Members {
		nodes = append(nodes, fmt.Sprint(m.Pool, r.Builds[m.Build].Image.ID, r.Software[m.Software].Version, m.Stage))
	}
	slices.Sort(nodes)
	return nodes
}

func TestNewNodesFillTheEmptiestZoneAndStayOutOfAFullGroup(t *testing.T) {
	pool := spec.Pool{Name: "a", Count: 3, Machine: spec.Machine{Zones: []string{"x", "y"}}}
	roster := rosterOf(wishFor("1.34.3", "i", 1, pool))
	pool.Count = 5
	w := wishFor("1.34.3", "i", 1, pool)
	w.GroupSize, w.Choices.Pools = 4, map[string]state.Pool{"a": {Spread: true}}
	recruits := NewPlan(roster, w).Actions[0].Members
	if got := fmt.Sprintln(recruits[0].Zone, recruits[0].Ungrouped, recruits[1].Zone, recruits[1].Ungrouped); got != "y false x true\n" {
		t.Error(got)
	}
}

func TestQuotaIsHeldToThePeakOfARoute(t *testing.T) {
	three := spec.Pool{Name: "a", Count: 3}
	roster, w := rosterOf(wishFor("1.34.3", "i", 3, three)), wishFor("1.34.3", "j", 3, three)
	w.MaxUnavailable = 2
	fits := func(surge bool, room int) bool {
		w.Surge = surge
		limits := []resource.Quota{{Name: resource.QuotaServers, Known: true, Used: 6, Limit: 6 + room}}
		return NewPlan(roster, w).ExceededQuota(limits, func(name string) bool { return roster.Find(name) != nil }) == nil
	}
	if !fits(true, 2) || fits(true, 1) || !fits(false, 0) {
		t.Errorf("with room for 2: %t; for 1: %t; old before new, with none: %t", fits(true, 2), fits(true, 1), fits(false, 0))
	}
}

func TestNoNodeIsUpdatedPastAControlPlaneNodeThatIsDown(t *testing.T) {
	two := spec.Pool{Name: "a", Count: 2}
	for name, c := range map[string]struct {
		version, down string
		picked        []string
		refused       bool
	}{
		"a version":             {"1.34.3", "node-1", nil, true},
		"no new software":       {"1.33.4", "node-1", nil, false},
		"a worker is down":      {"1.34.3", "node-4", nil, false},
		"it is replaced before": {"1.34.3", "node-1", []string{"node-1"}, false},
	} {
		w := wishFor(c.version, "i", 3, two)
		w.Down, w.Picked = map[string]NodeFault{c.down: {Skipped: true}}, c.picked
		if err := NewPlan(rosterOf(wishFor("1.33.4", "i", 3, two)), w).RefuseSkew(); (err != nil) != c.refused {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAVersionIsNotTakenForOneThatStartsWithIt(t *testing.T) {
	for reported, want := range map[string]bool{"v1.33.1": true, "1.33.1+dfsg1": true, "v1.33.10": false, "v1.34.1": false} {
		if maintenance.IsRelease(reported, "1.33.1") != want {
			t.Errorf("%s: want %v", reported, want)
		}
	}
}
