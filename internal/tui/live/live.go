// Package live is the full-screen view of a run or of a cluster, beside the
// nodes' journals.
//
// Work never calls into the view. It leaves what it has in an inbox, which the
// view empties at each frame, so a slow terminal slows nothing else.
package live

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	tea "charm.land/bubbletea/v2"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/status"
	"example.com/kcl/internal/tails"
)

// RefreshEvery is the pause between two refreshes of the dashboard.
const RefreshEvery = 3 * time.Second

// Terminal is where a view is shown.
type Terminal struct {
	In      io.Reader
	Out     io.Writer
	Environ []string
}

// Journals is the nodes' logs.
type Journals interface {
	Nodes() []tails.NodeInfo
	// Follow returns when ctx ends.
	Follow(ctx context.Context, nodeName string, line func(node.Entry))
}

// Work is a run to show.
type Work struct {
	Title string
	// Journals is nil for a run that has none to show.
	Journals Journals
	Run      func(events func(engine.Event)) error
	// Interrupt is called for each Ctrl-C. Stopping is closed after the first.
	Interrupt func()
	Stopping  <-chan struct{}
}

// Progress shows the work until it ends, then leaves a summary in the scrollback.
func Progress(t Terminal, w Work) error {
	board := &runBoard{title: w.Title, stopping: w.Stopping}
	s := newScreen(board, w.Journals, w.Interrupt)
	ended := make(chan error, 1)
	go func() {
		ended <- failure.Guarded(func() error {
			return w.Run(func(e engine.Event) { s.inbox.post(func() { board.run.Apply(e) }) })
		})()
		s.inbox.post(s.finish)
	}()
	viewErr := s.show(t)
	if viewErr != nil {
		// Nobody can watch the run any more, so it stops at a safe point.
		w.Interrupt()
	}
	err := <-ended
	s.inbox.deliver(s.journal)
	fmt.Fprintln(t.Out)
	report.Summary(t.Out, &board.run)
	return errors.Join(err, viewErr)
}

// Dashboard shows a cluster and keeps refreshing it, until the user
// leaves, ctx ends or the cluster's nodes change.
func Dashboard(ctx context.Context, t Terminal, journals Journals, refresh func(context.Context) (status.Overview, error)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	board := &clusterBoard{}
	s := newScreen(board, journals, nil)
	go func() {
		for ctx.Err() == nil {
			var overview status.Overview
			err := failure.Guarded(func() (err error) {
				overview, err = refresh(ctx)
				return err
			})()
			if errors.Is(err, status.ErrNodesChanged) {
				cancel(err)
				return
			}
			s.inbox.post(func() { board.update(overview, err, s.now) })
			select {
			case <-ctx.Done():
			case <-time.After(RefreshEvery):
			}
		}
	}()
	defer context.AfterFunc(ctx, func() { s.inbox.post(s.finish) })()
	return errors.Join(s.show(t), context.Cause(ctx))
}

func (s *screen) show(t Terminal) error {
	defer s.journal.stop()
	// Signals belong to the command line, which stops the work first.
	program := tea.NewProgram(s, tea.WithInput(t.In), tea.WithOutput(t.Out), tea.WithEnvironment(t.Environ), tea.WithoutSignalHandler())
	if _, err := program.Run(); err != nil {
		return fmt.Errorf("the live view failed (--plain does without it): %w", err)
	}
	return nil
}
