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

// listRows draws the filter, the head and a window of the choices. Its height
// does not change with the filter, so that nothing jumps.
func (s *screen) listRows(width, most int) []string {
	rows := []string{s.inputRow("/", width), s.Faint.Render("  " + aligned(s.q.columns, s.columnWidths(width)))}
	var verdict []string
	if s.problem != nil {
		verdict = s.errorRows(s.problem, width, 2)
	}
	height := min(most, len(rows)+len(s.table.choices)+2)
	if len(s.found) == 0 {
		rows = append(rows, s.Warn.Render("  Nothing matches."))
	}
	rows = append(rows, s.choiceRows(width, height-len(rows)-len(verdict))...)
	return slices.Concat(rows, make([]string, max(height-len(rows)-len(verdict), 0)), verdict)
}

// choiceRows draws only the choices around the cursor.
func (s *screen) choiceRows(width, count int) (rows []string) {
	widths := s.columnWidths(width)
	first := max(min(s.cursor-count/2, len(s.found)-count), 0)
	for i := first; i < min(first+count, len(s.found)); i++ {
		c := s.table.choices[s.found[i]]
		mark, style, note := "  ", s.Plain, s.Faint.Render(c.note)
		if c.refusal != nil {
			style, note = s.Faint, s.Warn.Render("✗ "+c.note)
		}
		if i == s.cursor {
			mark, style = s.Accent.Render("▸ "), s.Accent.Bold(true)
		}
		rows = append(rows, mark+style.Render(aligned(c.cells, widths))+gap+note)
	}
	return rows
}

// columnWidths narrows the widest columns until the notes are in sight.
func (s *screen) columnWidths(width int) []int {
	const narrowest = 6
	widths, over := slices.Clone(s.table.widths), markWidth-width
	if s.table.noteWidth > 0 {
		over += markWidth + s.table.noteWidth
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
