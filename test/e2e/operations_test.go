//go:build linux && e2e

package e2e

import (
	"strings"
	"testing"
)

// Both of these releases can be downloaded, so the upgrade costs a new machine no compilation.
const (
	upgradeFrom = "1.33.4"
	upgradeTo   = "1.34.3"
)

// TestOperations runs each operation that changes nodes once. The long suite interrupts them, and tries other topologies.
func TestOperations(t *testing.T) {
	c := createOperated(t, startDemoLab(t, "--kubernetes", upgradeFrom), "version: "+upgradeFrom+"\n"+oneWorker)
	c.openKubectl(t)
	c.kubectl(t, "create", "configmap", "kept").ok(t)
	scenario[*operated]{
		{"upgrade moves every node to the next minor release", (*operated).upgradesInPlace},
		{"scale adds a worker with the new version", (*operated).addsAWorker},
		{"replace moves the only control-plane node, with its data and address", (*operated).replacesTheControlPlane},
		{"repair replaces a worker whose server is gone", (*operated).repairsALostWorker},
		{"delete leaves the project as it was", (*operated).deleteLeavesTheProjectAsItWas},
	}.play(t, c)
}

// runsVersion demands that version of the API server and of every kubelet.
func (c *operated) runsVersion(t *testing.T, version string) {
	t.Helper()
	c.kubectl(t, "get", "--raw", "/version").is(t, 0, `"v`+version+`"`)
	for kubelet := range strings.FieldsSeq(c.kubectl(t, "get", "nodes", "-o", "jsonpath={..kubeletVersion}").ok(t)) {
		if kubelet != "v"+version {
			t.Errorf("a kubelet is %s, not v%s", kubelet, version)
		}
	}
}

func (c *operated) upgradesInPlace(t *testing.T) {
	c.runsVersion(t, upgradeFrom)
	servers := c.serverID(t, 0) + c.serverID(t, 1)
	c.finishes(t, "upgrade --version "+upgradeTo).is(t, 0, "dns: ok")
	c.consistsOf(t, []int{0}, 1)
	c.runsVersion(t, upgradeTo)
	c.kubectl(t, "-n", "kube-system", "get", "daemonset", "kube-proxy", "-o", "jsonpath={..image}").is(t, 0, ":v"+upgradeTo)
	if c.serverID(t, 0)+c.serverID(t, 1) != servers {
		t.Error("a node has another server")
	}
}

func (c *operated) addsAWorker(t *testing.T) {
	c.finishes(t, "scale default 2").is(t, 0, "pod-network: ok")
	c.consistsOf(t, []int{0}, 1, 2)
	c.runsVersion(t, upgradeTo)
}

func (c *operated) replacesTheControlPlane(t *testing.T) {
	address := c.kubectl(t, "config", "view", "-o", "jsonpath={..server}").ok(t)
	c.finishes(t, "replace node-0").is(t, 0, "pod-network: ok")
	c.consistsOf(t, []int{3}, 1, 2)
	c.kubectl(t, "config", "view", "-o", "jsonpath={..server}").mustPrint(t, address)
	c.kubectl(t, "get", "configmap", "kept").ok(t)
	// Both snapshots were taken on the disk that has now been deleted.
	c.kcl(t, "snapshots").is(t, 0, "before-upgrade-v"+upgradeFrom, "before-replace")
}

func (c *operated) repairsALostWorker(t *testing.T) {
	c.deleteServer(t, 1)
	c.finishes(t, "repair").is(t, 0, "pod-network: ok")
	c.consistsOf(t, []int{3}, 2, 4)
	c.kcl(t, "status", "--exit-code").ok(t)
}
