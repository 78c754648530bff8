package state_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/keygen"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
)

// The states in testdata/released must never be regenerated: they stand for what users have on their disks.

// tree is decoded JSON.
type tree = map[string]any

func asTree(data []byte) (t tree) { return *fixture.Must(&t, json.Unmarshal(data, &t)) }

func child(t tree, path ...string) tree {
	for _, key := range path {
		t, _ = t[key].(tree)
	}
	return t
}

// released copies a released state into a new home, and returns that home and the state's directory.
// edit, if set, changes cluster.json first.
func released(t *testing.T, format string, edit func(tree)) (state.Home, string) {
	t.Helper()
	home := t.TempDir()
	fixture.Must(0, os.CopyFS(home, os.DirFS("../../testdata/released/"+format)))
	dir := fixture.Must(filepath.Glob(filepath.Join(home, "clusters", "*")))[0]
	if edit != nil {
		record := savedTree(dir, "cluster.json")
		edit(record)
		fixture.Must(0, state.WriteAtomic(filepath.Join(dir, "cluster.json"), fixture.Must(json.Marshal(record))))
	}
	return state.Home(home), dir
}

func savedTree(dir, name string) tree {
	return asTree(fixture.Must(os.ReadFile(filepath.Join(dir, name))))
}

func open(home state.Home) *state.Store { return fixture.Must(home.List("released"))[0] }

func eachFormat(t *testing.T, test func(t *testing.T, format string)) {
	for _, format := range []string{"format-1", "format-2"} {
		t.Run(format, func(t *testing.T) { test(t, format) })
	}
}

func TestAReleasedStateIsSavedInTheCurrentFormatAndLosesNothing(t *testing.T) {
	eachFormat(t, func(t *testing.T, format string) {
		home, dir := released(t, format, nil)
		store, want := open(home), map[string]tree{"cluster.json": savedTree(dir, "cluster.json")}
		for _, m := range store.Cluster().Nodes().Members {
			want["nodes/"+m.Name+".json"] = savedTree(dir, "nodes/"+m.Name+".json")
		}
		fixture.Must(0, store.Persist())

		// These are all the changes that the migration may make.
		record := want["cluster.json"]
		record["format"], child(record, "used")["create-finished"] = float64(state.Format), true
		untuned := tree{"upstreamControllerRate": true, "upstreamDNSProbe": true}
		child(record, "spec")["reliability"], child(record, "defaults")["reliability"] = untuned, untuned
		if format == "format-1" {
			record["roster"] = asTree(fixture.Must(json.Marshal(store.Cluster().Inventory)))
		} else {
			delete(child(record, "choices"), "addons") // It has only the flag "offered".
			old, migrated := child(record, "roster")["published"].(string), store.Cluster().Inventory.Published
			child(record, "roster", "software", old)["reliability"] = untuned
			want["cluster.json"] = asTree(bytes.ReplaceAll(fixture.Must(json.Marshal(record)), []byte(old), []byte(migrated)))
		}
		for name, tree := range want {
			if diff := cmp.Diff(tree, savedTree(dir, name)); diff != "" {
				t.Errorf("%s was saved otherwise than it was read:\n%s", name, diff)
			}
		}
		if again := open(home); again.CheckKeys() != nil || spec.Digest(again.Cluster()) != spec.Digest(store.Cluster()) {
			t.Error("the saved state is read back otherwise than it was written")
		}
	})
}

func TestAReleasedClusterIsVerifiedAndTakesItsFileAgain(t *testing.T) {
	eachFormat(t, func(t *testing.T, format string) {
		home, _ := released(t, format, nil)
		cluster := fixture.Must(existing.Open(session.Env{Home: home, Getenv: func(string) string { return "" }}, "released"))
		defer cluster.Clients.Close()
		record := cluster.Store.Cluster()

		file := bytes.NewReader(fixture.Must(os.ReadFile(filepath.Join(string(home), "cluster.yaml"))))
		resolved := fixture.Must(clusterfile.Resolve(record.Defaults, nil, fixture.Must(clusterfile.Parse("cluster.yaml", file))))
		if changes := clusterfile.Changes(record.Spec, resolved.Cluster); len(changes) > 0 {
			t.Errorf("the same file now changes %v", changes)
		}
		if !record.IsCreated() || !(connect.Verification{Clients: cluster.Clients}).Passed() {
			t.Error("the cluster no longer counts as verified")
		}
		if work := rollout.UnfinishedWork(record); work != "" {
			t.Error(work)
		}
		for _, n := range cluster.Clients.Nodes {
			if _, err := keygen.UserData(cluster.Store, n, new(distro.Compressor)); err != nil {
				t.Errorf("%s: %v", n.Name, err)
			}
		}
	})
}

