//go:build linux && e2e && long

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"example.com/kcl/internal/releases"
)

// tally is what one client pod has said of its requests, from one second to another.
type tally struct {
	answered, failed int
	from, to         int64
	// ended is set once it has made its last.
	ended bool
}

// upgraded has clients that call a Service throughout.
type upgraded struct {
	*operated
	mu      sync.Mutex
	tallies map[string]tally
}

// TestLongUpgrade takes a cluster that the last release made to the default Kubernetes, and then turns on every newer feature.
func TestLongUpgrade(t *testing.T) {
	l := startLab(t, "--kubernetes", "1.34.3", "--kubernetes", "1.35", "--kubernetes", "1.36", "--next-image")
	c := &upgraded{operated: &operated{cluster: newCluster(t, l, "ops", 3, "")}, tallies: map[string]tally{}}
	l.releasedKcl(t, "create", "--yes", "-f", "spec.yaml").is(t, 0, "1.34.3", "is ready.")
	c.open(t)
	c.openKubectl(t)
	c.web(t)
	c.startClients(t)
	scenario[*upgraded]{
		{"this kcl leaves the cluster as it is, and says that it is end-of-life", (*upgraded).isLeftAsItIs},
		{"what cannot work stops nothing", (*upgraded).badVersionsStopNothing},
		{"one command goes through three minor releases", (*upgraded).version},
		{"no request has failed in the upgrade", (*upgraded).noRequestFailed},
		{"apply turns on every feature", (*upgraded).gainsEveryFeature},
		{"a deny-all policy blocks", (*upgraded).denyAllPolicyBlocksIngressAndEgress},
		{"kubectl top answers", (*upgraded).topAnswersForEveryNodeOverVerifiedTLS},
		{"CoreDNS is spread", (*upgraded).coreDNSIsSpreadAndHasAPDB},
		{"a new Secret is ciphertext", (*upgraded).secretIsCiphertext},
		{"an old Secret is ciphertext too", (*upgraded).oldSecretIsCiphertext},
		{"the audit log has requests", (*upgraded).auditLogHasRequestsAndNoBodies},
		{"anonymous callers reach only the health endpoints", (*upgraded).anonymousCallersReachOnlyHealth},
		{"a privileged pod gets a warning", (*upgraded).privilegedPodGetsAWarning},
		{"sshd takes only keys", (*upgraded).sshdTakesOnlyKeys},
		{"etcd is unprivileged and maintained", (*upgraded).etcdIsUnprivilegedAndMaintained},
		{"kubelets keep a reserve and shut down gracefully", (*upgraded).kubeletsAreProtected},
		{"crictl works", (*upgraded).crictlWorks},
		{"every node's image", (*upgraded).everyImage},
		{"no request has failed since", (*upgraded).noRequestFailed},
		{"a budget that allows nothing stops a drain", (*upgraded).pdbBlocks},
		{"delete leaves the project as it was", (*upgraded).deleteLeavesTheProjectAsItWas},
	}.play(t, c)
}

// readTallies passes over an API that is away: no pod is evicted meanwhile, and a client's tally only grows.
func (c *upgraded) readTallies(ctx context.Context, pods corev1client.PodInterface) {
	list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: "app=client"})
	if err != nil {
		return
	}
	for _, pod := range list.Items {
		var told tally
		line, _ := pods.GetLogs(pod.Name, &corev1.PodLogOptions{TailLines: new(int64(1))}).DoRaw(ctx)
		if _, err := fmt.Sscan(string(line), &told.answered, &told.failed, &told.from, &told.to, &told.ended); err == nil {
			c.mu.Lock()
			c.tallies[pod.Name] = told
			c.mu.Unlock()
		}
	}
}

// startClients makes each request on a new connection, with no second try. A client that is evicted stays until its last tally can be read.
func (c *upgraded) startClients(t *testing.T) {
	const script = `ok=0 failed=0 ended=false from=$(date +%s); trap ended=true TERM
while :; do
  last=$ended
  if [ "$(timeout 5 wget -qO- http://$WEB_SERVICE_HOST:8080/ 2>/dev/null)" = here ]; then ok=$((ok+1)); else failed=$((failed+1)); fi
  echo $ok $failed $from $(date +%s) $last
  [ $last = false ] || exec sleep 10
  sleep 0.2
done`
	c.applyObjects(t, c.guarded("client", strings.ReplaceAll(script, "$(", "$$("), ""))
	config := must(clientcmd.BuildConfigFromFlags("", c.path("kubeconfig")))
	config.Timeout = 3 * time.Second
	go func() {
		for ; t.Context().Err() == nil; time.Sleep(time.Second) {
			// The address moves to another node, and a connection does not go with it.
			client := must(rest.HTTPClientFor(config))
			c.readTallies(t.Context(), must(corev1client.NewForConfigAndClient(config, client)).Pods("default"))
			utilnet.CloseIdleConnectionsFor(client.Transport)
		}
	}()
	eventually(t, 3*time.Minute, func() string {
		if answered, _ := c.totals(); answered == 0 {
			return "a client's first answers"
		}
		return ""
	})
}

