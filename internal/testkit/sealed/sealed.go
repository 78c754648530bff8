//go:build linux && (e2e || long || bench)

// Package sealed runs a test binary in a network namespace with no way out.
package sealed

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
)

const insideVariable = "KCL_TEST_SEALED"

// Inside reports whether this process is the sealed one, or its descendant.
func Inside() bool { return os.Getenv(insideVariable) != "" }

// Run runs the tests in a new network namespace, and returns their exit code.
func Run(m *testing.M) int {
	if Inside() {
		if err := raiseLoopback(); err != nil {
			fmt.Fprintln(os.Stderr, "bring up the loopback interface:", err)
			return 1
		}
		return m.Run()
	}
	runtime.LockOSThread() // The parent-death signal follows the thread.
	cmd := Again(os.Args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWNET
	if err := cmd.Run(); err != nil {
		if !errors.As(err, new(*exec.ExitError)) {
			fmt.Fprintf(os.Stderr, "make a network namespace for the tests: %v; they need root\n", err)
		}
		return 1
	}
	return 0
}

// Again prepares another run of this binary, which ends with its caller.
func Again(args ...string) *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", args...)
	cmd.Env = append(os.Environ(), insideVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func raiseLoopback() error {
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	return netlink.LinkSetUp(lo)
}
