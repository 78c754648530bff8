//go:build linux && e2e

package e2e

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/agent/externalgrpc"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/testkit/autoscalertest"
)

// agentTimeout allows for one operation of the agent, on a busy machine.
const agentTimeout = 8 * time.Minute

// unattended is a cluster that looks after itself. The test makes the Cluster Autoscaler's calls, since the sandbox lacks its image.
type unattended struct{ *operated }

func TestAgent(t *testing.T) {
	c := unattended{createOperated(t, startDemoLab(t), `autoRepair: true
agent: {repairAfter: 5s}
addons: {clusterAutoscaler: false}
workers:
  - {name: default, count: 1}
  - {name: batch, autoscale: {min: 0, max: 2}, labels: {tier: batch}}
`)}
	c.openKubectl(t)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.kcl(t, "logs", "node-0", "--lines", "300", "--unit", "kcl-agent", "--timeout", "1m"))
		}
	})
	scenario[unattended]{
		{"a worker whose server is deleted is replaced, and a stale home learns of it", unattended.replacesALostWorker},
		{"gRPC calls take a pool from 0 to 2 and back, and apply leaves its size alone", unattended.resizesAPool},
		{"a paused agent refuses to resize, and says so in the status and its metrics", unattended.pauses},
		{"delete leaves the project as it was", unattended.deleteLeavesTheProjectAsItWas},
	}.play(t, c)
}

// awaitEvent uses only kubectl, so that no kcl runs outside the nodes.
func (c unattended) awaitEvent(t *testing.T, text string) {
	t.Helper()
	eventually(t, agentTimeout, func() string {
		r := c.kubectl(t, "get", "events", "--all-namespaces", "--field-selector", "source=kcl-agent", "-o", `jsonpath={range .items[*]}{.message}{"\n"}{end}`)
		if !strings.Contains(r.stdout, text) {
			return fmt.Sprintf("the Event %q: %s", text, r)
		}
		return ""
	})
}

func (c unattended) replacesALostWorker(t *testing.T) {
	c.deleteServer(t, 1)
	c.awaitEvent(t, "node-1 has been replaced with node-2.")
	if known := must(filepath.Glob(c.path("state/clusters/*/nodes/*"))); !strings.Contains(fmt.Sprint(known), "node-1") || strings.Contains(fmt.Sprint(known), "node-2") {
		t.Fatalf("the home is not stale: it has %q", known)
	}
	var status struct {
		Nodes []struct{ Name, Server, Node string }
	}
	if c.kcl(t, "status", "-o", "json").decode(t, &status); fmt.Sprint(status.Nodes) != "[{node-0 ACTIVE Ready} {node-2 ACTIVE Ready}]" {
		t.Fatalf("status shows %v", status.Nodes)
	}
	c.kcl(t, "status", "--exit-code").is(t, 0, "idle, on node-0", "node-1 has been replaced with node-2.")
	c.kcl(t, "logs", "node-0", "--unit", "kcl-agent", "--lines", "500").is(t, 0, "node-1 has been replaced with node-2.")
	c.openSSH(t)
	c.consistsOf(t, []int{0}, 2)
	c.ssh(t, 2, "ls /opt/kcl/bin/kcl /var/lib/kcl/state 2>/dev/null || true").mustPrint(t, "")
}

// autoscaler reaches the agent's loopback address through OpenSSH, until the test ends.
func (c unattended) autoscaler(t *testing.T) autoscalertest.Client {
	t.Helper()
	socket := filepath.Join(t.TempDir(), "s")
	tunnel := c.command(t.Context(), "ssh", "-F", "ssh_config", "-N", "-L", socket+":"+addons.AgentAddress, c.server(0))
	must(0, tunnel.Start())
	t.Cleanup(func() { _ = tunnel.Wait() }) // It is killed.
	read := func(name string) string { return c.ssh(t, 0, "cat /etc/kubernetes/pki/"+name).ok(t) + "\n" }
	client := autoscalertest.New(pki.Pair{Cert: read("ca.crt"), Key: read("ca.key")}, "batch", func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	})
	eventually(t, time.Minute, func() string {
		if _, err := client.TargetSize(); err != nil {
			return err.Error()
		}
		return ""
	})
	return client
}

func (c unattended) resizesAPool(t *testing.T) {
	autoscaler := c.autoscaler(t)
	must(0, autoscaler.Increase(2))
	c.awaitEvent(t, "Pool batch now has 2 nodes.")
	var running []string
	for _, instance := range must(autoscaler.Instances()) {
		if instance.Status.State == externalgrpc.Running {
			running = append(running, instance.ID)
		}
	}
	c.kubectl(t, "get", "nodes", "-l", "tier=batch", "-o", "jsonpath={.items[*].spec.providerID}").mustPrint(t, strings.Join(running, " "))
	c.consistsOf(t, []int{0}, 2, 3, 4)
	c.kcl(t, "apply", "-f", "spec.yaml", "--dry-run", "--exit-code").is(t, 0, "Nothing to change.")

	c.kubectl(t, "taint", "nodes", "-l", "tier=batch", externalgrpc.DeletionTaint+":NoSchedule").ok(t)
	must(0, autoscaler.Delete(running...))
	c.awaitEvent(t, "Pool batch now has 0 nodes.")
	if size := must(autoscaler.TargetSize()); size != 0 {
		t.Errorf("the target size is %d", size)
	}
	c.consistsOf(t, []int{0}, 2)
}

func (c unattended) pauses(t *testing.T) {
	c.kcl(t, "agent", "pause").is(t, 0, "is paused")
	if err := c.autoscaler(t).Increase(1); err == nil || !strings.Contains(err.Error(), "paused") {
		t.Errorf("a paused agent answers with %v", err)
	}
	c.kcl(t, "status", "--exit-code").is(t, 0, "paused by", "batch has 0 (0 to 2)")
	c.ssh(t, 0, "curl -s http://127.0.0.1:8087/metrics").is(t, 0, "kcl_agent_paused 1", `kcl_agent_events_total{reason="Replaced"} 1`)
	c.kcl(t, "agent", "resume").is(t, 0, "no longer paused")
	c.awaitEvent(t, "The agent was resumed.")
}
