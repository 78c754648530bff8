//go:build linux

package machine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const bootTimeout = time.Minute

// boot is one run of a server's first process, with all that is made afresh for it.
type boot struct {
	server  *server
	console *console
	process *exec.Cmd
	exited  chan struct{}
}

// boot starts the server's systemd. It must be called on a thread that outlives it.
func (s *server) boot(ctx context.Context) (*boot, error) {
	c, err := openConsole(s.disk)
	if err != nil {
		return nil, err
	}
	b := &boot{server: s, console: c}
	if err := b.start(ctx); err != nil {
		return nil, errors.Join(err, b.end())
	}
	return b, nil
}

func (b *boot) start(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, bootTimeout, fmt.Errorf("not done after %s; is the machine overloaded?", bootTimeout))
	defer cancel()
	s := b.server
	if err := s.cgroups.Create(s.cgroup); err != nil {
		return err
	}
	line, err := b.spawn()
	if err != nil {
		return fmt.Errorf("start its first process: %w", err)
	}
	defer line.Close()
	if err := s.cgroup.Add(b.process.Process.Pid); err != nil {
		return err
	}
	if err := s.nics.plugInto(ctx, b.process.Process.Pid); err != nil {
		return err
	}
	if err := handOver(ctx, line, orders{ID: s.id, Disk: s.disk, Console: b.console.terminal.Name(), Cgroups: s.cgroups}); err != nil {
		return err
	}
	// Only now does the server have a /dev.
	return s.drives.plugInto(b.process.Process.Pid)
}

// spawn runs this binary in new namespaces, where it waits for orders on the returned line.
func (b *boot) spawn() (*os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "line"), os.NewFile(uintptr(fds[1]), "line")
	defer theirs.Close()
	process := &exec.Cmd{
		Path:       "/proc/self/exe",
		Args:       []string{serverProcessName},
		Env:        []string{},
		Stdout:     b.console.terminal,
		Stderr:     b.console.terminal,
		ExtraFiles: []*os.File{theirs},
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWNET,
			Setsid:     true,
			Pdeathsig:  unix.SIGKILL,
		},
	}
	if err := process.Start(); err != nil {
		return nil, errors.Join(err, ours.Close())
	}
	b.process, b.exited = process, make(chan struct{})
	go func() {
		_ = process.Wait() // How it ended is read from ProcessState.
		close(b.exited)
	}()
	return ours, nil
}

// handOver sends the orders and waits for the line to close, as it does when systemd takes over.
func handOver(ctx context.Context, line *os.File, o orders) error {
	defer context.AfterFunc(ctx, func() { _ = line.Close() })()
	var answer []byte
	err := json.NewEncoder(line).Encode(o)
	if err == nil {
		answer, err = io.ReadAll(line)
	}
	failure, ready := strings.CutPrefix(string(answer), readyWord)
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("wait for its first process to start systemd: %w", context.Cause(ctx))
	case failure != "":
		return errors.New(failure)
	case err != nil || !ready:
		return errors.Join(errors.New("its first process ended before it started systemd; see the server's console"), err)
	}
	return nil
}

// wait returns when the first process ends or the power is cut, and tells whether a reboot was asked for.
func (b *boot) wait(power context.Context) (reboot bool) {
	select {
	case <-power.Done():
		return false
	case <-b.exited:
		// In a PID namespace, reboot(2) ends the first process as if by SIGHUP, and a power-off as if by SIGINT.
		status, ok := b.process.ProcessState.Sys().(syscall.WaitStatus)
		return ok && status.Signal() == unix.SIGHUP
	}
}

// end kills what still runs and takes back all that the boot was given.
func (b *boot) end() error {
	if b.process != nil {
		_ = b.process.Process.Kill() // It may have ended already.
	}
	return errors.Join(b.server.cgroup.Remove(), b.awaitExit(), b.server.nics.unplugAll(), b.server.drives.unplugAll(), b.console.close())
}

func (b *boot) awaitExit() error {
	if b.process == nil {
		return nil
	}
	select {
	case <-b.exited:
		return nil
	case <-time.After(powerOffTimeout):
		return fmt.Errorf("waited %s for the killed process %d to end; see whether it is in state D", powerOffTimeout, b.process.Process.Pid)
	}
}
