//go:build linux

package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	removeTimeout = 30 * time.Second
	removePause   = 20 * time.Millisecond
)

// Remove kills every process in the cgroup and deletes it, with all below it.
// A cgroup that does not exist is no error.
func (g Group) Remove() error {
	deadline := time.Now().Add(removeTimeout)
	for {
		err := g.tryRemove()
		if !errors.Is(err, unix.EBUSY) {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("waited %s for killed processes to end: %w; look for processes in state D, then try again", removeTimeout, err)
		}
		time.Sleep(removePause)
	}
}

func (g Group) tryRemove() error {
	var first error
	for _, dir := range slices.Backward(g.directories()) {
		err := unix.Rmdir(dir)
		if errors.Is(err, unix.EBUSY) {
			kill(dir)
		}
		if first == nil && err != nil && !errors.Is(err, unix.ENOENT) {
			first = fmt.Errorf("remove the cgroup %s: %w", dir, err)
		}
	}
	return first
}

// directories lists the cgroup and its descendants, parents first.
func (g Group) directories() []string {
	var dirs []string
	for _, top := range g {
		// A directory that vanishes meanwhile needs no removal, and any other fault shows in rmdir.
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, _ error) error {
			if entry != nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		})
	}
	return dirs
}

// kill does its best to end a cgroup's processes. Whether it did shows in the next rmdir.
func kill(dir string) {
	// A process that v1 has frozen does not die. Other hierarchies lack this file.
	_ = set(dir, "freezer.state", "THAWED")
	var pinned []*os.Process
	for _, pid := range members(dir) {
		if process, err := os.FindProcess(pid); err == nil {
			pinned = append(pinned, process)
		}
	}
	// Each process is held by a pidfd. If its PID is still listed, no unrelated process has reused it.
	still := members(dir)
	for _, process := range pinned {
		if slices.Contains(still, process.Pid) {
			_ = process.Kill()
		}
		_ = process.Release()
	}
}

func members(dir string) []int {
	list, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
	var pids []int
	for field := range strings.FieldsSeq(string(list)) {
		// A process outside our PID namespace is listed as 0.
		if pid, _ := strconv.Atoi(field); pid > 0 {
			pids = append(pids, pid)
		}
	}
	return pids
}
