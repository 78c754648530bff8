package wizard

import (
	"slices"
	"strings"

	"example.com/kcl/internal/tui/look"
)

const (
	// markWidth is the room for the cursor, and for the mark before a note.
	markWidth = 2
	gap       = "  "
)

// choiceList is a question's choices on the full screen, with a filter and a cursor.
type choiceList struct {
	table table
	// found lists the choices that pass the filter, and cursor is an index into it.
	found  []int
	cursor int
}

// filter narrows the list. Without a filter, the cursor starts on the default answer.
func (l *choiceList) filter(text, defaultAnswer string) {
	if l.found, l.cursor = l.table.matching(text), 0; text == "" {
		l.cursor = max(slices.IndexFunc(l.table.choices, func(c choice) bool { return c.value == defaultAnswer }), 0)
	}
}

func (l *choiceList) move(by int) { l.cursor = max(min(l.cursor+by, len(l.found)-1), 0) }

// tableRows draws the column headings, a window of the choices and the footer. Its height
// does not change with the filter, so that nothing jumps.
func (l *choiceList) tableRows(t look.Theme, columns, footer []string, width, maxRows int) []string {
	rows := []string{t.Faint.Render("  " + aligned(columns, l.columnWidths(width)))}
	height := min(maxRows, len(rows)+len(l.table.choices)+2)
	if len(l.found) == 0 {
		rows = append(rows, t.Warn.Render("  Nothing matches."))
	}
	rows = append(rows, l.choiceRows(t, width, height-len(rows)-len(footer))...)
	return slices.Concat(rows, make([]string, max(height-len(rows)-len(footer), 0)), footer)
}

// choiceRows draws only the choices around the cursor.
func (l *choiceList) choiceRows(t look.Theme, width, count int) (rows []string) {
	widths := l.columnWidths(width)
	first := max(min(l.cursor-count/2, len(l.found)-count), 0)
	for i := first; i < min(first+count, len(l.found)); i++ {
		c := l.table.choices[l.found[i]]
		mark, style, note := "  ", t.Plain, t.Faint.Render(c.note)
		if c.refusal != nil {
			style, note = t.Faint, t.Warn.Render("✗ "+c.note)
		}
		if i == l.cursor {
			mark, style = t.Accent.Render("▸ "), t.Accent.Bold(true)
		}
		rows = append(rows, mark+style.Render(aligned(c.cells, widths))+gap+note)
	}
	return rows
}

// columnWidths narrows the widest columns until the notes are in sight.
func (l *choiceList) columnWidths(width int) []int {
	const narrowest = 6
	widths, over := slices.Clone(l.table.widths), markWidth-width
	if l.table.noteWidth > 0 {
		over += markWidth + l.table.noteWidth
	}
	for _, w := range widths {
		over += w + len(gap)
	}
	for ; over > 0 && slices.Max(widths) > narrowest; over-- {
		widths[slices.Index(widths, slices.Max(widths))]--
	}
	return widths
}

func aligned(cells []string, widths []int) string {
	fitted := make([]string, len(cells))
	for i, cell := range cells {
		fitted[i] = look.Fit(cell, widths[i])
	}
	return strings.Join(fitted, gap)
}
