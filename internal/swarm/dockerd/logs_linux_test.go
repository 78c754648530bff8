package dockerd

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestLogsRotateUnlessDaemonJSONConfiguresThem(t *testing.T) {
	const limited = "--tlsverify --log-opt=max-size=10m --log-opt=max-file=5"
	for daemonJSON, want := range map[string]string{
		"": limited, `{"log-level": "warn"}`: limited, `{"log-driver": "journald"}`: "--tlsverify", `{"log-opts": {"max-size": "1g"}}`: "--tlsverify",
	} {
		path := filepath.Join(t.TempDir(), "daemon.json")
		if daemonJSON != "" {
			if err := os.WriteFile(path, []byte(daemonJSON), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		cmd := exec.CommandContext(t.Context(), "/bin/sh", "-c", rotateLogsScript, "rotate", path, "env")
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "KCL_DOCKER_OPTIONS=--tlsverify"}
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "KCL_DOCKER_OPTIONS="+want+"\n") {
			t.Errorf("with %q: %v: %s", daemonJSON, err, out)
		}
	}
}
