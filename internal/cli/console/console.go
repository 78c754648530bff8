// Package console talks to the user through the standard streams: it detects terminals, asks questions and reads passwords.
package console

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/report"
)

// Console holds the standard streams. Results go to Out; questions, progress and notes go to Err.
type Console struct {
	In       io.Reader
	Out, Err io.Writer
}

// Printf writes one line of a command's result.
func (c Console) Printf(format string, args ...any) { report.Line(c.Out, format, args...) }

// Notef writes one line that is not part of a command's result.
func (c Console) Notef(format string, args ...any) { report.Line(c.Err, format, args...) }

// Notes writes each message that is not empty, as Notef does.
func (c Console) Notes(messages ...string) {
	for _, message := range messages {
		if message != "" {
			c.Notef("%s", message)
		}
	}
}

// Interactive reports whether there is a user to ask.
func (c Console) Interactive() bool { return IsTerminal(c.In) && IsTerminal(c.Err) }

// Confirm asks a yes-or-no question. It returns an error unless the answer is yes.
func (c Console) Confirm(ctx context.Context, question string) error {
	answer, err := c.ask(ctx, question+" [y/N] ")
	if err != nil || strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes") {
		return err
	}
	return notConfirmed()
}

// ConfirmDeletion asks for the cluster's name, because people type "y" out of habit.
func (c Console) ConfirmDeletion(ctx context.Context, cluster string) error {
	answer, err := c.ask(ctx, "To delete cluster "+cluster+", type its name: ")
	if err != nil || answer == cluster {
		return err
	}
	return notConfirmed().WithFix("To delete the cluster, run the command again and type %s.", cluster)
}

func notConfirmed() *failure.Error {
	return failure.New(failure.Interrupted, "not confirmed, and nothing was changed")
}

// CanConfirm returns an error if there is no terminal on which to ask for confirmation.
func (c Console) CanConfirm() error {
	if c.Interactive() {
		return nil
	}
	return failure.New(failure.BadInput, "there is no terminal to confirm on, and nothing was changed").
		WithFix("Pass --yes, or --dry-run to see only the plan.")
}

// ask prints a prompt and returns the line that the user types, without the spaces around it.
func (c Console) ask(ctx context.Context, prompt string) (string, error) {
	if err := c.CanConfirm(); err != nil {
		return "", err
	}
	fmt.Fprint(c.Err, prompt)
	// An interrupt or the end of the input gives an answer that confirms nothing.
	answer, _ := c.LineReader()(ctx)
	return strings.TrimSpace(answer), nil
}

// LineReader returns a function that reads one line of input each time it is called.
func (c Console) LineReader() func(context.Context) (string, error) {
	lines := bufio.NewReader(c.In)
	return func(ctx context.Context) (string, error) {
		return Await(ctx, func() (string, error) { return lines.ReadString('\n') })
	}
}

// ReadPassword prints a prompt, and reads a line from the terminal without echoing it.
func (c Console) ReadPassword(ctx context.Context, prompt string) (string, error) {
	fd, _ := descriptor(c.In)
	before, err := term.GetState(fd)
	if err != nil {
		return "", fmt.Errorf("ask for the password: %w", err)
	}
	fmt.Fprint(c.Err, report.Clean(prompt))
	defer fmt.Fprintln(c.Err)
	defer func() { _ = term.Restore(fd, before) }() // An abandoned read would not turn echo on again.
	return Await(ctx, func() (string, error) {
		password, err := term.ReadPassword(fd)
		return string(password), err
	})
}

// MakeRaw puts the input terminal in raw mode until restore is called.
func (c Console) MakeRaw() (restore func(), err error) {
	fd, _ := descriptor(c.In)
	before, err := term.MakeRaw(fd)
	if err != nil {
		return nil, fmt.Errorf("put the terminal in raw mode: %w", err)
	}
	return func() { _ = term.Restore(fd, before) }, nil // There is nothing left to try if this fails.
}

// Size returns the size of the first stream that is a terminal, or 80 by 24 if none is.
func Size(streams ...any) (width, height int) {
	for _, stream := range streams {
		if fd, ok := descriptor(stream); ok {
			if width, height, err := term.GetSize(fd); err == nil {
				return width, height
			}
		}
	}
	return 80, 24
}

// IsTerminal reports whether a stream is a terminal.
func IsTerminal(stream any) bool {
	_, ok := descriptor(stream)
	return ok
}

func descriptor(stream any) (fd int, isTerminal bool) {
	if checked, ok := stream.(*CheckedWriter); ok {
		stream = checked.Writer
	}
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

// Await runs a read that cannot be interrupted. If ctx ends first, Await returns and abandons the read.
func Await[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
