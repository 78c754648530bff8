//go:build linux

package machine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	// hostRoot is where the host's files show while a server's mounts are being made.
	hostRoot = "/.host"
	// configDrivePath is where cloud-init looks for a config drive that is a directory.
	configDrivePath = "/var/lib/cloud/seed/config_drive"
	plainData       = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
)

// enterRoot makes a server's file systems and leaves the host's behind. It
// changes root first, so that no symbolic link on the disk can lead outside.
func enterRoot(o orders) error {
	if err := pivot(o.Disk); err != nil {
		return err
	}
	d := disk(filepath.Join(hostRoot, string(o.Disk)))
	for _, step := range []func() error{
		func() error { return mountStorage(d) },
		func() error { return mountProc(d) },
		func() error { return mountDev(filepath.Join(hostRoot, o.Console)) },
		func() error { return mount("sysfs", "/sys", plainData|unix.MS_RDONLY, "") },
		o.Cgroups.Mount,
		copyKernelConfig,
		shortenShutdown,
		leaveHost,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func pivot(d disk) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("keep the server's mounts from the host: %w", err)
	}
	// Relative paths spare us the commas and colons that overlay options cannot hold.
	if err := os.Chdir(string(d)); err != nil {
		return err
	}
	// A volatile overlay skips syncing, which a disk that never outlives the
	// host's kernel has no use for. It does want a fresh work directory each time.
	if err := errors.Join(os.RemoveAll(workDir), os.Mkdir(workDir, 0o700)); err != nil {
		return err
	}
	layers := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,volatile", imageLink, upperDir, workDir)
	if err := mount("overlay", rootDir, 0, layers); err != nil {
		return fmt.Errorf("%w; the sandbox needs Linux 5.11 or later, and %s on a local file system that is not itself an overlay", err, d)
	}
	if err := os.MkdirAll(rootDir+hostRoot, 0o700); err != nil {
		return err
	}
	if err := unix.PivotRoot(rootDir, rootDir+hostRoot); err != nil {
		return fmt.Errorf("change to the server's root: %w", err)
	}
	return os.Chdir("/")
}

func mountStorage(d disk) error {
	for _, name := range volumes() {
		if err := bindDir(d.path(volumesDir, name), "/var/lib/"+name); err != nil {
			return err
		}
	}
	if err := bindDir(d.path(configDriveDir), configDrivePath); err != nil {
		return err
	}
	return errors.Join(
		makeReadOnly(configDrivePath),
		os.MkdirAll("/var/log/journal", 0o755), // Given this directory, journald keeps its files on disk.
		mount("tmpfs", "/run", unix.MS_NOSUID|unix.MS_NODEV, "mode=755"),
	)
}

// shortenShutdown cuts the 90 seconds for which systemd, at the very end of a
// shutdown, waits for processes that ignore SIGTERM. A server with pods has some.
func shortenShutdown() error {
	const dir = "/run/systemd/system.conf.d"
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(dir+"/00-sandbox.conf", []byte("[Manager]\nDefaultTimeoutStopSec=10s\n"), 0o644)
}

func leaveHost() error {
	if err := unix.Unmount(hostRoot, unix.MNT_DETACH); err != nil {
		return fmt.Errorf("unmount the host's files: %w", err)
	}
	// systemd does this on real machines only, and a kubelet counts on it.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""); err != nil {
		return fmt.Errorf("share the server's mounts with its containers: %w", err)
	}
	return os.Remove(hostRoot)
}

func mount(kind, target string, flags uintptr, options string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(kind, target, kind, flags, options); err != nil {
		return fmt.Errorf("mount %s on %s: %w", kind, target, err)
	}
	return nil
}

func bindDir(source, target string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	return bind(source, target)
}

func bind(source, target string) error {
	if err := unix.Mount(source, target, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return fmt.Errorf("bind %s on %s: %w", source, target, err)
	}
	return nil
}

// makeReadOnly changes one mount, and none of those below it.
func makeReadOnly(target string) error {
	if err := unix.Mount("", target, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|plainData, ""); err != nil {
		return fmt.Errorf("make %s read-only: %w", target, err)
	}
	return nil
}
