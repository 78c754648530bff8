//go:build linux && e2e && long

package e2e

import (
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"golang.org/x/crypto/ssh"
)

// backedUp is a cluster that is backed up and restored.
type backedUp struct {
	*cluster
	// worker runs the pod "kept", whose address and container are in keptPod.
	worker  int
	keptPod string
	subnet  netip.Prefix
}

func newBackedUp(t *testing.T, l *lab, nodes int, file func(recipient string) string) *backedUp {
	public, private, _ := ed25519.GenerateKey(nil)
	recipient := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(must(ssh.NewPublicKey(public)))))
	l.write(t, "key", string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(private, "")))))
	l.write(t, "key.pub", recipient)
	l.env = append(l.env, "KCL_PASSPHRASE=correct horse")
	return &backedUp{cluster: newCluster(t, l, "safe", nodes, "flannel: {etcdPrefix: "+prefix+"}\n"+file(recipient)), worker: nodes - 1}
}

func TestLongRestoreOfTheOnlyControlPlaneNode(t *testing.T) {
	scenario[*backedUp]{
		{"create, and write data", (*backedUp).createsAndWrites},
		{"a backup that is killed leaves no file by its name", (*backedUp).killedBackupLeavesNoFile},
		{"backup needs no cloud", (*backedUp).backsUpWithoutTheCloud},
		{"the timer keeps its newest, and copies them encrypted", (*backedUp).timerKeepsAndCopies},
		{"a bad file is refused before anything changes", (*backedUp).badFilesAreRefused},
		{"the worker moves to another subnet", (*backedUp).workerMoves},
		{"a restore that is killed at every stage finishes", (*backedUp).killedRestoreFinishes},
		{"the data and the old worker are back", (*backedUp).isRestored},
		{"the same command restores nothing twice", (*backedUp).secondRestoreChangesNothing},
		{"a copy in object storage restores, and that can be undone", (*backedUp).restoresACopyAndUndoesIt},
		{"delete leaves only the container", (*backedUp).deleteLeavesTheContainer},
	}.play(t, newBackedUp(t, startLab(t), 2, func(recipient string) string {
		return "controlPlane: {bootVolume: {size: 10}}\nworkers: [{name: default, count: 1}]\n" +
			"backup: {keep: 2, objectStorage: {container: copies, recipients: ['" + recipient + "']}}\n"
	}))
}

func TestLongRestoreOfThreeControlPlaneNodes(t *testing.T) {
	scenario[*backedUp]{
		{"create, and write data", (*backedUp).createsAndWrites},
		{"the timer fires by itself", (*backedUp).timerFires},
		{"after a lost quorum, the last member's data comes back", (*backedUp).recoversFromALostQuorum},
		{"after every server is deleted, the backup comes back", (*backedUp).recoversFromNothing},
		{"delete leaves the project as it was", (*backedUp).deleteLeavesTheProjectAsItWas},
	}.play(t, newBackedUp(t, startLab(t, "--profile", "no-octavia"), 4, func(string) string {
		return "controlPlane: {count: 3}\nworkers: [{name: default, count: 1}]\nbackup: {every: 1m}\n"
	}))
}

func TestLongRestoreFromBeforeAnUpgrade(t *testing.T) {
	c := newBackedUp(t, startLab(t, "--kubernetes", "1.36", "--next-image"), 2, func(string) string { return "version: 1.36\nworkers: [{name: default, count: 1}]\n" })
	scenario[*backedUp]{
		{"create, and write data", (*backedUp).createsAndWrites},
		{"upgrade takes a snapshot, also on a node of the last release", (*backedUp).upgrades},
		{"the snapshot comes back, to today's nodes and binaries", (*backedUp).restoresAcrossTheUpgrade},
		{"neither a sick worker nor a lost image holds up a restore", (*backedUp).restoresDespiteTrouble},
	}.play(t, c)
}

