package rollout_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
)

func TestActions(t *testing.T) {
	two := spec.Pool{Name: "a", Count: 2}
	with := func(desired rollout.Desired, edit func(*rollout.Desired)) rollout.Desired {
		edit(&desired)
		return desired
	}
	down := map[string]rollout.NodeFault{"node-1": {Skipped: true}}
	for name, c := range map[string]struct {
		controlPlane int
		rollout.Desired
		want string
	}{
		"nothing":                 {1, fixture.Desired("1.33.4", "i", 1, two), ""},
		"the newest goes":         {1, fixture.Desired("1.33.4", "i", 1, spec.Pool{Name: "a", Count: 1}), "remove 2"},
		"one that is down, first": {1, with(fixture.Desired("1.33.4", "i", 1, spec.Pool{Name: "a", Count: 1}), func(desired *rollout.Desired) { desired.Down = down }), "remove 1"},
		"a renamed pool":          {1, fixture.Desired("1.33.4", "i", 1, spec.Pool{Name: "b", Count: 2}), "add 3,4; remove 1; remove 2"},
		"a version":               {3, with(fixture.Desired("1.34.3", "i", 3, two), func(desired *rollout.Desired) { desired.MaxUnavailable = 5 }), "update 0; update 1; update 2; publish; update 3,4"},
		"an image":                {1, fixture.Desired("1.33.4", "j", 1, two), "add 3; remove 0; add 4; remove 1; add 5; remove 2"},
		"an image, with no room":  {1, with(fixture.Desired("1.33.4", "j", 1, two), func(desired *rollout.Desired) { desired.Surge = false }), "add 3; remove 0; remove 1; add 4; remove 2; add 5"},
		"fewer, and a version":    {3, fixture.Desired("1.34.3", "i", 1, two), "remove 1; remove 2; update 0; publish; update 3; update 4"},
		"a dead member":           {3, with(fixture.Desired("1.33.4", "i", 3, two), func(desired *rollout.Desired) { desired.Down, desired.Picked = down, []string{"node-1"} }), "remove 1; add 5"},
		"the API's arguments": {1, with(fixture.Desired("1.33.4", "i", 1, two), func(desired *rollout.Desired) { desired.File.API.ExtraArgs = map[string]string{"v": "2"} }),
			"update 0; publish"},
	} {
		if got := fixture.Actions(rollout.NewPlan(fixture.InventoryOf(fixture.Desired("1.33.4", "i", c.controlPlane, two)), c.Desired).Actions); got != c.want {
			t.Errorf("%s: want %q, got %q", name, c.want, got)
		}
	}
}

func TestAHalfUpdatedNodeIsBackOrGoneBeforeAnotherIsDrained(t *testing.T) {
	for name, c := range map[string]struct {
		halfUpdated           string
		controlPlane, workers int
		picked                []string
		surge                 bool
		want                  string
	}{
		"a control-plane node that stays":   {"node-0", 1, 2, nil, true, "update 0; remove 1; remove 2"},
		"a control-plane node that leaves":  {"node-2", 1, 2, nil, true, "remove 2; remove 1"},
		"a worker that stays":               {"node-3", 3, 1, nil, true, "update 3; remove 4"},
		"a worker that stays, with no room": {"node-3", 3, 1, nil, false, "update 3; remove 4"},
		"a worker that leaves":              {"node-4", 3, 0, nil, true, "remove 4; remove 3"},
		"a worker that is replaced":         {"node-4", 3, 2, []string{"node-3", "node-4"}, true, "add 5; remove 4; add 6; remove 3"},
	} {
		nodes := fixture.InventoryOf(fixture.Desired("1.33.4", "i", 3, spec.Pool{Name: "a", Count: 2}))
		nodes.Find(c.halfUpdated).Stage = state.Updating
		desired := fixture.Desired("1.33.4", "i", c.controlPlane, spec.Pool{Name: "a", Count: c.workers})
		desired.Picked, desired.Surge = c.picked, c.surge
		if got := fixture.Actions(rollout.NewPlan(nodes, desired).Actions); got != c.want {
			t.Errorf("%s: want %q, got %q", name, c.want, got)
		}
	}
}

func randomDesired(random *rand.Rand, version string) rollout.Desired {
	var pools []spec.Pool
	for _, name := range []string{"a", "b"} {
		if random.IntN(4) > 0 {
			pools = append(pools, spec.Pool{Name: name, Count: random.IntN(4)})
		}
	}
	desired := fixture.Desired(version, []string{"i", "j"}[random.IntN(2)], 1+2*random.IntN(3), pools...)
	desired.MaxUnavailable, desired.Surge = 1+random.IntN(3), random.IntN(3) > 0
	desired.MaxSurge = []string{"", "0", "1", "2", "100%"}[random.IntN(5)]
	return desired
}

