// Package nodegroups shows a cluster's autoscaled pools to the Cluster Autoscaler, and queues what that asks for.
//
// The state is the only record of a pool's size. A request that no operation has taken yet is lost with its leader,
// and the autoscaler then sees the former target size and asks again.
package nodegroups

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"time"

	"example.com/kcl/internal/agent/externalgrpc"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// failureExpiry ends a failed instance that the autoscaler has not deleted.
const failureExpiry = 15 * time.Minute

// Hold says what the autoscaler may not ask for just now.
type Hold int

// While a person changes the cluster, the autoscaler must not drain nodes beside them. New nodes only have to wait.
const (
	NoHold Hold = iota
	HoldRemovals
	HoldAll
)

// Request is what is left to do in one pool.
type Request struct {
	Pool string
	// Add is negative if the autoscaler has withdrawn nodes that the state asks for, and that no operation has begun to add.
	Add    int
	Remove []string
}

// IsEmpty reports whether there is nothing to do.
func (r Request) IsEmpty() bool { return r.Add == 0 && len(r.Remove) == 0 }

// Groups holds the autoscaled pools. Provider is its side for the autoscaler.
type Groups struct {
	// Changed receives a value when the autoscaler has asked for something.
	Changed chan struct{}

	mayRemove func(context.Context, inventory.Node) error

	mu     sync.Mutex
	groups map[string]*group
	// byID holds the nodes of the groups, by their instance ID.
	byID map[string]inventory.Node
	hold Hold
}

type group struct {
	record state.Cluster
	pool   spec.Pool
	nodes  []inventory.Node

	add int
	// remove holds the names of the nodes to remove. The autoscaler has drained and tainted them, so the request never expires.
	remove map[string]bool
	failed []failedInstance
}

type failedInstance struct {
	id    string
	cause *externalgrpc.InstanceError
	at    time.Time
}

// New returns no groups yet. mayRemove is asked at once about each node that the autoscaler wants to remove.
func New(mayRemove func(context.Context, inventory.Node) error) *Groups {
	return &Groups{Changed: make(chan struct{}, 1), mayRemove: mayRemove}
}

// Update takes the pools from a state. The autoscaler sees a hold as bounds that leave no room.
func (g *Groups) Update(store state.Reader, hold Hold) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.hold = hold
	g.update(store)
}

func (g *Groups) update(store state.Reader) {
	record, before := store.Cluster(), g.groups
	g.groups, g.byID = map[string]*group{}, map[string]inventory.Node{}
	for _, pool := range record.Spec.Pools() {
		if !pool.IsAutoscaled() {
			continue
		}
		found := before[pool.Name]
		if found == nil {
			found = &group{remove: map[string]bool{}}
		}
		found.record, found.pool, found.nodes, g.groups[pool.Name] = record, pool, nil, found
	}
	for _, n := range inventory.NodesOf(store, record.Nodes()) {
		if found := g.groups[n.Pool]; found != nil {
			found.nodes, g.byID[instanceID(n)] = append(found.nodes, n), n
		}
	}
	for _, found := range g.groups {
		maps.DeleteFunc(found.remove, func(name string, _ bool) bool {
			member := record.Nodes().Find(name)
			return member == nil || member.Stage == state.Leaving
		})
		found.failed = slices.DeleteFunc(found.failed, func(f failedInstance) bool { return time.Since(f.at) > failureExpiry })
	}
}

// Pending returns the request for a pool, which is empty if there is none.
func (g *Groups) Pending(pool string) Request {
	request := Request{Pool: pool}
	g.edit(pool, func(found *group) { request.Add, request.Remove = found.add, slices.Sorted(maps.Keys(found.remove)) })
	return request
}

// TargetSizes returns the size that the autoscaler expects of each pool.
func (g *Groups) TargetSizes() map[string]int {
	g.mu.Lock()
	defer g.mu.Unlock()
	sizes := map[string]int{}
	for name, found := range g.groups {
		sizes[name] = found.targetSize()
	}
	return sizes
}

// Take ends a request. The state must be that of the operation which carries it out or, if there is none, the current one.
func (g *Groups) Take(request Request, store state.Reader) {
	g.edit(request.Pool, func(found *group) {
		found.add -= request.Add
		maps.DeleteFunc(found.remove, func(name string, _ bool) bool { return slices.Contains(request.Remove, name) })
		g.update(store)
	})
}

// Fail turns nodes that were asked for into failed instances: the number that no operation has taken, and the named ones
// that could not join, whose removal it queues. The target size stays the same until the autoscaler deletes those instances.
func (g *Groups) Fail(failed Request, cause *externalgrpc.InstanceError) {
	g.edit(failed.Pool, func(found *group) {
		untaken := min(failed.Add, max(found.add, 0))
		found.add -= untaken
		for _, name := range failed.Remove {
			found.remove[name] = true
		}
		for range untaken + len(failed.Remove) {
			found.failed = append(found.failed, failedInstance{id: placeholder(failed.Pool, "failed-"+rand.Text()[:8]), cause: cause, at: time.Now()})
		}
	})
}

func (g *Groups) edit(pool string, edit func(*group)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if found := g.groups[pool]; found != nil {
		edit(found)
	}
}

func (found *group) size() int { return found.pool.Count + found.add - len(found.remove) }

func (found *group) targetSize() int { return found.size() + len(found.failed) }

func (found *group) isRemoving(n inventory.Node) bool {
	return found.remove[n.Name] || n.Member.Stage == state.Leaving
}

// notBegun counts the nodes of the target size that are not in the inventory yet.
func (found *group) notBegun() int {
	return max(found.size()-len(inventory.Where(found.nodes, func(n inventory.Node) bool { return !found.isRemoving(n) })), 0)
}

// instanceID is the provider ID of the node's Node, once it has a server.
func instanceID(n inventory.Node) string {
	if n.Record().ServerID == "" {
		return placeholder(n.Pool, n.Name)
	}
	return nodeconfig.KubeHost(n).ProviderID()
}

func placeholder(pool, name string) string { return "kcl://" + pool + "/" + name }
