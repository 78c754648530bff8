//go:build linux && e2e && bench

package e2e

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/testkit/figures"
)

//go:embed testdata/upgrade-worker.sh
var upgradeWorkerScript string

const (
	upgradeRounds          = 3
	oldVersion, newVersion = "1.33.4", "1.34.3"
)

// BenchmarkUpgrade measures how long an upgrade in place keeps each worker out of service, with kcl and with kubeadm's documented procedure.
func BenchmarkUpgrade(b *testing.B) {
	l, t := startLab(b, "--kubernetes", oldVersion, "--kubernetes", newVersion), figures.Set{}
	for range upgradeRounds {
		c := createOperated(b, l, "version: "+oldVersion+"\n")
		c.openKubectl(b)
		t.Add("worker-download-MB", c.downloadSize(b, 1, "*"))
		t.Add("etcd-archive-MB", c.downloadSize(b, 0, "etcd"))
		c.applyObjects(b, c.guarded("idle", "trap exit TERM; sleep 86400 & wait", ""))
		c.awaitPods(b)
		for _, seconds := range c.outOfService(b, func() { c.upgradeByKcl(b, t) }) {
			t.Add("kcl-out-s", seconds)
		}
		for worker := 1; worker <= 2; worker++ {
			c.onWorker(b, worker, "kubelet", oldVersion)
			c.kubectl(b, "wait", "node/"+c.server(worker), "--for", "jsonpath={.status.nodeInfo.kubeletVersion}=v"+oldVersion).ok(b)
		}
		c.awaitPods(b)
		for _, seconds := range c.outOfService(b, func() { c.upgradeByScript(b) }) {
			t.Add("script-out-s", seconds)
		}
		c.kcl(b, "delete", c.name, "--yes").ok(b)
	}
	t.Report(b)
	t.Ratio(b, "kcl-out-s", "script-out-s")
}

// downloadSize adds up the sizes of those of a node's components whose names match a pattern.
func (c *operated) downloadSize(b *testing.B, node int, pattern string) (megabytes float64) {
	const script = `for env in /etc/kcl/components/%s.env; do (. "$env"; curl -fsS -o /dev/null -w '%%{size_download}\n' "$KCL_URL"); done`
	for size := range strings.FieldsSeq(c.ssh(b, node, fmt.Sprintf(script, pattern)).ok(b)) {
		megabytes += must(strconv.ParseFloat(size, 64)) / 1e6
	}
	return megabytes
}

func (c *operated) awaitPods(b *testing.B) {
	c.kubectl(b, "rollout", "status", "deployment/idle", "--timeout", "3m").ok(b)
	c.kubectl(b, "-n", "kube-system", "rollout", "status", "deployment", "--timeout", "3m").ok(b)
}

func (c *operated) upgradeByKcl(b *testing.B, t figures.Set) {
	began := time.Now()
	r := c.kcl(b, "upgrade", "--version", newVersion, "--yes")
	r.ok(b)
	t.Add("kcl-whole-s", time.Since(began).Seconds())
	if testing.Verbose() {
		b.Log(r.stderr)
	}
}

func (c *operated) upgradeByScript(b *testing.B) {
	for worker := 1; worker <= 2; worker++ {
		c.onWorker(b, worker, "kubeadm", newVersion)
		c.kubectl(b, "drain", c.server(worker), "--ignore-daemonsets", "--delete-emptydir-data").ok(b)
		c.onWorker(b, worker, "kubelet", newVersion)
		c.kubectl(b, "uncordon", c.server(worker)).ok(b)
		c.kubectl(b, "wait", "node/"+c.server(worker), "--for", "jsonpath={.status.nodeInfo.kubeletVersion}=v"+newVersion).ok(b)
		c.kubectl(b, "wait", "node/"+c.server(worker), "--for", "condition=Ready").ok(b)
	}
}

// onWorker runs one half of the script, with the mirror that the node's kubelet came from.
func (c *operated) onWorker(b *testing.B, worker int, binary, version string) {
	arguments := fmt.Sprintf(`. /etc/kcl/components/kubelet.env; set -- %s "$(dirname "$KCL_URL" | sed "s/$KCL_VERSION/%s/")"`, binary, version)
	c.ssh(b, worker, arguments+"\n"+upgradeWorkerScript).ok(b)
}

// outOfService returns, for each worker, the seconds from its cordon until it is uncordoned and Ready with the new kubelet.
func (c *operated) outOfService(b *testing.B, upgrade func()) (seconds []float64) {
	config := must(clientcmd.BuildConfigFromFlags("", c.path("kubeconfig")))
	ctx, stop := context.WithCancel(b.Context())
	cordoned, back := map[string]time.Time{}, map[string]time.Time{}
	var watching sync.WaitGroup
	watching.Go(func() {
		// The watch ends when the API server restarts, which is before any worker is drained.
		for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			client := must(rest.HTTPClientFor(config))
			watch, err := must(corev1client.NewForConfigAndClient(config, client)).Nodes().Watch(ctx, metav1.ListOptions{LabelSelector: "!node-role.kubernetes.io/control-plane"})
			if err != nil {
				continue
			}
			for event := range watch.ResultChan() {
				switch n, isNode := event.Object.(*corev1.Node); {
				case !isNode:
				case n.Spec.Unschedulable && cordoned[n.Name].IsZero():
					cordoned[n.Name] = time.Now()
				case !cordoned[n.Name].IsZero() && back[n.Name].IsZero() && isBack(n):
					back[n.Name] = time.Now()
				}
			}
			utilnet.CloseIdleConnectionsFor(client.Transport)
		}
	})
	upgrade()
	time.Sleep(time.Second)
	stop()
	if watching.Wait(); len(back) != 2 {
		b.Fatalf("the workers were cordoned at %v, and back at %v", cordoned, back)
	}
	for name, at := range back {
		seconds = append(seconds, at.Sub(cordoned[name]).Seconds())
	}
	return seconds
}

func isBack(n *corev1.Node) bool {
	status := kubeapi.StatusOf(n)
	return !n.Spec.Unschedulable && status.Ready && maintenance.IsRelease(status.Version, newVersion)
}
