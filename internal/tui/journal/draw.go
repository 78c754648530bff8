package journal

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"example.com/kcl/internal/report"
	"example.com/kcl/internal/tui/look"
)

// Draw returns the pane's lines, with times in the given zone.
func (j *Pane) Draw(f look.Theme, zone *time.Location, width, height int) []string {
	j.height = max(height-2, 1)
	lines := j.frozen[min(j.back, len(j.frozen)):]
	if !j.paused {
		lines = j.ring().newest(height-2, j.filter)
	}
	lines = lines[:max(min(len(lines), height-2), 0)]
	var rows []string
	for _, l := range slices.Backward(lines) {
		rows = append(rows, j.rows(f, zone, l, width-4)...)
	}
	rows = rows[max(len(rows)-(height-2), 0):]
	if len(rows) == 0 && j.filter == (filter{}) {
		rows = []string{f.Faint.Render("No log lines have arrived yet.")}
	} else if len(rows) == 0 {
		rows = []string{f.Faint.Render("No line matches the filter. Esc clears it.")}
	}
	return f.Box(j.title(f), j.note(f), rows, width, height)
}

func (j *Pane) rows(f look.Theme, zone *time.Location, l line, width int) (rows []string) {
	lead := f.Faint.Render(l.time.In(zone).Format(time.TimeOnly)) + " "
	if j.selected == AllNodes {
		lead += f.Node(j.index[l.node]).Render(look.Fit(l.node, len(j.nodes[len(j.nodes)-1].Name))) + " "
	}
	lead += f.Faint.Render(look.Fit(report.Clean(l.source), min(width/7, 12))) + " "
	message, style := report.Clean(withoutHeader(l.message)), f.Plain
	switch l.level {
	case severe:
		message, style = "✗ "+message, f.Bad
	case warning:
		message, style = "! "+message, f.Warn
	}
	if !j.wrap {
		return []string{lead + style.Render(message)}
	}
	indent := ansi.StringWidth(lead)
	for part := range strings.SplitSeq(ansi.Wrap(message, max(width-indent, 10), ""), "\n") {
		rows, lead = append(rows, lead+style.Render(part)), strings.Repeat(" ", indent)
	}
	return rows
}

func (j *Pane) title(f look.Theme) string {
	who := f.Accent.Render("all nodes")
	switch {
	case j.selected != AllNodes:
		who = f.Node(j.selected).Render(j.nodes[j.selected].Name)
	case len(j.nodes) > followedAtOnce:
		who = f.Accent.Render(fmt.Sprintf("first %d nodes", followedAtOnce))
	}
	return f.Strong.Render("Journal") + " " + who
}

func (j *Pane) note(f look.Theme) string {
	var notes []string
	note := func(show bool, text string) {
		if show {
			notes = append(notes, text)
		}
	}
	note(j.dropped > 0, f.Warn.Render(fmt.Sprintf("%d dropped", j.dropped)))
	note(j.paused && j.back == 0, f.Warn.Render("paused"))
	note(j.back > 0, f.Warn.Render(fmt.Sprintf("paused, %d back", j.back)))
	note(j.filter.errorsOnly, f.Bad.Render("errors"))
	note(j.filter.unit != "", f.Accent.Render("unit:"+report.Clean(j.filter.unit)))
	note(j.filter.text != "", f.Accent.Render("/"+report.Clean(j.filter.text)))
	return strings.Join(notes, f.Faint.Render(" · "))
}
