package look

import (
	"fmt"
	"io"

	tea "charm.land/bubbletea/v2"
)

// Terminal is where a full-screen view is shown.
type Terminal struct {
	In      io.Reader
	Out     io.Writer
	Environ []string
}

// Show runs a view until it quits.
func (t Terminal) Show(view tea.Model) error {
	// Signals belong to the command line, which stops the work first.
	program := tea.NewProgram(view, tea.WithInput(t.In), tea.WithOutput(t.Out), tea.WithEnvironment(t.Environ), tea.WithoutSignalHandler())
	if _, err := program.Run(); err != nil {
		return fmt.Errorf("the full-screen view failed (--plain works without it): %w", err)
	}
	return nil
}
