//go:build !windows

package sandbox

import "syscall"

// detached gives a process a session of its own, out of reach of the terminal's signals.
func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
