//go:build linux && e2e && long

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
)

// upgraded has clients that call a Service throughout, and tell this machine how that goes.
type upgraded struct {
	*operated
	mu sync.Mutex
	// tallies holds each client pod's answered and failed requests.
	tallies        map[string][2]int
	last           time.Time
	longestSilence time.Duration
}

func TestLongUpgrade(t *testing.T) {
	c := &upgraded{operated: createOperated(t, startLab(t, "--kubernetes", "1.33.4", "--next-image"), "version: 1.33.4"), tallies: map[string][2]int{}}
	c.openKubectl(t)
	listener := httptest.NewUnstartedServer(c)
	listener.Listener.Close()
	listener.Listener = must(net.Listen("tcp", "203.0.113.1:0"))
	listener.Start()
	defer listener.Close()
	c.web(t)
	c.startClients(t, listener.URL)
	scenario[*upgraded]{
		{"what cannot work stops nothing", (*upgraded).badVersionsStopNothing},
		{"the version", (*upgraded).version},
		{"every node's image", (*upgraded).everyImage},
		{"no request has failed", (*upgraded).noRequestFailed},
		{"a budget that allows nothing stops a drain", (*upgraded).budgetBlocks},
		{"delete leaves the project as it was", (*upgraded).deleteLeavesTheProjectAsItWas},
	}.play(t, c)
}

func (c *upgraded) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	var pod string
	var tally [2]int
	if _, err := fmt.Sscan(strings.ReplaceAll(r.URL.Path, "/", " "), &pod, &tally[0], &tally[1]); err != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.last.IsZero() {
		c.longestSilence = max(c.longestSilence, time.Since(c.last))
	}
	c.tallies[pod], c.last = tally, time.Now()
}

// startClients makes each request on a new connection, with no second try. A client tells its tally once more as it ends.
func (c *upgraded) startClients(t *testing.T, listener string) {
	const script = `ok=0 failed=0 go=yes; trap go= TERM
while [ "$go" ]; do
  for i in 1 2 3 4 5; do
    if [ "$(timeout 5 wget -qO- http://$WEB_SERVICE_HOST:8080/)" = here ]; then ok=$((ok+1)); else failed=$((failed+1)); fi
    sleep 0.2
  done
  timeout 5 wget -qO- %s/$HOSTNAME/$ok/$failed
done`
	c.applyObjects(t, c.guarded("client", strings.ReplaceAll(fmt.Sprintf(script, listener), "$(", "$$("), ""))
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
		answered, failed = answered+tally[0], failed+tally[1]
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
	if t.Logf("the clients were silent for at most %s", c.longestSilence); failed > 0 || c.longestSilence > 20*time.Second {
		t.Errorf("answered and failed, by client: %v", c.tallies)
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
