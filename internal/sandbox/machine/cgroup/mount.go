//go:build linux

package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const mountFlags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

// Mount lays the hierarchies out under Root as the host has them. A server
// calls it in its own mount and cgroup namespaces, and so sees only its own cgroup.
func (t Table) Mount() error {
	if !t.Unified() {
		if err := unix.Mount("tmpfs", Root, "tmpfs", mountFlags, "mode=755"); err != nil {
			return fmt.Errorf("mount a tmpfs on %s: %w", Root, err)
		}
	}
	for _, h := range t {
		if err := h.mount(); err != nil {
			return fmt.Errorf("mount the cgroup hierarchy %s: %w", h.Mountpoint, err)
		}
	}
	return nil
}

func (h Hierarchy) mount() error {
	if err := os.MkdirAll(h.Mountpoint, 0o755); err != nil {
		return err
	}
	kind, options := h.filesystem()
	if err := unix.Mount(kind, h.Mountpoint, kind, mountFlags, options); err != nil {
		return err
	}
	for _, alias := range h.aliases() {
		if err := os.Symlink(filepath.Base(h.Mountpoint), filepath.Join(Root, alias)); err != nil {
			return err
		}
	}
	return nil
}

func (h Hierarchy) filesystem() (kind, options string) {
	switch {
	case h.V2():
		return "cgroup2", ""
	case strings.HasPrefix(h.Controllers[0], "name="):
		return "cgroup", "none," + h.Controllers[0]
	default:
		return "cgroup", strings.Join(h.Controllers, ",")
	}
}

// aliases are the links by which processes find co-mounted controllers, as cpu for cpu,cpuacct.
func (h Hierarchy) aliases() []string {
	var names []string
	for _, controller := range h.Controllers {
		if !strings.HasPrefix(controller, "name=") && controller != filepath.Base(h.Mountpoint) {
			names = append(names, controller)
		}
	}
	return names
}
