//go:build linux

package machine

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/kcl/internal/sandbox/machine/cgroup"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertFails(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got the error %v, want %q", err, want)
	}
}

func TestCleanRemovesOnlyWhatIsClaimed(t *testing.T) {
	dir := t.TempDir()
	s, err := openStore(dir)
	must(t, err)
	c, err := s.stake(nil)
	must(t, err)
	must(t, os.MkdirAll(filepath.Join(c.disks(dir), "server"), 0o700))
	must(t, os.Mkdir(filepath.Join(dir, claimPrefix+"foreign"), 0o700))
	assertFails(t, Clean(dir), "a running sandbox uses")

	must(t, s.close())
	must(t, Clean(dir))
	must(t, Clean(dir))
	must(t, Clean(filepath.Join(dir, "missing")))
	if left, err := os.ReadDir(dir); len(left) != 1 || left[0].Name() != claimPrefix+"foreign" {
		t.Errorf("got %v, %v; want only the foreign directory", left, err)
	}
}

func TestClaimCannotNameForeignThings(t *testing.T) {
	const name = claimPrefix + "abc"
	path := filepath.Join(t.TempDir(), claimFile)
	for _, c := range []claim{
		{},
		{Name: "documents"},
		{Name: name + "/../documents"},
		{Name: name, Cgroup: cgroup.Group{cgroup.Root + "/other"}},
		{Name: name, Cgroup: cgroup.Group{cgroup.Root + "/../" + name}},
	} {
		must(t, writeJSON(path, c))
		_, err := readClaim(path)
		assertFails(t, err, "is not")
	}
}
