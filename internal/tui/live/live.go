// Package live is the full-screen view of a running operation, beside the nodes' journals.
//
// Work never calls into the view. It leaves what it has in an inbox, which the
// view empties at each frame, so a slow terminal slows nothing else.
package live

import (
	"errors"
	"fmt"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/tui/journal"
	"example.com/kcl/internal/tui/look"
)

// Work is a run to show.
type Work struct {
	Title string
	// Journals is nil for a run that has none to show.
	Journals journal.Source
	Run      func(events func(engine.Event)) error
	// Interrupt is called for each Ctrl-C. Stopping is closed after the first.
	Interrupt func()
	Stopping  <-chan struct{}
}

// Progress shows the work until it ends, then leaves a summary in the scrollback.
func Progress(t look.Terminal, w Work) error {
	board := &runBoard{title: w.Title, stopping: w.Stopping}
	s := newScreen(board, w.Journals, w.Interrupt)
	ended := make(chan error, 1)
	go func() {
		ended <- failure.Guarded(func() error {
			return w.Run(func(e engine.Event) { s.inbox.post(func() { board.run.Apply(e) }) })
		})()
		s.inbox.post(s.finish)
	}()
	viewErr := t.Show(s)
	s.journal.Stop()
	if viewErr != nil {
		// Nobody can watch the run any more, so it stops at a safe point.
		w.Interrupt()
	}
	err := <-ended
	s.inbox.deliver()
	fmt.Fprintln(t.Out)
	report.Summary(t.Out, &board.run)
	return errors.Join(err, viewErr)
}