func TestLongSafetySnapshotSurvivesAnImageUpgrade(t *testing.T) {
	scenario[*backedUp]{
		{"create, and write data", (*backedUp).createsAndWrites},
		{"the copies continue after the SSH keys are rotated", (*backedUp).copiesAfterARotation},
		{"the snapshot from before every node was replaced comes back", (*backedUp).restoresFromBeforeAnImageUpgrade},
	}.play(t, newBackedUp(t, startLab(t, "--next-image"), 3, func(string) string { return "" }))
}

func (c *backedUp) copiesAfterARotation(t *testing.T) {
	c.kcl(t, "rotate", "ssh", "--yes").ok(t)
	c.openSSH(t)
	c.timerCopiesToTheWorkers(t)
}

func (c *backedUp) restoresFromBeforeAnImageUpgrade(t *testing.T) {
	c.kcl(t, "upgrade", "--image", "debian-12-next", "--max-unavailable", "2", "--force", "--yes").ok(t)
	c.note(t, "after")
	// The workers must hold it, and not only the machine that ran the upgrade.
	for _, local := range must(filepath.Glob(c.path("state/clusters/*/snapshots"))) {
		must(0, os.RemoveAll(local))
	}
	saved := slices.DeleteFunc(c.snapshots(t, ""), func(name string) bool { return !strings.Contains(name, "-before-upgrade-") })
	if len(saved) != 2 || !strings.HasPrefix(saved[0], "node-4/") || !strings.HasPrefix(saved[1], "node-5/") {
		t.Fatalf("the copies of the safety snapshot are %q", saved)
	}
	c.kcl(t, "restore", "--snapshot", saved[0], "--yes").is(t, 0, "restore is done")
	c.hasNotes(t, "before")
}

const podIdentity = "jsonpath={.status.podIP} {.status.containerStatuses[0].containerID}"

func (c *backedUp) createsAndWrites(t *testing.T) {
	c.create(t).is(t, 0, "Cluster safe is ready.")
	c.openSSH(t)
	c.openKubectl(t)
	c.runPod(t, "kept", c.worker)
	c.note(t, "before")
	c.subnet = c.cluster.subnet(t, c.worker)
}

func (c *backedUp) runPod(t *testing.T, name string, node int) {
	t.Helper()
	image := c.verifyImage(t)
	c.kubectl(t, "run", name, "--image", image,
		"--overrides", `{"spec": {"terminationGracePeriodSeconds": 0, "nodeName": "`+c.server(node)+`"}}`,
		"--command", "--", "sh", "-c", "hostname >/tmp/index.html; exec httpd -f -p 8080 -h /tmp").ok(t)
	c.kubectl(t, "wait", "--for", "condition=Ready", "pod/"+name, "--timeout", "2m").ok(t)
}

func (c *backedUp) note(t *testing.T, name string) {
	t.Helper()
	c.kubectl(t, "create", "secret", "generic", name, "--from-literal", "text=written "+name).ok(t)
}

func (c *backedUp) hasNotes(t *testing.T, names ...string) {
	t.Helper()
	var want []string
	for _, name := range names {
		want = append(want, "written "+name)
	}
	slices.Sort(want)
	c.kubectl(t, "get", "secrets", "-o", `go-template={{range .items}}{{base64decode .data.text}}{{"\n"}}{{end}}`).mustPrint(t, strings.Join(want, "\n"))
}

// killedBackupLeavesNoFile kills it once it has begun its file, and once it writes there. The next step runs the same command.
func (c *backedUp) killedBackupLeavesNoFile(t *testing.T) {
	parts := func() []string { return must(filepath.Glob(c.path(".writing-*"))) }
	for _, size := range []int64{0, 1} {
		earlier := parts()
		reached := func(path string) bool {
			info, err := os.Stat(path)
			return err == nil && info.Size() >= size && !slices.Contains(earlier, path)
		}
		run := c.startUntil(t, "Plan: ", "backup", "safe.age")
		for deadline := time.Now().Add(time.Minute); !slices.ContainsFunc(parts(), reached); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("the backup was not seen to write: ", run.wait())
			}
		}
		run.signal(t, syscall.SIGKILL)
		run.wait()
		if _, err := os.Stat(c.path("safe.age")); err == nil {
			t.Fatal("a backup that was killed while it wrote has its name")
		}
	}
}

