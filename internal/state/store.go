package state

import (
	"errors"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"example.com/kcl/internal/failure"
)

const (
	clusterFile = "cluster.json"
	nodesDir    = "nodes"
)

// Store is one cluster's state. Updates stay in memory until Persist is called,
// so a dry run and a read-only command write nothing.
type Store struct {
	dir string

	mu      sync.Mutex
	durable bool
	cluster Cluster
	nodes   map[string]Node
	// afterSave is called before an update returns, without mu.
	afterSave func()
}

// AfterSave sets a function that runs after each update that is written to disk, before the update returns. nil removes it.
func (s *Store) AfterSave(hook func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.afterSave = hook
}

// finishUpdate releases mu, and calls the afterSave hook.
func (s *Store) finishUpdate() {
	hook, durable := s.afterSave, s.durable
	s.mu.Unlock()
	if hook != nil && durable {
		hook()
	}
}

// Dir returns the directory that holds the state.
func (s *Store) Dir() string { return s.dir }

// Files returns the files that are kept beside the records.
func (s *Store) Files() Files { return Files{s.dir} }

// Cluster returns the cluster's record. The caller must not modify its maps.
func (s *Store) Cluster() Cluster {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cluster
}

// Node returns a node's record, which is empty for a node that has none yet.
func (s *Store) Node(name string) Node {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nodes[name]
}

// NodeRecords returns the record of every node that has one, by name. The caller must not modify their maps.
func (s *Store) NodeRecords() map[string]Node {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.nodes)
}

// Address returns where the cluster is reached from outside: its floating IP or, if it has none,
// its virtual IP or its first node's address. It is the zero value until that address exists.
func (s *Store) Address() netip.Addr {
	c := s.Cluster()
	switch {
	case c.Choices.ExternalNetwork.ID != "":
		return c.FloatingIP
	case c.Choices.SharesAddress():
		return c.VirtualIP
	case c.Inventory == nil:
		return s.Node(nodeName(0)).Address
	}
	members := c.Inventory.Members
	first := slices.IndexFunc(members, func(m Member) bool { return m.ControlPlane() && m.Stage != Leaving })
	return s.Node(members[first].Name).Address
}

// Update edits the cluster's record. If saving fails the edit is dropped, so
// nothing is ever built on a key that is not on disk.
func (s *Store) Update(edit func(*Cluster)) error {
	s.mu.Lock()
	defer s.finishUpdate()
	c := s.cluster
	c.Milestones, c.Keys, c.Hashes = cloneOrEmpty(c.Milestones), cloneOrEmpty(c.Keys), cloneOrEmpty(c.Hashes)
	edit(&c)
	addInventoryOnceCreated(&c, s.nodes)
	if err := s.save(clusterFile, c); err != nil {
		return err
	}
	s.cluster = c
	return nil
}

// UpdateNode is Update for a node. Each node has its own file, so that the cost
// of an update does not grow with the cluster.
func (s *Store) UpdateNode(name string, edit func(*Node)) error {
	s.mu.Lock()
	defer s.finishUpdate()
	n := s.nodes[name]
	n.Keys = cloneOrEmpty(n.Keys)
	edit(&n)
	if err := s.save(nodeFile(name), n); err != nil {
		return err
	}
	s.nodes[name] = n
	return nil
}

// UpdateInventory edits the node inventory. A cluster that had none of its own has one afterwards.
func (s *Store) UpdateInventory(edit func(*Inventory)) error {
	return s.Update(func(c *Cluster) {
		c.Inventory = c.Nodes().Clone()
		edit(c.Inventory)
	})
}

// RemoveNode deletes a node's record, with its keys and addresses, and then removes the node from the inventory.
func (s *Store) RemoveNode(name string) error {
	s.mu.Lock()
	if path := filepath.Join(s.dir, nodeFile(name)); s.durable {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			s.mu.Unlock()
			return diskError("remove "+path, err)
		}
	}
	delete(s.nodes, name)
	s.mu.Unlock()
	return s.Update(func(c *Cluster) {
		c.Inventory, c.NodeIPs = c.Nodes().Clone(), maps.Clone(c.NodeIPs)
		c.Inventory.Remove(name)
		delete(c.NodeIPs, name)
	})
}

// cloneOrEmpty differs from maps.Clone in that it never returns nil.
func cloneOrEmpty[K comparable, V any](m map[K]V) map[K]V {
	clone := make(map[K]V, len(m))
	maps.Copy(clone, m)
	return clone
}

func nodeFile(name string) string { return filepath.Join(nodesDir, name+".json") }

// Reload reads what another process has saved since the store was opened.
func (s *Store) Reload() error {
	fresh, err := load(s.dir)
	if errors.Is(err, fs.ErrNotExist) || err == nil && fresh.cluster.ID != s.Cluster().ID {
		return failure.New(failure.Failed, "cluster %s has been deleted", s.Cluster().Name).WithFix("See `kcl list`.")
	}
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cluster, s.nodes = fresh.cluster, fresh.nodes
	return nil
}

// Persist writes the state to disk, and makes every later update do so too. The caller holds the lock.
func (s *Store) Persist() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := finishInstall(s.dir); err != nil {
		return err
	}
	s.durable = true
	for name, n := range s.nodes {
		if holdsJSON(filepath.Join(s.dir, nodeFile(name)), n) {
			continue
		}
		if err := s.save(nodeFile(name), n); err != nil {
			return err
		}
	}
	// An earlier run may have been killed between renaming a file and syncing its directory.
	if dir := filepath.Join(s.dir, nodesDir); len(s.nodes) > 0 {
		if err := syncDir(dir); err != nil {
			return diskError("save "+dir, err)
		}
	}
	return s.save(clusterFile, s.cluster)
}

func (s *Store) save(name string, record any) error {
	if !s.durable {
		return nil
	}
	return writeJSON(filepath.Join(s.dir, name), record)
}
