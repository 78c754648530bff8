package state

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
)

// Cluster is the record in a snapshot that has been parsed or read from disk.
func (s Snapshot) Cluster() Cluster {
	store, err := decode("", s.Files)
	if err != nil {
		return Cluster{} // Both ways to a snapshot have decoded it before.
	}
	return store.cluster
}

// reachedAs gives the snapshot this user's names for its place. Its version stays the same.
func (s Snapshot) reachedAs(place Binding) (_ Snapshot, err error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(s.Files[clusterFile], &fields); err != nil {
		return s, err
	}
	own := s.Cluster().Cloud
	own.Entry, own.ProjectName = place.Entry, place.ProjectName
	if fields["cloud"], err = json.Marshal(own); err != nil {
		return s, err
	}
	s.Files = maps.Clone(s.Files)
	s.Files[clusterFile], err = json.Marshal(fields)
	return s, err
}

// Preview opens a snapshot in memory, as it would be once installed here.
func (h Home) Preview(snapshot Snapshot, place Binding) (*Store, error) {
	snapshot, err := snapshot.reachedAs(place)
	if err != nil {
		return nil, err
	}
	return decode(h.path("clusters", folderName(snapshot.Cluster().Name, place)), snapshot.Files)
}

// Adopt replaces the store's content, in memory alone.
func (s *Store) Adopt(snapshot Snapshot) error {
	snapshot, err := snapshot.reachedAs(s.Cluster().Cloud)
	if err != nil {
		return err
	}
	fresh, err := decode(s.dir, snapshot.Files)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cluster, s.nodes = fresh.cluster, fresh.nodes
	return nil
}

// Install is Adopt that also replaces what is on disk, all of it or none. The
// caller holds the lock, and has made sure that the snapshot covers what is there.
func (s *Store) Install(snapshot Snapshot) error {
	snapshot, err := snapshot.reachedAs(s.Cluster().Cloud)
	if err != nil {
		return err
	}
	if err := writeJSON(filepath.Join(s.dir, incomingFile), snapshot); err != nil {
		return err
	}
	if err := finishInstall(s.dir); err != nil {
		return err
	}
	return s.Adopt(snapshot)
}

// finishInstall spreads an incoming snapshot, if there is one, over the state's files.
func finishInstall(dir string) error {
	var incoming Snapshot
	switch err := readJSON(filepath.Join(dir, incomingFile), &incoming); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	}
	names, err := recordNames(dir)
	for _, name := range names {
		if incoming.Files[name] == nil {
			err = errors.Join(err, os.Remove(filepath.Join(dir, name)))
		}
	}
	for name, text := range incoming.Files {
		err = errors.Join(err, writeJSON(filepath.Join(dir, name), text))
	}
	if err = errors.Join(err, writeJSON(filepath.Join(dir, lineageFile), incoming.Lineage)); err == nil {
		err = errors.Join(os.Remove(filepath.Join(dir, incomingFile)), syncDir(dir))
	}
	if err != nil {
		return diskError("put the new state in place", err)
	}
	return nil
}
