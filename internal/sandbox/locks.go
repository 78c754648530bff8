package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/gofrs/flock"
)

const (
	pollInterval = 50 * time.Millisecond
	// commandTimeout outlasts any one up or down, whose builds run outside the lock.
	commandTimeout = startTimeout + killTimeout + time.Minute
	// probeTimeout outlasts the moment for which alive holds the daemon's lock.
	probeTimeout = 2 * time.Second
)

var errTimeout = errors.New("timed out")

// await polls until done says so, fails, or the time is up.
func await(ctx context.Context, what string, timeout time.Duration, done func() (bool, error)) error {
	deadline := time.After(timeout)
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("stopped waiting for %s: %w", what, ctx.Err())
		case <-deadline:
			return fmt.Errorf("%w after %s, waiting for %s", errTimeout, timeout, what)
		case <-time.After(pollInterval):
		}
	}
}

// alive reports whether a daemon holds its lock. It creates nothing.
func (f runDir) alive() (bool, error) {
	probe := flock.New(f.path(daemonLockFile), flock.SetFlag(os.O_RDONLY))
	free, err := probe.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, unusable(err)
	}
	return !free, probe.Unlock()
}

// lockDaemon takes the lock that marks the caller as this directory's daemon.
func (f runDir) lockDaemon(ctx context.Context) (*flock.Flock, error) {
	lock := flock.New(f.path(daemonLockFile))
	if err := await(ctx, "the lock "+lock.Path(), probeTimeout, lock.TryLock); err != nil {
		return nil, fmt.Errorf("cannot become the sandbox's daemon: %w; start it with `kcl sandbox up`", err)
	}
	return lock, nil
}

// lockCommands makes the directory, and keeps any other up or down out of it until release is called.
// Release also removes the directory if nothing is left in it.
func (f runDir) lockCommands(ctx context.Context) (release func(), err error) {
	lock := flock.New(f.path(commandLockFile))
	err = await(ctx, "another `kcl sandbox up` or `down` to finish", commandTimeout, func() (bool, error) {
		if err := os.MkdirAll(string(f), 0o700); err != nil {
			return false, unusable(err)
		}
		return tryRemovableLock(lock)
	})
	if err != nil {
		return nil, err
	}
	// Whatever cannot be removed here is harmless, and is tried again by the next command.
	return func() {
		stillThere := os.Remove(lock.Path()) != nil // Windows does not remove an open file.
		_ = lock.Unlock()
		if stillThere {
			_ = os.Remove(lock.Path())
		}
		_ = os.Remove(string(f))
	}, nil
}

// tryRemovableLock releases the lock again if its last holder has removed the file meanwhile.
func tryRemovableLock(lock *flock.Flock) (bool, error) {
	locked, err := lock.TryLock()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, unusable(err)
	}
	if !locked {
		return false, nil
	}
	held, heldErr := lock.Stat()
	named, namedErr := os.Stat(lock.Path())
	if heldErr == nil && namedErr == nil && os.SameFile(held, named) {
		return true, nil
	}
	return false, lock.Unlock()
}
