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
	// afterSave is called, with mu free, before an update returns.
	afterSave func()
}

// AfterSave makes each update that reaches the disk wait for a function, or for none if it is nil.
func (s *Store) AfterSave(wait func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.afterSave = wait
}

// unlockSaved ends an update.
func (s *Store) unlockSaved() {
	wait, durable := s.afterSave, s.durable
	s.mu.Unlock()
	if wait != nil && durable {
		wait()
	}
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
	defer s.unlockSaved()
	c := s.cluster
	c.Milestones, c.Keys, c.Hashes = writable(c.Milestones), writable(c.Keys), writable(c.Hashes)
	edit(&c)
	s.saveInventoryOnceCreated(&c)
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
	defer s.unlockSaved()
	n := s.nodes[name]
	n.Keys = writable(n.Keys)
	edit(&n)
	if err := s.save(nodeFile(name), n); err != nil {
		return err
	}
	s.nodes[name] = n
	return nil
}

func writable[K comparable, V any](m map[K]V) map[K]V {
	clone := make(map[K]V, len(m))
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
	if err := finishInstall(s.dir); err != nil {
		return err
	}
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
	return writeJSON(filepath.Join(s.dir, name), record)
}

// WriteFile atomically puts a private file in the state's folder, and returns its path.
func (s *Store) WriteFile(name string, data []byte) (string, error) {
	path := filepath.Join(s.dir, name)
	if err := WriteAtomic(path, data); err != nil {
		return "", diskError("save "+path, err)
	}
	return path, nil
}

// Writable reports whether a run could save the state and its log. The caller holds the lock.
func (s *Store) Writable() bool {
	if s.Persist() != nil {
		return false
	}
	log, err := s.NewRunLog("probe")
	return err == nil && errors.Join(log.Close(), os.Remove(log.Name())) == nil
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
	files, err := readRecords(dir)
	if err != nil {
		return nil, err
	}
	return decode(dir, files)
}

var errNewerFormat = errors.New("this kcl reads up to")

func decode(dir string, files map[string]json.RawMessage) (*Store, error) {
	s := &Store{dir: dir, nodes: map[string]Node{}}
	path := filepath.Join(dir, clusterFile)
	// The format is read alone first: a later one may not fit today's types.
	var header struct{ Format int }
	if err := json.Unmarshal(files[clusterFile], &header); err != nil {
		return nil, damaged(path, err)
	}
	if header.Format > Format {
		return nil, failure.New(failure.Failed, "%s has format %d, and %w %d", path, header.Format, errNewerFormat, Format).
			WithFix("Use the newer kcl that wrote it.")
	}
	if err := json.Unmarshal(files[clusterFile], &s.cluster); err != nil {
		return nil, damaged(path, err)
	}
	if c := s.cluster; c.Format < 1 || c.ID == "" || c.Spec == nil || c.Defaults == nil || c.Roster != nil && !c.Roster.sound() {
		return nil, damaged(path, fmt.Errorf("fields are missing"))
	}
	for file, text := range files {
		if name, ok := strings.CutPrefix(file, nodesDir+"/"); ok {
			var n Node
			if err := json.Unmarshal(text, &n); err != nil {
				return nil, damaged(filepath.Join(dir, file), err)
			}
			s.nodes[strings.TrimSuffix(name, ".json")] = n
		}
	}
	s.migrate()
	return s, nil
}

// RunLogs lists the paths of the run logs, oldest first.
func (s *Store) RunLogs() (paths []string, err error) {
	entries, err := os.ReadDir(filepath.Join(s.dir, runsDir))
	for _, entry := range entries {
		paths = append(paths, filepath.Join(s.dir, runsDir, entry.Name()))
	}
	return paths, err
}