func (c *backedUp) backsUpWithoutTheCloud(t *testing.T) {
	c.kcl(t, "sandbox", "fault", "503").ok(t)
	c.kcl(t, "backup", "safe.age", "--dry-run").is(t, 0, "+ safe.age")
	c.kcl(t, "backup", "safe.age").is(t, 0, "is backed up")
	c.kcl(t, "sandbox", "fault", "clear").ok(t)
	c.run(t, "", "stat", "-c", "%a", "safe.age").mustPrint(t, "600")
	c.kcl(t, "backup", "safe.age").is(t, 3, "exists")
	c.note(t, "after")
}

func (c *backedUp) timerKeepsAndCopies(t *testing.T) {
	c.ssh(t, 0, "systemctl is-enabled kcl-snapshot.timer; systemctl is-active kcl-snapshot.timer").mustPrint(t, "enabled\nactive")
	c.ssh(t, 0, "sleep 1; /opt/kcl/bin/kcl-snapshot before-test; for i in 1 2 3; do sleep 1; systemctl start kcl-snapshot || journalctl -u kcl-snapshot >&2; done").ok(t)
	if kept := c.snapshots(t, "node-0/"); len(kept) != 4 || !strings.HasSuffix(kept[1], "-timer") ||
		!strings.Contains(kept[2], "-before-test-") || !strings.HasSuffix(kept[3], "-checkpoint") {
		t.Errorf("the node has %q", kept)
	}
	c.kcl(t, "status").is(t, 0, "s old (node-0/", "the newest copy in object storage is")
	copies := c.snapshots(t, "swift/")
	if len(copies) == 0 {
		t.Fatal("there is no copy: ", c.ssh(t, 0, "journalctl -u kcl-snapshot"))
	}
	c.kcl(t, "restore", "--snapshot", copies[0], "--dry-run").is(t, 2, "encrypted to a public key")
	// What the node holds lets it write there, and no more.
	c.ssh(t, 0, `set -u; . /etc/kcl/snapshot-timer.env; for method in GET DELETE; do
		curl -s -o /dev/null -w '%{http_code} ' -X $method "${KCL_COPY_PREFIX}`+strings.TrimPrefix(copies[0], "swift/")+`.age?$KCL_COPY_QUERY"; done`).mustPrint(t, "401 401")
	if changes := c.create(t, "-o", "json").changes(t); len(changes) > 0 {
		t.Errorf("a second create made these changes: %q", changes)
	}
}

func (c *backedUp) timerFires(t *testing.T) {
	eventually(t, 2*time.Minute, func() string {
		for _, node := range []string{"node-2", "node-3"} {
			if names := c.snapshots(t, node+"/"); len(names) == 0 || !strings.HasSuffix(names[0], "-timer") {
				return "the timer's snapshot on " + node
			}
		}
		return ""
	})
	c.kcl(t, "backup", "safe.age", "--recipient", "key.pub").ok(t)
}

func (c *backedUp) badFilesAreRefused(t *testing.T) {
	everything := func() string {
		return c.kcl(t, "sandbox", "resources").ok(t) + c.run(t, "", "sh", "-c", "find state/clusters -type f | sort | xargs sha256sum").ok(t) +
			c.ssh(t, 0, "systemctl show -p InvocationID etcd flanneld kubelet; ls -A /var/lib/etcd /opt/kcl/bin").ok(t)
	}
	before, whole := everything(), must(os.ReadFile(c.path("safe.age")))
	flipped := slices.Clone(whole)
	flipped[len(whole)/4] ^= 1
	c.kcl(t, "restore", "--yes", c.write(t, "cut.age", string(whole[:len(whole)-100]))).is(t, 3, "is cut short")
	c.kcl(t, "restore", "--yes", c.write(t, "flipped.age", string(flipped))).is(t, 3, "is damaged")
	c.run(t, "", "env", "KCL_PASSPHRASE=wrong", c.path("kcl"), "restore", "--yes", "safe.age").is(t, 2, "does not open with this passphrase")
	c.kcl(t, "restore", "--yes", must(filepath.Abs("../../testdata/released/backup-1/backup.age"))).is(t, 3, "is a snapshot of cluster", "Nothing was changed")
	c.kcl(t, "restore", "--dry-run", "safe.age").is(t, 0, "etcd has a quorum now", "replaced with the snapshot's")
	if after := everything(); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
	c.hasNotes(t, "before", "after")
}

