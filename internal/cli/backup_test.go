package cli

import (
	"bytes"
	"crypto/sha256"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/gophercloud/gophercloud/v2/openstack/objectstorage/v1/accounts"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/vault"
)

// bereft is a finished cluster that has lost its servers, so that kcl has no node to dial.
type bereft struct {
	controllers
	lock     vault.Recipients
	identity string
}

func newBereft(t *testing.T) bereft {
	t.Parallel()
	w := roomyWorld(t)
	b := bereft{controllers: w.withAddons("demo", ""), identity: filepath.Join(t.TempDir(), "key")}
	w.editRecord(func(c *state.Cluster) {
		c.Milestones[state.CreateFinished], c.EtcdClusterID, c.Choices.Addons = true, "1", state.Addons{}
	})
	for _, server := range w.added("server") {
		if server.Name == "demo-node-0" {
			response, err := b.login.Compute.Delete(t.Context(), b.login.Compute.ServiceURL("servers", server.ID), nil)
			w.check(err)
			w.check(response.Body.Close())
		}
	}
	identity, err := age.GenerateX25519Identity()
	w.check(err)
	w.check(os.WriteFile(b.identity, []byte(identity.String()), 0o600))
	b.lock, err = vault.ReadRecipients([]string{identity.Recipient().String()})
	w.check(err)
	return b
}

func (b bereft) backup(info snapshot.Info) string {
	path, pages := filepath.Join(b.TempDir(), "backup.age"), make([]byte, 4096)
	sum := sha256.Sum256(pages)
	file, err := vault.Create(path, vault.Backup, b.lock)
	b.check(err)
	defer file.Close()
	b.check(snapshot.Write(file, info, nil, int64(len(pages)+len(sum)), bytes.NewReader(append(pages, sum[:]...))))
	b.check(file.Finish())
	return path
}

func TestRestoreRefusesWhatItCannotUseBeforeItCallsTheCloud(t *testing.T) {
	b := newBereft(t)
	b.takeWrites()
	for want, info := range map[string]snapshot.Info{
		"is a snapshot of cluster demo with the ID 00": {Cluster: "demo", ClusterID: "00"},
		"older than the snapshot":                      {ClusterID: b.id, Kubernetes: "1.38.0"},
		"the minor version before it":                  {ClusterID: b.id, Kubernetes: "1.35.9"},
		"is of etcd 3.7.0":                             {ClusterID: b.id, Etcd: "3.7.0"},
	} {
		info.Taken = time.Now()
		b.kcl("restore", "--yes", "-i", b.identity, b.backup(info)).is(t, 3, want)
	}
	b.kcl("restore", "--yes", b.identity).is(t, 2, "is not a file that kcl encrypted")
	b.kcl("restore", "--yes", b.TempDir()).is(t, 2, "could not read")
	b.kcl("restore", "--yes", "absent").is(t, 2, "absent")
	b.kcl("restore", "--yes", "file", "--snapshot", "swift/1").is(t, 2, "accepts only one snapshot")
	b.kcl("restore", "--yes", "--snapshot", "node-0/../../etc/shadow").is(t, 2, "there is no snapshot")
	b.kcl("restore", "--yes", "--snapshot", "swift/1").is(t, 2, "keeps no copies")
	b.kcl("restore", "--yes").is(t, 2, "no snapshot was specified")
	if writes := b.takeWrites(); len(writes) > 0 {
		t.Errorf("the cloud was sent: %q", writes)
	}
}

func TestRestoreListsWhatIsNewerThanTheSnapshot(t *testing.T) {
	b := newBereft(t)
	volume := func(name, cluster string) {
		b.plant(b.login.Volume, "volumes", "volume", fields{"name": name, "size": 1, "metadata": fields{csiKey: cluster}})
	}
	volume("pvc-old", b.unique)
	b.balancer(b.serviceName("old"))
	time.Sleep(time.Second)
	taken := time.Now()
	volume("pvc-new", b.unique)
	volume("pvc-theirs", "kcl-other-0123456789abcdef")
	b.balancer(b.serviceName("new"))

	plan := b.kcl("restore", "--dry-run", "-i", b.identity, b.backup(snapshot.Info{ClusterID: b.id, Taken: taken, Kubernetes: "1.36.4"}))
	plan.is(t, 0, "data volume pvc-new", "load balancer "+b.serviceName("new"), "gets a new server", "does not undo an upgrade")
	for _, unwanted := range []string{"pvc-old", "pvc-theirs", b.serviceName("old"), "server demo-node-1"} {
		if strings.Contains(plan.stdout, unwanted) {
			t.Errorf("%s is in %s", unwanted, plan)
		}
	}
	b.kcl("restore", "--dry-run", "-i", b.identity, b.backup(snapshot.Info{ClusterID: b.id, Taken: taken.Add(-time.Hour)})).is(t, 0, "server demo-node-1", "pvc-old")
}

