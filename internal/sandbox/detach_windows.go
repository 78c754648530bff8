package sandbox

import (
	"syscall"

	"golang.org/x/sys/windows"
)

// detached gives a process no console, so that neither Ctrl-C nor a closed window ends it.
func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS | windows.CREATE_NEW_PROCESS_GROUP}
}
