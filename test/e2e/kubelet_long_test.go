//go:build linux && e2e && long

package e2e

import (
	"strings"
	"testing"
)

// A kubelet that has not reached the API since its start does not replace a static pod.
// The test causes that with a wrong port, which only the kubelet's next start corrects.
func TestLongAKubeletThatHasNotReachedTheAPIIsRestarted(t *testing.T) {
	c := createOperated(t, startLab(t), "workers: []\n")
	c.ssh(t, 0, `cd /etc/kubernetes; sed -i 's/:6443$/:6444/' kubelet.conf; systemctl restart kubelet
		timeout 60 sh -c 'until curl -fs -o /dev/null http://127.0.0.1:10248/healthz; do sleep 1; done'
		sed -i 's/:6444$/:6443/' kubelet.conf`).ok(t)
	c.setFile(t, "workers: []\napi: {extraArgs: {event-ttl: 2h}}\n")
	c.finishes(t, "apply -f spec.yaml").is(t, 0, "make the kubelet try the API server again")
	c.ssh(t, 0, "pgrep -ax kube-apiserver").is(t, 0, "--event-ttl=2h")
}

// Each shutdown leaves a failed pod of kube-proxy, and so doubles the back-off of its DaemonSet on that node.
func TestLongAWorkerReturnsFromRepeatedReboots(t *testing.T) {
	c := createOperated(t, startLab(t), oneWorker)
	for range 12 {
		if r := c.runUntil(t, "", "reboot node-1"); strings.Contains(r.ok(t)+r.stderr, "replace the pod kube-proxy-") {
			return
		}
	}
	t.Fatal("kcl never replaced the pod that the shutdown had stopped")
}
