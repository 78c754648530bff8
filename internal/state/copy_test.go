package state

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
)

func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func sealedWith(t *testing.T, s *Store, note string) Copy {
	t.Helper()
	sure(0, s.Persist())
	sure(0, s.Update(func(c *Cluster) { c.SubnetID = note }))
	return sure(s.Replica().Seal())
}

func founded(t *testing.T) (*Store, Copy) {
	s := Home(t.TempDir()).Draft(Cluster{ID: "1a", Name: "demo", Cloud: Binding{Entry: "mine"}, Spec: spec.Defaults(), Defaults: spec.Defaults()})
	sure(0, s.UpdateNode("node-0", func(n *Node) { n.ServerID = "s" }))
	return s, sealedWith(t, s, "first")
}

func installed(t *testing.T, cp Copy) (Home, *Store) {
	home := Home(t.TempDir())
	s := sure(home.Preview(sure(ParseCopy("test", sure(cp.Text()))), Binding{Entry: "theirs"}))
	sure(0, s.Replica().Install(cp))
	return home, s
}

func TestLineageTellsLaterFromDiverged(t *testing.T) {
	mine, first := founded(t)
	_, theirs := installed(t, first)
	if again := sealedWith(t, theirs, "first"); again.Version() != first.Version() || theirs.Cluster().Cloud.Entry != "theirs" {
		t.Fatalf("under another entry, %s became %s", first.Version(), again.Version())
	}
	second := sealedWith(t, mine, "second")
	if !second.Lineage.Covers(first.Version()) || first.Lineage.Covers(second.Version()) {
		t.Errorf("%v does not follow %v", second.Lineage, first.Lineage)
	}
	if back := sealedWith(t, mine, "first"); first.Lineage.Covers(back.Version()) || !back.Lineage.Covers(second.Version()) {
		t.Errorf("a change that was undone is taken for none: %v", back.Lineage)
	}
	for _, note := range []string{"a", "b", "c"} {
		if other := sealedWith(t, theirs, note); other.Lineage.Covers(second.Version()) || second.Lineage.Covers(other.Version()) {
			t.Errorf("%v and %v are taken for one line", other.Lineage, second.Lineage)
		}
	}
}

func TestAChangeThatWasNeverSealedCounts(t *testing.T) {
	s, first := founded(t)
	sure(0, s.UpdateNode("node-1", func(n *Node) { n.ServerID = "new" }))
	if now := sure(s.Replica().Read()); first.Lineage.Covers(now.Version()) || !now.Lineage.Covers(first.Version()) {
		t.Errorf("%v follows %v", now.Lineage, first.Lineage)
	}
}

func TestAnInstallThatWasInterruptedIsWhole(t *testing.T) {
	mine, first := founded(t)
	home, theirs := installed(t, first)
	sure(0, os.Remove(filepath.Join(mine.dir, nodeFile("node-0"))))
	sure(0, mine.Reload())
	sure(0, mine.UpdateNode("node-1", func(n *Node) { n.ServerID = "new" }))
	sure(0, mine.SaveSwarmID("swarm"))
	second := sealedWith(t, mine, "second")
	sure(0, writeJSON(filepath.Join(theirs.dir, incomingFile), second))

	for range 2 {
		s := sure(home.Open("demo", Binding{}))
		if sure(s.Replica().Read()).Version() != second.Version() || s.Node("node-0").ServerID != "" || s.Node("node-1").ServerID != "new" {
			t.Errorf("the state is a mix: %v", s.nodes)
		}
		if id := sure(s.SwarmID()); id != "swarm" {
			t.Errorf("the swarm's ID is %q", id)
		}
		sure(0, s.Persist())
	}
	if _, err := os.Stat(filepath.Join(theirs.dir, incomingFile)); err == nil {
		t.Error("the install was not finished")
	}
}

func TestANodeWithAnUnknownOSNeedsANewerKcl(t *testing.T) {
	s, _ := founded(t)
	sure(0, s.UpdateInventory(func(nodes *Inventory) { nodes.Members[0].Build = nodes.AddBuild(Build{OS: "plan9"}) }))
	_, err := ParseCopy("test", sure(sealedWith(t, s, "second").Text()))
	if !failure.Is(err, failure.Refused) || !strings.Contains(err.Error(), `"plan9"`) || !strings.Contains(failure.Describe(err).Fix, "newer kcl") {
		t.Errorf("got %v", err)
	}
}

func TestABadCopyIsRefused(t *testing.T) {
	_, good := founded(t)
	text := sure(good.Text())
	// These have the right digest.
	with := func(name string, content []byte) []byte {
		s := sure(ParseCopy("test", text))
		s.Files[name] = json.RawMessage(content)
		s.Lineage = Lineage{sure(digestOf(s.Files))}
		return sure(s.Text())
	}
	record := func(old, replacement string) []byte {
		return with(clusterFile, bytes.Replace(good.Files[clusterFile], []byte(old), []byte(replacement), 1))
	}
	for name, bad := range map[string][]byte{
		"empty": nil, "null": []byte("null"), "cut": text[:len(text)/2], "edited": bytes.Replace(text, []byte("first"), []byte("frost"), 1),
		"a path": with("../other.json", []byte("{}")), "a name": record(`"demo"`, `"../demo"`), "an ID": record(`"1a"`, `"../1a"`),
		"a later format": record(`"format": `, `"format": 9`),
	} {
		if _, err := ParseCopy("test", bad); !failure.Is(err, failure.BadInput) && !failure.Is(err, failure.Refused) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestALongLineageIsBoundedAndStillKnowsItsAncestors(t *testing.T) {
	old := Lineage(slices.Repeat([]string{"a"}, keptVersions))
	later := old.extendedTo("b").extendedTo("c")
	if got := later.Version(); got != (Version{keptVersions + 2, "c"}) || len(later) != keptVersions+1 {
		t.Fatalf("the lineage has %d items, and the version %v", len(later), got)
	}
	for version, want := range map[Version]bool{
		{1, "a"}: true, old.Version(): true, {keptVersions + 1, "b"}: true, {keptVersions + 1, "x"}: false, {keptVersions + 3, "c"}: false,
	} {
		if later.Covers(version) != want {
			t.Errorf("that it covers %v must be %t", version, want)
		}
	}
}
