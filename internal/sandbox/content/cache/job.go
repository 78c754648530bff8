package cache

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"
)

// stopGrace is how long a binary gets to clean up after it is told to stop.
const stopGrace = 10 * time.Second

// Job is one build of one part.
type Job struct {
	// Out is the directory to fill. It is moved afterwards, so nothing in it may
	// hold its path.
	Out string
	// Scratch is an empty directory beside Out that is removed afterwards.
	Scratch string
	// Log keeps binaries' output. Its end is shown if the build fails.
	Log io.Writer

	store  Store
	report *progress
}

// Announce tells the user about a slow step that the build is about to take.
func (j *Job) Announce(format string, args ...any) {
	if j.report != nil {
		j.report.printf(format, args...)
	}
}

// Dir returns the directory of one of the part's needs.
func (j *Job) Dir(need *Part) string {
	return j.store.Dir(need)
}

// Command is a binary to run during a build.
type Command struct {
	// Args starts with the binary.
	Args []string
	// Dir defaults to the job's scratch directory.
	Dir string
	// Env is added to this process's environment.
	Env []string
	// PrivateMounts keeps what the binary mounts from outliving it, so that
	// removing a killed build cannot reach into /dev. It needs root.
	PrivateMounts bool
}

// Run runs c to its end, with its output in the log.
func (j *Job) Run(ctx context.Context, c Command) error {
	return j.run(ctx, c, j.Log)
}

// Output is like Run, but returns what c wrote to standard output.
func (j *Job) Output(ctx context.Context, c Command) (string, error) {
	var stdout bytes.Buffer
	err := j.run(ctx, c, &stdout)
	return stdout.String(), err
}

func (j *Job) run(ctx context.Context, c Command, stdout io.Writer) error {
	fmt.Fprintln(j.Log, "+", strings.Join(c.Args, " "))
	cmd := exec.CommandContext(ctx, c.Args[0], c.Args[1:]...)
	cmd.Dir = c.Dir
	if cmd.Dir == "" {
		cmd.Dir = j.Scratch
	}
	cmd.Env = append(os.Environ(), c.Env...)
	cmd.Stdout, cmd.Stderr = stdout, j.Log
	cmd.WaitDelay = stopGrace
	if err := runConfined(cmd, c.PrivateMounts); err != nil {
		return fmt.Errorf("%s: %w", c.Args[0], err)
	}
	return nil
}
