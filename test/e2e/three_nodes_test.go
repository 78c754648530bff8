//go:build linux && e2e

package e2e

import (
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/testkit/hostcontract"
)

const prefix = "/e2e.test/pods"

func TestThreeNodes(t *testing.T) {
	c := newCluster(t, startLab(t), "e2e", 3,
		"flannel: {etcdPrefix: "+prefix+"}\naccess: {allowedCIDRs: [203.0.113.1/32]}\n"+
			`files: [{path: "/etc/it's a file", content: "{{ x }} $(id) 集群\r\n", mode: "0640"}]`)
	scenario[*cluster]{
		{"create", (*cluster).creates},
		{"nodes request only what mirror list names", (*cluster).nodesRequestOnlyWhatIsListed},
		{"nodes are Ready and named after their servers", (*cluster).nodesAreReadyWithTheirServersIDs},
		{"a second create changes nothing", (*cluster).secondCreateChangesNothing},
		{"an apply with no change asks each node little", (*cluster).idleApplyAsksLittle},
		{"the trust store is as Debian's program makes it", (*cluster).trustStoreIsDebians},
		{"pods, a Service and DNS answer", (*cluster).podsServiceAndDNSAnswer},
		{"pod traffic needs flannel's port", (*cluster).podTrafficNeedsFlannelsPort},
		{"flannel's config is under the prefix", (*cluster).configIsUnderThePrefix},
		{"a worker's etcd certificate is confined", (*cluster).workerCertificateIsConfined},
		{"workers hold no CA key", (*cluster).workersHoldNoCAKey},
		{"no key in user-data is still accepted", (*cluster).userDataKeysAreDead},
		{"logs prints the journal", (*cluster).logsPrintsTheJournal},
		{"ssh passes on input and status", (*cluster).sshPassesThrough},
		{"a real node meets the contract that the simulator's fake host is held to", (*cluster).workerMeetsTheHostContract},
		{"flanneld's units read their file at each start", (*cluster).editsToSysconfigTakeEffect},
		{"an empty flannel variable is an error that names it", (*cluster).emptyVariableIsNamed},
		{"flanneld does not start without its config", (*cluster).flanneldWaitsForItsConfig},
		{"a changed config is refused with a diff", (*cluster).changedConfigIsRefused},
		{"kcl flannel needs no cloud", (*cluster).flannelCommandsNeedNoCloud},
		{"restarting etcd loses no packet", (*cluster).etcdRestartLosesNoPacket},
		{"a revoked lease is taken again, and pods stay", (*cluster).revokedLeaseIsTakenAgain},
		{"running pods move when their subnet is lost", (*cluster).runningPodsMoveToANewSubnet},
		{"a node whose lease ran out while it was off comes back", (*cluster).leaseRanOutWhileOff},
		{"a rebooted worker comes back by itself", (*cluster).rebootedWorkerComesBack},
		{"a deleted worker is made again, and verified", (*cluster).deletedWorkerIsMadeAgain},
		{"a Secret is ciphertext in etcd and in a snapshot", (*cluster).secretIsCiphertext},
		{"scale removes a worker, and backup saves the rest", (*cluster).shrinksAndIsBackedUp},
		{"the Secret is readable after a rotation of the key", (*cluster).encryptionKeyIsRotated},
		{"create refuses to replace the only etcd", (*cluster).lostControlPlaneIsRefused},
		{"restore replaces it", (*cluster).comesBackFromTheBackup},
		{"the Secret is readable, though the backup is older than the key", (*cluster).plantedSecretIsReadable},
		{"delete on the wrong cloud removes nothing", (*cluster).deleteOnTheWrongCloud},
		{"delete leaves the project as it was", (*cluster).deleteLeavesTheProjectAsItWas},
	}.play(t, c)
}

