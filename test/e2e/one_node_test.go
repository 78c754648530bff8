//go:build linux && e2e

package e2e

import (
	"bufio"
	"context"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
)

const oneNode = "workers: []\nidentity: {mode: none}\n" + ownBootstrap

// TestOneNode takes a cluster with no credential through a failed and a killed
// create. It runs the demo's Kubernetes and Debian's containerd.
func TestOneNode(t *testing.T) {
	c := newCluster(t, startDemoLab(t), "solo", 1, oneNode)
	scenario[*cluster]{
		{"a user's command that fails stops the create before anything is installed", (*cluster).failedCommandStopsTheCreate},
		{"a user's command has a deadline", (*cluster).slowCommandIsEnded},
		{"a wrong checksum fails with the unit's journal", (*cluster).badDownloadExplainsItself},
		{"one failed piece of the bootstrap ends no other", (*cluster).otherPiecesCarryOn},
		{"nothing starts before its files exist", (*cluster).nothingStartsEarly},
		{"a create resumes after kills and a wrong setting", (*cluster).killedCreateResumes},
		{"with no credential the cluster works and expects no cloud provider", (*cluster).worksWithNoCredential},
		{"the user's manifests are applied in order, and no edit is undone", (*cluster).appliesOwnManifests},
		{"users' files, units, commands and labels arrive as they were written", (*cluster).ownBootstrapArrived},
		{"a released floating IP is replaced", (*cluster).floatingIPIsReplaced},
		{"the control plane comes back from a reboot, and a followed journal is whole", (*cluster).controlPlaneReboots},
		{"files under /run are there after a reboot, and no command runs again", (*cluster).ownBootstrapAfterReboot},
		{"etcd does not start empty", (*cluster).etcdDoesNotStartEmpty},
		{"sandbox down takes the cluster and leaves nothing", (*cluster).sandboxDownLeavesNothing},
	}.play(t, c)
}

func (c *cluster) badDownloadExplainsItself(t *testing.T) {
	c.setFile(t, oneNode+"components: {runc: {sha256: '"+strings.Repeat("0", 64)+"'}}")
	c.create(t).is(t, 1, "downloads/node-0", "kcl-download@runc.service", "| kcl-download: runc: wrong checksum", "kcl logs node-0 -u")
	c.openSSH(t)
	c.ssh(t, 0, "test ! -e /opt/kcl/bin/runc").ok(t)
}

func (c *cluster) otherPiecesCarryOn(t *testing.T) {
	eventually(t, 2*time.Minute, func() string {
		return c.ssh(t, 0, "systemctl is-active kcl-packages kcl-download@etcd kcl-download@kubelet kcl-download@containerd | uniq").prints("active")
	})
	c.ssh(t, 0, "cloud-init status").mustPrint(t, "status: done")
}

func (c *cluster) nothingStartsEarly(t *testing.T) {
	c.ssh(t, 0, `systemctl start etcd flanneld
systemctl start kubelet || true
for unit in etcd flannel-config flanneld kubelet containerd; do
	systemctl show -P InactiveExitTimestampMonotonic $unit
done | uniq`).mustPrint(t, "0")
}

// createUntil kills a create as soon as it reports a text.
func (c *cluster) createUntil(t *testing.T, text string) {
	t.Helper()
	ctx, kill := context.WithTimeout(t.Context(), commandTimeout)
	defer kill()
	cmd := c.command(ctx, c.path("kcl"), "create", "--yes", "-f", "spec.yaml")
	lines := bufio.NewScanner(must(cmd.StderrPipe()))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	var output string
	for !strings.Contains(output, text) && lines.Scan() {
		output += lines.Text() + "\n"
	}
	kill()
	if err := cmd.Wait(); err == nil || !strings.Contains(output, text) {
		t.Fatalf("create ended before %q:\n%s", text, output)
	}
}

func (c *cluster) killedCreateResumes(t *testing.T) {
	c.setFile(t, oneNode+"kubelet: {maxPods: -5}")
	for _, moment := range []string{"let etcd start empty", "add the role flannel", "phase certs all"} {
		c.createUntil(t, moment)
	}
	c.create(t).is(t, 1, "kubelet.service does not start", "maxPods")
	c.setFile(t, oneNode+"api: {extraArgs: {audit-policy-file: /etc/absent.yaml}}")
	c.create(t).is(t, 1, "api.extraArgs names /etc/absent.yaml")
	c.setFile(t, oneNode+"api: {extraArgs: {planted: flag}}")
	c.create(t).is(t, 1, "the API server keeps exiting", "unknown flag: --planted")
	// A setting can be corrected also after the cluster has got its own copy of it.
	c.setFile(t, oneNode+"kubelet: {maxPods: 77}")
	c.createUntil(t, "phase upload-config")
	c.setFile(t, oneNode)
	c.failedUnitStopsTheCreate(t)
	c.createUntil(t, "start a test pod")
	c.create(t).is(t, 0, "pod-network: skipped", "dns: ok", "Cluster solo is ready.")
	c.openKubectl(t)
	c.nodesAreReadyWithTheirServersIDs(t)
	c.kubectl(t, "get", "nodes", "-o", "jsonpath={..capacity.pods}").mustPrint(t, "110")
	c.ssh(t, 0, "kubectl -n kube-system get configmap kubelet-config -o yaml | grep -c 'maxPods: 77'").is(t, 1, "0")
}

