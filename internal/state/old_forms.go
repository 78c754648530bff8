package state

import "os"

// WriteFile is Files.Write.
func (s *Store) WriteFile(name string, data []byte) (string, error) {
	return s.Files().Write(name, data)
}

// Writable is that of Files.
func (s *Store) Writable() bool { return s.Files().Writable() }

// NewRunLog is that of Files.
func (s *Store) NewRunLog(operation string) (*os.File, error) { return s.Files().NewRunLog(operation) }

// RunLogs is that of Files.
func (s *Store) RunLogs() ([]string, error) { return s.Files().RunLogs() }

// SeenGone is that of Files.
func (s *Store) SeenGone() bool { return s.Files().SeenGone() }

// NoteGone is that of Files.
func (s *Store) NoteGone(gone bool) { s.Files().NoteGone(gone) }

// NoteKubeconfig is that of Files.
func (s *Store) NoteKubeconfig(path string) error { return s.Files().NoteKubeconfig(path) }

// Kubeconfigs is that of Files.
func (s *Store) Kubeconfigs() []string { return s.Files().Kubeconfigs() }
