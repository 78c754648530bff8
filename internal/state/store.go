package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"example.com/kcl/internal/failure"
)

const (
	clusterFile = "cluster.json"
	nodesDir    = "nodes"
	runsDir     = "runs"
)

// Store is one cluster's state. Updates stay in memory until Persist is called,
// so a dry run and a read-only command write nothing.
type Store struct {
	dir string

	mu      sync.Mutex
	durable bool
	cluster Cluster
	nodes   map[string]Node
}

// Dir is the folder that holds the state.
func (s *Store) Dir() string { return s.dir }

// Cluster returns the cluster's record. Its maps must not be written to.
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

// Update edits the cluster's record. If saving fails the edit is dropped, so
// nothing is ever built on a key that is not on disk.
func (s *Store) Update(edit func(*Cluster)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.cluster
	c.Used, c.Keys, c.Hashes = writable(c.Used), writable(c.Keys), writable(c.Hashes)
	edit(&c)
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
	defer s.mu.Unlock()
	n := s.nodes[name]
	n.Keys = writable(n.Keys)
	edit(&n)
	if err := s.save(nodeFile(name), n); err != nil {
		return err
	}
	s.nodes[name] = n
	return nil
}

func writable[V any](m map[string]V) map[string]V {
	clone := make(map[string]V, len(m))
	maps.Copy(clone, m)
	return clone
}

func nodeFile(name string) string { return filepath.Join(nodesDir, name+".json") }

// Reload takes in what another process has saved since the store was opened.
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

// Persist writes the state, and every later update. The caller holds the lock.
func (s *Store) Persist() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.durable = true
	for name, n := range s.nodes {
		if err := s.save(nodeFile(name), n); err != nil {
			return err
		}
	}
	return s.save(clusterFile, s.cluster)
}

func (s *Store) save(name string, record any) error {
	if !s.durable {
		return nil
	}
	data, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return fmt.Errorf("encode %s: %w", name, err)
	}
	_, err = s.WriteFile(name, append(data, '\n'))
	return err
}

// WriteFile atomically puts a private file in the state's folder, and returns its path.
func (s *Store) WriteFile(name string, data []byte) (string, error) {
	path := filepath.Join(s.dir, name)
	if err := WriteAtomic(path, data); err != nil {
		return "", diskError("save "+path, err)
	}
	return path, nil
}

// NewRunLog opens a file for the events of one run.
func (s *Store) NewRunLog(operation string) (*os.File, error) {
	dir := filepath.Join(s.dir, runsDir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, diskError("make "+dir, err)
	}
	file, err := os.CreateTemp(dir, time.Now().UTC().Format("20060102T150405Z")+"-"+operation+"-*.jsonl")
	if err != nil {
		return nil, diskError("start a run log", err)
	}
	return file, nil
}

func load(dir string) (*Store, error) {
	s := &Store{dir: dir, nodes: map[string]Node{}}
	path := filepath.Join(dir, clusterFile)
	// The format is read alone first: a later one may not fit today's types.
	var header struct{ Format int }
	if err := readJSON(path, &header); err != nil {
		return nil, err
	}
	if header.Format > Format {
		return nil, failure.New(failure.Failed, "%s has format %d, and this kcl reads up to %d", path, header.Format, Format).
			WithFix("Use the newer kcl that wrote it.")
	}
	if err := readJSON(path, &s.cluster); err != nil {
		return nil, err
	}
	if c := s.cluster; c.Format < 1 || c.ID == "" || c.Spec == nil || c.Defaults == nil || c.Roster != nil && !c.Roster.sound() {
		return nil, damaged(path, fmt.Errorf("fields are missing"))
	}
	entries, err := os.ReadDir(filepath.Join(dir, nodesDir))
	if err != nil && !os.IsNotExist(err) {
		return nil, diskError("read "+dir, err)
	}
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".json"); ok {
			var n Node
			if err := readJSON(filepath.Join(dir, nodeFile(name)), &n); err != nil {
				return nil, err
			}
			s.nodes[name] = n
		}
	}
	return s, nil
}
