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

func TestLongUpgrade(t *testing.T) {
	c := &upgraded{operated: createOperated(t, startLab(t, "--kubernetes", "1.33.4", "--next-image"), "version: 1.33.4"), tallies: map[string]tally{}}
	c.openKubectl(t)
	c.web(t)
	c.startClients(t)
	scenario[*upgraded]{
		{"what cannot work stops nothing", (*upgraded).badVersionsStopNothing},
		{"the version", (*upgraded).version},
		{"every node's image", (*upgraded).everyImage},
		{"no request has failed", (*upgraded).noRequestFailed},
		{"a budget that allows nothing stops a drain", (*upgraded).budgetBlocks},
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

func (c *upgraded) badVersionsStopNothing(t *testing.T) {
	c.kcl(t, "upgrade", "--version", "1.35.0", "--yes").is(t, 2, "does not support")
	c.runUntil(t, "", "upgrade --version 1.34.99").is(t, 1, "could not download", "1.34.99")
	c.consistsOf(t, []int{0}, 1, 2)
	c.kubectl(t, "get", "--raw", "/version").is(t, 0, `"v1.33.4"`)
}

func (c *upgraded) version(t *testing.T) {
	ids := []string{c.serverID(t, 0), c.serverID(t, 1), c.serverID(t, 2)}
	c.finishes(t, "upgrade --version 1.34.3", "phase control-plane all", "phase upload-config", "node-1 is being updated").is(t, 0, "dns: ok")
	c.consistsOf(t, []int{0}, 1, 2)
	for node, id := range ids {
		c.kubectl(t, "get", "node", c.server(node), "-o", "jsonpath={.status.nodeInfo.kubeletVersion} {.spec.providerID}").mustPrint(t, "v1.34.3 openstack:///"+id)
	}
	c.kubectl(t, "get", "--raw", "/version").is(t, 0, `"v1.34.3"`)
	if images := c.kubectl(t, "-n", "kube-system", "get", "pods", "-o", "jsonpath={..containers[*].image}").ok(t); strings.Count(images, ":v1.34.3") != 6 || strings.Contains(images, "1.33") {
		t.Errorf("the system's pods run %s", images)
	}
	c.kubectl(t, "-n", "kube-system", "get", "configmap", "kubeadm-config", "-o", "yaml").is(t, 0, "kubernetesVersion: v1.34.3")
	c.kcl(t, "snapshots").is(t, 0, "upgrade")
	c.kcl(t, "upgrade", "--version", "1.33.4", "--yes").is(t, 3, "Keep to 1.34 or later")
	c.logTotals(t)
}

func (c *upgraded) everyImage(t *testing.T) {
	old := must(servers.Get(t.Context(), c.compute, c.serverID(t, 0)).Extract()).Image["id"]
	address := c.kubectl(t, "config", "view", "-o", "jsonpath={..server}").ok(t)
	c.finishes(t, "upgrade --image debian-12-next", "to etcd, without a vote", "its vote in etcd", "attach floating IP", "from etcd", "create server", "delete server")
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

func (c *upgraded) budgetBlocks(t *testing.T) {
	c.kubectl(t, "delete", "deployment", "client").ok(t)
	c.kubectl(t, "patch", "pdb", "web", "-p", `{"spec": {"minAvailable": 2}}`).ok(t)
	pod, server, _ := strings.Cut(c.kubectl(t, "get", "pods", "-l", "app=web", "-o", "jsonpath={.items[0].metadata.name} {.items[0].spec.nodeName}").ok(t), " ")
	c.runUntil(t, "", "reboot --drain-timeout 20s "+server).is(t, 1, "default/"+pod, "budget")
	c.kubectl(t, "get", "pod", pod, "-o", "jsonpath={.status.phase}{.metadata.deletionTimestamp}").mustPrint(t, "Running")
	c.finishes(t, "apply -f current.yaml").is(t, 0, "uncordon "+server)
	c.consistsOf(t, []int{3}, 4, 5)
}
