package state

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
)

// These files are local notes. They are not records, so no node or colleague gets them, and writing them needs no lock.
const (
	goneFile       = "gone"
	kubeconfigsDir = "kubeconfigs"
)

// SeenGone reports whether the cloud held nothing of the cluster when a command last looked.
func (s *Store) SeenGone() bool {
	_, err := os.Stat(filepath.Join(s.dir, goneFile))
	return err == nil
}

// NoteGone records what a command saw. It does so if it can, because the next command asks the cloud again.
func (s *Store) NoteGone(gone bool) {
	if path := filepath.Join(s.dir, goneFile); gone {
		_ = os.WriteFile(path, nil, 0o600)
	} else {
		_ = os.Remove(path)
	}
}

// NoteKubeconfig records the absolute path of a kubeconfig that the cluster was merged into.
func (s *Store) NoteKubeconfig(path string) error {
	_, err := s.WriteFile(filepath.Join(kubeconfigsDir, fmt.Sprintf("%.8x", sha256.Sum256([]byte(path)))), []byte(path))
	return err
}

// Kubeconfigs lists the paths that NoteKubeconfig recorded.
func (s *Store) Kubeconfigs() (paths []string) {
	entries, _ := os.ReadDir(filepath.Join(s.dir, kubeconfigsDir)) // Most states have none.
	for _, entry := range entries {
		if path, err := os.ReadFile(filepath.Join(s.dir, kubeconfigsDir, entry.Name())); err == nil {
			paths = append(paths, string(path))
		}
	}
	return paths
}