func (c *cluster) creates(t *testing.T) {
	c.create(t).is(t, 0, "Cluster e2e is ready.", "pod-network: ok")
	c.openSSH(t)
	c.openKubectl(t)
	c.ssh(t, 0, "kubectl get nodes -o name | wc -l").mustPrint(t, "3")
	c.kubectl(t, "get", "nodes", "-o", "jsonpath={.items[1].status.nodeInfo.containerRuntimeVersion}").is(t, 0, "containerd://2.")
	c.kubectl(t, "get", "all", "-A", "-o", "name", "-l", "app.kubernetes.io/name=kcl-verify").mustPrint(t, "")
	if got := c.ssh(t, 2, `stat -c %a "/etc/it's a file"; cat "/etc/it's a file"`).stdout; got != "640\n{{ x }} $(id) 集群\r\n" {
		t.Errorf("the user's file arrived as %q", got)
	}
	for node := range c.nodes {
		c.ssh(t, node, `journalctl -q -o cat -p err _PID=1; cloud-init status`).mustPrint(t, "status: done")
	}
	var status struct{ Healthy bool }
	if c.kcl(t, "status", "-o", "json").decode(t, &status); !status.Healthy {
		t.Error("status says that the cluster is not healthy")
	}
}

func (c *cluster) secondCreateChangesNothing(t *testing.T) {
	snapshot := func() string {
		return c.kcl(t, "sandbox", "resources").ok(t) +
			c.run(t, "", "sh", "-c", "cat state/clusters/*/cluster.json state/clusters/*/nodes/*").ok(t) +
			c.ssh(t, 0, "systemctl show -p InvocationID etcd flanneld containerd kubelet; find /etc -newer /etc/machine-id -type f -printf '%p %T@\n' | sort").ok(t)
	}
	before := snapshot()
	if changes := c.create(t, "-o", "json").changes(t); len(changes) > 0 {
		t.Errorf("changes: %q", changes)
	}
	if snapshot() != before {
		t.Error("the cloud, the state or the control-plane node differs")
	}
}

func (c *cluster) logsPrintsTheJournal(t *testing.T) {
	printed := c.kcl(t, "logs", "node-0", "-u", "flanneld").ok(t)
	journal := c.ssh(t, 0, "journalctl -q -o cat -u flanneld -n 200").ok(t)
	if !strings.Contains(journal, "Wrote subnet file") {
		t.Fatalf("flanneld's journal is: %s", journal)
	}
	for line := range strings.Lines(journal) {
		if !strings.Contains(printed, strings.TrimSpace(line)) {
			t.Errorf("kcl logs lacks %q", line)
		}
	}
	if strings.Contains(printed, "sshd") {
		t.Error("-u let another unit through")
	}

	c.ssh(t, 2, `printf 'title \033]0;x\007 here\n' | systemd-cat -p crit -t planted`).ok(t)
	eventually(t, time.Minute, func() string {
		r := c.kcl(t, "logs", "--all", "-p", "crit", "--since", "5m")
		if r.exit != 0 || !strings.HasSuffix(r.stdout, `node-2 planted: title \x1b]0;x\a here`+"\n") {
			return r.String()
		}
		return ""
	})
	c.kcl(t, "logs", "e2e-node-1", "--console", "-n", "-1").is(t, 0, "node-1 console: ", "Cloud-init v.")
}

func (c *cluster) sshPassesThrough(t *testing.T) {
	c.run(t, "typed", c.path("kcl"), "ssh", "node-2", "--", "cat; hostname; exit 7").is(t, 7, "typede2e-node-2")
}

func (c *cluster) rebootedWorkerComesBack(t *testing.T) {
	subnet := c.ssh(t, 2, "grep FLANNEL_SUBNET /run/flannel/subnet.env").ok(t)
	// A graceful shutdown would end pod b, which has no controller to replace it.
	c.ssh(t, 2, "systemctl stop kubelet").ok(t)
	c.reboot(t, 2)
	c.ssh(t, 2, "grep FLANNEL_SUBNET /run/flannel/subnet.env").mustPrint(t, subnet)
	eventually(t, 2*time.Minute, func() string { return c.get(t, "a", "b").prints("b") })
}

