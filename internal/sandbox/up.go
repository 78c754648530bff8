package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"example.com/kcl/internal/sandbox/machine"
)

const startTimeout = time.Minute + bastionTimeout

// Up starts the sandbox, unless it runs with these options already, and returns once its APIs answer.
func (s Sandbox) Up(ctx context.Context, options Options, progress io.Writer) (Status, error) {
	options, err := options.resolve()
	if err != nil {
		return Status{}, OptionsError{err}
	}
	if err := s.prepare(ctx, options, progress); err != nil {
		return Status{}, err
	}
	release, err := s.runDir().lockCommands(ctx)
	if err != nil {
		return Status{}, err
	}
	defer release()
	alive, err := s.runDir().alive()
	switch {
	case err != nil:
	case alive:
		err = s.reuse(ctx, options, progress)
	default:
		err = s.start(ctx, options, progress)
	}
	if err != nil {
		return Status{}, err
	}
	return s.Status(ctx)
}

// prepare does the slow part where the user sees it, so that the daemon finds the cache full.
func (s Sandbox) prepare(ctx context.Context, options Options, progress io.Writer) error {
	if options.NoNodes {
		return nil
	}
	if err := machine.Supported(); err != nil {
		return err
	}
	if alive, err := s.runDir().alive(); alive || err != nil {
		return err
	}
	return s.Build(ctx, options, progress)
}

func (s Sandbox) reuse(ctx context.Context, options Options, progress io.Writer) error {
	r, err := s.running()
	if err != nil {
		return err
	}
	if !options.metBy(r.Options) {
		return fmt.Errorf("the sandbox is already running with other options (%s); "+
			"run `kcl sandbox down` first, which removes everything in it", r.Options.flags())
	}
	if _, err := r.resources(ctx); err != nil {
		return err
	}
	fmt.Fprintln(progress, "The sandbox is already running.")
	return nil
}

func (s Sandbox) start(ctx context.Context, options Options, progress io.Writer) error {
	f := s.runDir()
	if f.has(recordFile) {
		fmt.Fprintln(progress, "Removing what the last sandbox left behind.")
	}
	if err := f.clean(); err != nil {
		return err
	}
	fmt.Fprintln(progress, "Starting the sandbox.")
	daemon, err := s.launch(options)
	if err != nil {
		return errors.Join(err, f.clean())
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = daemon.Wait() // Its log says more than its exit code.
	}()
	if err := f.awaitStart(ctx, ended); err != nil {
		_ = daemon.Process.Kill() // It may have ended by itself.
		select {
		case <-ended:
		case <-time.After(killTimeout):
		}
		return errors.Join(err, f.clean())
	}
	return nil
}

// launch runs this binary again, as a daemon that outlives the command and its terminal.
func (s Sandbox) launch(options Options) (*exec.Cmd, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("cannot find kcl's own executable to start the sandbox from: %w", err)
	}
	argument, err := json.Marshal(orders{Sandbox: s, Options: options})
	if err != nil {
		return nil, err
	}
	log, err := os.OpenFile(s.runDir().path(logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, unusable(err)
	}
	defer log.Close()
	daemon := exec.Command(program, "sandbox", "serve", string(argument))
	daemon.Dir = filepath.VolumeName(s.Home) + string(filepath.Separator) // Keep no directory busy.
	daemon.Stdout, daemon.Stderr, daemon.SysProcAttr = log, log, detached()
	if err := daemon.Start(); err != nil {
		return nil, fmt.Errorf("cannot start the sandbox's daemon: %w", err)
	}
	return daemon, nil
}

func (f runDir) awaitStart(ctx context.Context, ended <-chan struct{}) error {
	err := await(ctx, "the sandbox's APIs to answer", startTimeout, func() (bool, error) {
		select {
		case <-ended:
			return false, errors.New("the sandbox did not start")
		default:
		}
		r, err := f.readRecord()
		return r.answers(ctx), err
	})
	if err == nil {
		return nil
	}
	// The log, which holds the daemon's error as main printed it, is about to be removed with the rest.
	if log, _ := os.ReadFile(f.path(logFile)); len(log) > 0 {
		return fmt.Errorf("%w; its daemon said:\n%s", err, strings.TrimSpace(string(log)))
	}
	return err
}
