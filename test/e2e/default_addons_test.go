//go:build linux && e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// These steps need a default Kubernetes cluster with workers, openSSH and openKubectl. They leave it as it was.

const denyAllPolicy = `{"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "deny-all", "namespace": "closed"},
"spec": {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}}`

func (c *cluster) denyAllPolicyBlocksIngressAndEgress(t *testing.T) {
	image := c.verifyImage(t)
	namespaces := []string{"open", "closed"}
	for i, namespace := range namespaces {
		c.kubectl(t, "create", "namespace", namespace).ok(t)
		// The pod names its node, and its namespace's service account may not exist yet.
		overrides := fmt.Sprintf(`{"spec": {"nodeName": %q, "terminationGracePeriodSeconds": 0}}`, c.server(i))
		eventually(t, time.Minute, func() string {
			r := c.kubectl(t, "-n", namespace, "run", "web", "--image", image, "--overrides", overrides,
				"--command", "--", "sh", "-c", "echo ok >/tmp/index.html; exec httpd -f -p 8080 -h /tmp")
			if r.exit != 0 {
				return r.String()
			}
			return ""
		})
	}
	address := map[string]string{}
	for _, namespace := range namespaces {
		c.kubectl(t, "-n", namespace, "wait", "--for=condition=Ready", "--timeout=2m", "pod/web").ok(t)
		address[namespace] = strings.TrimSpace(c.kubectl(t, "-n", namespace, "get", "pod", "web", "-o", "jsonpath={.status.podIP}").ok(t))
	}
	// The script prints the result, so that a failed exec cannot pass for a blocked connection.
	bothWays := func(want string) {
		t.Helper()
		for from, to := range map[string]string{"open": "closed", "closed": "open"} {
			eventually(t, time.Minute, func() string {
				return c.kubectl(t, "-n", from, "exec", "web", "--", "sh", "-c", `timeout 2 wget -q -O - "http://$0:8080/" 2>/dev/null || echo blocked`, address[to]).prints(want)
			})
		}
	}
	bothWays("ok")
	policy := c.write(t, "deny-all.json", denyAllPolicy)
	c.kubectl(t, "apply", "-f", policy).ok(t)
	bothWays("blocked")
	c.kubectl(t, "delete", "-f", policy).ok(t)
	bothWays("ok")
	// This ends only while the metrics API answers.
	c.kubectl(t, "delete", "namespace", "open", "closed", "--timeout=3m").ok(t)
}

func (c *cluster) topAnswersForEveryNodeOverVerifiedTLS(t *testing.T) {
	nodes := strings.Fields(c.kubectl(t, "get", "nodes", "-o", "name").ok(t))
	eventually(t, 3*time.Minute, func() string {
		if r := c.kubectl(t, "top", "nodes", "--no-headers"); r.exit != 0 || strings.Count(r.stdout, "Mi") != len(nodes) {
			return "metrics of every node: " + r.String()
		}
		return ""
	})
	c.kubectl(t, "get", "apiservice", "v1beta1.metrics.k8s.io", "-o", "jsonpath={.spec.insecureSkipTLSVerify}").mustPrint(t, "")
	c.ssh(t, 0, "grep -c kubelet-certificate-authority= /etc/kubernetes/manifests/kube-apiserver.yaml").mustPrint(t, "1")
}

func (c *cluster) coreDNSIsSpreadAndHasAPDB(t *testing.T) {
	eventually(t, time.Minute, func() string {
		return c.kubectl(t, "-n", "kube-system", "get", "pdb", "kcl-coredns", "-o", "jsonpath={.status.currentHealthy} {.status.disruptionsAllowed}").prints("2 1")
	})
	nodes := strings.Fields(c.kubectl(t, "-n", "kube-system", "get", "pods", "-l", "k8s-app=kube-dns", "-o", "jsonpath={.items[*].spec.nodeName}").ok(t))
	if slices.Sort(nodes); len(slices.Compact(nodes)) < 2 {
		t.Errorf("all of CoreDNS runs on %v", nodes[0])
	}
}