func TestASwarmIsNeitherBackedUpNorRestored(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal+"engine: swarm\n").is(t, 0)
	for _, args := range [][]string{{"backup", filepath.Join(t.TempDir(), "file")}, {"restore", "file"}, {"snapshots"}} {
		w.kcl(args...).is(t, 3, "is a swarm", "kcl export")
	}
}

func withCopies(t *testing.T) string {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	return minimal + "backup: {objectStorage: {container: copies, recipients: [" + identity.Recipient().String() + "]}}\n"
}

func TestTheContainerIsMadeOnceAndOutlivesTheCluster(t *testing.T) {
	w, file := newWorld(t, api.Options{}), withCopies(t)
	if log := w.create(file, "--debug").is(t, 0, "create container copies"); strings.Contains(log.stderr, "temp_url_sig") {
		t.Error("the signature is in the log")
	}
	w.takeWrites()
	w.create(file).is(t, 0)
	if writes := slices.DeleteFunc(w.takeWrites(), func(request string) bool { return strings.HasPrefix(request, "HEAD ") }); len(writes) > 0 {
		t.Errorf("a second create sent: %q", writes)
	}
	w.kcl("snapshots").is(t, 0, "No snapshot was found")
	w.kcl("delete", "demo", "--yes").is(t, 0)
	w.counts(map[string]int{"container": 1, "server": 0})
}

func TestASwiftThatIgnoresAContainersKeyNeedsTheAccounts(t *testing.T) {
	const key = "X-Container-Meta-Temp-Url-Key"
	w, file := newWorld(t, api.Options{}), withCopies(t)
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		rw.Header().Set(key, "stored and never used")
		cloud.ServeHTTP(rw, r)
	})
	w.create(file).is(t, 3, "does not accept a temporary URL", "account set")
	swift, err := w.session(api.MemberCloud).ObjectStorage()
	w.check(err)
	w.check(accounts.Update(t.Context(), swift, accounts.UpdateOpts{TempURLKey: "the project's"}).Err)
	w.create(file).is(t, 0)
}

func TestRestoreMakesServersOfAnotherFlavorOnRequest(t *testing.T) {
	b := newBereft(t)
	restore := []string{"restore", "--dry-run", "-i", b.identity, b.backup(snapshot.Info{ClusterID: b.id, Taken: time.Now()})}
	b.kcl(append(restore, "--flavor", "m1.large")...).is(t, 0, "controlPlane.flavor", "m1.large", "gets a new server")
	b.kcl(append(restore, "--image", "retired")...).is(t, 3, `the cloud has no image "retired"`)
}

func TestRestoreGivesUpANodeThatWasStillJoining(t *testing.T) {
	b := newBereft(t)
	b.editRecord(func(c *state.Cluster) {
		c.Inventory, c.Format = c.Nodes().Clone(), state.Format
		joiner := c.Inventory.Members[0]
		joiner.Name, joiner.Stage = "node-7", state.Joining
		c.Inventory.Put(joiner)
	})
	plan := b.kcl("restore", "--dry-run", "-i", b.identity, b.backup(snapshot.Info{ClusterID: b.id, Taken: time.Now()}))
	plan.is(t, 0, "node-7 had not finished joining")
	if strings.Count(plan.stdout, "gets a new server") != 1 {
		t.Errorf("node-0 alone needs a server: %s", plan)
	}
}

func TestNothingStartsWhatARestoreKeepsStopped(t *testing.T) {
	b := newBereft(t)
	file := filepath.Join(b.TempDir(), "spec.yaml")
	b.check(os.WriteFile(file, []byte(b.kcl("config").stdout), 0o600))
	b.editRecord(func(c *state.Cluster) {
		c.Restore = state.Restore{Token: "t", Source: "old.age", Stage: state.Replacing}
	})
	for _, command := range []string{"create", "apply"} {
		b.kcl(command, "--dry-run", "-f", file).is(t, 3, "the restore of old.age has not finished")
	}
}
