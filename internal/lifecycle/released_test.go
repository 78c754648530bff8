package lifecycle

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

func asTree(data []byte) (tree any) { return *must(&tree, json.Unmarshal(data, &tree)) }

// The fixture must never be made anew: it stands for what users have on their disks.
func TestReleasedStateOpensWholeAndTakesItsFileAgain(t *testing.T) {
	home := t.TempDir()
	if err := os.CopyFS(home, os.DirFS("../../testdata/released/format-1")); err != nil {
		t.Fatal(err)
	}
	cluster := must(Open(Env{Home: state.Home(home), Getenv: func(string) string { return "" }}, "released"))
	defer cluster.Close()
	record := cluster.store.Cluster()
	for name, read := range map[string]any{
		"cluster.json": record, "nodes/node-0.json": cluster.store.Node("node-0"), "nodes/node-1.json": cluster.store.Node("node-1"),
	} {
		saved := must(os.ReadFile(must(filepath.Glob(filepath.Join(home, "clusters", "*", name)))[0]))
		if diff := cmp.Diff(asTree(saved), asTree(must(json.Marshal(read)))); diff != "" {
			t.Errorf("%s would be saved otherwise than it was read:\n%s", name, diff)
		}
	}

	file := must(os.Open(filepath.Join(home, "cluster.yaml")))
	defer file.Close()
	resolved := must(spec.Resolve(record.Defaults, nil, must(spec.Parse("cluster.yaml", file))))
	if changes := must(spec.Changes(record.Spec, resolved.Cluster)); len(changes) > 0 {
		t.Errorf("the same file now changes %v", changes)
	}
	if !(proof{cluster.fleet}).Holds() {
		t.Error("the cluster no longer counts as verified")
	}
	for _, m := range cluster.machines {
		if _, err := m.userData(); err != nil {
			t.Errorf("%s: %v", m.Name, err)
		}
	}
}
