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

// Changes describes the actions as lines of a plan. before is the inventory that they start from.
// requests, if set, reports which removals the command itself asks for.
func (p *Plan) Changes(before *state.Inventory, requests func(Action, state.Member) bool) (changes []plan.Change) {
	for _, action := range p.Actions {
		for _, m := range action.Members {
			switch action.Verb {
			case Add:
				changes = append(changes, plan.Change{Sign: plan.Adds, Subject: m.Name, Text: p.describeNew(m, before.Find(m.Name) != nil)})
			case Remove:
				changes = append(changes, plan.Change{Sign: plan.Removes, Subject: m.Name, Text: p.describeOld(m), Destructive: true, Requested: requests != nil && requests(action, m)})
			case Update:
				from := cmp.Or(before.Find(m.Name), &state.Member{Software: before.Published}).Software
				changes = append(changes, plan.Change{Sign: plan.Alters, Subject: m.Name, Text: "drain, then " + p.describeUpdate(from), Details: OutageOf(m, before)})
			}
		}
		if action.Verb == Publish && !p.File.Swarm() {
			changes = append(changes, plan.Change{Sign: plan.Alters, Subject: "the cluster", Text: "kubeadm's settings, kube-proxy and CoreDNS are updated too"})
		}
	}
	return changes
}

func (p *Plan) describeNew(m state.Member, begun bool) string {
	build := p.Inventory.Builds[m.Build]
	parts := []string{"pool " + m.Pool, build.Flavor.Name, build.Image.Name}
	if m.Zone != "" {
		parts = append(parts, "in "+m.Zone)
	}
	if m.Ungrouped {
		parts = append(parts, "not spread over hosts, because its server group is full")
	}
	if begun {
		parts = append(parts, "started by an earlier run")
	}
	return strings.Join(parts, ", ")
}

func (p *Plan) describeOld(m state.Member) string {
	fault, isDown := p.Down[m.Name]
	why := "the pool has too many nodes"
	switch _, exists := p.Pools[m.Pool]; {
	case m.Stage == state.Leaving:
		why = "started by an earlier run"
	case isDown:
		why = fault.Reason
	case slices.Contains(p.Picked, m.Name):
		why = "as asked"
	case !exists:
		why = "the file has no such pool"
	case p.needsNewServer(m) && p.Inventory.Builds[m.Build].SystemVolumes != p.Pools[m.Pool].SystemLayout():
		why = "only a new node can get different volumes for its components"
	case p.needsNewServer(m):
		build := p.Inventory.Builds[m.Build]
		why = fmt.Sprintf("a server like this one (%s, %s) no longer matches the cluster file", build.Flavor.Name, build.Image.Name)
	}
	return fmt.Sprintf("pool %s, with its disk: %s", m.Pool, why)
}

func (p *Plan) describeUpdate(from string) string {
	_, was := p.File.WithSoftware(p.Inventory.Software[from]).Release()
	if name, version := p.File.Release(); version != was {
		return fmt.Sprintf("%s %s → %s", name, was, version)
	}
	return "restart with the file's binaries and settings"
}

// OutageOf returns a warning if the member is the cluster's only control-plane node.
func OutageOf(m state.Member, nodes *state.Inventory) []string {
	if !m.ControlPlane() || slices.ContainsFunc(nodes.Members, func(other state.Member) bool { return other.ControlPlane() && other.Name != m.Name }) {
		return nil
	}
	return []string{"the API may be unavailable meanwhile, because there is no other control-plane node"}
}

// MarkDowngrades marks as destructive each component of which a node in service runs a newer release than the file asks for.
// A node whose update did not finish does not count, so that a failed upgrade can be reverted.
func MarkDowngrades(out *plan.Plan, file *spec.Cluster, nodes *state.Inventory) {
	var marked []string
	for _, m := range nodes.Members {
		for _, d := range clusterfile.Downgrades(nodes.Software[m.Software], file) {
			if m.Stage == "" && !slices.Contains(marked, d.Field) {
				marked = append(marked, d.Field)
				out.MarkDestructive(d.Field, fmt.Sprintf("a downgrade, as %s runs %s", m.Name, d.Old))
			}
		}
	}
}
