package live

import (
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"example.com/kcl/internal/report"
	"example.com/kcl/internal/tails"
	"example.com/kcl/internal/tui/journal"
	"example.com/kcl/internal/tui/look"
)

const (
	minWidth, minHeight = 50, 16
	// From this width on, the journal is beside the panels and not below them.
	wideFrom = 130
	// chrome is the lines of the header, the banner and the keys.
	chrome = 3
)

// frame is what the board needs to draw itself.
type frame struct {
	look.Theme
	now   time.Time
	wide  bool
	nodes []tails.NodeInfo
	// selected is the node whose journal is shown, or journal.AllNodes.
	selected int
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
	return frame{Theme: s.theme, now: s.now, wide: s.width >= wideFrom, nodes: s.journal.Nodes(), selected: s.journal.Selected()}
}

func (s *screen) layout(f frame) arrangement {
	body := s.height - chrome
	if s.zoomed {
		return arrangement{journal: size{s.width, body}}
	}
	a := arrangement{panels: s.board.panels(f), width: s.width}
	switch {
	case !s.hasJournal:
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
		return f.Box(f.Strong.Render("Keys"), "", helpRows(f), s.width, s.height-chrome)
	}
	a := s.layout(f)
	for i, height := range a.heights {
		p := a.panels[i]
		lines = append(lines, f.Box(f.Strong.Render(p.title), p.note, p.rows(a.width-4, height-2), a.width, height)...)
	}
	if a.journal.height == 0 {
		return lines
	}
	pane := s.journal.Draw(f.Theme, f.now.Location(), a.journal.width, a.journal.height)
	if a.journal.width == s.width {
		return append(lines, pane...)
	}
	for i := range lines {
		lines[i] += pane[i]
	}
	return lines
}

func (s *screen) footer(f frame) string {
	switch {
	case s.journal.Prompt().IsOpen():
		return s.journal.Prompt().Line(f.Theme, s.width)
	case s.help:
		return f.Keys(s.width, "any key", "back")
	case !s.hasJournal:
		return f.Keys(s.width, "^c", "stop")
	}
	return f.Keys(s.width, append([]string{"?", "help", "^c", "stop", "z", "zoom"}, journal.Keys()...)...)
}

func helpRows(f frame) []string {
	return f.Help(append([]string{"ctrl+c", "Start no new step. A second Ctrl-C aborts.", "z", "Show the journal alone"}, journal.Help()...)...)
}

// nodeName starts a node's row, and marks the one whose journal is shown.
func (f frame) nodeName(i int) string {
	mark := "  "
	if i == f.selected {
		mark = f.Accent.Render("▸ ")
	}
	return mark + f.Node(i).Render(look.Fit(f.nodes[i].Name, len(f.nodes[len(f.nodes)-1].Name)))
}

// nodeWindow chooses count nodes around the selected one or, with none, around focus.
func (f frame) nodeWindow(count, focus int) (first, end int) {
	if f.selected != journal.AllNodes {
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
