//go:build linux && e2e

package cgroup

import (
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newGroup(t *testing.T, table Table) Group {
	g := table.Place("kcl-test-" + rand.Text())
	t.Cleanup(func() { must(t, g.Remove()) })
	must(t, table.CreateParent(g))
	return g
}

// A host with both versions uses v1's controller, so this is the filter's only test there.
func TestV2DeviceFilter(t *testing.T) {
	table, err := Read()
	must(t, err)
	table = slices.DeleteFunc(table, func(h Hierarchy) bool { return !h.V2() })
	if len(table) == 0 {
		t.Skip("this host has no cgroup v2")
	}
	child := newGroup(t, table).Child("server")
	must(t, table.Create(child))
	// No driver has major 60, so without the filter this would be "No such device".
	script := `echo $$ >"$0/cgroup.procs" && mount -t tmpfs tmpfs "$1" && mknod "$1/disk" b 60 0 && head -c1 /dev/urandom >/dev/null && head -c1 "$1/disk"`
	cmd := exec.Command("unshare", "--mount", "sh", "-c", script, child[0], t.TempDir())
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	if output, err := cmd.CombinedOutput(); !strings.Contains(string(output), "disk' for reading: Operation not permitted") {
		t.Errorf("got %q, %v; want the block device refused, and only that", output, err)
	}
}

func TestRemoveKillsFrozenProcesses(t *testing.T) {
	table, err := Read()
	must(t, err)
	g := newGroup(t, table)
	child := g.Child("server")
	must(t, table.Create(child))
	sleeper := exec.Command("sleep", "60")
	must(t, sleeper.Start())
	must(t, child.Add(sleeper.Process.Pid))
	for i, h := range table {
		if h.has("freezer") {
			must(t, set(child[i], "freezer.state", "FROZEN"))
		}
	}
	must(t, g.Remove())
	if err := sleeper.Wait(); !errors.As(err, new(*exec.ExitError)) {
		t.Errorf("the process ended with %v, not by a signal", err)
	}
	assertEqual(t, []string{}, g.directories())
}
