//go:build !windows

package sandbox

import (
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

func TestEnvSurvivesTheShell(t *testing.T) {
	s := newSandbox(t)
	status, _ := up(t, s)
	exports, err := s.Env()
	check(t, err)
	got, err := exec.Command("sh", "-c", `eval "$1" && printenv OS_CLOUD && printenv OS_CLIENT_CONFIG_FILE`, "sh", exports).Output()
	check(t, err)
	if want := "sandbox\n" + status.CloudsFile + "\n"; string(got) != want {
		t.Errorf("the shell got %q, want %q", got, want)
	}
}

func TestDaemonEndsCleanlyOnASignal(t *testing.T) {
	s := newSandbox(t)
	status, _ := up(t, s)
	check(t, syscall.Kill(status.PID, syscall.SIGTERM))
	check(t, s.runDir().awaitEnd(t.Context(), stopTimeout))
	wantState(t, s, Stopped)
	if len(s.Projects()) == 0 {
		t.Error("nothing tells which clusters went with it")
	}
	if check(t, s.Down(t.Context(), io.Discard)); len(s.Projects()) > 0 {
		t.Error("down has left the projects")
	}
}

func TestDaemonEndsWithItsDirectory(t *testing.T) {
	s := newSandbox(t)
	status, _ := up(t, s)
	check(t, os.RemoveAll(s.Home))
	check(t, await(t.Context(), "the daemon to end", stopTimeout, func() (bool, error) {
		return syscall.Kill(status.PID, 0) != nil, nil
	}))
}
