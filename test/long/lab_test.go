//go:build linux && long

package long

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// lab is a directory outside the checkout that holds kcl, its state and the guests' disks.
type lab struct {
	supplies
	dir string
	env []string
}

func newLab(t *testing.T) *lab {
	t.Helper()
	binary, err := os.ReadFile(os.Getenv("KCL_TEST_BINARY"))
	if err != nil {
		t.Fatalf("read $KCL_TEST_BINARY: %v; run this suite with `make test-long`", err)
	}
	l := &lab{}
	l.supplies, err = gather(t.Context())
	check(t, err)
	// /tmp may be held in memory.
	l.dir, err = os.MkdirTemp("/var/tmp", "kcl-long-")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(l.dir)) })
	l.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + l.dir, "KCL_HOME=" + l.path("state"),
		"OS_CLOUD=sandbox", "OS_CLIENT_CONFIG_FILE=" + l.path("clouds.yaml"),
	}
	check(t, os.WriteFile(l.path("kcl"), binary, 0o700))
	return l
}

func (l *lab) path(name string) string { return filepath.Join(l.dir, name) }

func (l *lab) write(t *testing.T, name, content string) {
	t.Helper()
	check(t, os.WriteFile(l.path(name), []byte(content), 0o600))
}

// try runs a binary, and returns its standard output. Its standard error goes to progress.
func (l *lab) try(progress io.Writer, command ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = l.dir, l.env, progress, time.Second
	output, err := cmd.Output()
	return string(bytes.TrimSpace(output)), err
}

// run demands success.
func (l *lab) run(t *testing.T, command ...string) string {
	t.Helper()
	output, err := l.try(t.Output(), command...)
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(command, " "), err, output)
	}
	return output
}

// holdOnFailure keeps a failed test's guest running if KCL_TEST_HOLD is set, since a boot takes minutes.
func (l *lab) holdOnFailure(t *testing.T) {
	t.Helper()
	t.Cleanup(func() {
		if !t.Failed() || os.Getenv("KCL_TEST_HOLD") == "" {
			return
		}
		l.write(t, "hold", "")
		t.Logf("To look around: cd %s && nsenter --net -t %d env %s bash\nTo end the test: rm %s",
			l.dir, os.Getpid(), strings.Join(l.env[1:], " "), l.path("hold"))
		eventually(t, func() string {
			if _, err := os.Stat(l.path("hold")); err == nil {
				return "the removal of " + l.path("hold")
			}
			return ""
		})
	})
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
