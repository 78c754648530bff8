package cli

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"filippo.io/age"

	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/state"
)

func (b bereft) store() *state.Store { return sure(state.Home(b.env["KCL_HOME"]).List("demo"))[0] }

// keepLocally puts a copy of a snapshot of that age beside the cluster's state, and returns its name.
func (b bereft) keepLocally(kind string, ago time.Duration) string {
	taken, store := time.Now().Add(-ago).UTC(), b.store()
	name := taken.Format("20060102T150405Z-") + kind
	backup := sure(os.ReadFile(b.backup(snapshot.Info{ClusterID: b.id, Taken: taken})))
	identities := sure(age.ParseIdentities(bytes.NewReader(sure(os.ReadFile(b.identity)))))
	archive := sure(io.ReadAll(sure(age.Decrypt(bytes.NewReader(backup), identities...))))
	local := snapshot.Local{StateDir: store.Dir(), Keys: sure(snapshot.DeriveKeys(store.Cluster().Keys["etcd-ca"].Key))}
	b.check(local.Add(name, bytes.NewReader(archive)))
	return name
}

func TestRestoreLatestChoosesTheNewestSoundCopy(t *testing.T) {
	b, latest := newBereft(t), []string{"restore", "--snapshot", "latest", "--dry-run"}
	b.kcl(latest...).is(t, 3, "no usable snapshot was found", "kcl backup")
	b.keepLocally("checkpoint", 4*time.Hour)
	sound, damaged := b.keepLocally("timer", 3*time.Hour), b.keepLocally("timer", 2*time.Hour)
	b.keepLocally("before-restore", time.Hour)
	b.check(os.Truncate(filepath.Join(b.store().Dir(), "snapshots", damaged+".sealed"), 100))
	b.kcl(latest...).is(t, 0, "local/"+sound+", taken at", "local/"+damaged+" was skipped", "gets a new server")
	b.kcl("restore", "--snapshot", "local/"+damaged, "--dry-run").is(t, 3, "is damaged")
}

func TestRestoreLatestWaitsForARouteToTheWorkers(t *testing.T) {
	b := newBereft(t)
	// The workers' copies may be newer than this one.
	b.keepLocally("checkpoint", 100*time.Hour)
	store := b.store()
	b.check(store.Persist())
	b.check(store.UpdateNode("node-1", func(n *state.Node) {
		n.HostKey.Public, n.OneTimeKey.Public, n.OneTimeKey.Private = n.OneTimeKey.Public, "", ""
	}))
	for name, want := range map[string]string{"latest": "the newest usable one", "node-1/20260101T000000Z-timer": "node-1/20260101T000000Z-timer"} {
		b.kcl("restore", "--snapshot", name, "--dry-run").is(t, 0, want+", which is fetched and checked once the control plane has a server again", "gets a new server")
	}
}