func TestAMigrationIsOneMoreVersionAndTheSameForEveryOperator(t *testing.T) {
	eachFormat(t, func(t *testing.T, format string) {
		home, dir := released(t, format, nil)
		mine, onDisk := open(home), savedTree(dir, "cluster.json")
		old := fixture.Must(mine.Replica().Seal())
		if !mine.Files().Writable() || fixture.Must(mine.Replica().Read()).Version() != old.Version() || !cmp.Equal(onDisk, asTree(old.Files["cluster.json"])) {
			t.Fatal("the state has changed, though no run has saved it")
		}

		// A colleague gets the old format from the control plane's copy, an export or a backup.
		received := fixture.Must(state.ParseCopy("the copy", fixture.Must(old.Text())))
		theirs := fixture.Must(state.Home(t.TempDir()).Preview(received, mine.Cluster().Cloud))
		fixture.Must(0, theirs.Replica().Install(received))
		if record := theirs.Cluster(); !record.IsCreated() || record.Inventory == nil || fixture.Must(theirs.Replica().Read()).Version() != old.Version() {
			t.Fatal("an installed copy must be migrated in memory, and keep its version")
		}

		fixture.Must(0, errors.Join(mine.Persist(), theirs.Persist()))
		migrated := fixture.Must(state.ParseCopy("the copy", fixture.Must(fixture.Must(mine.Replica().Seal()).Text())))
		if !migrated.Lineage.Covers(old.Version()) || migrated.Version().Serial != old.Version().Serial+1 {
			t.Errorf("%v does not directly follow %v", migrated.Lineage, old.Lineage)
		}
		if other := fixture.Must(theirs.Replica().Seal()).Version(); other != migrated.Version() {
			t.Errorf("two operators have diverged, to %s and %s", migrated.Version(), other)
		}
		again := open(home)
		if fixture.Must(0, again.Persist()); fixture.Must(again.Replica().Seal()).Version() != migrated.Version() {
			t.Error("a second run changed the state again")
		}
	})
}

func TestTheFormerMeaningsOfVerified(t *testing.T) {
	for saved, want := range map[string]struct {
		created bool
		digest  string
	}{"": {false, ""}, "0a1b": {true, "0a1b"}, "outdated": {true, ""}, "restore 0a1b": {true, ""}} {
		home, _ := released(t, "format-1", func(record tree) { record["verified"] = saved })
		if got := open(home).Cluster(); got.IsCreated() != want.created || (got.Inventory != nil) != want.created || got.VerifiedServers != want.digest {
			t.Errorf("%q: created %t, with the digest %q and the inventory %v", saved, got.IsCreated(), got.VerifiedServers, got.Inventory)
		}
	}
}

func TestAddonKeysThatAReleaseIgnoredAreDropped(t *testing.T) {
	for name, c := range map[string]struct {
		format           int
		chosen, defaults tree
		want             string
	}{
		"ignored":                   {1, nil, tree{}, `{}`},
		"ignored in the defaults":   {1, nil, tree{"cloudController": true, "cinderCSI": true}, `{}`},
		"off by default":            {1, nil, tree{"cinderCSI": false}, `{"cinderCSI":false}`},
		"installed later":           {1, tree{"cinderCSI": true}, tree{}, `{"cinderCSI":true}`},
		"a release with add-ons":    {1, tree{"offered": true}, tree{}, `{"cloudController":true,"cinderCSI":true}`},
		"the format without a flag": {3, nil, tree{}, `{"cloudController":true,"cinderCSI":true}`},
	} {
		home, _ := released(t, "format-1", func(record tree) {
			record["format"], child(record, "choices")["addons"], child(record, "defaults")["addons"] = c.format, c.chosen, c.defaults
			child(record, "spec")["addons"] = tree{"cloudController": true, "cinderCSI": true}
		})
		if got := string(fixture.Must(json.Marshal(open(home).Cluster().Spec.Addons))); got != c.want {
			t.Errorf("%s: the saved file has %s, want %s", name, got, c.want)
		}
	}
}

