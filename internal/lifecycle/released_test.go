package lifecycle

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

func asTree(data []byte) (tree any) { return *must(&tree, json.Unmarshal(data, &tree)) }

// The fixtures must never be made anew: they stand for what users have on their disks.
func TestReleasedStateOpensWholeAndTakesItsFileAgain(t *testing.T) {
	for format, worker := range map[string]string{"format-1": "node-1", "format-2": "node-2"} {
		t.Run(format, func(t *testing.T) { opensWhole(t, format, worker) })
	}
}

func opensWhole(t *testing.T, format, worker string) {
	home := t.TempDir()
	if err := os.CopyFS(home, os.DirFS("../../testdata/released/"+format)); err != nil {
		t.Fatal(err)
	}
	cluster := must(Open(Env{Home: state.Home(home), Getenv: func(string) string { return "" }}, "released"))
	defer cluster.Close()
	record := cluster.store.Cluster()
	for name, read := range map[string]any{
		"cluster.json": record, "nodes/node-0.json": cluster.store.Node("node-0"), "nodes/" + worker + ".json": cluster.store.Node(worker),
	} {
		saved := must(os.ReadFile(must(filepath.Glob(filepath.Join(home, "clusters", "*", name)))[0]))
		if diff := cmp.Diff(asTree(saved), asTree(must(json.Marshal(read)))); diff != "" {
			t.Errorf("%s would be saved otherwise than it was read:\n%s", name, diff)
		}
	}

	file := must(os.Open(filepath.Join(home, "cluster.yaml")))
	defer file.Close()
	resolved := must(clusterfile.Resolve(record.Defaults, nil, must(clusterfile.Parse("cluster.yaml", file))))
	if changes := clusterfile.Changes(record.Spec, resolved.Cluster); len(changes) > 0 {
		t.Errorf("the same file now changes %v", changes)
	}
	if !(proof{cluster.fleet}).Passed() {
		t.Error("the cluster no longer counts as verified")
	}
	if work := unfinishedWork(record); work != "" {
		t.Error(work)
	}
	for _, m := range cluster.machines {
		if _, err := m.userData(); err != nil {
			t.Errorf("%s: %v", m.Name, err)
		}
	}
}