// play applies an action to an inventory as its stages do, or only begins it.
func play(t *testing.T, r *state.Inventory, m rollout.Action, whole bool, wanted string) {
	for _, member := range m.Members {
		if r.WasRemoved(member.Name) || m.ControlPlane() && len(m.Members) > 1 {
			t.Fatalf("%s brings a name back, or takes several control-plane nodes", fixture.Actions([]rollout.Action{m}))
		}
		member.Stage = map[rollout.Verb]state.Stage{rollout.Add: state.Joining, rollout.Remove: state.Leaving, rollout.Update: state.Updating}[m.Verb]
		if whole {
			member.Stage = ""
		}
		if r.Put(member); whole && m.Verb == rollout.Remove {
			r.Remove(member.Name)
		}
	}
	if whole && m.Verb == rollout.Publish {
		r.Published = wanted
	}
}

func mustBeSafe(t *testing.T, r *state.Inventory) {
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

func TestAnyRolloutIsSafeAndEndsAtTheFileHoweverOftenItIsInterrupted(t *testing.T) {
	for seed := range uint64(400) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			nodes, version := fixture.InventoryOf(randomDesired(random, "1.33.4")), []string{"1.33.4", "1.34.3"}[random.IntN(2)]
			desired := randomDesired(random, version)
			for cuts := 5; cuts >= 0; cuts-- {
				if random.IntN(5) == 0 {
					desired = randomDesired(random, version) // The user changes the file.
				}
				r := rollout.NewPlan(nodes, desired)
				nodes.Builds, nodes.Software = r.Inventory.Builds, r.Inventory.Software
				for _, m := range r.Actions {
					whole := cuts == 0 || random.IntN(4) > 0
					play(t, nodes, m, whole, r.Software)
					if mustBeSafe(t, nodes); !whole {
						break
					}
				}
			}
			if left := rollout.NewPlan(nodes, desired).Actions; len(left) > 0 {
				t.Fatalf("left to do: %s", fixture.Actions(left))
			}
			if got, want := census(nodes), census(fixture.InventoryOf(desired)); !slices.Equal(got, want) {
				t.Fatalf("want %q, got %q", want, got)
			}
		})
	}
}

func census(r *state.Inventory) (nodes []string) {
	for _, m := range r.Members {
		nodes = append(nodes, fmt.Sprint(m.Pool, r.Builds[m.Build].Image.ID, r.Software[m.Software].Version, m.Stage))
	}
	slices.Sort(nodes)
	return nodes
}

func TestNewNodesFillTheEmptiestZoneAndStayOutOfAFullGroup(t *testing.T) {
	pool := spec.Pool{Name: "a", Count: 3, Machine: spec.Machine{Zones: []string{"x", "y"}}}
	nodes := fixture.InventoryOf(fixture.Desired("1.34.3", "i", 1, pool))
	pool.Count = 5
	desired := fixture.Desired("1.34.3", "i", 1, pool)
	desired.GroupSize, desired.Choices.Pools = 4, map[string]state.Pool{"a": {Spread: true}}
	added := rollout.NewPlan(nodes, desired).Actions[0].Members
	if got := fmt.Sprintln(added[0].Zone, added[0].Ungrouped, added[1].Zone, added[1].Ungrouped); got != "y false x true\n" {
		t.Error(got)
	}
}

func TestQuotaIsHeldToThePeakOfARollout(t *testing.T) {
	three := spec.Pool{Name: "a", Count: 3}
	nodes, desired := fixture.InventoryOf(fixture.Desired("1.34.3", "i", 3, three)), fixture.Desired("1.34.3", "j", 3, three)
	desired.MaxUnavailable = 2
	fits := func(surge bool, room int) bool {
		desired.Surge = surge
		return rollout.NewPlan(nodes, withRoom(desired, nodes, resource.QuotaServers, room)).ExceededQuota() == nil
	}
	if !fits(true, 1) || fits(true, 0) || !fits(false, 0) {
		t.Errorf("with room for 1: %t; for none: %t; old before new, with none: %t", fits(true, 1), fits(true, 0), fits(false, 0))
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
		desired := fixture.Desired(c.version, "i", 3, two)
		desired.Down, desired.Picked = map[string]rollout.NodeFault{c.down: {Skipped: true}}, c.picked
		if err := rollout.NewPlan(fixture.InventoryOf(fixture.Desired("1.33.4", "i", 3, two)), desired).RefuseSkew(); (err != nil) != c.refused {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAPlanDependsOnlyOnItsArgumentsAndLeavesThemAlone(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 2))
		nodes, desired := fixture.InventoryOf(randomDesired(random, "1.33.4")), randomDesired(random, "1.34.3")
		before := spec.Digest([]any{nodes, desired})
		if first, second := rollout.NewPlan(nodes, desired), rollout.NewPlan(nodes, desired); spec.Digest(first) != spec.Digest(second) {
			t.Errorf("seed %d: %q, and then %q", seed, fixture.Actions(first.Actions), fixture.Actions(second.Actions))
		}
		if spec.Digest([]any{nodes, desired}) != before {
			t.Errorf("seed %d: the planner changed its arguments", seed)
		}
	}
}
