//go:build linux

// Package loop presents files as block devices.
package loop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// Major is the major number of all loop devices.
	Major = 7
	// FirstMinor is the lowest minor number that this package uses. A host's own loop devices count up from 0.
	FirstMinor = 256
	maxDevices = 4096

	controlPath    = "/dev/loop-control"
	releaseTimeout = 20 * time.Second
)

// Device is a loop device. The kernel detaches it from its file if this process dies.
type Device struct {
	index int
	node  *os.File
}

// Supported reports whether this machine has loop devices.
func Supported() error {
	if _, err := os.Stat(controlPath); err != nil {
		return fmt.Errorf("the sandbox's servers need loop devices for their config drives and volumes: %w; run `modprobe loop`, "+
			"and run a container privileged", err)
	}
	return nil
}

// Attach presents a file as a block device with the given name in dir, which must be on a file system that allows devices.
func Attach(path string, readOnly bool, dir *os.Root, name string) (*Device, error) {
	mode := os.O_RDWR
	if readOnly {
		mode = os.O_RDONLY
	}
	file, err := os.OpenFile(path, mode, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	config := &unix.LoopConfig{Fd: uint32(file.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	for index := FirstMinor; index < FirstMinor+maxDevices; index++ {
		node, err := openNode(index, dir, name)
		if err == nil {
			if err = unix.IoctlLoopConfigure(int(node.Fd()), config); err == nil {
				return &Device{index: index, node: node}, nil
			}
			_ = node.Close() // Nothing was written.
		}
		_ = dir.Remove(name) // The node may not have been made.
		// Another process uses this device, or has just removed it.
		if !errors.Is(err, unix.EBUSY) && !errors.Is(err, unix.ENXIO) && !errors.Is(err, os.ErrNotExist) {
			return nil, fmt.Errorf("attach %s to a loop device: %w", path, err)
		}
	}
	return nil, fmt.Errorf("attach %s: %d loop devices are in use; see `losetup --list`", path, maxDevices)
}

// openNode creates the device with that index unless it exists, and opens it through a new node in dir.
func openNode(index int, dir *os.Root, name string) (*os.File, error) {
	if err := control(unix.LOOP_CTL_ADD, index); err != nil && !errors.Is(err, unix.EEXIST) {
		return nil, err
	}
	// The minor number is a multiple of the index if the host reserves numbers for partitions.
	number, err := os.ReadFile(fmt.Sprintf("/sys/block/loop%d/dev", index))
	if err != nil {
		return nil, err
	}
	var major, minor uint32
	if _, err := fmt.Sscanf(string(number), "%d:%d", &major, &minor); err != nil {
		return nil, err
	}
	parent, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	if err := unix.Mknodat(int(parent.Fd()), name, unix.S_IFBLK|0o660, int(unix.Mkdev(major, minor))); err != nil {
		return nil, err
	}
	return dir.OpenFile(name, os.O_RDWR, 0)
}

func control(request uint, index int) error {
	file, err := os.OpenFile(controlPath, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	return unix.IoctlSetInt(int(file.Fd()), request, index)
}

// Grow gives the device the size that its file has now.
func (d *Device) Grow() error { return unix.IoctlSetInt(int(d.node.Fd()), unix.LOOP_SET_CAPACITY, 0) }

// Detach waits until no file system is mounted from the device, and then removes the device. After an error, the device is still attached.
func (d *Device) Detach(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	for d.mounted() {
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s to be unmounted: %w", d.node.Name(), ctx.Err())
		case <-time.After(50 * time.Millisecond):
		}
	}
	// The device's cache holds what was written to it without a file system.
	if err := d.node.Sync(); err != nil {
		return err
	}
	_ = d.node.Close()
	// This fails while another process, such as the host's udev, has the device open. A later Attach then uses it again.
	_ = control(unix.LOOP_CTL_REMOVE, d.index)
	return nil
}

// mounted relies on the kernel's refusal to open a mounted device exclusively.
func (d *Device) mounted() bool {
	file, err := os.OpenFile("/proc/self/fd/"+strconv.Itoa(int(d.node.Fd())), os.O_RDONLY|os.O_EXCL, 0)
	if err == nil {
		_ = file.Close()
	}
	return errors.Is(err, unix.EBUSY)
}
