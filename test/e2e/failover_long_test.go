//go:build linux && e2e && long

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
)

func TestLongControlPlaneBehindAmphora(t *testing.T) {
	createHighlyAvailable(t, "a load balancer (amphora)", "").survivesEachNodeAndIsDeleted(t)
}

func TestLongControlPlaneBehindOVN(t *testing.T) {
	createHighlyAvailable(t, "a load balancer (ovn)", "", "--profile", "ovn").survivesEachNodeAndIsDeleted(t)
}

func TestLongControlPlaneBehindKeepalived(t *testing.T) {
	createHighlyAvailable(t, "keepalived", "", "--profile", "no-octavia").survivesEachNodeAndIsDeleted(t)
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
