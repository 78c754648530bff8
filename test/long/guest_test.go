//go:build linux && long

package long

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
)

const (
	// Emulated, AES and SHA instructions are quicker than code without them, and AVX is slower.
	guestCPU        = "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+aes,+pclmulqdq,+rdrand,+sha-ni"
	kernelArguments = "root=LABEL=root ro console=ttyS0" +
		// Else the kernel may mistrust its time-stamp counter, and take a far slower clock.
		" tsc=reliable" +
		// Hardening is expensive here. QEMU translates a binary again for each address that it is loaded at.
		" norandmaps mitigations=off init_on_alloc=0"

	consoleFile = "console.log"
)

// hardware is what one guest has and another has not.
type hardware struct {
	// dir keeps the guest's disks and console log from one boot to the next.
	dir string
	// configDrive holds the drive's files, by path.
	configDrive map[string][]byte
	// devices are QEMU's arguments for NICs and further disks.
	devices []string
	// ownNetwork gives QEMU an empty network namespace.
	ownNetwork bool
}

// guest is one run of QEMU.
type guest struct {
	process *os.Process
	off     chan struct{}
	// complaints may be read once off is closed.
	complaints bytes.Buffer
}

func (i image) boot(ctx context.Context, h hardware) (*guest, error) {
	if err := i.makeDisks(ctx, h); err != nil {
		return nil, err
	}
	g := &guest{off: make(chan struct{})}
	command := slices.Concat(i.qemu(), []string{
		"-machine", "q35", "-accel", "tcg,tb-size=1024", "-cpu", guestCPU, "-smp", "2", "-m", "4096",
		// The guest's clock counts its instructions, so a busy host makes it late but does not starve it.
		// On the wall clock, the API server misses deadlines of its own that no setting changes.
		"-icount", "shift=0",
		"-nodefaults", "-no-user-config", "-display", "none",
		"-kernel", i.kernel, "-initrd", i.initramfs, "-append", kernelArguments,
		"-chardev", "file,id=console,append=on,path=" + consoleFile, "-serial", "chardev:console",
		"-device", "virtio-rng-pci",
	}, disk("root.raw"), disk("swap.raw"), disk("config.iso,readonly=on"), h.devices)
	qemu := exec.Command(command[0], command[1:]...)
	qemu.Dir, qemu.Stderr = h.dir, &g.complaints
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if h.ownNetwork {
		qemu.SysProcAttr.Cloneflags = syscall.CLONE_NEWNET
	}
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // The parent-death signal follows the thread.
		defer close(g.off)
		started <- qemu.Start()
		_ = qemu.Wait() // QEMU says why it ended in complaints.
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	g.process = qemu.Process
	return g, nil
}

func disk(file string) []string {
	return []string{"-drive", "if=virtio,format=raw,cache=unsafe,file=" + file}
}

// makeDisks keeps the disks of a guest that has them.
func (i image) makeDisks(ctx context.Context, h hardware) error {
	if _, err := os.Stat(filepath.Join(h.dir, "config.iso")); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for name, content := range h.configDrive {
		path := filepath.Join(h.dir, "drive", name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600)); err != nil {
			return err
		}
	}
	for _, args := range [][]string{
		{"cp", "--sparse=always", i.disk, "root.raw"},
		{"truncate", "--size=512M", "swap.raw"},
		{"mkswap", "--label=swap", "swap.raw"},
		// These are Nova's options.
		{"genisoimage", "-o", "config.iso", "-ldots", "-allow-lowercase", "-allow-multidot", "-l", "-quiet", "-J", "-r", "-V", "config-2", "drive"},
	} {
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.Dir = h.dir
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", cmd, err, output)
		}
	}
	return nil
}

func (g *guest) running() bool {
	select {
	case <-g.off:
		return false
	default:
		return true
	}
}

func (g *guest) cutPower() {
	_ = g.process.Kill() // It may have ended already.
	<-g.off
}

// ended is nil while the guest runs.
func (g *guest) ended() error {
	if g.running() {
		return nil
	}
	return fmt.Errorf("QEMU has ended: %s", &g.complaints)
}
