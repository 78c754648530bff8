package live

import (
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"charm.land/lipgloss/v2"

	"example.com/kcl/internal/report"
	"example.com/kcl/internal/tails"
	"example.com/kcl/internal/tui/look"
)

const (
	minWidth, minHeight = 50, 16
	// From this width on, the journal is beside the panels and not below them.
	wideFrom = 130
	// chrome is the lines of the header, the banner and the keys.
	chrome = 3
)

// frame is what a board needs to draw itself.
type frame struct {
	look.Theme
	now   time.Time
	wide  bool
	nodes []tails.NodeInfo
	// selected is the node whose journal is shown, or allNodes.
	selected int
}

// board is the part of a screen that is not the journal.
type board interface {
	header(f frame) (left, right string)
	banner(f frame, width int) string
	panels(f frame) []panel
}

// panel is a box that asks for a number of rows, and draws as many as it gets.
type panel struct {
	title, note string
	wants       int
	rows        func(width, count int) []string
}

type size struct{ width, height int }

type arrangement struct {
	panels  []panel
	heights []int
	// width is the width of the panels.
	width   int
	journal size
}

func (s *screen) frame() frame {
	return frame{Theme: s.theme, now: s.now, wide: s.width >= wideFrom, nodes: s.journal.nodes, selected: s.journal.selected}
}

func (s *screen) layout(f frame) arrangement {
	body := s.height - chrome
	if s.zoomed {
		return arrangement{journal: size{s.width, body}}
	}
	a := arrangement{panels: s.board.panels(f), width: s.width}
	switch {
	case s.journal.source == nil:
		a.heights = distributeRows(a.panels, body)
	case f.wide:
		a.width = min(max(s.width*44/100, 64), 90)
		a.heights, a.journal = distributeRows(a.panels, body), size{s.width - a.width, body}
	default:
		a.heights, a.journal = distributeRows(a.panels, body*58/100), size{s.width, body - body*58/100}
	}
	return a
}

// distributeRows gives rows, one at a time, to the panels that want more. The first panel gets
// what is left, so that no box moves while its content changes. A panel that
// does not fit gets none.
func distributeRows(panels []panel, total int) []int {
	const smallest = 3
	heights := make([]int, min(len(panels), total/smallest))
	for i := range heights {
		heights[i], total = smallest, total-smallest
	}
	for dealt := true; dealt; {
		dealt = false
		for i := range heights {
			if total > 0 && heights[i]-2 < panels[i].wants {
				heights[i], total, dealt = heights[i]+1, total-1, true
			}
		}
	}
	if len(heights) > 0 {
		heights[0] += total
	}
	return heights
}

func (s *screen) View() tea.View {
	view := tea.NewView(strings.Join(s.lines(), "\n"))
	view.AltScreen = true
	return view
}

func (s *screen) lines() []string {
	f := s.frame()
	left, right := s.board.header(f)
	header := look.Spread(f.Badge.Render(" kcl ")+" "+left, right+" ", s.width)
	if s.width < minWidth || s.height < minHeight {
		return []string{header, s.board.banner(f, s.width), look.Fit(" Enlarge the window to see more.", s.width)}
	}
	return append(append([]string{header, s.board.banner(f, s.width)}, s.body(f)...), s.footer(f))
}

func (s *screen) body(f frame) (lines []string) {
	if s.help {
		return f.Box(f.Strong.Render("Keys"), "", s.helpRows(f), s.width, s.height-chrome)
	}
	a := s.layout(f)
	for i, height := range a.heights {
		p := a.panels[i]
		lines = append(lines, f.Box(f.Strong.Render(p.title), p.note, p.rows(a.width-4, height-2), a.width, height)...)
	}
	if a.journal.height == 0 {
		return lines
	}
	journal := s.journal.draw(f, a.journal.width, a.journal.height)
	if a.journal.width == s.width {
		return append(lines, journal...)
	}
	for i := range lines {
		lines[i] += journal[i]
	}
	return lines
}

func (s *screen) leave() (key, meaning string) {
	if s.interrupt == nil {
		return "q", "quit"
	}
	return "^c", "stop"
}

func (s *screen) footer(f frame) string {
	key, meaning := s.leave()
	switch {
	case s.editing != nil:
		return look.Spread(s.input.View(), f.Keys(24, "enter", "keep", "esc", "clear"), s.width)
	case s.help:
		return f.Keys(s.width, "any key", "back")
	case s.journal.source == nil:
		return f.Keys(s.width, key, meaning)
	}
	return f.Keys(s.width, "?", "help", key, meaning, "tab", "node", "/", "text", "u", "unit", "e", "errors", "space", "pause", "z", "zoom",
		"w", "wrap", "a", "all nodes", "↑↓", "scroll")
}

func (s *screen) helpRows(f frame) (rows []string) {
	leave := [2]string{"q", "leave the dashboard"}
	if s.interrupt != nil {
		leave = [2]string{"ctrl+c", "start no new work; again, abort"}
	}
	for _, key := range [][2]string{
		leave,
		{"tab → ←", "the next or the previous node's journal"},
		{"a", "all nodes, merged"},
		{"/", "only lines with a text"},
		{"u", "only lines of a unit"},
		{"e", "only errors"},
		{"space", "pause, or resume"},
		{"↑ ↓ pgup pgdn", "scroll, which pauses"},
		{"home end", "jump to the oldest line, or to the newest"},
		{"w", "wrap long lines"},
		{"z", "the journal alone"},
		{"esc", "clear filters, pause and zoom"},
	} {
		rows = append(rows, f.Accent.Render(look.Fit(key[0], 15))+key[1])
	}
	return rows
}

func (f frame) node(i int) lipgloss.Style { return f.Series[i%len(f.Series)] }

// nodeName starts a node's row, and marks the one whose journal is shown.
func (f frame) nodeName(i int) string {
	mark := "  "
	if i == f.selected {
		mark = f.Accent.Render("▸ ")
	}
	return mark + f.node(i).Render(look.Fit(f.nodes[i].Name, len(f.nodes[len(f.nodes)-1].Name)))
}

// nodeWindow chooses count nodes around the selected one or, with none, around focus.
func (f frame) nodeWindow(count, focus int) (first, end int) {
	if f.selected != allNodes {
		focus = f.selected
	}
	first = max(min(focus-count/2, len(f.nodes)-count), 0)
	return first, min(first+count, len(f.nodes))
}

func (f frame) mark(state report.State) string {
	const spinner = "◐◓◑◒"
	switch state {
	case report.Done:
		return f.Good.Render("✓")
	case report.Failed:
		return f.Bad.Render("✗")
	case report.Running:
		return f.Accent.Render(string([]rune(spinner)[f.now.UnixMilli()/200%4]))
	}
	return f.Faint.Render("·")
}
