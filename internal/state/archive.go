package state

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Deletion is what the archive keeps of a deleted cluster, beside its run logs. It holds no secret.
type Deletion struct {
	ID    string    `json:"id"`
	Name  string    `json:"name"`
	Cloud Binding   `json:"cloud"`
	Time  time.Time `json:"deleted"`
}

func (h Home) archiveDir(name, id string) string {
	base := h.path("archive", fmt.Sprintf("%s-%s-%s", name, id, time.Now().UTC().Format(timestampLayout)))
	for dir, n := base, 2; ; dir, n = fmt.Sprintf("%s-%d", base, n), n+1 {
		if _, err := os.Lstat(dir); err != nil {
			return dir
		}
	}
}

// ArchiveCopy archives a copy of a running cluster's state that is being discarded, and returns its directory.
func (h Home) ArchiveCopy(cp Copy) (string, error) {
	c := cp.Cluster()
	store := &Store{dir: h.archiveDir(c.Name, c.ID), cluster: c}
	return store.dir, store.Replica().Install(cp)
}

// Archive moves a running cluster's state into the archive, and returns its directory. The state keeps its keys
// until the cluster is deleted, because it may hold the only copy of some.
func (h Home) Archive(s *Store) (string, error) {
	dir := h.archiveDir(s.Cluster().Name, s.Cluster().ID)
	err := os.MkdirAll(filepath.Dir(dir), 0o700)
	if err == nil {
		err = os.Rename(s.dir, dir)
	}
	if err != nil {
		return "", diskError("archive the cluster's state", err)
	}
	return dir, nil
}

// RecordDeletion erases a deleted cluster's state, which may be nil, and any that was archived earlier.
// It keeps the run logs and the Deletion if the disk has room for them.
func (h Home) RecordDeletion(d Deletion, s *Store) error {
	// Erasing comes first, since that frees space on a full disk.
	if s != nil {
		if err := eraseSecrets(s.dir); err != nil {
			return diskError("erase the cluster's state", err)
		}
	}
	dir := h.archiveDir(d.Name, d.ID)
	recorded := writeJSON(filepath.Join(dir, clusterFile), d) == nil
	if s != nil {
		if recorded {
			_ = os.Rename(filepath.Join(s.dir, runsDir), filepath.Join(dir, runsDir)) // There may be no logs.
		}
		if err := os.RemoveAll(s.dir); err != nil {
			return diskError("erase the cluster's state", err)
		}
	}
	return h.ScrubArchive(d)
}

// eraseSecrets removes everything in a state's directory except the run logs and cluster.json. The caller removes
// that file last, so that an interrupted erasure is found and finished.
func eraseSecrets(dir string) error {
	entries, err := os.ReadDir(dir)
	if os.IsNotExist(err) {
		return nil
	}
	for _, entry := range entries {
		if name := entry.Name(); name != runsDir && name != clusterFile {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, name)))
		}
	}
	return err
}

// archived is one directory of the archive. Its Time is zero while it holds a whole state.
type archived struct {
	Deletion
	dir string
}

// readArchive skips the directories that cannot be read, since nothing proves which cluster they belong to.
func (h Home) readArchive() (all []archived) {
	entries, _ := os.ReadDir(h.path("archive"))
	for _, entry := range entries {
		a := archived{dir: h.path("archive", entry.Name())}
		if readJSON(filepath.Join(a.dir, clusterFile), &a.Deletion) == nil && a.ID != "" {
			all = append(all, a)
		}
	}
	return all
}

// deletedAt returns when the directory's cluster was deleted, or zero. If a delete archived the whole state,
// the time is that of its run log.
func (a archived) deletedAt() time.Time {
	if !a.Time.IsZero() {
		return a.Time
	}
	logs, _ := os.ReadDir(filepath.Join(a.dir, runsDir))
	for _, log := range slices.Backward(logs) {
		if isDelete, _ := filepath.Match("*Z-delete-*.jsonl", log.Name()); isDelete {
			if info, err := log.Info(); err == nil {
				return info.ModTime().UTC().Truncate(time.Second)
			}
		}
	}
	return time.Time{}
}

// Deletions lists the clusters that were deleted from this home.
func (h Home) Deletions() (deletions []Deletion) {
	for _, a := range h.readArchive() {
		if a.Time = a.deletedAt(); a.Time.IsZero() {
			continue
		}
		// A delete that failed leaves a log too, but then the cluster still has its state.
		if current, err := h.Open(a.Name, a.Cloud); err == nil && (current == nil || current.Cluster().ID != a.ID) {
			deletions = append(deletions, a.Deletion)
		}
	}
	return deletions
}

// ScrubArchive reduces each archived state of a deleted cluster to a Deletion and its run logs.
// It treats the given clusters as deleted, as well as those that the archive shows to be.
func (h Home) ScrubArchive(deleted ...Deletion) error {
	whole := slices.DeleteFunc(h.readArchive(), func(a archived) bool { return !a.Time.IsZero() })
	if len(whole) == 0 {
		return nil
	}
	deletions := append(h.Deletions(), deleted...)
	for _, a := range whole {
		i := slices.IndexFunc(deletions, func(d Deletion) bool { return d.ID == a.ID })
		if i < 0 {
			continue
		}
		err := eraseSecrets(a.dir)
		if path := filepath.Join(a.dir, clusterFile); err == nil && writeJSON(path, deletions[i]) != nil {
			err = os.Remove(path)
		}
		if err != nil {
			return diskError("erase a deleted cluster's keys from "+a.dir, err)
		}
	}
	return nil
}