func (c *upgraded) totals() (answered, failed int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, tally := range c.tallies {
		answered, failed = answered+tally.answered, failed+tally.failed
	}
	return answered, failed
}

func (c *upgraded) isLeftAsItIs(t *testing.T) {
	const notice = "Kubernetes 1.34 has been end-of-life"
	before := c.processes(t)
	// The first apply sends newer scripts, and starts to keep copies of snapshots.
	if c.kcl(t, "apply", "-f", "spec.yaml", "--yes").is(t, 0, notice); c.processes(t) != before {
		t.Errorf("the processes were\n%s\nand are\n%s", before, c.processes(t))
	}
	// The minor release alone must not move the cluster to the newer patch release that this kcl knows.
	for _, file := range []string{"version: 1.34", ""} {
		c.setFile(t, file)
		c.kcl(t, "apply", "-f", "spec.yaml", "--dry-run", "--exit-code").is(t, 0, "Nothing to change.", notice)
	}
	c.kcl(t, "status", "--exit-code").is(t, 0, notice)
	c.kcl(t, "doctor").is(t, 0, notice, "security.encryptSecrets")
	c.kcl(t, "versions").is(t, 0, "has Kubernetes 1.34.3", releases.NewestPatch(35)+", "+releases.NewestPatch(36))
	c.kubectl(t, "create", "secret", "generic", "old", "--from-literal", "key="+oldSecret).ok(t)
}

func (c *upgraded) badVersionsStopNothing(t *testing.T) {
	c.kcl(t, "upgrade", "--version", "1.32", "--yes").is(t, 2, "does not support")
	// A mistyped target is found before the releases on the way are installed.
	for _, version := range []string{"1.34.99", "1.37.99"} {
		c.runUntil(t, "", "upgrade --version "+version).is(t, 1, "could not download", version)
	}
	// The nodes have the cgroups of the machine that runs the test.
	c.write(t, "strict.yaml", c.kcl(t, "config").ok(t)+"\nversion: 1.35\nkubelet: {failCgroupV1: true}\n")
	if plan := c.kcl(t, "apply", "-f", "strict.yaml", "--dry-run"); c.ssh(t, 0, "stat -f -c %T /sys/fs/cgroup").ok(t) == "cgroup2fs" {
		plan.ok(t)
	} else {
		plan.is(t, 3, "would not start on cgroup v1", "node-0, node-1, node-2")
	}
	c.consistsOf(t, []int{0}, 1, 2)
	c.kubectl(t, "get", "--raw", "/version").is(t, 0, `"v1.34.3"`)
}

func (c *upgraded) version(t *testing.T) {
	const command = "upgrade --version 1.37"
	ids, target := []string{c.serverID(t, 0), c.serverID(t, 1), c.serverID(t, 2)}, releases.NewestPatch(37)
	path := []string{"1.34.3", releases.NewestPatch(35), releases.NewestPatch(36), target}
	c.kubectl(t, "get", "componentstatuses").ok(t)
	c.kcl(t, strings.Fields(command+" --dry-run")...).is(t, 0, strings.Join(path, " → "), "v1 componentstatuses (no removal is planned)")

	c.finishes(t, command, "phase control-plane all", "phase upload-config", "save the versions that belong to Kubernetes "+path[2], "node-1 is being updated").is(t, 0, "dns: ok")
	c.openKubectl(t)
	c.consistsOf(t, []int{0}, 1, 2)
	for node, id := range ids {
		c.kubectl(t, "get", "node", c.server(node), "-o", "jsonpath={.status.nodeInfo.kubeletVersion} {.spec.providerID}").mustPrint(t, "v"+target+" openstack:///"+id)
		c.ssh(t, node, "journalctl -q -u kubelet | grep -c 'unknown flag' || true").mustPrint(t, "0")
	}
	c.kubectl(t, "get", "--raw", "/version").is(t, 0, `"v`+target+`"`)
	if images := c.kubectl(t, "-n", "kube-system", "get", "pods", "-o", "jsonpath={..containers[*].image}").ok(t); strings.Count(images, ":v"+target) != 6 || strings.Count(images, "/kube-") != 6 {
		t.Errorf("the system's pods run %s", images)
	}
	c.kubectl(t, "-n", "kube-system", "get", "configmap", "kubeadm-config", "kube-proxy", "-o", "yaml").is(t, 0, "kubernetesVersion: v"+target, "mode: iptables")
	c.kubectl(t, "logs", "deployment/client", "--tail", "1").ok(t)
	for _, version := range path[:3] {
		c.kcl(t, "snapshots").is(t, 0, "before-upgrade-v"+version)
	}
	c.kcl(t, "upgrade", "--version", "1.36", "--yes").is(t, 3, "Use 1.37 or later")
	// An upgrade turns on no feature.
	c.ssh(t, 0, "test ! -e /opt/kcl/bin/crictl; "+storedOldSecret).is(t, 0, oldSecret)
	c.logTotals(t)
}

