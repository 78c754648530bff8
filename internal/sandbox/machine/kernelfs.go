//go:build linux

package machine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"
)

// privateFiles are the files in /proc that a server has to itself, with their contents.
func privateFiles() map[string]string {
	return map[string]string{
		// A kubelet insists on these values, and would set them for the whole host.
		"sys/vm/overcommit_memory":      "1",
		"sys/vm/panic_on_oom":           "0",
		"sys/kernel/panic":              "10",
		"sys/kernel/panic_on_oops":      "1",
		"sys/kernel/keys/root_maxkeys":  "1000000",
		"sys/kernel/keys/root_maxbytes": "25000000",
		// The host's swap is not the server's, and a kubelet that sees any refuses to run.
		"swaps":                     "Filename\tType\tSize\tUsed\tPriority",
		"sys/kernel/random/boot_id": uuid.NewString(),
	}
}

// mountProc gives the server a /proc in which only its own network settings can be changed.
func mountProc(d disk) error {
	if err := mount("proc", "/proc", plainData, ""); err != nil {
		return err
	}
	// As a mount of its own, this stays writable below.
	if err := bind("/proc/sys/net", "/proc/sys/net"); err != nil {
		return err
	}
	for _, name := range []string{"sys", "sysrq-trigger", "acpi", "bus", "fs", "irq", "mtrr", "scsi"} {
		path := "/proc/" + name
		err := bind(path, path)
		if err == nil {
			err = makeReadOnly(path)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for name, content := range privateFiles() {
		file := d.path(privateDir, filepath.Base(name))
		if err := os.WriteFile(file, []byte(content+"\n"), 0o644); err != nil {
			return err
		}
		if err := bind(file, "/proc/"+name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// copyKernelConfig copies the config of the host's kernel, which kubeadm insists on reading. Most distributions' kernels have no
// /proc/config.gz.
func copyKernelConfig() error {
	var kernel unix.Utsname
	if err := unix.Uname(&kernel); err != nil {
		return err
	}
	release := unix.ByteSliceToString(kernel.Release[:])
	usual := "/boot/config-" + release
	for _, path := range []string{usual, "/usr/lib/modules/" + release + "/config"} {
		if config, err := os.ReadFile(hostRoot + path); err == nil {
			return errors.Join(os.MkdirAll("/boot", 0o755), os.WriteFile(usual, config, 0o644))
		}
	}
	return nil
}

// mountDev gives the server the harmless devices, terminals of its own and its console.
func mountDev(console string) error {
	if err := mount("tmpfs", "/dev", unix.MS_NOSUID, "mode=755"); err != nil {
		return err
	}
	for path, number := range map[string]uint64{
		"/dev/null":    unix.Mkdev(1, 3),
		"/dev/zero":    unix.Mkdev(1, 5),
		"/dev/full":    unix.Mkdev(1, 7),
		"/dev/random":  unix.Mkdev(1, 8),
		"/dev/urandom": unix.Mkdev(1, 9),
		"/dev/tty":     unix.Mkdev(5, 0),
	} {
		if err := errors.Join(unix.Mknod(path, unix.S_IFCHR, int(number)), os.Chmod(path, 0o666)); err != nil {
			return fmt.Errorf("make %s: %w", path, err)
		}
	}
	return errors.Join(
		mount("devpts", "/dev/pts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=666,mode=620,gid=5"),
		os.Symlink("pts/ptmx", "/dev/ptmx"),
		os.Symlink("null", "/dev/kmsg"), // A kubelet must open it, but the kernel's log is the host's.
		os.WriteFile("/dev/console", nil, 0o600),
		bind(console, "/dev/console"),
	)
}
