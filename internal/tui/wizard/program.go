package wizard

import (
	"context"

	tea "charm.land/bubbletea/v2"

	"example.com/kcl/internal/failure"
)

// asking puts a question on the screen. Its reply has room for the one answer.
type asking struct {
	question
	reply chan<- reply
}

type reply struct {
	answer string
	err    error
}

// waiting puts a wait on the screen.
type waiting struct {
	page
	what string
	// giveUp ends the wait, to go back.
	giveUp func()
}

// remote is the interview's end of the screen, which runs in another goroutine.
type remote struct{ send func(tea.Msg) }

func (r remote) ask(ctx context.Context, q question) (string, error) {
	replies := make(chan reply, 1)
	r.send(asking{q, replies})
	select {
	case got := <-replies:
		return got.answer, got.err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func (r remote) wait(ctx context.Context, at page, what string, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r.send(waiting{at, what, func() { cancel(errBack) }})
	err := work(ctx)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// onScreen takes over the terminal until talk returns or the user quits.
func onScreen(ctx context.Context, t Terminal, talk func(context.Context, asker) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := newScreen()
	// Signals belong to the command line, which ends ctx.
	program := tea.NewProgram(s, tea.WithInput(t.In), tea.WithOutput(t.Out), tea.WithEnvironment(t.Environ), tea.WithoutSignalHandler())
	ended := make(chan error, 1)
	go func() {
		defer program.Quit()
		ended <- failure.Guarded(func() error { return talk(ctx, remote{program.Send}) })()
	}()
	_, screenErr := program.Run()
	cancel()
	err := <-ended
	switch {
	case screenErr != nil:
		return failure.New(failure.Failed, "the wizard's screen failed: %w", screenErr).WithFix("Pass --plain to be asked in lines.")
	case s.interrupted:
		return context.Canceled
	}
	return err
}
