package state

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
)

// withBindingNames gives the copy this operator's names for its cloud and project. Its version stays the same.
func (s Snapshot) withBindingNames(binding Binding) (_ Snapshot, err error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(s.Files[clusterFile], &fields); err != nil {
		return s, err
	}
	own := s.Cluster().Cloud
	own.Entry, own.ProjectName = binding.Entry, binding.ProjectName
	if fields["cloud"], err = json.Marshal(own); err != nil {
		return s, err
	}
	s.Files = maps.Clone(s.Files)
	s.Files[clusterFile], err = json.Marshal(fields)
	return s, err
}

// Preview opens a copy in memory, as it would be once it is installed in this home.
func (h Home) Preview(cp Snapshot, binding Binding) (*Store, error) {
	cp, err := cp.withBindingNames(binding)
	if err != nil {
		return nil, err
	}
	return decode(h.path("clusters", dirName(cp.Cluster().Name, binding)), cp.Files)
}

// Adopt replaces the store's content with a copy, in memory only.
func (s *Store) Adopt(cp Snapshot) error {
	cp, err := cp.withBindingNames(s.Cluster().Cloud)
	if err != nil {
		return err
	}
	fresh, err := decode(s.dir, cp.Files)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cluster, s.nodes = fresh.cluster, fresh.nodes
	return nil
}

// Install replaces the store's content with a copy, and also the files on disk, atomically.
// The caller holds the lock, and has checked that the copy's lineage covers the state on disk.
func (s *Store) Install(cp Snapshot) error {
	cp, err := cp.withBindingNames(s.Cluster().Cloud)
	if err != nil {
		return err
	}
	if err := writeJSON(filepath.Join(s.dir, incomingFile), cp); err != nil {
		return err
	}
	if err := finishInstall(s.dir); err != nil {
		return err
	}
	return s.Adopt(cp)
}

// finishInstall replaces the state's files with those of the incoming copy, if there is one.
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
