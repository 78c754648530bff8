package node

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/crypto/ssh"
)

// outputStarts is printed before a command's output, since a login script may print something first.
const outputStarts = "\nkcl: the output starts\n"

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_@%+:,./-][A-Za-z0-9_@%+=:,./-]*$`)

// Quote joins words so that a POSIX shell reads back exactly those words.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = word; !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// ExitError is a command that ran and failed.
type ExitError struct {
	Command string
	Status  int
	Stderr  string
}

func (e *ExitError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%s exited with status %d: %s", e.Command, e.Status, e.Stderr), ": ")
}

func exited(err error) bool {
	var exit *ExitError
	return errors.As(err, &exit)
}

// stderrOf returns the lines that a failed command wrote.
func stderrOf(err error) []string {
	var exit *ExitError
	if !errors.As(err, &exit) || exit.Stderr == "" {
		return nil
	}
	return strings.Split(exit.Stderr, "\n")
}

// withSession runs use, and ends the session early if ctx ends.
func (c *Client) withSession(ctx context.Context, use func(*ssh.Session) error) error {
	select {
	case c.sessions <- struct{}{}:
		defer func() { <-c.sessions }()
	case <-ctx.Done():
		return ctx.Err()
	}
	conn, _, err := c.connect(ctx)
	if err != nil {
		return err
	}
	// Closing a session would wait for the command, so the connection goes.
	defer context.AfterFunc(ctx, func() { c.drop(conn) })()
	session, err := conn.NewSession()
	if err != nil {
		c.drop(conn)
		return c.lost(err)
	}
	defer session.Close()
	var exit *ssh.ExitError
	switch err := use(session); {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil, errors.As(err, &exit):
		return err
	default:
		return c.lost(err)
	}
}

// stream runs a command as the login user. Secrets belong in stdin, not in args.
func (c *Client) stream(ctx context.Context, args []string, stdin io.Reader, stdout io.Writer) error {
	c.Log.Debug("ssh", "node", c.Name, "command", Quote(args...))
	var stderr bytes.Buffer
	err := c.withSession(ctx, func(s *ssh.Session) error {
		s.Stdin, s.Stdout, s.Stderr = stdin, &afterStart{to: stdout}, &stderr
		return s.Run(Quote("printf", strings.ReplaceAll(outputStarts, "\n", `\n`)) + "; exec " + Quote(args...))
	})
	var exit *ssh.ExitError
	if errors.As(err, &exit) {
		name := args[0]
		if name == "sudo" {
			name = args[2]
		}
		return &ExitError{Command: name, Status: exit.ExitStatus(), Stderr: strings.TrimSpace(stderr.String())}
	}
	return err
}

// afterStart passes on what follows outputStarts.
type afterStart struct {
	to      io.Writer
	held    []byte
	started bool
}

func (w *afterStart) Write(p []byte) (int, error) {
	rest := p
	if !w.started {
		w.held = append(w.held[max(len(w.held)-len(outputStarts), 0):], p...)
		_, rest, w.started = bytes.Cut(w.held, []byte(outputStarts))
	}
	if len(rest) == 0 {
		return len(p), nil
	}
	_, err := w.to.Write(rest)
	return len(p), err
}

func asRoot(args ...string) []string { return append([]string{"sudo", "-n"}, args...) }

// Run runs a command as the login user and returns its output. Polling uses it,
// because each sudo leaves three lines in the journal.
func (c *Client) Run(ctx context.Context, args ...string) (string, error) {
	var stdout bytes.Buffer
	err := c.stream(ctx, args, nil, &stdout)
	return stdout.String(), err
}

// Sudo is Run as root.
func (c *Client) Sudo(ctx context.Context, args ...string) (string, error) {
	return c.Run(ctx, asRoot(args...)...)
}

// script feeds a script to a root shell, which keeps it off every command line.
func (c *Client) script(ctx context.Context, text string) (string, error) {
	var stdout bytes.Buffer
	err := c.stream(ctx, asRoot("sh", "-s"), strings.NewReader(text), &stdout)
	return stdout.String(), err
}
