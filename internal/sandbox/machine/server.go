//go:build linux

package machine

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"example.com/kcl/internal/sandbox/machine/cgroup"
)

const powerOffTimeout = time.Minute

// server is a machine from power-on to power-off, through any number of reboots.
type server struct {
	id      string
	nics    *nics
	drives  *drives
	disk    disk
	cgroups cgroup.Table
	cgroup  cgroup.Group

	cutPower context.CancelFunc
	// off is closed when nothing of the server runs. After that, offErr says what was left over.
	off    chan struct{}
	offErr error
}

// powerOn returns when the first boot has reached systemd. Only that far does ctx matter.
func (s *server) powerOn(ctx context.Context) error {
	power, cutPower := context.WithCancel(context.WithoutCancel(ctx))
	s.cutPower, s.off = cutPower, make(chan struct{})
	booted := make(chan error)
	go func() {
		// The parent-death signal fires when the thread that forked ends, not the process.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(s.off)
		defer cutPower()
		first, err := s.boot(ctx)
		booted <- err
		if err == nil {
			s.supervise(power, first)
		}
	}()
	return <-booted
}

// supervise boots the server again each time that it asks to be.
func (s *server) supervise(power context.Context, current *boot) {
	for {
		reboot := current.wait(power)
		if s.offErr = current.end(); s.offErr != nil {
			noteOnConsole(s.disk, s.offErr)
			return
		}
		if !reboot || power.Err() != nil {
			return
		}
		var err error
		if current, err = s.boot(power); err != nil {
			noteOnConsole(s.disk, fmt.Errorf("reboot: %w", err))
			return
		}
	}
}

func (s *server) running() bool {
	select {
	case <-s.off:
		return false
	default:
		return true
	}
}

func (s *server) awaitOff(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, powerOffTimeout, errors.New("they still run; look for processes in state D"))
	defer cancel()
	select {
	case <-s.off:
		return s.offErr
	case <-ctx.Done():
		return fmt.Errorf("wait for the processes of server %s to end: %w", s.id, context.Cause(ctx))
	}
}