// workerMoves makes the backup's leases wrong: it has the worker in a subnet that its pods have left.
func (c *backedUp) workerMoves(t *testing.T) {
	old := c.subnet
	c.ssh(t, c.worker, "systemctl stop flanneld").ok(t)
	c.ssh(t, 0, asRoot+"etcd put "+leaseKey(old)+" '"+foreignLease+"'").ok(t)
	c.ssh(t, c.worker, "systemctl start flanneld").ok(t)
	if c.subnet = c.cluster.subnet(t, c.worker); c.subnet == old {
		t.Fatal("the worker kept its subnet")
	}
	eventually(t, 2*time.Minute, func() string {
		if ip, err := netip.ParseAddr(c.podIP(t, "kept")); err != nil || !c.subnet.Contains(ip) {
			return "the pod to move"
		}
		return c.kubectl(t, "get", "pod", "kept", "-o", "jsonpath={.status.containerStatuses[0].ready}").prints("true")
	})
}

// restoreUntil kills a restore as soon as it reports a text.
func (c *backedUp) restoreUntil(t *testing.T, text string, args ...string) {
	t.Helper()
	run := c.startUntil(t, text, append([]string{"restore", "--yes"}, args...)...)
	run.signal(t, syscall.SIGKILL)
	run.wait()
}

func (c *backedUp) killedRestoreFinishes(t *testing.T) {
	c.keptPod = c.kubectl(t, "get", "pod", "kept", "-o", podIdentity).ok(t)
	c.deleteServer(t, 0)
	// The state is lost too.
	must(0, os.RemoveAll(c.path("state")))
	c.kcl(t, "restore", "safe.age", "--yes").is(t, 2, "kcl import FILE")
	c.kcl(t, "import", "safe.age").ok(t)
	c.kcl(t, "restore", "safe.age", "--dry-run").is(t, 0, "gets a new server", "is kept as safe-node-0-before-restore")
	for _, moment := range []string{
		"node-0: keep volume", "node-0: create server", "node-0: restore an etcd member", "node-1: stop flanneld", "node-0: save etcd's data", "record etcd's new cluster ID",
	} {
		c.restoreUntil(t, moment, "safe.age")
	}
	c.kcl(t, "reboot", "--yes").is(t, 3, "has not finished")
	c.restoreUntil(t, "remove the Node of the server that this one replaces", "safe.age")
	// What is written from here on must outlive the next run.
	c.note(t, "meanwhile")
	began := time.Now()
	c.kcl(t, "restore", "safe.age", "--yes").is(t, 0, "restore is done")
	t.Logf("the last run took %s", time.Since(began).Round(time.Second))
	c.hasNotes(t, "before", "meanwhile")
	c.kcl(t, "sandbox", "resources").is(t, 0, "safe-node-0-before-restore")
}

