package handover

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
)

func asTree(data []byte) (tree any) { return *fixture.Must(&tree, json.Unmarshal(data, &tree)) }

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
	cluster := fixture.Must(existing.Open(session.Env{Home: state.Home(home), Getenv: func(string) string { return "" }}, "released"))
	defer cluster.Clients.Close()
	record := cluster.Store.Cluster()
	for name, read := range map[string]any{
		"cluster.json": record, "nodes/node-0.json": cluster.Store.Node("node-0"), "nodes/" + worker + ".json": cluster.Store.Node(worker),
	} {
		saved := fixture.Must(os.ReadFile(fixture.Must(filepath.Glob(filepath.Join(home, "clusters", "*", name)))[0]))
		if diff := cmp.Diff(asTree(saved), asTree(fixture.Must(json.Marshal(read)))); diff != "" {
			t.Errorf("%s would be saved otherwise than it was read:\n%s", name, diff)
		}
	}

	file := fixture.Must(os.Open(filepath.Join(home, "cluster.yaml")))
	defer file.Close()
	resolved := fixture.Must(clusterfile.Resolve(record.Defaults, nil, fixture.Must(clusterfile.Parse("cluster.yaml", file))))
	if changes := clusterfile.Changes(record.Spec, resolved.Cluster); len(changes) > 0 {
		t.Errorf("the same file now changes %v", changes)
	}
	if !(connect.Verification{cluster.Clients}).Passed() {
		t.Error("the cluster no longer counts as verified")
	}
	if work := rollout.UnfinishedWork(record); work != "" {
		t.Error(work)
	}
	for _, m := range cluster.Clients.Nodes {
		if _, err := m.userData(); err != nil {
			t.Errorf("%s: %v", m.Name, err)
		}
	}
}