const (
	oldSecret       = "written-before-the-upgrade"
	storedOldSecret = "cd /etc/flannel/pki; /opt/kcl/bin/etcdctl --endpoints https://127.0.0.1:2379 --cacert ca.crt --cert root.crt --key root.key get /registry/secrets/default/old"
)

// gainsEveryFeature names the versions that the sandbox serves, since the cluster's defaults are from before those components.
func (c *upgraded) gainsEveryFeature(t *testing.T) {
	var served struct {
		Components struct{ Crictl, KubeRouter, MetricsServer struct{ Version string } }
	}
	c.kcl(t, "validate", "-f", "spec.yaml", "-o", "json").decode(t, &served)
	c.setFile(t, fmt.Sprintf(`version: 1.37
addons: {networkPolicy: true, metricsServer: true}
security: {encryptSecrets: true, audit: true, podSecurity: warn, restrictAnonymous: true, verifyKubelets: true, harden: true}
reliability: {reserveResources: true, gracefulShutdown: true, spreadDNS: true, maintainEtcd: true}
components: {crictl: {version: %q}, kubeRouter: {version: %q}, metricsServer: {version: %q}}
`, served.Components.Crictl.Version, served.Components.KubeRouter.Version, served.Components.MetricsServer.Version))
	c.finishes(t, "apply -f spec.yaml")
	c.consistsOf(t, []int{0}, 1, 2)
	if diagnosis := c.kcl(t, "doctor").ok(t); strings.Contains(diagnosis, "lacks features") {
		t.Errorf("a feature is still off:\n%s", diagnosis)
	}
}

func (c *upgraded) oldSecretIsCiphertext(t *testing.T) {
	if stored := c.ssh(t, 0, storedOldSecret).ok(t); strings.Contains(stored, oldSecret) || !strings.Contains(stored, "k8s:enc:") {
		t.Errorf("etcd holds %q", stored)
	}
	c.kubectl(t, "get", "secret", "old", "-o", "go-template={{.data.key | base64decode}}").mustPrint(t, oldSecret)
}

func (c *upgraded) everyImage(t *testing.T) {
	old := must(servers.Get(t.Context(), c.compute, c.serverID(t, 0)).Extract()).Image["id"]
	address := c.kubectl(t, "config", "view", "-o", "jsonpath={..server}").ok(t)
	c.finishes(t, "upgrade --image debian-12-next", "to etcd, as a learner", "its vote in etcd", "attach floating IP", "from etcd", "create server", "delete server")
	c.consistsOf(t, []int{3}, 4, 5)
	for node := 3; node <= 5; node++ {
		if must(servers.Get(t.Context(), c.compute, c.serverID(t, node)).Extract()).Image["id"] == old {
			t.Errorf("node-%d has the old image", node)
		}
	}
	c.kubectl(t, "config", "view", "-o", "jsonpath={..server}").mustPrint(t, address)
}

func (c *upgraded) logTotals(t *testing.T) {
	answered, failed := c.totals()
	t.Logf("so far, %d requests were answered and %d failed", answered, failed)
}

func (c *upgraded) noRequestFailed(t *testing.T) {
	before, _ := c.totals()
	eventually(t, time.Minute, func() string {
		if answered, _ := c.totals(); answered < before+10 {
			return "further answers"
		}
		return ""
	})
	c.logTotals(t)
	_, failed := c.totals()
	c.mu.Lock()
	defer c.mu.Unlock()
	tallies := slices.SortedFunc(maps.Values(c.tallies), func(a, b tally) int { return cmp.Compare(a.from, b.from) })
	covered, whole := tallies[0].to, true
	for _, told := range tallies {
		whole = whole && told.from <= covered && (told.ended || time.Now().Unix()-told.to < 30)
		covered = max(covered, told.to)
	}
	if t.Logf("%d clients called for %d seconds", len(tallies), covered-tallies[0].from); failed > 0 || !whole {
		t.Errorf("requests failed, or some time has no tally: %+v", c.tallies)
	}
}

func (c *upgraded) pdbBlocks(t *testing.T) {
	c.kubectl(t, "delete", "deployment", "client").ok(t)
	c.kubectl(t, "patch", "pdb", "web", "-p", `{"spec": {"minAvailable": 2}}`).ok(t)
	pod, server, _ := strings.Cut(c.kubectl(t, "get", "pods", "-l", "app=web", "-o", "jsonpath={.items[0].metadata.name} {.items[0].spec.nodeName}").ok(t), " ")
	c.runUntil(t, "", "reboot --drain-timeout 20s "+server).is(t, 1, "default/"+pod, "budget")
	c.kubectl(t, "get", "pod", pod, "-o", "jsonpath={.status.phase}{.metadata.deletionTimestamp}").mustPrint(t, "Running")
	c.finishes(t, "apply -f current.yaml").is(t, 0, "uncordon "+server)
	c.consistsOf(t, []int{3}, 4, 5)
}
