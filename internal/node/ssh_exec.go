package node

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"

	"golang.org/x/crypto/ssh"
)

// outputStarts is printed before a command's output, since a login script may print something first.
const outputStarts = "\nkcl: the output starts\n"

// withSession runs use, and ends the session early if ctx ends.
func (h *sshHost) withSession(ctx context.Context, use func(*ssh.Session) error) error {
	select {
	case h.sessions <- struct{}{}:
		defer func() { <-h.sessions }()
	case <-ctx.Done():
		return ctx.Err()
	}
	conn, err := h.connect(ctx)
	if err != nil {
		return err
	}
	// Closing a session would wait for the command, so the connection goes.
	defer context.AfterFunc(ctx, func() { h.drop(conn) })()
	session, err := conn.NewSession()
	if err != nil {
		h.drop(conn)
		return h.ConnectionError(err)
	}
	defer session.Close()
	var exit *ssh.ExitError
	switch err := use(session); {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil, errors.As(err, &exit):
		return err
	default:
		return h.ConnectionError(err)
	}
}

func (h *sshHost) Exec(ctx context.Context, args []string, stdin io.Reader, stdout io.Writer) error {
	h.Log.Debug("ssh", "node", h.Name, "command", Quote(args...))
	var stderr bytes.Buffer
	err := h.withSession(ctx, func(s *ssh.Session) error {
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
