package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/sandbox/machine"
)

// The files of the run directory. The servers' disks are beside them.
const (
	// commandLockFile is held by the up or down command that is running.
	commandLockFile = "command.lock"
	// daemonLockFile is held for as long as the daemon lives. Nothing else counts as a sign of life.
	daemonLockFile = "daemon.lock"
	recordFile     = "daemon.json"
	logFile        = "daemon.log"
	cloudsFile     = "clouds.yaml"
	// stopFile asks the daemon to stop. Unlike a signal or a port, a file cannot reach the wrong process, and works on every OS and
	// from every namespace.
	stopFile = "stop"
	// projectsFile outlives a daemon that a signal has ended, so that the state of its clusters can still be cleaned up.
	projectsFile = "projects"
	// draftFile is where a file is written before it is renamed into place.
	draftFile = "draft"
)

// runDir is the sandbox's own directory in its home, so that it overwrites none of the user's files.
type runDir string

func (s Sandbox) runDir() runDir { return runDir(filepath.Join(s.Home, "kcl-run")) }

func (f runDir) path(name string) string { return filepath.Join(string(f), name) }

func (f runDir) has(name string) bool {
	_, err := os.Lstat(f.path(name))
	return !errors.Is(err, fs.ErrNotExist)
}

// write replaces a file atomically.
func (f runDir) write(name string, data []byte) error {
	err := os.WriteFile(f.path(draftFile), data, 0o600)
	if err == nil {
		err = os.Rename(f.path(draftFile), f.path(name))
	}
	if err != nil {
		return unusable(err)
	}
	return nil
}

func (f runDir) remove(names ...string) error {
	for _, name := range names {
		if err := os.Remove(f.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return unusable(err)
		}
	}
	return nil
}

// clean removes all that a daemon which has ended may have left, on disk and in the kernel.
func (f runDir) clean() error {
	if err := machine.Clean(string(f)); err != nil {
		return fmt.Errorf("cannot remove the sandbox's servers: %w", err)
	}
	return f.remove(cloudsFile, api.CAFile, api.BastionKeyFile, recordFile, projectsFile, draftFile, stopFile, logFile, daemonLockFile)
}

func unusable(err error) error {
	return fmt.Errorf("cannot use the sandbox's directory: %w; run as its owner, or set KCL_SANDBOX_HOME to a directory that you can write to", err)
}

// record describes the daemon. It is valid only while the daemon's lock is held.
type record struct {
	PID          int    `json:"pid"`
	PIDNamespace string `json:"pidNamespace,omitempty"`
	// Options holds the port in use, once there is one.
	Options Options `json:"options"`
	// URL is empty until the APIs are served.
	URL string `json:"url,omitempty"`
	// CA is the CA certificate of an https URL, in PEM.
	CA string `json:"ca,omitempty"`
	// Secret admits a command to the daemon's own routes.
	Secret string `json:"secret"`
}

func (f runDir) writeRecord(r record) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return f.write(recordFile, data)
}

// readRecord returns the zero value when there is none.
func (f runDir) readRecord() (record, error) {
	var r record
	data, err := os.ReadFile(f.path(recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	}
	if err != nil {
		return r, unusable(err)
	}
	if err := json.Unmarshal(data, &r); err != nil {
		return r, fmt.Errorf("%s is damaged: %w; run `kcl sandbox down`", f.path(recordFile), err)
	}
	return r, nil
}

// pidNamespace tells apart, on Linux, the places where one PID means different processes.
func pidNamespace() string {
	name, _ := os.Readlink("/proc/self/ns/pid") // Other operating systems have only one.
	return name
}
