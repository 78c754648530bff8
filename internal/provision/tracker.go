package provision

import (
	"context"
	"maps"
	"strings"
	"sync"
	"sync/atomic"

	"example.com/kcl/internal/state"
)

// purpose says what a resource is for in its cluster.
type purpose struct {
	kind string
	// role is the name that kcl gives the resource, and that people may since have changed.
	role string
	// node is empty for a resource of the whole cluster.
	node string
}

func nodePort(cluster, node string, number int) purpose {
	return purpose{kind: KindPort, role: portName(cluster+"-"+node, number), node: node}
}

func ofOneNode(kind, cluster, node string) purpose {
	return purpose{kind: kind, role: cluster + "-" + node, node: node}
}

// tracker knows one cluster's resources by their IDs, whatever their names and descriptions have become.
type tracker struct {
	store atomic.Pointer[state.Store]

	mu    sync.RWMutex
	owner Owner
	// recorded is read from the state before each listing. inferred holds what identify has found, and is nil until it has run.
	recorded, inferred map[string]purpose
}

// Track makes the project recognize a cluster's resources by the IDs in its state, as well as by their owner
// tags. It makes no request. The store is nil for a cluster that has no state here.
func (p *Project) Track(store *state.Store) {
	if p.tracker.store.Swap(store) != store {
		p.tracker.mu.Lock()
		p.tracker.inferred = nil
		p.tracker.mu.Unlock()
		p.relabel()
	}
}

// relabel applies what the tracker knows now to the listings that were read earlier.
func (p *Project) relabel() {
	p.tracker.reload()
	for _, s := range p.shelves(Scope{BootVolumes: true, Balancers: true}) {
		s.relabel()
	}
}

func (t *tracker) reload() {
	var owner Owner
	var recorded map[string]purpose
	if store := t.store.Load(); store != nil {
		record := store.Cluster()
		owner, recorded = Owner{Name: record.Name, ID: record.ID}, recordedIDs(record, store.NodeRecords())
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.owner, t.recorded = owner, recorded
}

// recordedIDs returns the purpose of each resource that the state names, by ID.
func recordedIDs(record state.Cluster, nodes map[string]state.Node) map[string]purpose {
	ids := map[string]purpose{}
	for kind, byRole := range record.Resources {
		for role, id := range byRole {
			ids[id] = purpose{kind: kind, role: role}
		}
	}
	for name, node := range nodes {
		ids[node.ServerID] = ofOneNode(KindServer, record.Name, name)
		ids[node.Resources.VolumeID] = ofOneNode(KindVolume, record.Name, name)
		ids[node.Resources.FloatingIPID] = ofOneNode(KindFloatingIP, record.Name, name)
		for number, port := range node.Resources.Ports {
			ids[port.ID] = nodePort(record.Name, name, number)
		}
	}
	delete(ids, "")
	return ids
}

// tracked makes a shelf label the tracker's resources by their IDs.
func tracked[T any](t *tracker, s *shelf[T]) *shelf[T] {
	list, byTag := s.list, s.label
	s.list = func(ctx context.Context) ([]T, error) {
		t.reload()
		return list(ctx)
	}
	s.label = func(item T) label { return t.recognize(s.kind, byTag(item)) }
	return s
}

// recognize corrects a label that was read from a resource's name and owner tag.
func (t *tracker) recognize(kind string, l label) label {
	t.mu.RLock()
	defer t.mu.RUnlock()
	known, found := t.recorded[l.id]
	if !found {
		known = t.inferred[l.id]
	}
	// A boot volume that a restore has set aside is no longer its node's, even before the state says so.
	if known.kind != kind || strings.HasSuffix(l.node, AsideSuffix) {
		return l
	}
	l.tagLost = l.owner != t.owner || kind != KindPort && l.node != known.node
	l.owner, l.role, l.node, l.tracked = t.owner, known.role, known.node, true
	return l
}

// save records a resource's ID. It writes the state only if the ID is new.
func (t *tracker) save(p purpose, id string) error {
	store := t.store.Load()
	switch {
	case store == nil:
		return nil
	case p.kind == KindVolume && store.Node(p.node).Resources.VolumeID != id:
		return store.UpdateNode(p.node, func(n *state.Node) { n.Resources.VolumeID = id })
	case p.kind == KindFloatingIP && p.node != "" && store.Node(p.node).Resources.FloatingIPID != id:
		return store.UpdateNode(p.node, func(n *state.Node) { n.Resources.FloatingIPID = id })
	case p.node != "" || store.Cluster().Resources[p.kind][p.role] == id:
		return nil
	}
	return store.Update(func(c *state.Cluster) {
		c.Resources = withEntry(c.Resources, p.kind, withEntry(c.Resources[p.kind], p.role, id))
	})
}

// savePort is save for a node's port. The address of NIC 0 is the node's own.
func (t *tracker) savePort(node string, number int, port state.Port) error {
	store := t.store.Load()
	if store == nil {
		return nil
	}
	if saved := store.Node(node); saved.Resources.Ports[number] == port && (number > 0 || saved.Address == port.Address) {
		return nil
	}
	return store.UpdateNode(node, func(n *state.Node) {
		if n.Resources.Ports = withEntry(n.Resources.Ports, number, port); number == 0 {
			n.Address = port.Address
		}
	})
}

// savedPort returns what the state knows of a node's port or, for no node, of the port of the API's address.
func (t *tracker) savedPort(node string, number int) state.Port {
	store := t.store.Load()
	switch {
	case store == nil:
		return state.Port{}
	case node == "":
		return state.Port{Address: store.Cluster().VirtualIP}
	}
	saved := store.Node(node)
	if port, found := saved.Resources.Ports[number]; found || number > 0 {
		return port
	}
	return state.Port{Address: saved.Address}
}

// withEntry leaves m as it is, since others may be reading it.
func withEntry[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	next := make(map[K]V, len(m)+1)
	maps.Copy(next, m)
	next[key] = value
	return next
}
