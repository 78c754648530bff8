//go:build linux && e2e && long

package e2e

import (
	"bufio"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
)

func TestLongControlPlaneBehindAmphora(t *testing.T) {
	scenario[*cluster]{
		{"a quiet stream of logs outlasts Octavia's usual timeout", (*cluster).quietStreamLasts},
		{"each node may fail, and delete leaves nothing", (*cluster).survivesEachNodeAndIsDeleted},
	}.play(t, createHighlyAvailable(t, "a load balancer (amphora)", ""))
}

func TestLongControlPlaneBehindOVN(t *testing.T) {
	createHighlyAvailable(t, "a load balancer (ovn)", "", "--profile", "ovn").survivesEachNodeAndIsDeleted(t)
}

func TestLongControlPlaneBehindKeepalived(t *testing.T) {
	c := createHighlyAvailable(t, "keepalived moves between control-plane nodes, as this region has no Octavia", "", "--profile", "no-octavia")
	scenario[*cluster]{
		{"the address leaves a node whose API server is down", (*cluster).addressFollowsTheAPI},
		{"each node may fail, beginning with the one that holds the address", func(c *cluster, t *testing.T) {
			holder := c.addressHolder(t)
			for offset := range 3 {
				c.survives(t, (holder+offset)%3)
			}
		}},
		{"a second create changes only what has drifted", (*cluster).staysAsItIs},
		{"delete leaves the project as it was", (*cluster).deleteLeavesTheProjectAsItWas},
	}.play(t, c)
}

func (c *cluster) survivesEachNodeAndIsDeleted(t *testing.T) {
	for node := range 3 {
		c.survives(t, node)
	}
	c.deleteLeavesTheProjectAsItWas(t)
}

// A provider network is another project's, so no address can move on it.
func TestLongControlPlaneWithNoSharedAddress(t *testing.T) {
	l := startLab(t, "--profile", "provider-network,no-octavia")
	c := newCluster(t, l, "ha", 4, threeAndOne)
	c.create(t).is(t, 0, "each control-plane node's own address", "Cluster ha is ready.")
	c.openSSH(t)
	c.openKubectl(t)
	c.kcl(t, "kubeconfig").is(t, 0, "--context kcl-ha.node-1")
	c.survives(t, 0, "--context", "kcl-ha.node-1")
	c.deleteLeavesTheProjectAsItWas(t)
}

func TestLongSwarmBehindKeepalived(t *testing.T) {
	c := newCluster(t, startLab(t), "ha", 3, "engine: swarm\nworkers: []\ncontrolPlane: {count: 3}\napi: {endpoint: keepalived}")
	c.create(t).is(t, 0, "Cluster ha is ready.")
	c.openSSH(t)
	c.run(t, "", "scp", "-q", "-F", "ssh_config", c.server(0)+":/opt/kcl/bin/docker", ".").ok(t)
	s := &swarm{cluster: c}
	holder := s.docker(t, "info", "-f", "{{.Name}}").ok(t)
	if err := servers.Stop(t.Context(), c.compute, c.serverID(t, int(holder[len(holder)-1]-'0'))).Err; err != nil {
		t.Fatal(err)
	}
	eventually(t, time.Minute, func() string {
		r := c.run(t, "", "sh", "-c", `eval "$(./kcl docker-env)" && timeout 3 ./docker --config docker-config node inspect -f '{{.Description.Hostname}}' self`)
		if r.exit != 0 || strings.TrimSpace(r.stdout) == holder {
			return "another manager: " + r.String()
		}
		return ""
	})
	c.deleteLeavesTheProjectAsItWas(t)
}

// quietStreamLasts speaks HTTP/1.1, since HTTP/2 would fill the silence with pings.
func (c *cluster) quietStreamLasts(t *testing.T) {
	image := c.verifyImage(t)
	c.kubectl(t, "run", "quiet", "--image", image, "--restart", "Never",
		"--command", "--", "sh", "-c", "echo first; until [ -e /tmp/go ]; do sleep 1; done; echo second").ok(t)
	c.kubectl(t, "wait", "--for", "condition=Ready", "pod/quiet", "--timeout", "2m").ok(t)
	follower := c.command(t.Context(), "env", "DISABLE_HTTP2=1", "timeout", "3m", "./kubectl", "--kubeconfig", "kubeconfig", "--cache-dir", "kube-cache", "logs", "-f", "quiet")
	lines := bufio.NewScanner(must(follower.StdoutPipe()))
	if err := follower.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = follower.Wait() }) // Its lines are what counts.
	if !lines.Scan() || lines.Text() != "first" {
		t.Fatalf("the first line is %q", lines.Text())
	}
	time.Sleep(55 * time.Second)
	c.kubectl(t, "exec", "quiet", "--", "touch", "/tmp/go").ok(t)
	if !lines.Scan() || lines.Text() != "second" {
		t.Errorf("after the silence came %q", lines.Text())
	}
}

// addressHolder returns the node that answers at keepalived's virtual IP.
func (c *cluster) addressHolder(t *testing.T) int {
	t.Helper()
	name := c.run(t, "", "ssh", "-F", "ssh_config", c.name+"-control-plane", "hostname").ok(t)
	return int(name[len(name)-1] - '0')
}

func (c *cluster) addressFollowsTheAPI(t *testing.T) {
	node := c.addressHolder(t)
	c.ssh(t, node, "pkill -STOP -x kube-apiserver").ok(t)
	eventually(t, failoverLimit, c.apiAnswers(t))
	if c.addressHolder(t) == node {
		t.Errorf("node-%d still holds the address", node)
	}
	c.ssh(t, node, "pkill -CONT -x kube-apiserver").ok(t)
	eventually(t, time.Minute, func() string { return c.ssh(t, node, "curl -fsk -m 2 https://127.0.0.1:6443/readyz").prints("ok") })
}
