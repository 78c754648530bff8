// Package look holds the colours and the drawing that kcl's screens share.
// Colour never carries meaning alone, so NO_COLOR loses nothing.
package look

import (
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"example.com/kcl/internal/report"
)

// Theme is the styles for a dark or a light background.
type Theme struct {
	Plain, Strong, Faint, Border lipgloss.Style
	Accent, Good, Warn, Bad      lipgloss.Style
	// Badge is the program's name in a header.
	Badge lipgloss.Style
	// Series tells nodes apart.
	Series []lipgloss.Style
}

// NewTheme leaves plain text in the terminal's own colours.
func NewTheme(dark bool) Theme {
	on := func(light, darkShade string) lipgloss.Style {
		return lipgloss.NewStyle().Foreground(lipgloss.LightDark(dark)(lipgloss.Color(light), lipgloss.Color(darkShade)))
	}
	t := Theme{
		Strong: lipgloss.NewStyle().Bold(true),
		Faint:  on("#6a7080", "#8a91a5"),
		Border: on("#b4b9c6", "#464c5e"),
		Accent: on("#1f5fd0", "#78a9ff"),
		Good:   on("#17793b", "#6fdc8c"),
		Warn:   on("#9a5b00", "#f1c21b"),
		Bad:    on("#c4232c", "#ff8389"),
		Series: []lipgloss.Style{on("#7a3ed1", "#be95ff"), on("#007577", "#3ddbd9"), on("#b0307a", "#ff9ccb"), on("#8a5a1a", "#e8b984")},
	}
	t.Badge = t.Accent.Bold(true).Reverse(true)
	return t
}

// Fit cuts or pads styled text to exactly width cells.
func Fit(text string, width int) string {
	if width <= 0 {
		return ""
	}
	used := ansi.StringWidth(text)
	if used > width {
		text = ansi.Truncate(text, width, "…")
		used = ansi.StringWidth(text)
	}
	return text + strings.Repeat(" ", max(width-used, 0))
}

// Spread puts left and right at the two ends of width cells. If they do not fit, left is cut.
func Spread(left, right string, width int) string {
	if right == "" {
		return Fit(left, width)
	}
	return Fit(Fit(left, width-ansi.StringWidth(right)-1)+" "+right, width)
}

// Bar draws a progress bar of width cells.
func (t Theme) Bar(style lipgloss.Style, part, whole, width int) string {
	return report.Bar(width, int64(whole), t.Track(), report.Segment{Amount: int64(part), Cell: "━", Style: style.Render})
}

// Track is the empty part of a progress bar.
func (t Theme) Track() report.Segment { return report.Segment{Cell: "┄", Style: t.Border.Render} }

// Box frames rows in exactly width by height cells, with a title and a note in
// its top edge. Rows have width-4 cells of room.
func (t Theme) Box(title, note string, rows []string, width, height int) []string {
	if width < 8 || height < 2 {
		return nil
	}
	if note != "" {
		note = " " + ansi.Truncate(note, (width-8)*2/3, "…") + " "
	}
	title = " " + ansi.Truncate(title, max(width-6-ansi.StringWidth(note), 0), "…") + " "
	rule := strings.Repeat("─", max(width-4-ansi.StringWidth(title)-ansi.StringWidth(note), 0))
	lines := []string{t.Border.Render("╭─") + title + t.Border.Render(rule) + note + t.Border.Render("─╮")}
	side := t.Border.Render("│")
	for i := range height - 2 {
		row := ""
		if i < len(rows) {
			row = rows[i]
		}
		lines = append(lines, side+" "+Fit(row, width-4)+" "+side)
	}
	return append(lines, t.Border.Render("╰"+strings.Repeat("─", width-2)+"╯"))
}

// Keys writes pairs of a key and what it does, for as many as fit.
func (t Theme) Keys(width int, pairs ...string) string {
	line := ""
	for i := 0; i+1 < len(pairs); i += 2 {
		longer := line + " " + t.Accent.Render(pairs[i]) + " " + t.Faint.Render(pairs[i+1]) + " "
		if ansi.StringWidth(longer) > width {
			break
		}
		line = longer
	}
	return Fit(line, width)
}

// Help writes pairs of a key and what it does, one on each row.
func (t Theme) Help(pairs ...string) (rows []string) {
	for i := 0; i+1 < len(pairs); i += 2 {
		rows = append(rows, t.Accent.Render(Fit(pairs[i], 15))+pairs[i+1])
	}
	return rows
}

// Node is the style of the node with that index.
func (t Theme) Node(i int) lipgloss.Style { return t.Series[i%len(t.Series)] }
