package wizard

import (
	"cmp"
	"strings"
	"time"

	"charm.land/bubbles/v2/textinput"
	tea "charm.land/bubbletea/v2"

	"example.com/kcl/internal/report"
	"example.com/kcl/internal/tui/look"
)

const tickEvery = 200 * time.Millisecond

type tick struct{}

// screen shows one question or one wait at a time.
type screen struct {
	theme         look.Theme
	width, height int
	interrupted   bool

	// A wait, unless nil, is shown in the question's place.
	wait  *waiting
	ticks int

	// q.reply is nil once it is answered.
	q     asking
	input textinput.Model
	// ahead keeps what is typed between an answer and the next question.
	ahead []tea.Msg
	// meaning or problem is the verdict on the answer as it stands.
	meaning remark
	problem error

	list choiceList
	// scroll is how far the review's plan has been scrolled.
	scroll int
	// wantsQuota is set while the user has asked for the review's whole quota, on a screen that has no room for both.
	wantsQuota bool
}

func newScreen() *screen {
	s := &screen{input: textinput.New(), width: 80, height: 24}
	s.input.Prompt, s.input.CharLimit = "", 1024
	s.input.Focus()
	s.setTheme(true)
	return s
}

func (s *screen) setTheme(dark bool) {
	s.theme = look.NewTheme(dark)
	var styles textinput.Styles
	styles.Focused.Placeholder, styles.Cursor.Color = s.theme.Faint, s.theme.Accent.GetForeground()
	s.input.SetStyles(styles)
}

func (s *screen) Init() tea.Cmd { return tea.Batch(tea.RequestBackgroundColor, nextTick()) }

func nextTick() tea.Cmd { return tea.Tick(tickEvery, func(time.Time) tea.Msg { return tick{} }) }

func (s *screen) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		// A terminal that does not know its size says 0.
		s.width, s.height = cmp.Or(msg.Width, s.width), cmp.Or(msg.Height, s.height)
	case tea.BackgroundColorMsg:
		s.setTheme(msg.IsDark())
	case tick:
		s.ticks++
		return s, nextTick()
	case waiting:
		// Keys typed before a wait must not answer the question that follows it.
		s.wait, s.ticks, s.ahead = &msg, 0, nil
	case asking:
		s.begin(msg)
	case tea.KeyPressMsg:
		if msg.String() == "ctrl+c" {
			s.interrupted = true
			return s, tea.Quit
		}
		s.take(msg)
	case tea.PasteMsg:
		s.take(tea.PasteMsg{Content: strings.TrimRight(msg.Content, "\r\n")})
	}
	return s, nil
}

func (s *screen) begin(q asking) {
	s.q, s.wait, s.list.table = q, nil, newTable(q.question)
	s.input.Reset()
	s.input.EchoMode, s.input.Placeholder = textinput.EchoNormal, report.Clean(q.defaultAnswer)
	if q.secret {
		s.input.EchoMode = textinput.EchoNone
	}
	if q.choices != nil {
		s.input.Placeholder = "type to filter"
	}
	s.refresh()
	ahead := s.ahead
	s.ahead = nil
	for _, msg := range ahead {
		s.take(msg)
	}
}

// take handles a key or a paste.
func (s *screen) take(msg tea.Msg) {
	key := ""
	if press, ok := msg.(tea.KeyPressMsg); ok {
		key = press.String()
	}
	back, page := key == "esc" || key == "shift+tab", max(s.height/2, 1)
	by := map[string]int{"up": -1, "ctrl+p": -1, "down": 1, "ctrl+n": 1, "pgup": -page, "pgdown": page}[key]
	switch {
	case s.wait != nil:
		if back {
			s.wait.giveUp()
		}
	case s.q.reply == nil:
		s.ahead = append(s.ahead, msg)
	case key == "esc" && s.q.choices != nil && s.input.Value() != "":
		s.input.Reset()
		s.refresh()
	case back:
		s.answer("", errBack)
	case key == "enter":
		s.submit()
	case key == "tab" && s.q.review != nil:
		s.scroll, s.wantsQuota = 0, !s.wantsQuota
	case by != 0:
		s.move(by)
	case s.q.review == nil && (s.q.choices == nil || s.q.columns != nil):
		s.edit(key, msg)
	}
}

func (s *screen) edit(key string, msg tea.Msg) {
	before := s.input.Value()
	if before == "" && s.q.choices == nil && (key == "tab" || key == "right") {
		s.input.SetValue(s.q.defaultAnswer)
	}
	s.input, _ = s.input.Update(msg) // Its commands only blink and read the clipboard.
	if s.input.Value() != before {
		s.refresh()
	}
}

// refresh follows a change of the input.
func (s *screen) refresh() {
	s.scroll, s.wantsQuota, s.meaning, s.problem = 0, false, remark{}, nil
	if s.q.choices == nil {
		s.meaning, s.problem = s.q.validate(s.text())
		return
	}
	s.list.filter(s.input.Value(), s.q.defaultAnswer)
}

func (s *screen) text() string {
	if s.q.secret {
		return s.input.Value()
	}
	return cmp.Or(strings.TrimSpace(s.input.Value()), s.q.defaultAnswer)
}

func (s *screen) move(by int) {
	switch {
	case s.q.review != nil:
		s.scroll = max(min(s.scroll+by, s.reviewPane().hiddenPlanRows()), 0)
	case s.q.choices != nil:
		s.list.move(by)
		s.problem = nil
	}
}

func (s *screen) submit() {
	answer := s.text()
	if s.q.choices != nil {
		if len(s.list.found) == 0 {
			return
		}
		chosen := s.list.table.choices[s.list.found[s.list.cursor]]
		answer, s.problem = chosen.value, chosen.refusal
	}
	if s.problem == nil && !s.cramped() {
		s.answer(answer, nil)
	}
}

func (s *screen) answer(answer string, err error) {
	s.q.reply <- reply{answer, err}
	s.q.reply = nil
}
