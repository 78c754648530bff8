//go:build unix

package state

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/kcl/internal/spec"
)

const writerHome = "KCL_TEST_WRITER_HOME"

// TestWriter is the process that the tests below cut short. Each update is
// larger than the last, and is announced once it is saved.
func TestWriter(t *testing.T) {
	home := os.Getenv(writerHome)
	if home == "" {
		t.Skip("only the tests of crashes run this")
	}
	if limit, _ := strconv.ParseUint(os.Getenv("KCL_TEST_FILE_LIMIT"), 10, 64); limit > 0 {
		if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: limit, Max: limit}); err != nil {
			t.Fatal(err)
		}
	}
	store := Home(home).Draft(Cluster{ID: "1", Name: "demo", Spec: spec.Defaults(), Defaults: spec.Defaults()})
	err := store.Persist()
	for n := 1; err == nil; n++ {
		if err = store.Update(func(c *Cluster) { c.SubnetID = strings.Repeat("x", n*4096) }); err == nil {
			fmt.Println(n)
		}
	}
	fmt.Println(err)
}

// write runs the writer, and returns its last announcement, its error and what the disk holds.
func write(t *testing.T, killAfter time.Duration, env ...string) (announced int, complaint string, saved int) {
	home := t.TempDir()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestWriter$")
	cmd.Env = append(env, writerHome+"="+home)
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(out); lines.Scan(); {
		n, err := strconv.Atoi(lines.Text())
		if announced = max(announced, n); err != nil {
			complaint += lines.Text()
		}
		if n == 1 && killAfter > 0 {
			time.AfterFunc(killAfter, func() { _ = cmd.Process.Kill() })
		}
	}
	_ = cmd.Wait() // It may have been killed.
	stores, err := Home(home).List("demo")
	if err != nil || len(stores) != 1 || announced == 0 {
		t.Fatalf("after %d updates (%s), the state is %v: %v", announced, complaint, stores, err)
	}
	return announced, complaint, len(stores[0].Cluster().SubnetID) / 4096
}

func TestAKillDuringAWriteLosesNoSavedUpdate(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		if announced, _, saved := write(t, time.Duration(1+dice.IntN(30_000))*time.Microsecond); saved != announced && saved != announced+1 {
			t.Errorf("update %d was saved, and the disk has %d", announced, saved)
		}
	}
}

func TestAWriteThatRunsOutOfRoomKeepsTheOldState(t *testing.T) {
	announced, complaint, saved := write(t, 0, "KCL_TEST_FILE_LIMIT=50000")
	if saved != announced || !strings.Contains(complaint, "could not save") {
		t.Errorf("update %d was saved, the disk has %d, and the error is %q", announced, saved, complaint)
	}
}
