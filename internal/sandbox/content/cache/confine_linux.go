package cache

import (
	"os/exec"
	"runtime"
	"syscall"
)

// runConfined runs cmd so that cancelling it also stops its children, and so
// that it is told to stop if this process dies.
func runConfined(cmd *exec.Cmd, privateMounts bool) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if privateMounts {
		cmd.SysProcAttr.Unshareflags = syscall.CLONE_NEWNS
	}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }

	// Pdeathsig fires when the starting thread ends, so hold on to that thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return cmd.Run()
}
