package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/kcl/internal/state"
)

// changes tells the moves as lines of a plan. before is the roster that they start from.
// requests, if set, tells which removals the command itself asks for.
func (r *route) changes(before *state.Roster, requests func(move, state.Member) bool) (changes []Change) {
	for _, move := range r.moves {
		for _, m := range move.members {
			switch move.verb {
			case adding:
				changes = append(changes, Change{Sign: Adds, Subject: m.Name, Text: r.describeNew(m, before.Find(m.Name) != nil)})
			case removing:
				changes = append(changes, Change{Sign: Removes, Subject: m.Name, Text: r.describeOld(m), Destructive: true, Requested: requests != nil && requests(move, m)})
			case updating:
				from := cmp.Or(before.Find(m.Name), &state.Member{Software: before.Published}).Software
				changes = append(changes, Change{Sign: Alters, Subject: m.Name, Text: "drain, then " + r.describeUpdate(from), Details: outageOf(m, before)})
			}
		}
		if move.verb == publishing && !r.file.Swarm() {
			changes = append(changes, Change{Sign: Alters, Subject: "the cluster", Text: "kubeadm's settings, kube-proxy and CoreDNS follow"})
		}
	}
	return changes
}

func (r *route) describeNew(m state.Member, begun bool) string {
	build := r.roster.Builds[m.Build]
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

func (r *route) describeOld(m state.Member) string {
	ailment, ails := r.ailing[m.Name]
	why := "the pool has too many"
	switch _, exists := r.pools[m.Pool]; {
	case m.Stage == state.Leaving:
		why = "begun by an earlier run"
	case ails:
		why = ailment.reason
	case slices.Contains(r.picked, m.Name):
		why = "as asked"
	case !exists:
		why = "the file has no such pool"
	case r.outdated(m):
		build := r.roster.Builds[m.Build]
		why = fmt.Sprintf("a server like this one (%s, %s) is no longer what the file says", build.Flavor.Name, build.Image.Name)
	}
	return fmt.Sprintf("pool %s, with its disk: %s", m.Pool, why)
}

func (r *route) describeUpdate(from string) string {
	_, was := r.file.WithSoftware(r.roster.Software[from]).Release()
	if name, version := r.file.Release(); version != was {
		return fmt.Sprintf("%s %s → %s", name, was, version)
	}
	return "restart with the file's programs and settings"
}

// outageOf warns of the restart of a cluster's only control-plane node.
func outageOf(m state.Member, roster *state.Roster) []string {
	if !m.ControlPlane() || slices.ContainsFunc(roster.Members, func(other state.Member) bool { return other.ControlPlane() && other.Name != m.Name }) {
		return nil
	}
	return []string{"the API may be unavailable meanwhile, as there is no other control-plane node"}
}
