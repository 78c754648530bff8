package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

const (
	stopTimeout = 30 * time.Second
	killTimeout = 10 * time.Second
)

// Down stops the sandbox and removes everything in it, also after a crash. It keeps the cache.
func (s Sandbox) Down(ctx context.Context, progress io.Writer) error {
	f := s.runDir()
	if !f.has(".") {
		fmt.Fprintf(progress, "No sandbox is running in %s.\n", s.Home)
		return nil
	}
	release, err := f.lockCommands(ctx)
	if err != nil {
		return err
	}
	defer release()
	if err := f.stopDaemon(ctx, progress); err != nil {
		return err
	}
	if err := f.clean(); err != nil {
		return err
	}
	fmt.Fprintln(progress, "The sandbox is down.")
	return nil
}

func (f runDir) stopDaemon(ctx context.Context, progress io.Writer) error {
	if alive, err := f.alive(); !alive {
		return err
	}
	fmt.Fprintln(progress, "Stopping the sandbox.")
	// If the stop file cannot be written, as on a full disk, the daemon is killed instead.
	err := os.WriteFile(f.path(stopFile), nil, 0o600)
	if err == nil {
		if err = f.awaitEnd(ctx, stopTimeout); !errors.Is(err, errTimeout) {
			return err
		}
	}
	fmt.Fprintf(progress, "Killing the sandbox's daemon: %v.\n", err)
	if err := f.killDaemon(); err != nil {
		return err
	}
	return f.awaitEnd(ctx, killTimeout)
}

func (f runDir) awaitEnd(ctx context.Context, timeout time.Duration) error {
	return await(ctx, "the sandbox's daemon to end", timeout, func() (bool, error) {
		alive, err := f.alive()
		return !alive, err
	})
}

// killDaemon trusts the recorded PID only while the lock shows that its writer lives.
func (f runDir) killDaemon() error {
	r, err := f.readRecord()
	if err != nil || r.PID <= 0 || r.PIDNamespace != pidNamespace() {
		return fmt.Errorf("cannot tell from here which process is the sandbox's daemon; "+
			"kill the one that holds %s, then run `kcl sandbox down` again", f.path(daemonLockFile))
	}
	process, err := os.FindProcess(r.PID)
	if alive, lockErr := f.alive(); !alive {
		return lockErr
	}
	if err == nil {
		err = process.Kill()
	}
	if err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("cannot kill the sandbox's daemon, process %d: %w; run as the user who started it", r.PID, err)
	}
	return nil
}
