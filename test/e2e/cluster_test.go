//go:build linux && e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/config"
	"github.com/gophercloud/gophercloud/v2/openstack/config/clouds"
)

// cluster is one cluster in a lab, with independent ways to look at it.
type cluster struct {
	*lab
	name  string
	nodes int
	// before is the sandbox's inventory from before the cluster.
	before           string
	compute, network *gophercloud.ServiceClient
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newCluster(t testing.TB, l *lab, name string, nodes int, file string) *cluster {
	t.Helper()
	c := &cluster{lab: l, name: name, nodes: nodes, before: l.kcl(t, "sandbox", "resources").ok(t)}
	c.setFile(t, file)
	t.Cleanup(func() {
		if t.Failed() {
			c.logEvidence(t)
		}
	})
	auth, where, trusted, err := clouds.Parse(clouds.WithCloudName("sandbox"), clouds.WithLocations(l.path("sandbox/kcl-run/clouds.yaml")))
	if err != nil {
		t.Fatal(err)
	}
	provider := must(config.NewProviderClient(t.Context(), auth, config.WithTLSConfig(trusted)))
	c.compute, c.network = must(openstack.NewComputeV2(provider, where)), must(openstack.NewNetworkV2(provider, where))
	return c
}

// logEvidence prints what a failure may need to be understood, before the sandbox goes down. A command that fails only adds its error.
func (c *cluster) logEvidence(t testing.TB) {
	t.Log(c.kcl(t, "doctor", "--timeout", "1m"))
	t.Log(c.kcl(t, "logs", "--all", "--lines", "60", "--unit", "kubelet", "--unit", "docker", "--timeout", "1m"))
	// The nodes' numbers are not known here, and only a control-plane node has kubectl.
	t.Log(c.run(t, "", "sh", "-c", `./kcl ssh --config >last-ssh-config
		for server in $(sed -n 's/^Host \(.*-node-.*\)/\1/p' last-ssh-config); do
			ssh -F last-ssh-config -o BatchMode=yes -o ConnectTimeout=5 "$server" \
				"sudo sh -c 'hostname; tail -n 15 /var/log/pods/*/kube-proxy/*.log; kubectl --request-timeout 10s get pods -A -o wide'"
		done`))
}

func (c *cluster) setFile(t testing.TB, rest string) {
	t.Helper()
	c.write(t, "spec.yaml", "name: "+c.name+"\nimage: debian-12\nflavor: m1.medium\n"+rest)
}

func (c *cluster) create(t testing.TB, flags ...string) result {
	t.Helper()
	return c.kcl(t, append([]string{"create", "--yes", "-f", "spec.yaml"}, flags...)...)
}

// verifyImage is the image of verify's pods, which tests use for their own pods too.
func (c *cluster) verifyImage(t testing.TB) string {
	t.Helper()
	var file struct {
		Components struct{ Verify struct{ Image string } }
	}
	c.kcl(t, "validate", "-f", "spec.yaml", "-o", "json").decode(t, &file)
	return file.Components.Verify.Image
}

func (c *cluster) server(node int) string { return fmt.Sprintf("%s-node-%d", c.name, node) }

// serverID asks Nova. It is "" if there is no such server.
func (c *cluster) serverID(t testing.TB, node int) string {
	for _, s := range must(servers.ExtractServers(must(servers.List(c.compute, nil).AllPages(t.Context())))) {
		if s.Name == c.server(node) {
			return s.ID
		}
	}
	return ""
}

func (c *cluster) deleteServer(t testing.TB, node int) {
	t.Helper()
	if err := servers.Delete(t.Context(), c.compute, c.serverID(t, node)).Err; err != nil {
		t.Fatal(err)
	}
	eventually(t, time.Minute, func() string { return c.serverID(t, node) })
}

// openSSH makes the ssh binary work, with the host keys that kcl accepts now.
// The suite logs in very often, so it uses a key exchange that needs far less CPU than OpenSSH's default.
func (c *cluster) openSSH(t testing.TB) {
	t.Helper()
	c.write(t, "ssh_config", c.kcl(t, "ssh", "--config").ok(t)+"\nHost *\n  BatchMode yes\n  ConnectTimeout 5\n  ServerAliveInterval 5\n  KexAlgorithms curve25519-sha256\n")
}

// ssh runs a script as root on a node, with OpenSSH.
func (c *cluster) ssh(t testing.TB, node int, script string) result {
	t.Helper()
	r := c.run(t, script, "ssh", "-F", "ssh_config", c.server(node), "sudo sh -es")
	r.command += " <<< " + script
	return r
}

// openKubectl brings the control plane's kubectl here, to use from outside.
func (c *cluster) openKubectl(t testing.TB) {
	t.Helper()
	c.run(t, "", "scp", "-q", "-F", "ssh_config", c.server(0)+":/usr/local/bin/kubectl", ".").ok(t)
	c.write(t, "kubeconfig", c.kcl(t, "kubeconfig").ok(t))
}

func (c *cluster) kubectl(t testing.TB, args ...string) result {
	t.Helper()
	return c.run(t, "", c.path("kubectl"), append([]string{"--kubeconfig", "kubeconfig", "--cache-dir", "kube-cache"}, args...)...)
}

func (c *cluster) nodesAreReadyWithTheirServersIDs(t *testing.T) {
	var want []string
	for node := range c.nodes {
		want = append(want, fmt.Sprintf("%s True openstack:///%s", c.server(node), c.serverID(t, node)))
		c.ssh(t, node, "hostname; hostname -f").mustPrint(t, c.server(node)+"\n"+c.server(node))
	}
	c.kubectl(t, "get", "nodes", "-o",
		`jsonpath={range .items[*]}{.metadata.name} {.status.conditions[?(@.type=="Ready")].status} {.spec.providerID}{"\n"}{end}`,
	).mustPrint(t, strings.Join(want, "\n"))
}

// reboot returns when the node answers SSH in a new boot.
func (c *cluster) reboot(t *testing.T, node int) {
	t.Helper()
	const bootID = "cat /proc/sys/kernel/random/boot_id"
	old := c.ssh(t, node, bootID).ok(t)
	c.ssh(t, node, "systemd-run --quiet --on-active=1 --timer-property=AccuracySec=1ms systemctl reboot").ok(t)
	eventually(t, 3*time.Minute, func() string {
		if r := c.ssh(t, node, bootID); r.exit != 0 || r.prints(old) == "" {
			return "a new boot: " + r.String()
		}
		return ""
	})
	now := c.ssh(t, node, bootID).ok(t)
	eventually(t, 3*time.Minute, func() string {
		return c.kubectl(t, "get", "node", c.server(node), "-o",
			`jsonpath={.status.nodeInfo.bootID} {.status.conditions[?(@.type=="Ready")].status}`).prints(now + " True")
	})
}

func (c *cluster) deleteLeavesTheProjectAsItWas(t *testing.T) {
	c.kcl(t, "delete", c.name, "--yes").is(t, 0, "is deleted")
	c.kcl(t, "sandbox", "resources").mustPrint(t, c.before)
	c.kcl(t, "list", "-o", "json").mustPrint(t, "[]")
}
