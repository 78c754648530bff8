//go:build linux && e2e

package e2e

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"
	"time"
)

// These steps need a default Kubernetes cluster whose control plane includes node-0, with openSSH and openKubectl.

const (
	plantedSecret = "planted"
	plantedValue  = "a-value-that-etcd-must-not-show"
)

// plantedKey returns the name of the key with which etcd holds the planted Secret.
func (c *cluster) plantedKey(t *testing.T) string {
	t.Helper()
	stored := c.ssh(t, 0, asRoot+"etcd get --print-value-only /registry/secrets/default/"+plantedSecret).ok(t)
	rest, encrypted := strings.CutPrefix(stored, "k8s:enc:secretbox:v1:")
	if !encrypted || strings.Contains(stored, plantedValue) {
		t.Fatalf("etcd holds %q", stored)
	}
	key, _, _ := strings.Cut(rest, ":")
	return key
}

// inNewestSnapshot reports whether node-0's newest snapshot holds the text.
func (c *cluster) inNewestSnapshot(t *testing.T, text string) bool {
	t.Helper()
	count := c.ssh(t, 0, `gzip -dcf "$(ls /var/lib/kcl/snapshots/*.tar.gz | tail -n 1)" | grep -acF `+text+" || true").ok(t)
	return strings.TrimSpace(count) != "0"
}

func (c *cluster) plantSecret(t *testing.T) {
	c.kubectl(t, "create", "secret", "generic", plantedSecret, "--from-literal", "key="+plantedValue).ok(t)
}

// secretIsCiphertext plants a Secret, and leaves a snapshot that has it.
func (c *cluster) secretIsCiphertext(t *testing.T) {
	c.plantSecret(t)
	c.plantedSecretIsCiphertext(t)
}

// plantedSecretIsCiphertext also suits a Secret that was planted before encryption was turned on.
func (c *cluster) plantedSecretIsCiphertext(t *testing.T) {
	c.plantedSecretIsReadable(t)
	c.ssh(t, 0, "systemctl start kcl-snapshot").ok(t)
	if !c.inNewestSnapshot(t, "/registry/secrets/default/"+plantedSecret) || c.inNewestSnapshot(t, plantedValue) {
		t.Error("the snapshot lacks the Secret, or has its value in clear")
	}
}

// plantedSecretIsReadable follows secretIsCiphertext, and any restore of a later snapshot. It also demands the active key.
func (c *cluster) plantedSecretIsReadable(t *testing.T) {
	c.kubectl(t, "get", "secret", plantedSecret, "-o", "jsonpath={.data.key}").mustPrint(t, base64.StdEncoding.EncodeToString([]byte(plantedValue)))
	c.ssh(t, 0, `sed -n 's/^ *- name: //p' /etc/kubernetes/kcl-apiserver/encryption.yaml | head -n 1`).mustPrint(t, c.plantedKey(t))
}

// encryptionKeyIsRotated follows secretIsCiphertext. It restarts each API server twice.
func (c *cluster) encryptionKeyIsRotated(t *testing.T) {
	former := c.plantedKey(t)
	c.kcl(t, "rotate", "encryption-key", "--yes").is(t, 0, "rewrite Secrets", "defragment")
	c.plantedSecretIsReadable(t)
	if key := c.plantedKey(t); key == former || !c.inNewestSnapshot(t, key) || c.inNewestSnapshot(t, former) {
		t.Errorf("the key %s is still in use, or the newest snapshot has it in place of %s", former, key)
	}
	c.kcl(t, "rotate", "encryption-key", "--yes").is(t, 0, "pass --again")
}

func (c *cluster) auditLogHasRequestsAndNoBodies(t *testing.T) {
	const value = "a-value-that-the-log-must-not-show"
	c.kubectl(t, "create", "secret", "generic", "audited", "--from-literal", "key="+value).ok(t)
	c.kubectl(t, "create", "configmap", "audited", "--from-literal", "key="+value).ok(t)
	c.kubectl(t, "delete", "secret/audited", "configmap/audited").ok(t)
	eventually(t, time.Minute, func() string {
		r := c.kcl(t, "logs", "--all", "--audit", "--since", "5m", "-o", "json")
		if slices.ContainsFunc([]string{value, base64.StdEncoding.EncodeToString([]byte(value))}, func(body string) bool { return strings.Contains(r.ok(t), body) }) {
			t.Fatal("the audit log has an object's content")
		}
		for _, request := range []string{"kcl-admin create secrets audited in default", "kcl-admin create configmaps audited in default"} {
			if !strings.Contains(r.stdout, request) {
				return "the audit log to have: " + request
			}
		}
		return ""
	})
	if c.nodes > 1 {
		c.kcl(t, "logs", c.server(c.nodes-1), "--audit").is(t, 2, "is a worker")
	}
}

func (c *cluster) anonymousCallersReachOnlyHealth(t *testing.T) {
	c.ssh(t, 0, `for path in healthz livez readyz version api api/v1/namespaces/kube-public/configmaps/cluster-info; do
		curl -sk -m 10 -o /dev/null -w '%{http_code}\n' "https://127.0.0.1:6443/$path"; done`).mustPrint(t, "200\n200\n200\n401\n401\n401")
	if profile := c.kubectl(t, "get", "--raw", "/debug/pprof/cmdline"); !strings.Contains(profile.stderr, "NotFound") {
		t.Errorf("the API server serves profiles: %s", profile)
	}
}

func (c *cluster) privilegedPodGetsAWarning(t *testing.T) {
	const warning = `would violate PodSecurity "baseline:latest"`
	for namespace, warned := range map[string]bool{"default": true, "kube-system": false} {
		r := c.kubectl(t, "-n", namespace, "run", "privileged", "--image", "unused", "--privileged", "--dry-run=server")
		if r.ok(t); strings.Contains(r.stderr, warning) != warned {
			t.Errorf("in %s: %s", namespace, r)
		}
	}
}
