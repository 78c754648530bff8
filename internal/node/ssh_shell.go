package node

import (
	"context"
	"errors"
	"io"
	"time"

	"golang.org/x/crypto/ssh"
)

func (h *sshHost) Attach(ctx context.Context, shell Shell) (int, error) {
	err := h.withSession(ctx, func(s *ssh.Session) error {
		s.Stdout, s.Stderr = shell.Stdout, shell.Stderr
		// With s.Stdin set, a command that leaves input unread would count as failed.
		stdin, err := s.StdinPipe()
		if err != nil {
			return err
		}
		if shell.Size != nil {
			width, height := shell.Size()
			if err := s.RequestPty(shell.Term, height, width, nil); err != nil {
				return err
			}
			ended, end := context.WithCancel(ctx)
			defer end()
			go followSize(ended, s, shell.Size)
		}
		if shell.Command == "" {
			err = s.Shell()
		} else {
			err = s.Start(shell.Command)
		}
		if err != nil {
			return err
		}
		go func() {
			defer stdin.Close()
			_, _ = io.Copy(stdin, shell.Stdin) // The command need not read it all.
		}()
		return s.Wait()
	})
	var exit *ssh.ExitError
	if errors.As(err, &exit) {
		return exit.ExitStatus(), nil
	}
	return 0, err
}

// followSize polls, because Windows has no signal for a resized terminal.
func followSize(ctx context.Context, s *ssh.Session, size func() (int, int)) {
	width, height := size()
	for ticks := time.Tick(250 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if w, h := size(); w != width || h != height {
			width, height = w, h
			if s.WindowChange(height, width) != nil {
				return
			}
		}
	}
}
