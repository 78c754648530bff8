package live

import (
	"time"

	tea "charm.land/bubbletea/v2"

	"example.com/kcl/internal/tui/journal"
	"example.com/kcl/internal/tui/look"
)

const frameEvery = 100 * time.Millisecond

type tick time.Time

// screen is the model of the view.
type screen struct {
	board   *runBoard
	journal *journal.Pane
	// hasJournal is false for a run that has no logs to show.
	hasJournal bool
	inbox      inbox
	interrupt  func()

	theme         look.Theme
	width, height int
	now           time.Time
	zoomed, help  bool
	finished      bool
}

func newScreen(board *runBoard, logs journal.Source, interrupt func()) *screen {
	return &screen{board: board, journal: journal.New(logs), hasJournal: logs != nil, interrupt: interrupt, theme: look.NewTheme(true), now: time.Now()}
}

func (s *screen) finish() { s.finished = true }

func nextFrame() tea.Cmd {
	return tea.Tick(frameEvery, func(now time.Time) tea.Msg { return tick(now) })
}

func (s *screen) Init() tea.Cmd {
	s.journal.Start()
	return tea.Batch(tea.RequestBackgroundColor, nextFrame())
}

func (s *screen) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tick:
		s.now = time.Time(msg)
		if s.inbox.deliver(); s.finished {
			return s, tea.Quit
		}
		s.journal.Refresh()
		return s, nextFrame()
	case tea.WindowSizeMsg:
		s.width, s.height = msg.Width, msg.Height
	case tea.BackgroundColorMsg:
		s.theme = look.NewTheme(msg.IsDark())
	case tea.KeyPressMsg:
		s.press(msg)
	case tea.PasteMsg:
		s.journal.Type(msg)
	}
	return s, nil
}

func (s *screen) press(key tea.KeyPressMsg) {
	switch name := key.String(); {
	case name == "ctrl+c":
		s.interrupt()
	case s.journal.Prompt().IsOpen():
		s.journal.Type(key)
	case s.help || name == "?":
		s.help = !s.help
	case !s.hasJournal:
	case name == "z":
		s.zoomed = !s.zoomed
	default:
		s.zoomed = s.zoomed && name != "esc"
		s.journal.Press(name)
	}
}
