//go:build linux && e2e && long

package e2e

import (
	"slices"
	"strings"
	"testing"
)

const copiesDirectory = "/var/lib/kcl-snapshots/copies"

// snapshots lists the names that start with a prefix, newest first.
func (c *cluster) snapshots(t *testing.T, prefix string) (names []string) {
	t.Helper()
	var list struct{ Snapshots []struct{ Name string } }
	c.kcl(t, "snapshots", "-o", "json").decode(t, &list)
	for _, s := range list.Snapshots {
		if strings.HasPrefix(s.Name, prefix) {
			names = append(names, s.Name)
		}
	}
	return names
}

// timerCopiesToTheWorkers runs the timer's service on node-0, and returns the snapshot that node-1 and node-2 then hold.
func (c *cluster) timerCopiesToTheWorkers(t *testing.T) (name string) {
	t.Helper()
	name = strings.TrimSpace(c.ssh(t, 0, `systemctl is-active --quiet kcl-snapshot.timer; systemctl start kcl-snapshot
		basename "$(ls /var/lib/kcl/snapshots/*-timer.tar.gz | tail -n 1)" .tar.gz`).ok(t))
	if all := c.snapshots(t, ""); !slices.Contains(all, "node-1/"+name) || !slices.Contains(all, "node-2/"+name) {
		t.Fatalf("the workers lack %s: %q\n%s", name, all, c.ssh(t, 0, "journalctl -u kcl-snapshot"))
	}
	return name
}

// workersHoldCopiesThatTheyCannotRead needs a default cluster whose nodes are node-0, node-1 and node-2.
func (c *cluster) workersHoldCopiesThatTheyCannotRead(t *testing.T) {
	for _, worker := range []string{"node-1/", "node-2/"} {
		if names := c.snapshots(t, worker); !slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, "-checkpoint") }) {
			t.Errorf("the create left no copy in %s: %q", worker, names)
		}
	}
	name := c.timerCopiesToTheWorkers(t)
	c.kcl(t, "status").is(t, 0, "old (node-1, node-2)")

	const countKeys = " 2>/dev/null | grep -a -c /registry/ || true"
	if found := c.ssh(t, 0, "gzip -dcf /var/lib/kcl/snapshots/"+name+".tar.gz"+countKeys); found.prints("0") == "" {
		t.Fatal("the search finds nothing in the original snapshot: ", found)
	}
	c.ssh(t, 1, "gzip -dcf "+copiesDirectory+"/"+name+".sealed"+countKeys).mustPrint(t, "0")
	password := strings.TrimSpace(c.ssh(t, 0, "cat /etc/kcl/snapshot-copies/password").ok(t))
	c.ssh(t, 1, "grep -rlsF "+password+" /etc /var/lib/kcl /var/lib/kcl-snapshots /var/lib/cloud || true").mustPrint(t, "")

	c.ssh(t, 0, `cd /etc/kcl/snapshot-copies; read -r address _ <known_hosts
		ssh -n -F /dev/null -i login-key -o UserKnownHostsFile=known_hosts -o BatchMode=yes "kcl-snapshots@$address" id`).is(t, 1, "can only store a snapshot")
}

// latestSnapshotOutlivesTheControlPlane needs the same cluster, and leaves it with a new server for node-0.
func (c *cluster) latestSnapshotOutlivesTheControlPlane(t *testing.T) {
	has := func(want string) {
		t.Helper()
		c.kubectl(t, "get", "configmaps", "--ignore-not-found", "-o", "jsonpath={.items[*].metadata.name}", "in-time", "too-late", "restored").mustPrint(t, want)
	}
	c.kubectl(t, "create", "configmap", "in-time").ok(t)
	name := c.timerCopiesToTheWorkers(t)
	c.kubectl(t, "create", "configmap", "too-late").ok(t)
	// node-1 passes an older copy off as the newest, and its real one is damaged.
	c.ssh(t, 1, "cd "+copiesDirectory+"; cp -p *-checkpoint.sealed 20990101T000000Z-timer.sealed; truncate -s -1 "+name+".sealed").ok(t)
	c.deleteServer(t, 0)

	restore := []string{"restore", "--snapshot", "latest"}
	c.kcl(t, append(restore, "--dry-run")...).is(t, 0, "gets a new server", "once the control plane has a server again")
	c.kcl(t, append(restore, "--yes")...).is(t, 0, "restore is done", "The snapshot is node-2/"+name, "node-1/20990101T000000Z-timer was skipped")
	c.openSSH(t)
	c.nodesAreReadyWithTheirServersIDs(t)
	has("in-time")

	c.kubectl(t, "create", "configmap", "restored").ok(t)
	if changes := c.kcl(t, append(restore, "--yes", "-o", "json")...).changes(t); len(changes) > 0 {
		t.Errorf("the same command made these changes: %q", changes)
	}
	has("in-time restored")
}
