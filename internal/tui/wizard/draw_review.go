package wizard

import (
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/tui/look"
)

// reviewBoxes draws the plan above the quota, and the question below both.
func (s *screen) reviewBoxes(width, height int) []string {
	plan, quota := s.planRows(width-edgeWidth), s.quotaRows(width-edgeWidth)
	planHeight, note := s.planHeight(), ""
	if hidden := s.hiddenPlanRows(); hidden > 0 {
		plan, note = plan[min(s.cursor, hidden):], s.Warn.Render(fmt.Sprintf("↑↓ %d more", hidden))
	}
	legend := s.Faint.Render("━ used + ") + s.Accent.Render("■") + s.Faint.Render(" needed / limit")
	question := " " + s.Accent.Bold(true).Render("› ") + s.Strong.Render(report.Clean(s.q.title))
	if shortOf(s.q.review.quotas) != "" {
		question += s.Bad.Render("  ✗ It is over the quota.")
	}
	return slices.Concat(
		s.Box(s.Strong.Render("Plan"), note, plan, width, planHeight),
		s.Box(s.Strong.Render("Quota"), legend, quota, width, height-planHeight-1),
		[]string{look.Fit(question, width)},
	)
}

// planHeight is what the plan wants of the room that the quota and the question leave.
func (s *screen) planHeight() int {
	width := s.mainWidth() - edgeWidth
	room := s.height - chrome - 1 - len(s.quotaRows(width)) - edgeHeight
	return min(room, len(s.planRows(width))+edgeHeight)
}

func (s *screen) hiddenPlanRows() int {
	return len(s.planRows(s.mainWidth()-edgeWidth)) + edgeHeight - s.planHeight()
}

// planRows puts warnings first, where they cannot be out of sight.
func (s *screen) planRows(width int) (rows []string) {
	for _, warning := range s.q.review.warnings {
		rows = append(rows, wrap(s.Warn, s.Warn.Render("! "), warning, width)...)
	}
	nameWidth := 0
	for _, fact := range s.q.review.facts {
		nameWidth = min(max(nameWidth, ansi.StringWidth(fact.Name)), width/3)
	}
	for _, fact := range s.q.review.facts {
		rows = append(rows, wrap(s.Plain, s.Faint.Render(look.Fit(report.Clean(fact.Name), nameWidth))+gap, fact.Value, width)...)
	}
	return rows
}

// quotaRows has two columns, unless the screen is tall.
func (s *screen) quotaRows(width int) []string {
	const tallFrom, between = 34, "   "
	quotas := s.q.review.quotas
	if s.height >= tallFrom {
		return s.quotaColumn(quotas, width)
	}
	half, columnWidth := (len(quotas)+1)/2, (width-len(between))/2
	rows := s.quotaColumn(quotas[:half], columnWidth)
	for i, row := range s.quotaColumn(quotas[half:], columnWidth) {
		rows[i] += between + row
	}
	return rows
}

func (s *screen) quotaColumn(quotas []provision.Quota, width int) (rows []string) {
	nameWidth, numbersWidth := 0, 0
	for _, q := range quotas {
		name, numbers := figures(q)
		nameWidth, numbersWidth = max(nameWidth, len(name)), max(numbersWidth, ansi.StringWidth(numbers))
	}
	for _, q := range quotas {
		name, numbers := figures(q)
		if q.Short() {
			numbers = s.Bad.Render("✗ " + numbers)
		}
		left := look.Fit(name, nameWidth) + " " + s.quotaBar(q, max(width-nameWidth-numbersWidth-2-markWidth, 0))
		rows = append(rows, look.Spread(left, numbers, width))
	}
	return rows
}

// quotaBar tells used from needed by shape as well as by colour.
func (s *screen) quotaBar(q provision.Quota, width int) string {
	switch {
	case !q.Known:
		return s.Faint.Render(look.Fit("unknown", width))
	case q.Limit < 0:
		return s.Faint.Render(look.Fit("no limit", width))
	}
	whole, style := max(q.Limit, q.Used+q.Needed, 1), s.Accent
	if q.Short() {
		style = s.Bad
	}
	needed := min((q.Needed*width+whole-1)/whole, width)
	used := min(max(q.Used*width+whole-1, 0)/whole, width-needed)
	return s.Faint.Render(strings.Repeat("━", used)) + style.Render(strings.Repeat("■", needed)) + s.Border.Render(strings.Repeat("┄", width-used-needed))
}
