package wizard

import (
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/tui/look"
)

const (
	minWidth, minHeight = 50, 16
	// From this width on, the file is beside the question and not below it.
	wideFrom = 130
	// chrome is the lines of the header, the trail and the keys.
	chrome = 3
	// A box has edges of this many columns and rows.
	edgeWidth, edgeHeight = 4, 2
)

func (s *screen) View() tea.View {
	view := tea.NewView(strings.Join(s.lines(), "\n"))
	view.AltScreen = true
	return view
}

func (s *screen) cramped() bool { return s.width < minWidth || s.height < minHeight }

func (s *screen) page() page {
	if s.wait != nil {
		return s.wait.page
	}
	return s.q.page
}

func (s *screen) lines() []string {
	where := ansi.Truncate(report.Clean(s.page().where), max(s.width-22, 0), "…")
	header := look.Spread(s.theme.Badge.Render(" kcl ")+" "+s.theme.Strong.Render("new cluster"), s.theme.Faint.Render(where)+" ", s.width)
	switch {
	case s.cramped():
		return []string{header, look.Fit(" Enlarge the window, or pass --plain.", s.width)}
	case s.page().topic == "":
		return []string{header}
	}
	return slices.Concat([]string{header, s.page().trail(s.theme, s.width)}, s.body(), []string{s.footer()})
}

// mainWidth is the width of the question's box.
func (s *screen) mainWidth() int {
	if s.width < wideFrom {
		return s.width
	}
	return s.width * 62 / 100
}

func (s *screen) body() []string {
	width, height := s.mainWidth(), s.height-chrome
	draw, below := s.questionBox, []string(nil)
	if s.wait == nil && s.q.review != nil {
		draw, below, height = s.reviewPane().boxes, []string{s.reviewQuestion()}, height-1
	}
	main := draw(width, height)
	if width == s.width {
		return slices.Concat(main, s.page().fileBox(s.theme, width, height-len(main)), below)
	}
	for i, line := range s.page().fileBox(s.theme, s.width-width, height) {
		main[i] += line
	}
	return append(main, below...)
}

func (s *screen) questionBox(width, height int) []string {
	// The box keeps one height for most questions, and the file gets the rest.
	const usual, leastForFile = 9, 6
	title, note, rows := s.content(width-edgeWidth, height-edgeHeight)
	if needed := max(len(rows)+edgeHeight, usual); width == s.width && height-needed >= leastForFile {
		height = needed
	}
	return s.theme.Box(s.theme.Strong.Render(report.Clean(title)), note, rows, width, height)
}

func (s *screen) content(width, height int) (title, note string, rows []string) {
	if s.wait != nil {
		return "Asking the cloud", "", s.waitRows(width)
	}
	if s.q.help != "" {
		rows = wrap(s.theme.Faint, "", s.q.help, width)
	}
	if s.q.lastErr != nil {
		rows = append(rows, errorRows(s.theme, s.q.lastErr, width, height-len(rows)-len(s.q.choices)-3)...)
	}
	rows = append(rows, "")
	switch {
	case s.q.choices == nil:
		rows = append(append(rows, s.inputRow("›", width), ""), s.verdictRows(width, 3)...)
	case s.q.columns == nil:
		refusal := s.verdictRows(width, 2)
		rows = slices.Concat(rows, s.list.choiceRows(s.theme, width, min(len(s.list.found), max(height-len(rows)-len(refusal), 1))), refusal)
	default:
		note = s.theme.Faint.Render(fmt.Sprintf("%d of %d", len(s.list.found), len(s.list.table.choices)))
		rows = append(rows, s.inputRow("/", width))
		rows = append(rows, s.list.tableRows(s.theme, s.q.columns, s.verdictRows(width, 2), width, height-len(rows))...)
	}
	return s.q.title, note, rows
}

func (s *screen) waitRows(width int) []string {
	const spinner = "◐◓◑◒"
	text := "Waiting for " + s.wait.what
	if waited := (time.Duration(s.ticks) * tickEvery).Truncate(time.Second); waited > 0 {
		text += fmt.Sprintf(" (%s)", waited)
	}
	return append([]string{""}, wrap(s.theme.Plain, s.theme.Accent.Render(string([]rune(spinner)[s.ticks%4]))+" ", text, width)...)
}

