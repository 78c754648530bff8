// Package cgroup gives servers control groups of their own, on hosts with
// cgroup v1, v2 or both.
package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
)

// Root is where hierarchies are mounted, on the host and in a server alike.
const Root = "/sys/fs/cgroup"

// Hierarchy is one mounted cgroup tree.
type Hierarchy struct {
	Mountpoint string
	// Controllers is empty for v2. A named hierarchy has an entry like "name=systemd".
	Controllers []string
	// Home is the directory of this process's own cgroup.
	Home string
}

// V2 reports whether this is the unified hierarchy.
func (h Hierarchy) V2() bool { return len(h.Controllers) == 0 }

func (h Hierarchy) has(controller string) bool { return slices.Contains(h.Controllers, controller) }

// Table is all the hierarchies of a host.
type Table []Hierarchy

// Unified reports whether the host has cgroup v2 alone.
func (t Table) Unified() bool { return len(t) == 1 && t[0].Mountpoint == Root }

func (t Table) has(controller string) bool {
	return slices.ContainsFunc(t, func(h Hierarchy) bool { return h.has(controller) })
}

// Read finds the hierarchies that this process is in.
func Read() (Table, error) {
	mounts, mountsErr := os.ReadFile("/proc/self/mountinfo")
	memberships, membershipsErr := os.ReadFile("/proc/self/cgroup")
	if err := errors.Join(mountsErr, membershipsErr); err != nil {
		return nil, fmt.Errorf("find the host's cgroups: %w", err)
	}
	return parse(string(mounts), string(memberships))
}

func parse(mountinfo, memberships string) (Table, error) {
	mounts := parseMounts(mountinfo)
	var table Table
	for line := range strings.Lines(memberships) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		controllers := strings.FieldsFunc(fields[1], func(r rune) bool { return r == ',' })
		h, mounted := locate(mounts, controllers, fields[2])
		if mounted && h.V2() && h.Mountpoint == Root {
			return Table{h}, nil // A stray v1 hierarchy beside it is some other program's.
		}
		if mounted {
			table = append(table, h)
		}
	}
	if !table.has("name=systemd") {
		return nil, fmt.Errorf("%s holds neither cgroup v2 nor the v1 hierarchy name=systemd, and a server's systemd needs one; "+
			"mount cgroup2 there (`ip netns exec` hides it: use `nsenter --net` instead)", Root)
	}
	return table, nil
}

type mount struct {
	// root is the cgroup that shows at the mount point.
	root, point string
	v2          bool
	options     []string
}

// parseMounts returns the cgroup mounts that are visible under Root.
func parseMounts(mountinfo string) []mount {
	var mounts []mount
	for line := range strings.Lines(mountinfo) {
		before, after, _ := strings.Cut(line, " - ")
		place, kind := strings.Fields(before), strings.Fields(after)
		if len(place) < 5 || len(kind) < 3 {
			continue
		}
		m := mount{root: place[3], point: place[4], v2: kind[0] == "cgroup2", options: strings.Split(kind[2], ",")}
		if (m.v2 || kind[0] == "cgroup") && (m.point == Root || path.Dir(m.point) == Root) {
			mounts = append(mounts, m)
		}
	}
	return mounts
}

// locate finds the directory of a cgroup in the hierarchy with these controllers.
func locate(mounts []mount, controllers []string, cgroup string) (Hierarchy, bool) {
	for _, m := range slices.Backward(mounts) { // Later mounts cover earlier ones.
		if m.v2 != (len(controllers) == 0) || !m.v2 && !slices.Contains(m.options, controllers[0]) {
			continue
		}
		if below, inside := strings.CutPrefix(cgroup+"/", strings.TrimSuffix(m.root, "/")+"/"); inside {
			return Hierarchy{Mountpoint: m.point, Controllers: controllers, Home: path.Join(m.point, below)}, true
		}
	}
	return Hierarchy{}, false
}

// Group is one cgroup: its directory in each hierarchy of a table, in the table's order.
type Group []string

// Place says where a sandbox's cgroup belongs. With v1 that is below this
// process's own, whose limits so hold for the servers too. With v2 it is at
// the top, as a cgroup with processes cannot hand controllers down.
func (t Table) Place(name string) Group {
	if t.Unified() {
		return Group{path.Join(Root, name)}
	}
	var g Group
	for _, h := range t {
		g = append(g, path.Join(h.Home, name))
	}
	return g
}

// Child names a cgroup inside this one.
func (g Group) Child(name string) Group {
	var child Group
	for _, dir := range g {
		child = append(child, path.Join(dir, name))
	}
	return child
}
