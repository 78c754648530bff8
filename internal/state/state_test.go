package state

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
)

func saved(t *testing.T, home Home, name, region string) *Store {
	t.Helper()
	s := home.Draft(Cluster{ID: name + region, Name: name, Cloud: Binding{Region: region}, Spec: spec.Defaults(), Defaults: spec.Defaults()})
	if err := s.Persist(); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestDraftWritesNothingAndSavedStateIsPrivate(t *testing.T) {
	home := Home(filepath.Join(t.TempDir(), "kcl"))
	s := home.Draft(Cluster{ID: "1", Name: "demo", Spec: spec.Defaults(), Defaults: spec.Defaults()})
	if err := s.UpdateNode("node-0", func(n *Node) { n.ServerID = "s" }); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(string(home)); err == nil {
		t.Fatal("a draft touched the disk")
	}
	if err := s.Persist(); err != nil {
		t.Fatal(err)
	}
	if back, err := home.Open("demo", Binding{}); err != nil || back.Node("node-0").ServerID != "s" {
		t.Fatalf("reopening: %v", err)
	}
	err := filepath.Walk(string(home), func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %s", path, info.Mode())
		}
		return err
	})
	if err != nil {
		t.Error(err)
	}
}

func TestOneNameInTwoPlacesAndLookAlikesStayApart(t *testing.T) {
	home := Home(t.TempDir())
	saved(t, home, "demo", "north")
	saved(t, home, "demo", "south")
	saved(t, home, "demo-2", "north")
	if found, err := home.List("demo"); err != nil || len(found) != 2 {
		t.Errorf("%d clusters named demo, error %v", len(found), err)
	}
	if s, err := home.Open("demo", Binding{Region: "west"}); s != nil || err != nil {
		t.Errorf("found demo in another region, error %v", err)
	}
}

func TestFailedSaveDropsTheEdit(t *testing.T) {
	s := saved(t, Home(t.TempDir()), "demo", "")
	s.dir = filepath.Join(s.dir, clusterFile, "not-a-directory")
	if err := s.Update(func(c *Cluster) { c.Keys["ca"] = pki.Pair{} }); err == nil || len(s.Cluster().Keys) != 0 {
		t.Errorf("error %v, keys %v", err, s.Cluster().Keys)
	}
}

func TestUnreadableStateIsNamedAndHidesNoOther(t *testing.T) {
	for content, want := range map[string]string{`{"format": 4, "id": []}`: "format 4", `{"format":`: "damaged", `{}`: "damaged"} {
		home := Home(t.TempDir())
		saved(t, home, "good", "")
		if _, err := saved(t, home, "bad", "").Files().Write(clusterFile, []byte(content)); err != nil {
			t.Fatal(err)
		}
		if found, err := home.List(""); len(found) != 1 || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %d clusters, error %v", content, len(found), err)
		}
	}
}

func TestSecondLockIsRefusedUntilTheFirstIsClosed(t *testing.T) {
	home := Home(t.TempDir())
	first, err := home.Lock("demo", Binding{})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := home.Lock("demo", Binding{}); !failure.Is(err, failure.Refused) {
		t.Errorf("second lock: %v", err)
	}
	first.Close()
	if _, err := home.Lock("demo", Binding{}); err != nil {
		t.Error(err)
	}
}

func TestOnlyARegularFileIsReplaced(t *testing.T) {
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink("nowhere", link); err != nil {
		t.Fatal(err)
	}
	if err := WriteAtomic(link, nil); err == nil {
		t.Error("a link was replaced")
	}
}

func TestPersistWritesOnlyTheNodesThatChanged(t *testing.T) {
	home := Home(t.TempDir())
	first, before := saved(t, home, "demo", ""), map[string]fs.FileInfo{}
	for _, name := range []string{"node-0", "node-1"} {
		if err := first.UpdateNode(name, func(n *Node) { n.ServerID = "old" }); err != nil {
			t.Fatal(err)
		}
		before[name], _ = os.Stat(filepath.Join(first.Dir(), nodeFile(name)))
	}
	s, err := home.Open("demo", Binding{})
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(s.UpdateNode("node-1", func(n *Node) { n.ServerID = "new" }), s.Persist()); err != nil {
		t.Fatal(err)
	}
	for name, old := range before {
		now, err := os.Stat(filepath.Join(s.Dir(), nodeFile(name)))
		if kept := os.SameFile(old, now); err != nil || kept != (name == "node-0") && runtime.GOOS != "windows" {
			t.Errorf("the file of %s was kept: %t, error %v", name, kept, err)
		}
	}
}

func TestOldestWorkersAreTheSameBeforeTheInventoryIsSaved(t *testing.T) {
	derived := Cluster{Spec: spec.Defaults()}
	derived.Spec.ControlPlane.Count, derived.Spec.Workers = 3, []spec.Pool{{Name: "a"}, {Name: "b", Count: 1}, {Name: "c", Count: 2}}
	withInventory := derived
	withInventory.Inventory = derived.Nodes()
	for count := range 5 {
		if got, want := derived.OldestWorkers(count), withInventory.OldestWorkers(count); len(got) != min(count, 3) || !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