func (s *screen) inputRow(mark string, width int) string {
	s.input.SetWidth(width - 3)
	return s.theme.Accent.Bold(true).Render(mark) + " " + s.input.View()
}

func (s *screen) verdictRows(width, maxErrorRows int) []string {
	switch {
	case s.problem != nil:
		return errorRows(s.theme, s.problem, width, maxErrorRows)
	case s.meaning.text == "":
		return nil
	case s.meaning.warning:
		return wrap(s.theme.Warn, s.theme.Warn.Render("! "), s.meaning.text, width)
	}
	return wrap(s.theme.Plain, s.theme.Good.Render("✓ "), s.meaning.text, width)
}

func (s *screen) footer() string {
	keys := []string{"enter", "next"}
	switch {
	case s.wait != nil:
		keys = nil
	case s.q.review != nil:
		keys = append([]string{"enter", s.q.review.verb}, s.reviewPane().keys()...)
	case s.q.choices != nil:
		keys = []string{"enter", "choose", "↑↓", "move"}
	case s.q.defaultAnswer != "" && s.input.Value() == "":
		keys = append(keys, "tab", "edit")
	}
	esc := "back"
	if s.wait == nil && s.q.choices != nil && s.input.Value() != "" {
		esc = "clear"
	}
	return s.theme.Keys(s.width, append(keys, "esc", esc, "^c", "quit")...)
}

// wrap cleans text and folds it into rows, of which the first starts with lead
// and the others line up with it.
func wrap(style lipgloss.Style, lead, text string, width int) (rows []string) {
	indent := ansi.StringWidth(lead)
	for paragraph := range strings.SplitSeq(text, "\n") {
		for line := range strings.SplitSeq(ansi.Wrap(report.Clean(paragraph), max(width-indent, 1), ""), "\n") {
			rows, lead = append(rows, lead+style.Render(line)), strings.Repeat(" ", indent)
		}
	}
	return rows
}

func (s *screen) reviewQuestion() string {
	note := s.theme.Faint.Render("saves " + report.Clean(s.q.review.path))
	if shortOf(s.q.review.quotas) != "" {
		note = s.theme.Bad.Render("✗ over the quota")
	}
	return look.Fit(" "+s.theme.Accent.Bold(true).Render("› ")+s.theme.Strong.Render(report.Clean(s.q.title))+gap+note, s.width)
}

func (s *screen) reviewPane() reviewPane {
	return reviewPane{Theme: s.theme, review: s.q.review, width: s.mainWidth(), screenHeight: s.height, scroll: s.scroll, wantsQuota: s.wantsQuota}
}

// trail shows the topics, and which of them the interview has reached.
func (p page) trail(t look.Theme, width int) string {
	all := topics()
	now, trail := slices.Index(all, p.topic), ""
	for i, topic := range all {
		switch {
		case i < now:
			trail += " " + t.Good.Render("✓") + " " + topic + " "
		case i == now:
			trail += " " + t.Accent.Bold(true).Render("▸ "+topic) + " "
		default:
			trail += " " + t.Faint.Render("· "+topic) + " "
		}
	}
	if trail = strings.TrimSuffix(trail, " "); ansi.StringWidth(trail) > width {
		trail = " " + t.Accent.Bold(true).Render("▸ "+all[now]) + t.Faint.Render(fmt.Sprintf("  %d of %d", now+1, len(all)))
	}
	return look.Fit(trail, width)
}

func (p page) fileBox(t look.Theme, width, height int) []string {
	var rows []string
	for line := range strings.Lines(p.file) {
		row := report.Clean(strings.TrimSuffix(line, "\n"))
		if key, value, found := strings.Cut(row, ":"); found {
			row = t.Faint.Render(key+":") + value
		}
		rows = append(rows, row)
	}
	// The newest answers are at the end.
	rows = rows[min(max(len(rows)-(height-edgeHeight), 0), len(rows)):]
	return t.Box(t.Strong.Render("Cluster file"), "", rows, width, height)
}

// errorRows shortens the cause, never the fix, to fit into maxRows.
func errorRows(t look.Theme, err error, width, maxRows int) []string {
	var fix []string
	if text := failure.Describe(err).Fix; text != "" {
		fix = wrap(t.Plain, "  ", text, width)
	}
	cause := wrap(t.Bad, t.Bad.Render("✗ "), err.Error(), width)
	return append(cause[:min(len(cause), max(maxRows-len(fix), 1))], fix...)
}
