package look

import (
	"slices"
	"strings"

	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"example.com/kcl/internal/report"
)

// Tone is the meaning of a cell, which a theme turns into a style.
type Tone int

// The tones.
const (
	Plain Tone = iota
	Faint
	Accent
	Good
	Warn
	Bad
)

// Style returns the style of a tone.
func (t Theme) Style(tone Tone) lipgloss.Style {
	return *[]*lipgloss.Style{&t.Plain, &t.Faint, &t.Accent, &t.Good, &t.Warn, &t.Bad}[tone]
}

// Cell is text from any source. Drawing makes it harmless.
type Cell struct {
	Text string
	Tone Tone
}

// Wrap draws a cell on as many rows as it needs. The mark begins the first row, and the others are indented by its width.
func (t Theme) Wrap(mark string, c Cell, width int) (rows []string) {
	indent := ansi.StringWidth(mark)
	for line := range strings.SplitSeq(ansi.Wrap(report.Clean(c.Text), max(width-indent, 1), ""), "\n") {
		rows, mark = append(rows, t.Style(c.Tone).Render(mark+line)), strings.Repeat(" ", indent)
	}
	return rows
}

// Column describes one column of a Table.
type Column struct {
	Title string
	Right bool
	// Drop ranks the columns that a narrow table leaves out, the highest first. A column with 0 is always shown.
	Drop int
	// Prose is for the last column. It takes the width that is left, and wraps if there are rows to spare.
	Prose bool
}

// Table is rows of cells under a heading. It leaves out whole columns rather than cut any but prose.
type Table struct {
	Columns []Column
	Rows    [][]Cell
}

const (
	columnGap = 2
	// minProse is the width for which a table drops other columns.
	minProse = 28
)

// widths returns the width of each column, or 0 for one that is left out.
func (tb Table) widths(width int) []int {
	widths, needed := make([]int, len(tb.Columns)), -columnGap
	for i, column := range tb.Columns {
		widths[i] = len(column.Title)
		for _, row := range tb.Rows {
			widths[i] = max(widths[i], ansi.StringWidth(report.Clean(row[i].Text)))
		}
		if column.Prose {
			widths[i] = min(widths[i], minProse)
		}
		needed += widths[i] + columnGap
	}
	for rank := slices.MaxFunc(tb.Columns, func(a, b Column) int { return a.Drop - b.Drop }).Drop; rank > 0 && needed > width; rank-- {
		for i, column := range tb.Columns {
			if column.Drop == rank {
				needed, widths[i] = needed-widths[i]-columnGap, 0
			}
		}
	}
	if last := len(widths) - 1; tb.Columns[last].Prose && widths[last] > 0 {
		widths[last] = max(widths[last]+width-needed, min(widths[last], minProse/2))
	}
	return widths
}

// Height is the number of lines that the whole table takes, with its prose wrapped. It stops counting at limit.
func (tb Table) Height(width, limit int) int {
	last, height := len(tb.Columns)-1, 1+len(tb.Rows)
	if height >= limit || !tb.Columns[last].Prose {
		return min(height, limit)
	}
	if proseWidth := tb.widths(width)[last]; proseWidth > 0 {
		for _, row := range tb.Rows {
			height += strings.Count(ansi.Wrap(report.Clean(row[last].Text), proseWidth, ""), "\n")
		}
	}
	return min(height, limit)
}

// Draw returns the heading and the rows from first on, in at most height lines.
func (tb Table) Draw(t Theme, width, height, first int) []string {
	widths, heading := tb.widths(width), make([]Cell, len(tb.Columns))
	for i, column := range tb.Columns {
		heading[i] = Cell{column.Title, Faint}
	}
	lines := tb.drawRow(t, widths, heading, 0)
	shown := tb.Rows[min(first, len(tb.Rows)):min(first+max(height-1, 0), len(tb.Rows))]
	for i, row := range shown {
		lines = append(lines, tb.drawRow(t, widths, row, height-len(lines)-(len(shown)-i))...)
	}
	return lines
}

// drawRow may wrap the row's prose into that many spare lines.
func (tb Table) drawRow(t Theme, widths []int, row []Cell, spare int) (lines []string) {
	line := ""
	for i, cell := range row {
		text := report.Clean(cell.Text)
		switch {
		case widths[i] == 0:
			continue
		case tb.Columns[i].Right:
			text = strings.Repeat(" ", max(widths[i]-ansi.StringWidth(text), 0)) + text
		case tb.Columns[i].Prose:
			parts := strings.SplitN(ansi.Wrap(text, widths[i], ""), "\n", spare+1)
			for _, part := range parts[:len(parts)-1] {
				lines, line = append(lines, line+t.Style(cell.Tone).Render(part)), strings.Repeat(" ", ansi.StringWidth(line))
			}
			text = strings.ReplaceAll(parts[len(parts)-1], "\n", " ")
		}
		line += t.Style(cell.Tone).Render(Fit(text, widths[i])) + strings.Repeat(" ", columnGap)
	}
	return append(lines, line[:len(line)-columnGap])
}
