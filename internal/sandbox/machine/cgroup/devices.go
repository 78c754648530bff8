//go:build linux

package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"example.com/kcl/internal/sandbox/machine/loop"
)

// maxBlockMajor is the highest major number that Linux gives a block device.
const maxBlockMajor = 511

// denyBlockDevices forbids reading and writing any block device but the loop devices that sandboxes use. Making a
// node stays allowed, since container runtimes ask for that much.
func (t Table) denyBlockDevices(g Group) error {
	var err error
	if i := slices.IndexFunc(t, func(h Hierarchy) bool { return h.has("devices") }); i >= 0 {
		err = denyEach(g[i])
	} else if i := slices.IndexFunc(t, Hierarchy.V2); i >= 0 {
		err = attachDeviceFilter(g[i])
	} else {
		err = errors.New("the host has neither the devices controller nor cgroup v2; mount one of them")
	}
	if err != nil {
		return fmt.Errorf("keep servers off the host's disks: %w", err)
	}
	return nil
}

// denyEach lists what is forbidden, since v1 has no exceptions to a wildcard, and a privileged container needs a parent that allows by default.
func denyEach(dir string) error {
	var errs []error
	for major := 1; major <= maxBlockMajor; major++ {
		if major != loop.Major {
			errs = append(errs, set(dir, "devices.deny", fmt.Sprintf("b %d:* rw", major)))
		}
	}
	for minor := range loop.FirstMinor {
		errs = append(errs, set(dir, "devices.deny", fmt.Sprintf("b %d:%d rw", loop.Major, minor)))
	}
	return cmp.Or(errs...)
}

// attachDeviceFilter is v2's devices.deny. The filter lasts as long as the cgroup.
func attachDeviceFilter(dir string) error {
	// The context's first word holds the access in its upper half and the device type in its lower. The major and minor numbers follow.
	const readOrWrite = (unix.BPF_DEVCG_ACC_READ | unix.BPF_DEVCG_ACC_WRITE) << 16
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type: ebpf.CGroupDevice,
		Instructions: asm.Instructions{
			asm.LoadMem(asm.R2, asm.R1, 0, asm.Word),
			asm.Mov.Imm(asm.R0, 1),
			asm.JSet.Imm(asm.R2, unix.BPF_DEVCG_DEV_CHAR, "done"),
			asm.And.Imm(asm.R2, readOrWrite),
			asm.JEq.Imm(asm.R2, 0, "done"),
			asm.LoadMem(asm.R2, asm.R1, 4, asm.Word),
			asm.JNE.Imm(asm.R2, loop.Major, "deny"),
			asm.LoadMem(asm.R2, asm.R1, 8, asm.Word),
			asm.JGE.Imm(asm.R2, loop.FirstMinor, "done"),
			asm.Mov.Imm(asm.R0, 0).WithSymbol("deny"),
			asm.Return().WithSymbol("done"),
		},
	})
	if err != nil {
		return err
	}
	defer program.Close()
	cgroup, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer cgroup.Close()
	return link.RawAttachProgram(link.RawAttachProgramOptions{
		Target:  int(cgroup.Fd()),
		Program: program,
		Attach:  ebpf.AttachCGroupDevice,
		Flags:   unix.BPF_F_ALLOW_MULTI, // Servers add filters of their own below.
	})
}