func TestAMigratedClusterKeepsItsKubeadmConfig(t *testing.T) {
	eachFormat(t, func(t *testing.T, format string) {
		for _, c := range []struct{ controllers, dns bool }{{false, false}, {true, false}, {true, true}} {
			home, dir := released(t, format, func(record tree) { record["quickControllers"], record["quickDNS"] = c.controllers, c.dns })
			store := open(home)
			files := fixture.Listing(fixture.Render(inventory.Nodes(store)[0], nodeconfig.Files), bootstrap.Config{})
			if strings.Contains(files, "kube-api-qps") != c.controllers || strings.Contains(files, "kcl-patches") != c.dns {
				t.Errorf("%+v: the control plane's files have changed", c)
			}
			if work := rollout.UnfinishedWork(store.Cluster()); work != "" {
				t.Errorf("%+v: %s", c, work)
			}
			// The nodes have this digest in their files, and snapshots have it too.
			saved := child(savedTree(dir, "cluster.json"), "roster")["published"]
			if published := store.Cluster().Inventory.Published; c.dns && saved != nil && published != saved {
				t.Errorf("the digest of the software has changed from %s to %s", saved, published)
			}
		}
	})
}

func TestAMigratedClusterKnowsWhichLabelsItsFileGaveTheNodes(t *testing.T) {
	home, _ := released(t, "format-1", func(record tree) { child(record, "spec", "controlPlane")["labels"] = tree{"x": "y"} })
	if labels := open(home).Cluster().Inventory.InitialLabels; labels[spec.ControlPlanePool].Labels["x"] != "y" {
		t.Errorf("the initial labels are %v", labels)
	}
}

func TestTheNodesOfAMigratedClusterHaveItsDNSServersAlready(t *testing.T) {
	eachFormat(t, func(t *testing.T, format string) {
		home, _ := released(t, format, func(record tree) { child(record, "spec", "network")["dns"] = []string{"192.0.2.53"} })
		if work := rollout.UnfinishedWork(open(home).Cluster()); work != "" {
			t.Errorf("the migration has left work to do: %s", work)
		}
	})
}

func TestAClusterWithoutTheKeyHasNoAntiAffinity(t *testing.T) {
	home, _ := released(t, "format-1", func(record tree) {
		delete(child(record, "spec"), "antiAffinity")
		delete(child(record, "defaults"), "antiAffinity")
	})
	if c := open(home).Cluster(); c.Spec.AntiAffinity != spec.AntiAffinityNone || c.Defaults.AntiAffinity != spec.AntiAffinityNone {
		t.Errorf("the file has %q, and its defaults have %q", c.Spec.AntiAffinity, c.Defaults.AntiAffinity)
	}
}

func TestAMigratedClusterGetsTheEtcdPeersThatAReleasedKclSaved(t *testing.T) {
	withInventory, _ := released(t, "format-2", nil)
	without, _ := released(t, "format-2", func(record tree) { delete(record, "roster") })
	if diff := cmp.Diff(open(withInventory).Cluster().Inventory.Members[0], open(without).Cluster().Inventory.Members[0]); diff != "" {
		t.Error(diff)
	}
}

func TestTheEndOfACreateSavesTheInventoryAndChangesNoNodesFiles(t *testing.T) {
	const pools = "controlPlane: {count: 3}\nworkers: [{name: a, count: 1, labels: {x: y}}, {name: none, count: 0, labels: {x: y}}]\n"
	for lines, hasEtcd := range map[string]bool{"": true, "engine: swarm": true, "engine: swarm\nflannel: {etcdEndpoints: ['https://etcd.test:2379']}": false} {
		before := fixture.Settle(t, fixture.CustomMachines(distro.Debian, pools+lines))
		store, peers := fixture.Store(before[0]), etcd.Peers(before[0].EtcdMembers())
		var files []string
		for _, n := range before {
			files = append(files, fixture.Listing(fixture.Render(n, nodeconfig.Files), bootstrap.Config{}))
		}
		if record := store.Cluster(); record.Inventory != nil || record.Format != state.Format || (strings.Count(peers, "=") == 3) != hasEtcd {
			t.Fatalf("%q: a draft has format %d, the inventory %v and the peers %q", lines, record.Format, record.Inventory, peers)
		}

		fixture.Must(0, store.Reach(state.CreateFinished))
		for i, n := range inventory.Nodes(store) {
			if diff := cmp.Diff(files[i], fixture.Listing(fixture.Render(n, nodeconfig.Files), bootstrap.Config{})); diff != "" {
				t.Errorf("%q: the files of %s have changed:\n%s", lines, n.Name, diff)
			}
			if n.ControlPlane && n.Member.EtcdPeers != peers || !n.ControlPlane && n.Member.EtcdPeers != "" {
				t.Errorf("%q: %s has the peers %q", lines, n.Name, n.Member.EtcdPeers)
			}
		}
		if labels := store.Cluster().Inventory.InitialLabels; labels != nil {
			t.Errorf("%q: a node that joins would not record its labels, because the inventory has %v", lines, labels)
		}
	}
}
