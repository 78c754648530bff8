// Package rollout plans which nodes are added, updated and removed, and in what order.
// A plan is a pure function of the node inventory, the cluster file and the nodes' health.
package rollout

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Verb says what an action does.
type Verb string

// The verbs. Publish has no members: it writes the orchestrator's cluster-wide settings.
const (
	Add     Verb = "add"
	Remove  Verb = "remove"
	Update  Verb = "update"
	Publish Verb = "publish"
)

// Action is one stage on the way from the nodes that a cluster has to those that its file asks for.
type Action struct {
	Verb Verb
	// Members are changed at the same time. Those of a replacement are in one pool.
	Members []state.Member
	// Replaces is set for the two halves of a replacement.
	Replaces bool
}

// Names returns the names of the action's members.
func (a Action) Names() (names []string) {
	for _, m := range a.Members {
		names = append(names, m.Name)
	}
	return names
}

// ControlPlane reports whether the action changes the control plane's nodes.
func (a Action) ControlPlane() bool { return len(a.Members) > 0 && a.Members[0].ControlPlane() }

// StageID returns the step ID of one stage of the action.
func (a Action) StageID(stage string) string { return stage + "/" + a.Members[0].Name }

func (a Action) String() string {
	const maxNamed = 3
	names := a.Names()
	if len(names) > maxNamed {
		return fmt.Sprintf("%s and %d more", names[0], len(names)-1)
	}
	return strings.Join(names, ", ")
}

// Batches splits members into actions, in order: control-plane nodes one at a time, and workers maxUnavailable at a time.
func Batches(verb Verb, members []state.Member, maxUnavailable int) (actions []Action) {
	for len(members) > 0 {
		size := 1
		for size < min(batchSize(members[0], maxUnavailable), len(members)) && !members[size].ControlPlane() {
			size++
		}
		actions, members = append(actions, Action{Verb: verb, Members: members[:size]}), members[size:]
	}
	return actions
}

func batchSize(first state.Member, maxUnavailable int) int {
	if first.ControlPlane() {
		return 1
	}
	return max(maxUnavailable, 1)
}

// Desired is everything that decides a plan, besides the inventory.
type Desired struct {
	File    *spec.Cluster
	Choices state.Choices
	// Picked names the nodes that must be removed.
	Picked []string
	// Down holds the nodes that are down, by name.
	Down map[string]NodeFault
	// RepairOnly limits the plan to the nodes that are picked, missing or out of service. No healthy node is drained or removed.
	RepairOnly bool
	// OnlyPool, if set, limits the plan to adding and removing the nodes of that pool.
	OnlyPool string
	// MaxUnavailable is the number of workers that may be out of service at once.
	MaxUnavailable int
	// Surge allows a new node to be added before the one that it replaces is removed.
	Surge bool
	// MaxSurge, if set, takes the place of each pool's maxSurge.
	MaxSurge string
	// Quotas limit the surge. HasServer is true for the names of the members that count against them already.
	Quotas    []resource.Quota
	HasServer map[string]bool
	// GroupSize is the maximum number of servers in a server group, or 0 if there is no limit.
	GroupSize int
}

// NodeFault says why a node is down.
type NodeFault struct {
	Reason string
	// ServerStatus is Nova's status, or empty if the server is gone.
	ServerStatus string
	// Unreachable is set if the node runs no command, and Skipped if the operation's stages leave it out.
	Unreachable, Skipped bool
}

// Refusal returns the error of an operation that needs the node to be up.
func (f NodeFault) Refusal(node string) error {
	return failure.New(failure.Refused, "%s is down, because %s; nothing was changed", node, f.Reason).WithFix("Run `kcl repair` first.")
}

// Plan is the list of actions that take a cluster to its desired state.
type Plan struct {
	Desired
	Actions []Action
	// Inventory is the inventory after the last action.
	Inventory *state.Inventory
	// AllMembers lists every member that the cluster has at some point of the rollout.
	AllMembers []state.Member
	// Pools holds the file's pools by name, and Software is the key of the file's software in Inventory.
	Pools    map[string]spec.Pool
	Software string
	// Removed is true for the names of the members that have no place in their pool.
	Removed map[string]bool
	// SurgeWarnings says, by pool, which limit makes the batches of new nodes smaller than they should be.
	SurgeWarnings map[string]string

	used *usage
}

// Drained returns the names of the nodes that the plan updates or removes.
func (p *Plan) Drained() []string { return p.namesOf(Update, Remove) }

// Updated returns the names of the nodes that the plan updates in place.
func (p *Plan) Updated() []string { return p.namesOf(Update) }

func (p *Plan) namesOf(verbs ...Verb) (names []string) {
	for _, action := range p.Actions {
		if slices.Contains(verbs, action.Verb) {
			names = append(names, action.Names()...)
		}
	}
	return names
}

// DrainedFirst returns the names of the nodes that the plan begins by draining. It has none if the plan begins otherwise.
func (p *Plan) DrainedFirst() []string {
	if len(p.Actions) == 0 || p.Actions[0].Verb == Add {
		return nil
	}
	return p.Actions[0].Names()
}

// Added returns the members that the plan adds, or finishes adding.
func (p *Plan) Added() (members []state.Member) {
	for _, action := range p.Actions {
		if action.Verb == Add {
			members = append(members, action.Members...)
		}
	}
	return members
}

// WantsSnapshot reports whether the plan changes the control plane, and no earlier run has begun to do so and has taken the snapshot.
func (p *Plan) WantsSnapshot(before *state.Inventory) bool {
	begun := slices.ContainsFunc(before.Members, func(m state.Member) bool { return m.ControlPlane() && m.Stage != "" })
	return !begun && slices.ContainsFunc(p.Actions, Action.ControlPlane)
}

// needsNewServer reports whether a member's build or zone is no longer what its pool asks for.
func (p *Plan) needsNewServer(m state.Member) bool {
	pool := p.Pools[m.Pool]
	return pool.Count > 0 && (!p.Inventory.Builds[m.Build].Same(p.Choices.BuildOf(pool)) || len(pool.Zones) > 0 && !slices.Contains(pool.Zones, m.Zone))
}

// Options says how nodes are taken out of service.
type Options struct {
	// MaxUnavailable applies to workers. The control plane is changed one node at a time.
	MaxUnavailable int
	// MaxSurge, if set, takes the place of each pool's maxSurge.
	MaxSurge     string
	DrainTimeout time.Duration
	// Force deletes pods that have no controller, and ignores PodDisruptionBudgets.
	Force bool
	// OnlyPool is set for an operation of the agent, and names a pool of workers. Such an operation leaves alone the
	// other pools, the shared network and the add-ons, and needs neither local files nor the rights of a person.
	OnlyPool string
}

// DefaultDrainTimeout limits the drain of one node.
const DefaultDrainTimeout = 10 * time.Minute
