//go:build linux && bench

// Package bench measures the kcl binary where no node has to boot.
package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/testkit/sealed"
)

func TestMain(m *testing.M) { os.Exit(sealed.Run(m)) }

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// desk is a directory in which kcl runs.
type desk string

func (d desk) write(b *testing.B, name, content string) {
	check(b, os.WriteFile(filepath.Join(string(d), name), []byte(content), 0o600))
}

// cost is what a command took.
type cost struct{ seconds, cpuSeconds, megabytes float64 }

func (d desk) kcl(b *testing.B, args ...string) cost {
	b.Helper()
	cmd := exec.CommandContext(b.Context(), os.Getenv("KCL_TEST_BINARY"), args...)
	cmd.Dir, cmd.Env = string(d), []string{"HOME=" + string(d), "OS_CLOUD=sandbox"}
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	began := time.Now()
	check(b, cmd.Start())
	ended, peak := make(chan struct{}), make(chan float64)
	go func() { peak <- peakMemory(cmd.Process.Pid, ended) }()
	err := cmd.Wait()
	took := time.Since(began)
	close(ended)
	spent := cost{took.Seconds(), (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), <-peak}
	if err != nil {
		b.Fatalf("%s: %v\n%s", cmd, err, output.Bytes()[max(output.Len()-2000, 0):])
	}
	return spent
}

// peakMemory asks while the process runs, since the figure at its exit would cover this process too.
func peakMemory(pid int, ended <-chan struct{}) (megabytes float64) {
	for {
		select {
		case <-ended:
			return megabytes
		case <-time.After(50 * time.Millisecond):
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		var kilobytes float64
		if _, err := fmt.Sscan(rest, &kilobytes); err == nil {
			megabytes = kilobytes * 1024 / 1e6
		}
	}
}
