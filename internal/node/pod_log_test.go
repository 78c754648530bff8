package node

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestAStaticPodsLogIsFollowedAcrossARestart(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("nodes run Linux")
	}
	root := t.TempDir()
	dir := filepath.Join(root, "kube-system_kube-apiserver-demo-node-0_uid", "kube-apiserver")
	write := func(name, text string, age time.Duration) {
		path := filepath.Join(dir, name)
		_ = os.MkdirAll(dir, 0o700) // Opening the file reports a failure.
		file, err := os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		if _, err := file.WriteString(text); err != nil || os.Chtimes(path, time.Time{}, time.Now().Add(-age)) != nil {
			t.Fatal("cannot write", path)
		}
	}
	write("0.log", "a\nb\n", time.Hour)
	write("1.log", "c\n", time.Minute)
	cmd := exec.Command("timeout", "60", "sh", "-c", strings.ReplaceAll(podLogScript, "/var/log/pods", root), "pod-log", "kube-apiserver", "2", "follow")
	out, err := cmd.StdoutPipe()
	if err != nil || cmd.Start() != nil {
		t.Fatal("cannot start the script")
	}
	defer func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // It may have timed out.
		_ = cmd.Wait()
	}()
	lines := bufio.NewScanner(out)
	expect := func(want ...string) {
		for _, line := range want {
			if lines.Scan(); lines.Text() != line {
				t.Fatalf("got %q, want %q", lines.Text(), line)
			}
		}
	}
	expect("b", "c")
	write("1.log", "d\n", time.Minute)
	expect("d")
	write("2.log", "e\n", 0)
	expect("e")
}
