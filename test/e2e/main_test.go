//go:build linux && e2e

// Package e2e makes real clusters in the sandbox with the kcl binary, and checks
// them with kubectl, OpenSSH and the cloud's API rather than kcl's own word.
package e2e

import (
	"bytes"
	"context"
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/testkit/sealed"
)

func TestMain(m *testing.M) {
	if login := os.Getenv(proxyLogin); login != "" {
		log.Fatal(serveProxy(login))
	}
	os.Exit(sealed.Run(m))
}

const commandTimeout = 8 * time.Minute

// lab is a sandbox, and a directory outside the checkout that holds kcl and its state.
type lab struct {
	dir string
	env []string
}

// startLab starts a sandbox that serves the default Kubernetes, upstream containerd and the add-ons.
func startLab(t testing.TB, flags ...string) *lab {
	t.Helper()
	return startDemoLab(t, append([]string{"--full"}, flags...)...)
}

// startDemoLab starts a sandbox with what the demo has: a prebuilt older Kubernetes, and Debian's containerd.
func startDemoLab(t testing.TB, flags ...string) *lab {
	t.Helper()
	binary, err := os.ReadFile(os.Getenv("KCL_TEST_BINARY"))
	if err != nil {
		t.Fatalf("read $KCL_TEST_BINARY: %v; run this suite with `make test-e2e`", err)
	}
	// Servers' disks are overlays, which /tmp may not carry.
	dir, err := os.MkdirTemp("/var/tmp", "kcl-e2e-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	l := &lab{dir: dir, env: []string{"KCL_HOME=" + dir + "/state", "KCL_SANDBOX_HOME=" + dir + "/sandbox", "OS_CLOUD=sandbox"}}
	for _, name := range []string{"PATH", "HOME", "XDG_CACHE_HOME", "KCL_SANDBOX_CACHE"} {
		l.env = append(l.env, name+"="+os.Getenv(name))
	}
	l.write(t, "kcl", string(binary))

	t.Cleanup(func() { l.kcl(t, "sandbox", "down").ok(t) })
	var status struct{ CloudsFile string }
	l.kcl(t, append([]string{"sandbox", "up", "-o", "json"}, flags...)...).decode(t, &status)
	// A new cluster gets the default SSH key of its creator, so the tests have their own home directory.
	l.env = append(l.env, "OS_CLIENT_CONFIG_FILE="+status.CloudsFile, "HOME="+dir, "XDG_CACHE_HOME="+must(os.UserCacheDir()))
	return l
}

func (l *lab) path(name string) string { return filepath.Join(l.dir, name) }

func (l *lab) write(t testing.TB, name, content string) string {
	t.Helper()
	if err := os.WriteFile(l.path(name), []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
	return l.path(name)
}

func (l *lab) command(ctx context.Context, binary string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = l.dir, l.env, time.Second
	return cmd
}

func (l *lab) run(t testing.TB, stdin, binary string, args ...string) result {
	t.Helper()
	// Not t.Context, which has ended by the time clean-ups run.
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := l.command(ctx, binary, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); ctx.Err() != nil || err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return result{command: cmd.String(), exit: cmd.ProcessState.ExitCode(), stdout: stdout.String(), stderr: stderr.String()}
}

func (l *lab) kcl(t testing.TB, args ...string) result {
	t.Helper()
	return l.run(t, "", l.path("kcl"), args...)
}

// eventually retries until try returns "", which otherwise says what is awaited.
func eventually(t testing.TB, limit time.Duration, try func() string) {
	t.Helper()
	for deadline := time.Now().Add(limit); ; time.Sleep(500 * time.Millisecond) {
		awaited := try()
		if awaited == "" {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up after %s: %s", limit, awaited)
		}
	}
}

// scenario runs steps that share a cluster, and stops at the first that fails.
type scenario[T any] []struct {
	name string
	run  func(T, *testing.T)
}

func (s scenario[T]) play(t *testing.T, subject T) {
	for _, step := range s {
		if !t.Run(step.name, func(t *testing.T) { step.run(subject, t) }) {
			t.Fatalf("the steps after %q did not run", step.name)
		}
	}
}
