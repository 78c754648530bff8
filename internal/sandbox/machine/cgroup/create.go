//go:build linux

package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
)

// CreateParent makes the cgroup that holds all servers, and keeps them off the host's disks.
func (t Table) CreateParent(g Group) error {
	if err := t.Create(g); err != nil {
		return err
	}
	if t.Unified() {
		if err := handDown(g[0]); err != nil {
			return err
		}
	}
	return t.denyBlockDevices(g)
}

// Create makes an empty cgroup.
func (t Table) Create(g Group) error {
	for i, dir := range g {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return fmt.Errorf("create a cgroup: %w; the sandbox needs %s writable, so in a container run it privileged", err, Root)
		}
		if t[i].has("cpuset") {
			// A new v1 cpuset has no CPUs and no memory, and so takes no process.
			if err := errors.Join(inherit(dir, "cpuset.cpus"), inherit(dir, "cpuset.mems")); err != nil {
				return fmt.Errorf("fill a new cpuset: %w", err)
			}
		}
	}
	return nil
}

// Add moves a process into the cgroup.
func (g Group) Add(pid int) error {
	for _, dir := range g {
		if err := set(dir, "cgroup.procs", strconv.Itoa(pid)); err != nil {
			return fmt.Errorf("move a process into its cgroup: %w", err)
		}
	}
	return nil
}

// handDown delegates the v2 controllers that a kubelet uses to the cgroups below dir.
func handDown(dir string) error {
	const controllers = "+cpu +cpuset +io +memory +pids"
	for _, d := range []string{filepath.Dir(dir), dir} {
		if err := set(d, "cgroup.subtree_control", controllers); err != nil {
			return fmt.Errorf("enable the cgroup controllers %q: %w; the kernel must have them all, "+
				"and a container must share the host's cgroup namespace", controllers, err)
		}
	}
	return nil
}

func inherit(dir, file string) error {
	value, err := os.ReadFile(filepath.Join(filepath.Dir(dir), file))
	if err != nil {
		return err
	}
	return set(dir, file, string(value))
}

// set writes a control file, which must exist.
func set(dir, file, value string) error {
	f, err := os.OpenFile(filepath.Join(dir, file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}
