package state

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// Replica is a store seen as one replica of the cluster's state, which exchanges whole copies with the control plane
// and with other operators.
type Replica struct{ store *Store }

// Replica returns the store's side of that exchange.
func (s *Store) Replica() Replica { return Replica{s} }

// IsShared reports whether the state has ever been given to a node or a colleague, or came from one.
func (r Replica) IsShared() bool {
	return exists(filepath.Join(r.store.dir, lineageFile)) || exists(filepath.Join(r.store.dir, incomingFile))
}

// Read reads the state on disk, and not the one in memory. Whatever was saved since the last Seal counts as one more version.
func (r Replica) Read() (Copy, error) {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	return readCopy(r.store.dir)
}

func readCopy(dir string) (s Copy, err error) {
	if err := readJSON(filepath.Join(dir, incomingFile), &s); !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	if err := readJSON(filepath.Join(dir, lineageFile), &s.Lineage); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	if s.Files, err = readRecords(dir); err != nil {
		return s, err
	}
	digest, err := digestOf(s.Files)
	if err != nil {
		return s, damaged(dir, err)
	}
	s.Lineage = s.Lineage.extendedTo(digest)
	return s, nil
}

// Seal reads a copy that others will see, and records its version, so that later versions show
// that they descend from it. The caller holds the lock.
func (r Replica) Seal() (Copy, error) { return r.SealAbove(0) }

// SealAbove is like Seal, and raises the serial above the given one, so that this state outranks one that is being discarded.
func (r Replica) SealAbove(serial int) (Copy, error) {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	if err := finishInstall(r.store.dir); err != nil {
		return Copy{}, err
	}
	cp, err := readCopy(r.store.dir)
	if err != nil {
		return cp, err
	}
	latest := cp.Version()
	cp.Lineage = cp.Lineage.with(slices.Repeat([]string{latest.Digest}, max(serial+1-latest.Serial, 0))...)
	return cp, writeJSON(filepath.Join(r.store.dir, lineageFile), cp.Lineage)
}

// withBindingNames gives the copy this operator's names for its cloud and project. Its version stays the same.
func (s Copy) withBindingNames(binding Binding) (_ Copy, err error) {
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
func (h Home) Preview(cp Copy, binding Binding) (*Store, error) {
	cp, err := cp.withBindingNames(binding)
	if err != nil {
		return nil, err
	}
	return decode(h.path("clusters", dirName(cp.Cluster().Name, binding)), cp.Files)
}

// LoadInMemory replaces the store's content with a copy, in memory only.
func (r Replica) LoadInMemory(cp Copy) error {
	cp, err := cp.withBindingNames(r.store.Cluster().Cloud)
	if err != nil {
		return err
	}
	fresh, err := decode(r.store.dir, cp.Files)
	if err != nil {
		return err
	}
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	r.store.cluster, r.store.nodes = fresh.cluster, fresh.nodes
	return nil
}

// Install replaces the store's content with a copy, and also the files on disk, atomically.
// The caller holds the lock, and has checked that the copy's lineage covers the state on disk.
func (r Replica) Install(cp Copy) error {
	cp, err := cp.withBindingNames(r.store.Cluster().Cloud)
	if err != nil {
		return err
	}
	if err := writeJSON(filepath.Join(r.store.dir, incomingFile), cp); err != nil {
		return err
	}
	if err := finishInstall(r.store.dir); err != nil {
		return err
	}
	return r.LoadInMemory(cp)
}

// finishInstall replaces the state's files with those of the incoming copy, if there is one.
func finishInstall(dir string) error {
	var incoming Copy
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