func (c *cluster) deletedWorkerIsMadeAgain(t *testing.T) {
	c.deleteServer(t, 1)
	c.kcl(t, "status").is(t, 0, "not healthy", "missing")

	// kubeadm would wait minutes for a kubelet that cannot start.
	const dropIn = "/etc/systemd/system/kubelet.service.d/broken.conf"
	c.createUntil(t, "node-1: stop accepting the one-time host key")
	c.openSSH(t)
	c.ssh(t, 1, "mkdir -p $(dirname "+dropIn+"); printf '[Service]\\nEnvironmentFile=\\nEnvironment=KUBELET_KUBEADM_ARGS=--planted\\n' >"+dropIn).ok(t)
	c.create(t, "--timeout", "2m").is(t, 1, "join/node-1", "on node-1, kubelet.service does not start", "unknown flag: --planted", "`kcl logs node-1 -u kubelet.service`")
	c.ssh(t, 1, "rm "+dropIn).ok(t)

	// A network that loses only large packets, as with a wrong MTU, must fail verify.
	// The loss is between the workers only, so that the API server reaches metrics-server wherever that runs.
	sender := strings.TrimSpace(c.ssh(t, 1, `ip -4 -o address show dev eth0 | awk '{ sub("/.*", "", $4); print $4; exit }'`).ok(t))
	lossy := "INPUT -s " + sender + " -p udp --dport 8472 -m length --length 1440:65535 -j DROP"
	c.ssh(t, 2, "iptables -I "+lossy).ok(t)
	c.createUntil(t, "pods: on 3 nodes")
	c.create(t, "--timeout", "30s").is(t, 1, "verify/pod-network: timed out", "waiting for a full-size packet")
	c.ssh(t, 2, "iptables -D "+lossy).ok(t)

	c.create(t).is(t, 0, "pod-network: ok")
	c.openSSH(t)
	c.nodesAreReadyWithTheirServersIDs(t)
}

func (c *cluster) shrinksAndIsBackedUp(t *testing.T) {
	c.kcl(t, "scale", "default", "1", "--remove", "node-2", "--force", "--yes").is(t, 0, "scale is done")
	c.nodes--
	c.nodesAreReadyWithTheirServersIDs(t)
	c.write(t, "spec.yaml", c.kcl(t, "config").ok(t))
	c.kubectl(t, "create", "configmap", "kept").ok(t)
	c.env = append(c.env, "KCL_PASSPHRASE=correct horse")
	c.kcl(t, "backup", "e2e.age").is(t, 0, "is backed up")
}

func (c *cluster) comesBackFromTheBackup(t *testing.T) {
	c.kcl(t, "restore", "e2e.age", "--yes").is(t, 0, "restore is done")
	c.openSSH(t)
	c.nodesAreReadyWithTheirServersIDs(t)
	c.kubectl(t, "get", "configmap", "kept").ok(t)
}

func (c *cluster) lostControlPlaneIsRefused(t *testing.T) {
	c.deleteServer(t, 0)
	before := c.kcl(t, "sandbox", "resources").ok(t)
	c.create(t).is(t, 3, "will not start an empty etcd", "kcl restore --snapshot latest")
	c.kcl(t, "sandbox", "resources").mustPrint(t, before)
	c.kcl(t, "logs", "node-1", "-n", "3").is(t, 0, "This is its console log instead", "node-1 console: ")
}

func (c *cluster) deleteOnTheWrongCloud(t *testing.T) {
	before := c.kcl(t, "sandbox", "resources").ok(t)
	if !strings.Contains(before, " trust ") || !strings.Contains(before, "kcl-e2e-") {
		t.Fatalf("there is no trust or no trustee to delete:\n%s", before)
	}
	c.kcl(t, "delete", c.name, "--yes", "--os-cloud", "sandbox-other").is(t, 3, "--os-cloud sandbox")
	c.kcl(t, "sandbox", "resources").mustPrint(t, before)
	c.kcl(t, "list").is(t, 0, c.name)
}

func (c *cluster) workerMeetsTheHostContract(t *testing.T) {
	hostcontract.Run(t, must(c.open(t).Clients.Connect(t.Context(), "node-1")))
}
