package resource

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"example.com/kcl/internal/state"
)

// Purpose says what a resource is for in its cluster.
type Purpose struct {
	Kind string
	// Role is the name that kcl gives the resource, and that people may since have changed.
	Role string
	// Node is empty for a resource of the whole cluster.
	Node string
	// Disk and System are those of a data volume's Label.
	Disk   string
	System bool
}

func nodePort(cluster, node string, number int) Purpose {
	return Purpose{Kind: KindPort, Role: PortName(cluster+"-"+node, number), Node: node}
}

// NodePurpose is the purpose of a node's only resource of a kind.
func NodePurpose(kind, cluster, node string) Purpose {
	return Purpose{Kind: kind, Role: cluster + "-" + node, Node: node}
}

// Tracker knows one cluster's resources by their IDs, whatever their names and descriptions have become.
type Tracker struct {
	store atomic.Pointer[state.Store]

	mu    sync.RWMutex
	owner Owner
	// recorded is read from the state before each listing. inferred holds what Identify has found, and is nil until it has run.
	recorded, inferred map[string]Purpose
}

// Track makes the inventory recognize a cluster's resources by the IDs in its state, as well as by their owner
// tags. It makes no request. The store is nil for a cluster that has no local state.
func (inv *Inventory) Track(store *state.Store) {
	if inv.Tracker.store.Swap(store) != store {
		inv.Tracker.mu.Lock()
		inv.Tracker.inferred = nil
		inv.Tracker.mu.Unlock()
		inv.relabel()
	}
}

// relabel applies what the tracker knows now to the listings that were read earlier.
func (inv *Inventory) relabel() {
	inv.Tracker.reload()
	for _, s := range inv.registry {
		s.relabel()
	}
}

func (t *Tracker) reload() {
	var owner Owner
	var recorded map[string]Purpose
	if store := t.store.Load(); store != nil {
		record := store.Cluster()
		owner, recorded = OwnerOf(record), recordedIDs(record, store.NodeRecords())
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.owner, t.recorded = owner, recorded
}

// recordedIDs returns the purpose of each resource that the state names, by ID.
func recordedIDs(record state.Cluster, nodes map[string]state.Node) map[string]Purpose {
	ids := map[string]Purpose{}
	for kind, byRole := range record.Resources {
		for role, id := range byRole {
			ids[id] = Purpose{Kind: kind, Role: role}
		}
	}
	for name, node := range nodes {
		ids[node.ServerID] = NodePurpose(KindServer, record.Name, name)
		ids[node.Resources.VolumeID] = NodePurpose(KindVolume, record.Name, name)
		ids[node.Resources.FloatingIPID] = NodePurpose(KindFloatingIP, record.Name, name)
		for number, port := range node.Resources.Ports {
			ids[port.ID] = nodePort(record.Name, name, number)
		}
		for disk, volume := range node.Resources.Volumes {
			ids[volume.ID] = Purpose{Kind: KindVolume, Role: record.Name + "-" + name + "-" + disk, Node: name, Disk: disk, System: volume.System}
		}
	}
	delete(ids, "")
	return ids
}

// recognize corrects a label that was read from a resource's name and owner tag.
func (t *Tracker) recognize(kind string, l Label) Label {
	t.mu.RLock()
	defer t.mu.RUnlock()
	known, found := t.recorded[l.ID]
	if !found {
		known = t.inferred[l.ID]
	}
	// A boot volume that a restore has set aside is no longer its node's, even before the state says so.
	if known.Kind != kind || strings.HasSuffix(l.Node, AsideSuffix) {
		return l
	}
	l.tagLost = l.Owner != t.owner || kind != KindPort && l.Node != known.Node || l.Disk != known.Disk || l.System != known.System
	l.Owner, l.Role, l.Node, l.Tracked = t.owner, known.Role, known.Node, true
	l.Disk, l.System = known.Disk, known.System
	return l
}

// Save records a resource's ID. It writes the state only if the ID is new.
func (t *Tracker) Save(p Purpose, id string) error {
	store := t.store.Load()
	switch {
	case store == nil:
		return nil
	case p.Kind == KindVolume && store.Node(p.Node).Resources.VolumeID != id:
		return store.UpdateNode(p.Node, func(n *state.Node) { n.Resources.VolumeID = id })
	case p.Kind == KindFloatingIP && p.Node != "" && store.Node(p.Node).Resources.FloatingIPID != id:
		return store.UpdateNode(p.Node, func(n *state.Node) { n.Resources.FloatingIPID = id })
	case p.Node != "" || store.Cluster().Resources[p.Kind][p.Role] == id:
		return nil
	}
	return store.Update(func(c *state.Cluster) {
		c.Resources = withEntry(c.Resources, p.Kind, withEntry(c.Resources[p.Kind], p.Role, id))
	})
}

// SavePort is Save for a node's port. The address of NIC 0 is the node's own.
func (t *Tracker) SavePort(node string, number int, port state.Port) error {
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

// SavedGroups returns the security groups that the cluster file has put on one of a node's ports.
func (t *Tracker) SavedGroups(node string, number int) []string {
	if store := t.store.Load(); store != nil {
		return store.Node(node).Resources.Groups[number]
	}
	return nil
}

// SaveGroups records what SavedGroups returns.
func (t *Tracker) SaveGroups(node string, number int, ids []string) error {
	store := t.store.Load()
	if store == nil || slices.Equal(t.SavedGroups(node, number), ids) {
		return nil
	}
	return store.UpdateNode(node, func(n *state.Node) {
		if n.Resources.Groups = withEntry(n.Resources.Groups, number, ids); len(ids) == 0 {
			delete(n.Resources.Groups, number)
		}
	})
}

// SaveVolume records one of a node's data volumes. The zero value removes its record.
func (t *Tracker) SaveVolume(node, disk string, volume state.DataVolume) error {
	store := t.store.Load()
	if store == nil || store.Node(node).Resources.Volumes[disk] == volume {
		return nil
	}
	return store.UpdateNode(node, func(n *state.Node) {
		if n.Resources.Volumes = withEntry(n.Resources.Volumes, disk, volume); volume.ID == "" {
			delete(n.Resources.Volumes, disk)
		}
	})
}

// SavedPort returns what the state knows of a node's port or, for no node, of the port of the API's address.
func (t *Tracker) SavedPort(node string, number int) state.Port {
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

// withEntry returns a changed copy of m, since others may be reading the original.
func withEntry[K comparable, V any](m map[K]V, key K, value V) map[K]V {
	next := make(map[K]V, len(m)+1)
	maps.Copy(next, m)
	next[key] = value
	return next
}

// Store returns the state of the tracked cluster, or nil if there is none.
func (t *Tracker) Store() *state.Store { return t.store.Load() }

// MayLackLockID reports whether the cluster has a lock that only Identify could find.
func (t *Tracker) MayLackLockID() bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	store := t.store.Load()
	return store != nil && t.inferred == nil && store.Cluster().IsCreated()
}
