package live

import (
	"strings"
	"time"

	"charm.land/bubbles/v2/textinput"
	tea "charm.land/bubbletea/v2"

	"example.com/kcl/internal/tui/look"
)

const frameEvery = 100 * time.Millisecond

type tick time.Time

// screen is the model of both views. They differ in their board.
type screen struct {
	board   board
	journal *journal
	inbox   *inbox
	// interrupt is nil for a view that the user may simply leave.
	interrupt func()

	theme         look.Theme
	width, height int
	now           time.Time
	zoomed, help  bool
	finished      bool

	input textinput.Model
	// editing is the filter that input is typed into, if any.
	editing *string
}

func newScreen(b board, journals Journals, interrupt func()) *screen {
	s := &screen{board: b, inbox: &inbox{}, interrupt: interrupt, theme: look.NewTheme(true), now: time.Now(), input: textinput.New()}
	s.journal = newJournal(journals, s.inbox)
	s.input.SetStyles(textinput.Styles{})
	s.input.CharLimit = 100
	return s
}

func (s *screen) finish() { s.finished = true }

func nextFrame() tea.Cmd {
	return tea.Tick(frameEvery, func(now time.Time) tea.Msg { return tick(now) })
}

func (s *screen) Init() tea.Cmd {
	s.journal.start()
	return tea.Batch(tea.RequestBackgroundColor, nextFrame())
}

func (s *screen) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tick:
		s.now = time.Time(msg)
		if s.inbox.deliver(s.journal); s.finished {
			return s, tea.Quit
		}
		if s.journal.source != nil {
			s.journal.nodes = s.journal.source.Nodes()
		}
		return s, nextFrame()
	case tea.WindowSizeMsg:
		s.width, s.height = msg.Width, msg.Height
	case tea.BackgroundColorMsg:
		s.theme = look.NewTheme(msg.IsDark())
	case tea.KeyPressMsg:
		return s, s.press(msg)
	case tea.PasteMsg:
		s.edit(msg)
	}
	return s, nil
}

func (s *screen) press(key tea.KeyPressMsg) tea.Cmd {
	switch name := key.String(); {
	case name == "ctrl+c" && s.interrupt != nil:
		s.interrupt()
	case name == "ctrl+c", name == "q" && s.interrupt == nil && s.editing == nil && !s.help:
		return tea.Quit
	case s.editing != nil && (name == "enter" || name == "esc"):
		if name == "esc" {
			*s.editing = ""
			s.journal.pause(s.journal.paused)
		}
		s.editing = nil
	case s.editing != nil:
		s.edit(key)
	case s.help || name == "?":
		s.help = !s.help
	case s.journal.source != nil:
		s.handleJournalKey(name)
	}
	return nil
}

func (s *screen) edit(msg tea.Msg) {
	if s.editing != nil {
		s.input, _ = s.input.Update(msg) // Its only command would blink the cursor.
		*s.editing = strings.ToLower(s.input.Value())
		s.journal.pause(s.journal.paused)
	}
}

func (s *screen) beginEditing(prompt string, filter *string) {
	s.editing, s.input.Prompt = filter, prompt
	s.input.SetValue(*filter)
	s.input.CursorEnd()
	s.input.Focus()
}

// handleJournalKey handles the keys of the journal pane.
func (s *screen) handleJournalKey(key string) {
	j, page := s.journal, max(s.layout(s.frame()).journal.height-2, 1)
	switch key {
	case "tab", "right", "l":
		j.choose(j.selected + 1)
	case "shift+tab", "left", "h":
		j.choose(j.selected - 1)
	case "a":
		j.choose(allNodes)
	case "/":
		s.beginEditing(" Text: ", &j.filter.text)
	case "u":
		s.beginEditing(" Unit: ", &j.filter.unit)
	case "e":
		j.filter.errorsOnly = !j.filter.errorsOnly
		j.pause(j.paused)
	case "space", "p":
		j.pause(!j.paused)
	case "up", "k":
		j.scroll(1, page)
	case "down", "j":
		j.scroll(-1, page)
	case "pgup":
		j.scroll(page, page)
	case "pgdown":
		j.scroll(-page, page)
	case "home", "g":
		j.scroll(mergedLines, page)
	case "end", "G":
		j.pause(false)
	case "w":
		j.wrap = !j.wrap
	case "z":
		s.zoomed = !s.zoomed
	case "esc":
		j.filter, s.zoomed = filter{}, false
		j.pause(false)
	}
}
