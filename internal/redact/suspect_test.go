package redact

import (
	"strings"
	"testing"
)

func TestDisplayRemovesCredentialsFromConfigurationFiles(t *testing.T) {
	for _, text := range []string{
		"password: hush hush\nkeep", "DB_PASS=hush\nkeep", "keep\nmachine a.test login me password hush", "requirepass_x keep\nrequire-password hush",
		"keep:\n  secret: |\n    hush\n\n    hush\n  b: c", "env:\n- name: DB_PASSWORD\n  value: hush\n- name: A\n  value: keep",
		`{"name": "API_KEY", "value": "hush"}` + "\nkeep", "keep = \"https://me:hush@a.test\"", "hush4f9d0c1b7e2a8d6c5b3a,admin,keep",
		"[host.header]\n  authorization = \"Token hush\"\nkeep", `{"auths": {"keep": {"auth": "hush"}}}`, "requirepass hush\nkeep",
	} {
		if got := New().Display(text); strings.Contains(got, "hush") || !strings.Contains(got, "keep") {
			t.Errorf("%q gives %q", text, got)
		}
	}
}

func TestDisplayKeepsOrdinaryConfiguration(t *testing.T) {
	for _, text := range []string{
		"rules:\n- level: Metadata\n  resources:\n  - resources: [secrets, tokenreviews]\n", "PasswordAuthentication no\n", "secretName: tls\n", "secret:\n  secretName: tls\n",
		"image: a.test/b@sha256:" + strings.Repeat("0a", 32), "net.ipv4.ip_forward = 1\n", "kind: ValidatingAdmissionPolicyBinding\n", "key: node-role\n",
	} {
		if got := New().Display(text); got != text {
			t.Errorf("%q gives %q", text, got)
		}
	}
}

func TestCommandsThatMayHoldACredential(t *testing.T) {
	for text, want := range map[string]bool{
		"docker login -u me -p x": true, "curl -u me:x https://a.test": true, "mysql -uroot -px": true, "tailscale up --authkey x": true,
		"echo root:x | chpasswd": true, "register 4f9d0c1b7e2a8d6c5b3a11": true, "echo known-value": true, "kind: Secret": true,
		"apt-get install -y nfs-common": false, "mkdir -p /srv && sysctl --system": false, "apiVersion: rbac.authorization.k8s.io/v1": false, "": false,
	} {
		if got := New("known-value").MayHoldCredential(text); got != want {
			t.Errorf("%q gives %t", text, got)
		}
	}
}
