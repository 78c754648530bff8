//go:build linux

package machine

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"example.com/kcl/internal/sandbox/machine/cgroup"
)

const (
	// serverProcessName is the argv[0] by which this binary knows that it is a server.
	serverProcessName = "kcl-sandbox-server"
	// lineFD is the socket to the Host. Orders come in; readyWord or a failure goes out.
	lineFD      = 3
	readyWord   = "ready\n"
	systemdPath = "/lib/systemd/systemd"
)

// orders is what a server's first process is told, once its cgroup and NICs are in place.
type orders struct {
	ID      string
	Disk    disk
	Console string
	Cgroups cgroup.Table
}

// Init must be called first in main, and in TestMain. In a server's first
// process it becomes systemd and never returns; in any other it returns at once.
func Init() {
	if !isServer() {
		return
	}
	// The cgroup namespace and the capabilities belong to the thread that will exec.
	runtime.LockOSThread()
	line := os.NewFile(lineFD, "line")
	fmt.Fprint(line, becomeSystemd(line))
	os.Exit(1)
}

func isServer() bool {
	return len(os.Args) == 1 && os.Args[0] == serverProcessName && os.Getpid() == 1
}

// becomeSystemd returns only if it fails.
func becomeSystemd(line *os.File) error {
	// Only the first thread was given the signal, and exec keeps only this one.
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil {
		return fmt.Errorf("tie the server to the sandbox's life: %w", err)
	}
	var o orders
	if err := json.NewDecoder(line).Decode(&o); err != nil {
		return fmt.Errorf("read the boot orders: %w", err)
	}
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return fmt.Errorf("enter a cgroup namespace: %w", err)
	}
	unix.Umask(0o022)
	if err := enterRoot(o); err != nil {
		return err
	}
	if err := unix.Sethostname([]byte("localhost")); err != nil {
		return fmt.Errorf("reset the host name: %w", err)
	}
	binary, err := firstCommand()
	if err != nil {
		return err
	}
	if err := dropCapabilities(); err != nil {
		return err
	}
	if err := unix.CloseRange(lineFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("keep inherited files from the server: %w; the sandbox needs Linux 5.11 or later", err)
	}
	fmt.Fprint(line, readyWord)
	// systemd makes the machine ID from container_uuid, as it does from a virtual machine's UUID.
	env := []string{"container=kcl-sandbox", "container_uuid=" + o.ID, "TERM=dumb", "SYSTEMD_COLORS=0"}
	return fmt.Errorf("run the image's %s: %w", binary[0], unix.Exec(binary[0], binary, env))
}

// dropCapabilities gives up the powers that no namespace confines.
// CAP_SYS_BOOT stays: here it reboots only the server.
func dropCapabilities() error {
	for _, capability := range []uintptr{
		unix.CAP_AUDIT_CONTROL,
		unix.CAP_AUDIT_READ,
		unix.CAP_BLOCK_SUSPEND,
		unix.CAP_LINUX_IMMUTABLE, // An immutable file would outlast its server.
		unix.CAP_MAC_ADMIN,
		unix.CAP_MAC_OVERRIDE,
		unix.CAP_SYSLOG,
		unix.CAP_SYS_MODULE,
		unix.CAP_SYS_PACCT,
		unix.CAP_SYS_RAWIO,
		unix.CAP_SYS_TIME,
		unix.CAP_WAKE_ALARM,
	} {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil && !errors.Is(err, unix.EINVAL) {
			return fmt.Errorf("drop capability %d: %w", capability, err)
		}
	}
	return nil
}
