package rollout_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
)

// withRoom gives the project that much room in one quota, beside the servers of the inventory.
func withRoom(desired rollout.Desired, nodes *state.Inventory, quota string, room int) rollout.Desired {
	desired.Quotas, desired.HasServer = []resource.Quota{{Name: quota, Known: true, Used: 100, Limit: 100 + room}}, map[string]bool{}
	for _, m := range nodes.Members {
		desired.HasServer[m.Name] = true
	}
	return desired
}

// batchSizes formats the workers' actions like "+2 -2 +1 -1".
func batchSizes(p *rollout.Plan) string {
	var sizes []string
	for _, action := range p.Actions {
		if !action.ControlPlane() {
			sizes = append(sizes, fmt.Sprint(map[rollout.Verb]string{rollout.Add: "+", rollout.Remove: "-"}[action.Verb], len(action.Members)))
		}
	}
	return strings.Join(sizes, " ")
}

func newImageFor(pool spec.Pool) (*state.Inventory, rollout.Desired) {
	return fixture.InventoryOf(fixture.Desired("1.34.3", "i", 1, pool)), fixture.Desired("1.34.3", "j", 1, pool)
}

func TestTheSurgeComesFromTheFlagThenThePoolThenTheDefault(t *testing.T) {
	for _, c := range []struct {
		count, maxUnavailable int
		key, flag, want       string
	}{
		{3, 1, "", "", "+1 -1 +1 -1 +1 -1"},
		{100, 1, "", "", strings.TrimSpace(strings.Repeat("+10 -10 ", 10))},
		{3, 2, "", "", "+2 -2 +1 -1"},
		{5, 1, "50%", "", "+3 -3 +2 -2"},
		{5, 1, "50%", "4", "+4 -4 +1 -1"},
		{2, 2, "", "1", "+1 -1 +1 -1"},
		{2, 1, "", "9", "+2 -2"},
		{3, 2, "0", "", "-2 +2 -1 +1"},
	} {
		nodes, desired := newImageFor(spec.Pool{Name: "a", Count: c.count, MaxSurge: c.key})
		desired.MaxSurge, desired.MaxUnavailable = c.flag, c.maxUnavailable
		if p := rollout.NewPlan(nodes, desired); batchSizes(p) != c.want || len(p.SurgeWarnings) > 0 {
			t.Errorf("%+v: got %q, with the warnings %q", c, batchSizes(p), p.SurgeWarnings)
		}
	}
}

func TestTheControlPlaneIgnoresTheSurge(t *testing.T) {
	for _, surge := range []string{"0", "100%"} {
		desired := fixture.Desired("1.34.3", "j", 3)
		desired.MaxSurge = surge
		got := fixture.Actions(rollout.NewPlan(fixture.InventoryOf(fixture.Desired("1.34.3", "i", 3)), desired).Actions)
		if got != "add 3; remove 0; add 4; remove 1; add 5; remove 2" {
			t.Errorf("with %s: %s", surge, got)
		}
	}
}

func TestTheSurgeIsLimitedByQuotasAndCIDRs(t *testing.T) {
	for limit, c := range map[string]struct {
		edit func(*rollout.Desired, *state.Inventory)
		want string
	}{
		"the quota of " + resource.QuotaServers: {func(d *rollout.Desired, nodes *state.Inventory) { *d = withRoom(*d, nodes, resource.QuotaServers, 4) }, "+4 -4 +4 -4 +4 -4"},
		"the quota of " + resource.QuotaMembers: {func(d *rollout.Desired, _ *state.Inventory) {
			d.Quotas, d.Choices.Pools = []resource.Quota{{Name: resource.QuotaMembers, Known: true, Limit: 18}}, map[string]state.Pool{"a": {Spread: true}}
		}, "+6 -6 +6 -6"},
		"network.subnet": {func(d *rollout.Desired, _ *state.Inventory) {
			d.File.Network.Subnet = netip.MustParsePrefix("10.0.0.0/27")
		}, "+5 -5 +5 -5 +2 -2"},
		"flannel.network": {func(d *rollout.Desired, _ *state.Inventory) {
			d.File.Flannel.Network = netip.MustParsePrefix("10.100.0.0/20")
		}, strings.TrimSpace(strings.Repeat("+2 -2 ", 6))},
	} {
		nodes, desired := newImageFor(spec.Pool{Name: "a", Count: 12, MaxSurge: "100%"})
		c.edit(&desired, nodes)
		if p := rollout.NewPlan(nodes, desired); batchSizes(p) != c.want || !strings.Contains(p.SurgeWarnings["a"], limit) || p.ExceededQuota() != nil {
			t.Errorf("%s: got %q, with the warnings %q", limit, batchSizes(p), p.SurgeWarnings)
		}
	}
}

func TestAnInterruptedSurgeResumesAtThePaceThatIsAskedForNow(t *testing.T) {
	for _, c := range []struct {
		joined      bool
		surge, want string
	}{
		{false, "3", "+3 -3 +1 -1"},
		{true, "3", "-3 +1 -1"},
		{false, "2", "-1 +2 -2 +2 -2"},
		{false, "0", "-1 -1 -1 " + strings.TrimSpace(strings.Repeat("-1 +1 ", 4))},
		{false, "", "+3 -1 -1 -1 +1 -1"},
	} {
		pool := spec.Pool{Name: "a", Count: 4}
		nodes, desired := fixture.InventoryOf(fixture.Desired("1.34.3", "i", 1, pool)), fixture.Desired("1.34.3", "i", 1, pool)
		desired.File.Workers[0].Zones, desired.MaxSurge = []string{"new"}, "3"
		first := rollout.NewPlan(nodes, desired)
		nodes.Builds = first.Inventory.Builds
		play(t, nodes, first.Actions[0], c.joined, first.Software)
		// The pool's key gives up no node that an earlier run has begun to add.
		desired.MaxSurge, desired.File.Workers[0].MaxSurge = c.surge, "1"
		if got := batchSizes(rollout.NewPlan(nodes, desired)); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