// isRestored also shows that the worker's pod has not been restarted, and is reached from the new server.
func (c *backedUp) isRestored(t *testing.T) {
	c.openSSH(t)
	c.nodesAreReadyWithTheirServersIDs(t)
	eventually(t, time.Minute, func() string { return c.kubectl(t, "get", "pod", "kept", "-o", podIdentity).prints(c.keptPod) })
	c.ssh(t, 0, "curl -fsS -m 10 http://"+c.podIP(t, "kept")+":8080/").mustPrint(t, "kept")
	var want []string
	for node := range c.nodes {
		want = append(want, leaseKey(c.cluster.subnet(t, node)))
	}
	leases := strings.Fields(c.ssh(t, 0, asRoot+"etcd get --prefix --keys-only "+prefix+"/subnets").ok(t))
	if slices.Sort(want); !slices.Equal(leases, want) || c.cluster.subnet(t, c.worker) != c.subnet {
		t.Errorf("the leases are %q, the nodes have %q, and the worker had %s", leases, want, c.subnet)
	}
	// A watcher from before must be told to list again.
	c.ssh(t, 0, asRoot+"etcd get --rev 1000000 health").is(t, 1, "compacted")
	c.readyNodes(t, c.nodes)
}

func (c *backedUp) secondRestoreChangesNothing(t *testing.T) {
	c.kcl(t, "restore", "safe.age", "--dry-run").is(t, 0, "Nothing to change", "--again")
	if changes := c.kcl(t, "restore", "safe.age", "--yes", "-o", "json").changes(t); len(changes) > 0 {
		t.Errorf("changes: %q", changes)
	}
	c.hasNotes(t, "before", "meanwhile")
}

func (c *backedUp) restoresACopyAndUndoesIt(t *testing.T) {
	c.ssh(t, 0, "systemctl start kcl-snapshot").ok(t)
	c.note(t, "last")
	fromCopy := []string{"restore", "--snapshot", c.snapshots(t, "swift/")[0], "--identity", "key", "--yes"}
	c.kcl(t, fromCopy...).is(t, 0, "restore is done")
	c.hasNotes(t, "before", "meanwhile")
	// Unless the interval has just turned, the timer now overwrites that copy.
	if c.ssh(t, 0, "systemctl start kcl-snapshot").ok(t); c.snapshots(t, "swift/")[0] == fromCopy[2] {
		c.kcl(t, fromCopy...).is(t, 3, "has been overwritten")
	}

	saved := c.snapshots(t, "node-0/")
	i := slices.IndexFunc(saved, func(name string) bool { return strings.HasSuffix(name, "-before-restore") })
	if i < 0 {
		t.Fatalf("the data that was there is not among %q", saved)
	}
	c.restoreUntil(t, "node-0: stop etcd", "--snapshot", saved[i])
	c.kcl(t, "restore", "--yes").is(t, 0, "restore is done")
	c.hasNotes(t, "before", "meanwhile", "last")
	c.isRestored(t)
}

func (c *backedUp) deleteLeavesTheContainer(t *testing.T) {
	c.kcl(t, "delete", c.name, "--yes").is(t, 0, "is deleted")
	rows := func(text string) (rows []string) {
		for line := range strings.Lines(text) {
			rows = append(rows, strings.Join(strings.Fields(line), " "))
		}
		return rows
	}
	left := slices.DeleteFunc(rows(c.kcl(t, "sandbox", "resources").ok(t)), func(row string) bool { return slices.Contains(rows(c.before), row) })
	if len(left) != 1 || !strings.Contains(left[0], "container") {
		t.Errorf("left: %q", left)
	}
}

func (c *backedUp) timedRestore(t *testing.T, args ...string) {
	t.Helper()
	began := time.Now()
	r := c.kcl(t, append([]string{"restore", "--yes"}, args...)...)
	r.is(t, 0, "restore is done")
	t.Logf("restored in %s\n%s", time.Since(began).Round(time.Second), r)
}

func (c *backedUp) recoversFromALostQuorum(t *testing.T) {
	c.note(t, "after")
	c.keptPod = c.kubectl(t, "get", "pod", "kept", "-o", podIdentity).ok(t)
	c.deleteServer(t, 0)
	c.deleteServer(t, 1)
	eventually(t, time.Minute, func() string {
		if r := c.kcl(t, "backup", "survivor.age", "--dry-run"); !strings.Contains(r.stdout, "etcd has no quorum") {
			return r.String()
		}
		return ""
	})
	c.kcl(t, "backup", "survivor.age").is(t, 0, "on node-2")
	c.timedRestore(t, "survivor.age")
	c.hasNotes(t, "before", "after")
	c.isRestored(t)
	c.ssh(t, 2, "ls -d /var/lib/etcd/replaced-*/wal /var/lib/kcl/snapshots/*-before-restore.tar.gz | wc -l").mustPrint(t, "2")
}

