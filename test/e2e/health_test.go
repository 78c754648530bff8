//go:build linux && e2e

package e2e

import (
	"encoding/json"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/doctor"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/status"
)

// These steps need a healthy Kubernetes cluster whose control plane is node-0 alone, and openSSH. They leave it healthy.

// hasCauses waits until status names exactly these root causes, and then demands the same findings of the doctor.
func (c *cluster) hasCauses(t *testing.T, names ...string) {
	t.Helper()
	eventually(t, time.Minute, func() string {
		var status status.Status
		r := c.kcl(t, "status", "--exit-code", "-o", "json")
		if err := json.Unmarshal([]byte(r.stdout), &status); err != nil {
			t.Fatalf("%v in %s", err, r)
		}
		var causes []string
		for _, cause := range status.Conditions.Causes() {
			causes = append(causes, cause.Name)
		}
		if !slices.Equal(causes, names) || status.Healthy != (len(names) == 0) || r.exit != min(len(names), 1) {
			return "other causes: " + r.String()
		}
		return ""
	})
	findings(t, c.kcl(t, "doctor", "-o", "json"), names...)
}

func (c *cluster) verifyTestsAgainAndCleansUp(t *testing.T) {
	c.kcl(t, "verify").is(t, 0, "start a test pod on each node", "service: ok", "dns: ok", "passed the test")
	c.ssh(t, 0, "kubectl get all -A -o name -l app.kubernetes.io/name=kcl-verify").mustPrint(t, "")
}

// fullEtcdIsFoundAndRepaired fills a quota of 32 MiB with old revisions of one key.
func (c *cluster) fullEtcdIsFoundAndRepaired(t *testing.T) {
	const dropIn, restart = "/etc/systemd/system/etcd.service.d/small.conf", "systemctl daemon-reload; systemctl restart etcd\n"
	c.ssh(t, 0, "mkdir -p $(dirname "+dropIn+"); printf '[Service]\\nEnvironment=ETCD_QUOTA_BACKEND_BYTES=33554432\\n' >"+dropIn+"\n"+restart+asRoot+
		"for i in $(seq 100); do head -c 1000000 /dev/urandom | etcd put /filler >/dev/null; done").is(t, 1, "database space exceeded")
	c.hasCauses(t, "etcd-space")
	c.kcl(t, "status").is(t, 0, "not healthy", "NOSPACE", "of its quota of 32 MiB", "kcl repair")
	c.kcl(t, "repair", "--dry-run").is(t, 0, "compact it, and defragment")
	c.kcl(t, "repair", "--yes").is(t, 0, "defragment its etcd member", "clear etcd's NOSPACE alarm", "dns: ok")
	c.kcl(t, "status", "--exit-code").ok(t)

	c.ssh(t, 0, asRoot+"etcd del /filler; rm "+dropIn+"\n"+restart).ok(t)
	c.hasCauses(t)
}

func (c *cluster) missingComponentsAreFoundAndRepaired(t *testing.T) {
	c.ssh(t, 0, `kubectl -n kube-system scale deployment coredns --replicas 0
kubectl -n kube-system delete daemonset kube-proxy
rm /etc/kubernetes/manifests/kube-scheduler.yaml`).ok(t)
	c.hasCauses(t, "kube-scheduler/node-0", "kube-proxy", "coredns")
	c.kcl(t, "status").is(t, 0, "not healthy", "kube-scheduler on node-0", "CoreDNS is scaled to 0", "DaemonSet kube-proxy is missing")
	c.kcl(t, "verify").is(t, 1, "the test was not started", "kube-scheduler on node-0", "CoreDNS is scaled to 0")
	c.kcl(t, "repair", "--yes").is(t, 0, "scale CoreDNS from 0", "dns: ok")
	c.kcl(t, "status", "--exit-code").ok(t)
	c.kcl(t, "repair", "--dry-run").is(t, 0, "Nothing to change")
}

// findings demands that exactly these checks are findings, and returns them.
func findings(t *testing.T, r result, checks ...string) (found []doctor.Result) {
	t.Helper()
	var report doctor.Report
	if err := json.Unmarshal([]byte(r.stdout), &report); err != nil {
		t.Fatalf("%v in %s", err, r)
	}
	found = slices.DeleteFunc(report.Checks, func(c doctor.Result) bool { return c.Outcome != doctor.Finding })
	if !slices.EqualFunc(found, checks, func(c doctor.Result, name string) bool { return c.Check == name && c.Fix != "" }) || r.exit != min(len(checks), 1) {
		t.Fatalf("want the findings %q from %s", checks, r)
	}
	return found
}

func (c *cluster) getenv(name string) string {
	for _, pair := range c.env {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

// open opens the cluster in the test's own process.
func (c *cluster) open(t *testing.T) *existing.Cluster {
	opened := must(existing.Open(session.Env{Home: state.Home(c.path("state")), Getenv: c.getenv, Log: slog.New(slog.DiscardHandler)}, c.name))
	t.Cleanup(func() { opened.Close() })
	return opened
}