func (c *cluster) worksWithNoCredential(t *testing.T) {
	// The user's own is the only taint.
	c.kubectl(t, "get", "nodes", "-o", "jsonpath={.items[0].spec.taints[*].key}").mustPrint(t, "example.org/spare")
	c.ssh(t, 0, "grep provider-id /var/lib/kubelet/kubeadm-flags.env").ok(t)
	c.ssh(t, 0, "grep -r cloud-provider /var/lib/kubelet/kubeadm-flags.env /etc/kubernetes").is(t, 1)
	if resources := c.kcl(t, "sandbox", "resources").ok(t); strings.Contains(resources, "kcl-solo") || strings.Contains(resources, " trust ") {
		t.Errorf("a credential was made:\n%s", resources)
	}
}

func (c *cluster) floatingIPIsReplaced(t *testing.T) {
	old := must(floatingips.ExtractFloatingIPs(must(floatingips.List(c.network, nil).AllPages(t.Context()))))[0]
	if err := floatingips.Delete(t.Context(), c.network, old.ID).Err; err != nil {
		t.Fatal(err)
	}
	// Someone else takes the address, so that the cluster cannot get it back.
	must(floatingips.Create(t.Context(), c.network, floatingips.CreateOpts{FloatingNetworkID: old.FloatingNetworkID}).Extract())
	c.create(t, "--timeout", "2m").is(t, 0, "phase certs all", "is ready")
	c.openSSH(t)
	c.write(t, "kubeconfig", c.kcl(t, "kubeconfig").ok(t))
	c.kubectl(t, "get", "nodes").ok(t)
}

func (c *cluster) controlPlaneReboots(t *testing.T) {
	// The unit's last words come after SSH has gone.
	c.ssh(t, 0, `cat >/etc/systemd/system/counter.service <<END
[Unit]
Before=ssh.service systemd-user-sessions.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh -c 'seq 1 3; sleep 0.2'
ExecStop=/bin/sh -c 'seq 4 6; sleep 0.2'
SyslogIdentifier=counter
[Install]
WantedBy=multi-user.target
END`).ok(t)
	follower := c.command(t.Context(), "sh", "-c", "exec ./kcl logs node-0 -f -u counter.service >followed")
	if err := follower.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = follower.Wait() }) // The test's end kills it.
	followed := func(want string) func() string {
		return func() string {
			return c.run(t, "", "sh", "-c", "sed -n 's/.* counter: //p' followed | xargs").prints(want)
		}
	}
	c.ssh(t, 0, "systemctl enable -q --now counter").ok(t)
	eventually(t, time.Minute, followed("1 2 3"))
	// The follower's connection is cut, and lines are written while it is away.
	c.ssh(t, 0, `systemctl kill -s KILL "$(ps -o unit= -p "$(pgrep -xn journalctl)")"; systemctl restart counter`).ok(t)
	eventually(t, time.Minute, followed("1 2 3 4 5 6 1 2 3"))
	c.reboot(t, 0)
	eventually(t, time.Minute, followed("1 2 3 4 5 6 1 2 3 4 5 6 1 2 3"))
	// A busy journald takes the unit's lines and systemd's in any order.
	newest := c.run(t, "", "sh", "-c", "./kcl logs node-0 -u counter -n -1 | tail -2").ok(t)
	c.kcl(t, "logs", "node-0", "-u", "counter", "--since", "1h", "-n", "2").mustPrint(t, newest)
	c.kcl(t, "logs", "node-0", "-u", "counter", "--since", "1h", "-n", "5").is(t, 0, "counter: 3", "Finished")
	c.kcl(t, "logs", "node-0", "--since", "soon").is(t, 2, "is not a time")
	c.ssh(t, 0, "kubectl get nodes -o name").mustPrint(t, "node/solo-node-0")
}

func (c *cluster) etcdDoesNotStartEmpty(t *testing.T) {
	c.ssh(t, 0, "systemctl stop etcd; mv /var/lib/etcd/member /root; systemctl start etcd").is(t, 1)
	c.kcl(t, "logs", "node-0", "-u", "etcd", "-n", "10").is(t, 0, "refusing to start an empty etcd")
	c.create(t).is(t, 3, "will not start an empty etcd")
	c.ssh(t, 0, "ls /var/lib/etcd").mustPrint(t, "")

	c.ssh(t, 0, "mv /root/member /var/lib/etcd").ok(t)
	c.create(t).is(t, 0, "is ready")
}

func (c *cluster) sandboxDownLeavesNothing(t *testing.T) {
	c.kcl(t, "sandbox", "down").is(t, 0, "Cluster solo was deleted with the sandbox")
	c.kcl(t, "list", "-o", "json").mustPrint(t, "[]")
	c.run(t, "", "sh", "-c", `grep -s -e kcl-sandbox -e "$PWD" /proc/net/dev /proc/self/mounts; find sandbox -type f -size +0`).mustPrint(t, "")
}