func (c *backedUp) recoversFromNothing(t *testing.T) {
	for node := range 3 {
		if err := servers.Delete(t.Context(), c.compute, c.serverID(t, node)).Err; err != nil {
			t.Fatal(err)
		}
	}
	eventually(t, time.Minute, func() string { return c.serverID(t, 0) + c.serverID(t, 1) + c.serverID(t, 2) })
	c.timedRestore(t, "safe.age", "--identity", "key")
	c.hasNotes(t, "before")
	c.isRestored(t)
	for node := range 3 {
		c.ssh(t, node, asRoot+"etcd member list | grep -c started").mustPrint(t, fmt.Sprint(3))
	}
}

func (c *backedUp) upgrades(t *testing.T) {
	c.ssh(t, 0, "systemctl disable --now kcl-snapshot.timer; rm -r /etc/systemd/system/kcl-snapshot.* /etc/kcl/snapshot* /opt/kcl/bin/kcl-snapshot").ok(t)
	c.kcl(t, "upgrade", "--version", "1.37.3", "--force", "--yes").ok(t)
	c.ssh(t, 0, "systemctl is-active kcl-snapshot.timer").mustPrint(t, "active")
	c.note(t, "after")
	c.kcl(t, "replace", "node-1", "--yes").ok(t)
}

func (c *backedUp) restoresAcrossTheUpgrade(t *testing.T) {
	saved := c.snapshots(t, "node-2/")
	i := slices.IndexFunc(saved, func(name string) bool { return strings.HasSuffix(name, "-before-upgrade-v1.36.8") })
	if i < 0 {
		t.Fatalf("the worker that replaced node-1 has %q", saved)
	}
	c.kcl(t, "restore", "--snapshot", saved[i], "--yes").is(t, 0, "does not undo an upgrade", "server safe-node-2", "is newer than the snapshot")
	c.openSSH(t)
	c.hasNotes(t, "before")
	c.kubectl(t, "get", "nodes", "-o", `jsonpath={range .items[*]}{.metadata.name} {.status.conditions[?(@.type=="Ready")].status} {.status.nodeInfo.kubeletVersion}{"\n"}{end}`).
		mustPrint(t, "safe-node-0 True v1.37.3\nsafe-node-2 True v1.37.3")
	c.kubectl(t, "-n", "kube-system", "get", "daemonset", "kube-proxy", "-o", "jsonpath={..image}").is(t, 0, ":v1.37.3")
	c.kubectl(t, "-n", "kube-system", "get", "configmap", "kubeadm-config", "-o", "yaml").is(t, 0, "kubernetesVersion: v1.37.3")
	c.ssh(t, 0, asRoot+"etcd user list").mustPrint(t, "root\nsafe-node-0\nsafe-node-2")
	c.ssh(t, 0, asRoot+"etcd get --prefix --keys-only "+prefix+"/subnets | grep -c .").mustPrint(t, "2")
	c.kcl(t, "upgrade", "--version", "1.37.3", "--dry-run").is(t, 0, "Nothing to change")
}

func (c *backedUp) restoresDespiteTrouble(t *testing.T) {
	c.kcl(t, "backup", "late.age").ok(t)
	c.ssh(t, 2, "mv /opt/kcl/bin/flanneld /opt/kcl/bin/flanneld.away").ok(t)
	c.deleteServer(t, 0)
	c.kcl(t, "restore", "late.age", "--image", "debian-12-next", "--yes").is(t, 0, "restore is done", "node-2 was left out")
	c.kcl(t, "restore", "--yes").is(t, 0, "node-2 was left out")
	c.openSSH(t)
	c.hasNotes(t, "before")
	c.kcl(t, "config").is(t, 0, "debian-12-next")
}
