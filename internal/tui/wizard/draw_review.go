package wizard

import (
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/tui/look"
)

// reviewBoxes draws the plan, the quota and, where there is room, the steps.
func (s *screen) reviewBoxes(width, height int) []string {
	const leastForSteps = 8
	r, inner := s.q.review, width-edgeWidth
	plan, note := s.planRows(inner), s.Faint.Render(r.extent)
	if hidden := s.hiddenPlanRows(); hidden > 0 {
		plan, note = plan[min(s.cursor, hidden):], s.Warn.Render(fmt.Sprintf("↑↓ %d more", hidden))
	}
	lines := s.Box(s.Strong.Render("Plan"), note, plan, width, s.planHeight())

	quota, quotaHeight := s.quotaRows(inner), height-len(lines)
	if quotaHeight-len(quota)-edgeHeight >= leastForSteps {
		quotaHeight = len(quota) + edgeHeight
	}
	legend := s.Faint.Render("━ used + ") + s.Accent.Render("■") + s.Faint.Render(" needed / limit")
	lines = append(lines, s.Box(s.Strong.Render("Quota"), legend, quota, width, quotaHeight)...)
	return append(lines, s.Box(s.Strong.Render("Steps"), "", s.factRows(r.phases, inner), width, height-len(lines))...)
}

func (s *screen) reviewQuestion() string {
	note := s.Faint.Render("saves " + report.Clean(s.q.review.path))
	if shortOf(s.q.review.quotas) != "" {
		note = s.Bad.Render("✗ over the quota")
	}
	return look.Fit(" "+s.Accent.Bold(true).Render("› ")+s.Strong.Render(report.Clean(s.q.title))+gap+note, s.width)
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
	return append(rows, s.factRows(s.q.review.facts, width)...)
}

func (s *screen) factRows(facts []plan.Fact, width int) (rows []string) {
	nameWidth := 0
	for _, fact := range facts {
		nameWidth = min(max(nameWidth, ansi.StringWidth(fact.Name)), width/3)
	}
	for _, fact := range facts {
		name := s.Faint.Render(look.Fit(report.Clean(fact.Name), nameWidth)) + gap
		rows = append(rows, wrap(s.Plain, name, fact.Value, width)...)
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

func (s *screen) quotaColumn(quotas []resource.Quota, width int) (rows []string) {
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
func (s *screen) quotaBar(q resource.Quota, width int) string {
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
