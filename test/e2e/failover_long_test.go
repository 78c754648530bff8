//go:build linux && e2e && long

package e2e

import "testing"

func TestLongControlPlaneBehindOVN(t *testing.T) {
	c := createHighlyAvailable(t, "a load balancer (ovn)", "", "--profile", "ovn")
	c.anyOneMayDie(t)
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
