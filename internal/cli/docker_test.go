//go:build unix

package cli

import (
	"crypto/tls"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/kcl/internal/ops/access"
	"example.com/kcl/internal/sandbox/api"
)

func TestDockerEnvWorksWithTheCloudDownAndFromAnyDirectory(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.env["KCL_HOME"] = filepath.Join(t.TempDir(), `it's $(a) "home"`)
	w.create(minimal+"\nengine: swarm\n").is(t, 0)
	w.kcl("status").is(t, 0, "SWARM", "tcp://203.0.113.")
	w.server.Close()

	out, err := exec.Command("sh", "-c", `eval "$0"; printenv DOCKER_CERT_PATH`, w.kcl("docker-env").is(t, 0, ":2376'").stdout).Output()
	w.check(err)
	dir := strings.TrimSpace(string(out))
	first, err := tls.LoadX509KeyPair(filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem"))
	w.check(err)
	if info, err := os.Stat(filepath.Join(dir, "key.pem")); err != nil || info.Mode() != 0o600 {
		t.Errorf("the key's file is %v, %v", info, err)
	}
	w.kcl("docker-env", "-o", "json").is(t, 0, `"DOCKER_TLS_VERIFY"`)
	second, err := tls.LoadX509KeyPair(filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem"))
	if err != nil || !second.Leaf.Equal(first.Leaf) {
		t.Errorf("a good certificate was replaced: %v", err)
	}
	w.kcl("kubeconfig").is(t, 2, "kcl docker-env -c demo")
}

func TestDockerEnvWithoutASwarm(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.kcl("docker-env", "--unset").is(t, 0, "unset DOCKER_HOST\n")
	w.kcl("docker-env", "--shell", "fsh").is(t, 2, `Did you mean "fish"?`)
	w.create(minimal, "--until", "trust").is(t, 0)
	w.kcl("docker-env").is(t, 2, "kcl kubeconfig -c demo")
}

func TestDockerEnvTellsOfABastion(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal+"\nengine: swarm\naccess: {bastion: {host: 127.0.0.1, user: me}}\n").is(t, 0)
	if r := w.kcl("docker-env").is(t, 0, "-L 2376:127.0.0.1:2376 demo-node-0"); strings.Contains(r.stdout, "bastion") {
		t.Errorf("the note would be evaluated: %s", r)
	}
}

func TestDockerEnvQuotesForEachShell(t *testing.T) {
	for shell, want := range map[string]string{
		"fish":       `set -gx DOCKER_CERT_PATH 'C:\\it\'s ’$x';`,
		"powershell": `$Env:DOCKER_CERT_PATH = 'C:\it''s ’’$x'`,
	} {
		if got := dialects()[shell].script(access.DockerEnv{CertPath: `C:\it's ’$x`}); !strings.Contains(got, want) {
			t.Errorf("%s: %s", shell, got)
		}
	}
}
