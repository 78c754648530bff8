package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// Changes tells the moves as lines of a plan. before is the roster that they start from.
// requests, if set, tells which removals the command itself asks for.
func (r *Plan) Changes(before *state.Roster, requests func(Action, state.Member) bool) (changes []plan.Change) {
	for _, move := range r.Actions {
		for _, m := range move.Members {
			switch move.Verb {
			case Add:
				changes = append(changes, plan.Change{Sign: plan.Adds, Subject: m.Name, Text: r.describeNew(m, before.Find(m.Name) != nil)})
			case Remove:
				changes = append(changes, plan.Change{Sign: plan.Removes, Subject: m.Name, Text: r.describeOld(m), Destructive: true, Requested: requests != nil && requests(move, m)})
			case Update:
				from := cmp.Or(before.Find(m.Name), &state.Member{Software: before.Published}).Software
				changes = append(changes, plan.Change{Sign: plan.Alters, Subject: m.Name, Text: "drain, then " + r.describeUpdate(from), Details: OutageOf(m, before)})
			}
		}
		if move.Verb == Publish && !r.File.Swarm() {
			changes = append(changes, plan.Change{Sign: plan.Alters, Subject: "the cluster", Text: "kubeadm's settings, kube-proxy and CoreDNS follow"})
		}
	}
	return changes
}

func (r *Plan) describeNew(m state.Member, begun bool) string {
	build := r.Inventory.Builds[m.Build]
	parts := []string{"pool " + m.Pool, build.Flavor.Name, build.Image.Name}
	if m.Zone != "" {
		parts = append(parts, "in "+m.Zone)
	}
	if m.Ungrouped {
		parts = append(parts, "not spread over hosts, as its server group is full")
	}
	if begun {
		parts = append(parts, "begun by an earlier run")
	}
	return strings.Join(parts, ", ")
}

func (r *Plan) describeOld(m state.Member) string {
	ailment, ails := r.Down[m.Name]
	why := "the pool has too many"
	switch _, exists := r.Pools[m.Pool]; {
	case m.Stage == state.Leaving:
		why = "begun by an earlier run"
	case ails:
		why = ailment.Reason
	case slices.Contains(r.Picked, m.Name):
		why = "as asked"
	case !exists:
		why = "the file has no such pool"
	case r.outdated(m):
		build := r.Inventory.Builds[m.Build]
		why = fmt.Sprintf("a server like this one (%s, %s) is no longer what the file says", build.Flavor.Name, build.Image.Name)
	}
	return fmt.Sprintf("pool %s, with its disk: %s", m.Pool, why)
}

func (r *Plan) describeUpdate(from string) string {
	_, was := r.File.WithSoftware(r.Inventory.Software[from]).Release()
	if name, version := r.File.Release(); version != was {
		return fmt.Sprintf("%s %s → %s", name, was, version)
	}
	return "restart with the file's programs and settings"
}

// OutageOf warns of the restart of a cluster's only control-plane node.
func OutageOf(m state.Member, roster *state.Roster) []string {
	if !m.ControlPlane() || slices.ContainsFunc(roster.Members, func(other state.Member) bool { return other.ControlPlane() && other.Name != m.Name }) {
		return nil
	}
	return []string{"the API may be unavailable meanwhile, as there is no other control-plane node"}
}

// MarkDowngrades marks each component of which a node in service runs a newer release than the file asks for.
// A node whose update did not finish does not count, so a failed upgrade can be taken back.
func MarkDowngrades(p *plan.Plan, file *spec.Cluster, roster *state.Roster) {
	var told []string
	for _, m := range roster.Members {
		for _, d := range clusterfile.Downgrades(roster.Software[m.Software], file) {
			if m.Stage == "" && !slices.Contains(told, d.Field) {
				told = append(told, d.Field)
				p.MarkDestructive(d.Field, fmt.Sprintf("a downgrade, as %s runs %s", m.Name, d.Old))
			}
		}
	}
}
