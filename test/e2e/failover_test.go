//go:build linux && e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
)

const (
	threeAndOne = "workers: [{name: default, count: 1}]\naccess: {allowedCIDRs: [203.0.113.1/32]}\ncontrolPlane:\n  count: 3\n"
	// failoverLimit is what the manual promises.
	failoverLimit = 30 * time.Second
	worker        = 3

	audited = `  files:
    - {path: /etc/audit.yaml, content: "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata, users: [kcl-admin]}]"}
api:
  extraSANs: [api.example.org]
  extraArgs: {audit-policy-file: /etc/audit.yaml, audit-log-path: /var/log/kubernetes/audit.log}
`
)

// This test cuts the power of the node whose loss matters most. The long suite cuts that of each node, behind each kind of endpoint.
func TestControlPlaneBehindOctavia(t *testing.T) {
	c := createHighlyAvailable(t, "a load balancer (amphora)", audited)
	scenario[*cluster]{
		{"the API server has the file's names and arguments", (*cluster).apiIsAudited},
		{"the first node may fail", func(c *cluster, t *testing.T) { c.survives(t, 0) }},
		{"a second create changes only what has drifted", (*cluster).staysAsItIs},
		{"delete leaves the project as it was", (*cluster).deleteLeavesTheProjectAsItWas},
	}.play(t, c)
}

func createHighlyAvailable(t *testing.T, planned, file string, flags ...string) *cluster {
	t.Helper()
	c := newCluster(t, startLab(t, flags...), "ha", 4, threeAndOne+file)
	c.create(t).is(t, 0, planned, "on 3 hosts", "pod-network: ok", "Cluster ha is ready.")
	c.openSSH(t)
	c.openKubectl(t)
	c.nodesAreReadyWithTheirServersIDs(t)
	c.kubectl(t, "get", "nodes", "-l", "node-role.kubernetes.io/control-plane", "-o", "name").mustPrint(t, "node/ha-node-0\nnode/ha-node-1\nnode/ha-node-2")
	return c
}

func (c *cluster) apiIsAudited(t *testing.T) {
	for node := range 3 {
		c.kubectl(t, "--tls-server-name", "api.example.org", "get", "--raw", "/readyz").mustPrint(t, "ok")
		c.ssh(t, node, "test -e /var/log/kubernetes/audit.log").ok(t)
	}
	c.kubectl(t, "--tls-server-name", "other.example.org", "get", "--raw", "/readyz").is(t, 1, "certificate")
	eventually(t, failoverLimit, func() string {
		c.kubectl(t, "get", "namespace", "default").ok(t)
		return c.ssh(t, 0, `grep -om1 '"username":"kcl-admin"' /var/log/kubernetes/audit.log`).prints(`"username":"kcl-admin"`)
	})
}

func (c *cluster) apiAnswers(t *testing.T, flags ...string) func() string {
	return func() string {
		return c.kubectl(t, append(flags, "--request-timeout", "2s", "get", "--raw", "/readyz")...).prints("ok")
	}
}

// survives cuts a control-plane node's power, and gives it back. The flags are kubectl's meanwhile.
func (c *cluster) survives(t *testing.T, dead int, flags ...string) {
	t.Helper()
	const readySince = `jsonpath={.status.conditions[?(@.type=="Ready")]['status','lastTransitionTime']}`
	before := c.kubectl(t, "get", "node", c.server(worker), "-o", readySince).ok(t)
	id := c.serverID(t, dead)
	if err := servers.Stop(t.Context(), c.compute, id).Err; err != nil {
		t.Fatal(err)
	}
	eventually(t, time.Minute, func() string {
		return strings.TrimPrefix(must(servers.Get(t.Context(), c.compute, id).Extract()).Status, "SHUTOFF")
	})
	died := time.Now()

	// Several answers in a row, since a load balancer may pick a living node by chance.
	inARow := 0
	eventually(t, failoverLimit, func() string {
		if problem := c.apiAnswers(t, flags...)(); problem != "" {
			inARow = 0
			return problem
		}
		inARow++
		return strings.TrimPrefix(fmt.Sprint(inARow, " answers in a row"), "4 answers in a row")
	})
	t.Logf("With node-%d dead, the API had answered four times after %s.", dead, time.Since(died).Round(time.Second))
	for _, alive := range []int{(dead + 1) % 3, worker} {
		c.kcl(t, "logs", fmt.Sprint("node-", alive), "-u", "flanneld", "-n", "1").is(t, 0, "flanneld")
	}
	// A node is marked NotReady 50 seconds after it last renewed its lease, which it does every 10.
	eventually(t, 40*time.Second-time.Since(died), func() string {
		r := c.kubectl(t, append(flags, "--request-timeout", "2s", "-n", "kube-node-lease", "get", "lease", c.server(worker), "-o", "jsonpath={.spec.renewTime}")...)
		if renewed, err := time.Parse(time.RFC3339, r.stdout); err != nil || !renewed.After(died) {
			return "the worker to renew its lease: " + r.String()
		}
		return ""
	})
	if dead == 0 {
		c.kcl(t, "status").is(t, 0, "not healthy", "SHUTOFF", "Ready")
		c.kcl(t, "doctor").is(t, 1, "server ha-node-0 is stopped", "1 finding")
	}

	if err := servers.Start(t.Context(), c.compute, id).Err; err != nil {
		t.Fatal(err)
	}
	c.rejoins(t, dead)
	c.kubectl(t, "get", "node", c.server(worker), "-o", readySince).mustPrint(t, before)
}

func (c *cluster) rejoins(t *testing.T, node int) {
	t.Helper()
	var boot string
	eventually(t, 3*time.Minute, func() string {
		r := c.ssh(t, node, "curl -fsk -m 2 -o /dev/null https://127.0.0.1:6443/readyz; cat /proc/sys/kernel/random/boot_id")
		if boot = strings.TrimSpace(r.stdout); r.exit != 0 {
			return "its API server and etcd member: " + r.String()
		}
		return c.kubectl(t, "get", "node", c.server(node), "-o",
			`jsonpath={.status.nodeInfo.bootID} {.status.conditions[?(@.type=="Ready")].status}`).prints(boot + " True")
	})
}

func (c *cluster) staysAsItIs(t *testing.T) {
	if changes := c.create(t, "-o", "json").changes(t); len(changes) > 0 {
		t.Errorf("it made the changes %q", changes)
	}
	c.kcl(t, "doctor").ok(t)

	// An address that was left on one node works, and is no longer highly available.
	ip := must(floatingips.ExtractFloatingIPs(must(floatingips.List(c.network, nil).AllPages(t.Context()))))[0]
	port := must(ports.ExtractPorts(must(ports.List(c.network, ports.ListOpts{Name: c.server(0)}).AllPages(t.Context()))))[0]
	must(floatingips.Update(t.Context(), c.network, ip.ID, floatingips.UpdateOpts{PortID: &port.ID}).Extract())
	c.kcl(t, "doctor").is(t, 1, "need to move floating IP")
	c.create(t).is(t, 0, "move floating IP")
}
