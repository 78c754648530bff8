package node

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"example.com/kcl/internal/engine"
)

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

func asRoot(args ...string) []string { return append([]string{"sudo", "-n"}, args...) }

// Run runs a command as the login user and returns its output. Polling uses it,
// because each sudo leaves three lines in the journal.
func (c *Client) Run(ctx context.Context, args ...string) (string, error) {
	var stdout bytes.Buffer
	err := c.host.Exec(ctx, args, nil, &stdout)
	return stdout.String(), err
}

// Sudo is Run as root.
func (c *Client) Sudo(ctx context.Context, args ...string) (string, error) {
	return c.Run(ctx, asRoot(args...)...)
}

// Feed runs a command as root, and streams its input to it.
func (c *Client) Feed(ctx context.Context, input io.Reader, args ...string) error {
	return c.host.Exec(ctx, asRoot(args...), input, io.Discard)
}

// script runs a script as root, and returns its output.
func (c *Client) script(ctx context.Context, text string) (string, error) {
	return runScript(ctx, c.host, text)
}

// runScript pipes the script to the shell, which keeps it off every command line.
func runScript(ctx context.Context, host Host, text string) (string, error) {
	var stdout bytes.Buffer
	err := host.Exec(ctx, asRoot("sh", "-s"), strings.NewReader(text), &stdout)
	return stdout.String(), err
}

func (c *Client) word(ctx context.Context, args ...string) (string, error) {
	out, err := c.Run(ctx, args...)
	return strings.TrimSpace(out), err
}

// Once is a check that does a thing once for each version, on this server.
func (c *Client) Once(name, version, change string, do func(context.Context) error) engine.Check {
	done := marker(name, version)
	return engine.Once(func(ctx context.Context) (engine.Verdict, error) {
		found, err := c.Files.stat(ctx, []string{done.Path})
		if err != nil || found[0] == checksumOf(done) {
			return engine.Done(""), err
		}
		return engine.Change(change, func(ctx context.Context) error {
			if err := do(ctx); err != nil {
				return err
			}
			return c.Files.Put(ctx, done)
		}), nil
	})
}
