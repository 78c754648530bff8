package state

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"example.com/kcl/internal/history"
)

// Files are the files in a state's directory that are not records: run logs, notes, and what kcl writes for other tools.
// No node or colleague gets them, and writing them needs no lock.
type Files struct{ dir string }

const (
	runsDir        = "runs"
	goneFile       = "gone"
	kubeconfigsDir = "kubeconfigs"
	historyFile    = "history.jsonl"
)

// Write atomically writes a private file, and returns its path.
func (f Files) Write(name string, data []byte) (string, error) {
	path := filepath.Join(f.dir, name)
	if err := WriteAtomic(path, data); err != nil {
		return "", diskError("save "+path, err)
	}
	return path, nil
}

// Writable reports whether a run could save the state and its log. The caller holds the lock.
// It writes records back as they are, so that asking changes neither the state's format nor its version.
func (f Files) Writable() bool {
	if finishInstall(f.dir) != nil {
		return false
	}
	records, err := readRecords(f.dir)
	probed := map[string]bool{}
	for name, text := range records {
		// One file stands for the other ordinary files of its directory.
		if path := filepath.Join(f.dir, name); name == clusterFile || !probed[filepath.Dir(path)] || !isPrivateFile(path) {
			probed[filepath.Dir(path)], err = true, errors.Join(err, WriteAtomic(path, text))
		}
	}
	if err != nil {
		return false
	}
	log, err := f.NewRunLog("probe")
	return err == nil && errors.Join(log.Close(), os.Remove(log.Name())) == nil
}

// NewRunLog opens a file for the events of one run.
func (f Files) NewRunLog(operation string) (*os.File, error) {
	dir := filepath.Join(f.dir, runsDir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, diskError("create "+dir, err)
	}
	file, err := os.CreateTemp(dir, time.Now().UTC().Format(timestampLayout)+"-"+operation+"-*.jsonl")
	if err != nil {
		return nil, diskError("start a run log", err)
	}
	return file, nil
}

// RunLogs lists the paths of the run logs, oldest first.
func (f Files) RunLogs() ([]string, error) { return f.list(runsDir) }

func (f Files) list(subdir string) (paths []string, err error) {
	entries, err := os.ReadDir(filepath.Join(f.dir, subdir))
	for _, entry := range entries {
		paths = append(paths, filepath.Join(f.dir, subdir, entry.Name()))
	}
	return paths, err
}

// History returns the operations that this machine knows of.
func (f Files) History() history.Entries {
	text, _ := os.ReadFile(filepath.Join(f.dir, historyFile)) // An imported state has none.
	return history.Parse(text)
}

// AddHistory merges entries into the history. The caller holds the lock.
func (f Files) AddHistory(entries ...history.Entry) error {
	_, err := f.Write(historyFile, history.Merge(f.History(), entries).Text())
	return err
}

// SeenGone reports whether the cloud had no resource of the cluster when a command last looked.
func (f Files) SeenGone() bool { return exists(filepath.Join(f.dir, goneFile)) }

// NoteGone records what a command saw. It ignores errors, because the next command asks the cloud again.
func (f Files) NoteGone(gone bool) {
	if path := filepath.Join(f.dir, goneFile); gone {
		_ = os.WriteFile(path, nil, 0o600)
	} else {
		_ = os.Remove(path)
	}
}

// NoteKubeconfig records the absolute path of a kubeconfig that the cluster was merged into.
func (f Files) NoteKubeconfig(path string) error {
	_, err := f.Write(filepath.Join(kubeconfigsDir, fmt.Sprintf("%.8x", sha256.Sum256([]byte(path)))), []byte(path))
	return err
}

// Kubeconfigs lists the paths that NoteKubeconfig recorded.
func (f Files) Kubeconfigs() (paths []string) {
	notes, _ := f.list(kubeconfigsDir) // Most states have none.
	for _, note := range notes {
		if path, err := os.ReadFile(note); err == nil {
			paths = append(paths, string(path))
		}
	}
	return paths
}
