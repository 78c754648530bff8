package wizard

import (
	"fmt"

	"github.com/charmbracelet/x/ansi"

	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/tui/look"
)

// reviewPane draws the review. The screen makes a new one for each frame.
type reviewPane struct {
	look.Theme
	review              *review
	width, screenHeight int
	// scroll is the first row of the plan that is shown.
	scroll int
	// wantsQuota shows the whole quota even if that cuts the plan.
	wantsQuota bool
}

// crowded reports whether the screen is too small for the whole plan together with the whole quota.
func (p reviewPane) crowded() bool {
	width := p.width - edgeWidth
	return len(p.planRows(width))+len(p.quotaRows(width))+2*edgeHeight > p.height()
}

// height is the room between the trail and the question.
func (p reviewPane) height() int { return p.screenHeight - chrome - 1 }

// foldsQuota reports whether the quota is reduced to one line, to leave the room to the plan.
func (p reviewPane) foldsQuota() bool { return p.crowded() && !p.wantsQuota }

// keys returns the pane's own keys, in pairs for the footer.
func (p reviewPane) keys() []string {
	switch {
	case !p.crowded():
		return nil
	case p.wantsQuota:
		return []string{"tab", "plan"}
	}
	return []string{"tab", "quota"}
}

// boxes draws the plan, the quota and, where there is room, the steps.
func (p reviewPane) boxes(width, height int) []string {
	const leastForSteps = 8
	r, inner := p.review, width-edgeWidth
	plan, note := p.planRows(inner), p.Faint.Render(r.extent)
	if hidden := p.hiddenPlanRows(); hidden > 0 {
		plan, note = plan[min(p.scroll, hidden):], p.Warn.Render(fmt.Sprintf("↑↓ %d more", hidden))
	}
	lines := p.Box(p.Strong.Render("Plan"), note, plan, width, p.planHeight())
	if p.foldsQuota() {
		return append(lines, p.quotaLine(width))
	}

	quota, quotaHeight := p.quotaRows(inner), height-len(lines)
	if quotaHeight-len(quota)-edgeHeight >= leastForSteps {
		quotaHeight = len(quota) + edgeHeight
	}
	legend := p.Faint.Render("━ used + ") + p.Accent.Render("■") + p.Faint.Render(" needed / limit")
	lines = append(lines, p.Box(p.Strong.Render("Quota"), legend, quota, width, quotaHeight)...)
	return append(lines, p.Box(p.Strong.Render("Steps"), "", p.factRows(r.phases, inner), width, height-len(lines))...)
}

// planHeight is what the plan wants of the room that the quota and the question leave.
func (p reviewPane) planHeight() int {
	if p.foldsQuota() {
		return p.height() - 1
	}
	width := p.width - edgeWidth
	room := p.height() - len(p.quotaRows(width)) - edgeHeight
	return min(room, len(p.planRows(width))+edgeHeight)
}

func (p reviewPane) hiddenPlanRows() int {
	return len(p.planRows(p.width-edgeWidth)) + edgeHeight - p.planHeight()
}

// planRows puts warnings first, where they cannot be out of sight.
func (p reviewPane) planRows(width int) (rows []string) {
	for _, warning := range p.review.warnings {
		rows = append(rows, wrap(p.Warn, p.Warn.Render("! "), warning, width)...)
	}
	return append(rows, p.factRows(p.review.facts, width)...)
}

func (p reviewPane) factRows(facts []plan.Fact, width int) (rows []string) {
	nameWidth := 0
	for _, fact := range facts {
		nameWidth = min(max(nameWidth, ansi.StringWidth(fact.Name)), width/3)
	}
	for _, fact := range facts {
		name := p.Faint.Render(look.Fit(report.Clean(fact.Name), nameWidth)) + gap
		rows = append(rows, wrap(p.Plain, name, fact.Value, width)...)
	}
	return rows
}

// quotaLine names as many quotas as fit on a line, starting with those that the cluster exceeds.
func (p reviewPane) quotaLine(width int) string {
	var exceeded, others []string
	for _, q := range p.review.quotas {
		if name, numbers := figures(q); q.Short() {
			exceeded = append(exceeded, p.Bad.Render("✗ "+name+" "+numbers))
		} else {
			others = append(others, p.Faint.Render(name)+" "+numbers)
		}
	}
	line := gap + p.Strong.Render("Quota")
	for _, item := range append(exceeded, others...) {
		if ansi.StringWidth(line+gap+item) > width {
			break
		}
		line += gap + item
	}
	return look.Fit(line, width)
}

// quotaRows has two columns, unless the screen is tall.
func (p reviewPane) quotaRows(width int) []string {
	const tallFrom, between = 34, "   "
	quotas := p.review.quotas
	if p.screenHeight >= tallFrom {
		return p.quotaColumn(quotas, width)
	}
	half, columnWidth := (len(quotas)+1)/2, (width-len(between))/2
	rows := p.quotaColumn(quotas[:half], columnWidth)
	for i, row := range p.quotaColumn(quotas[half:], columnWidth) {
		rows[i] += between + row
	}
	return rows
}

func (p reviewPane) quotaColumn(quotas []resource.Quota, width int) (rows []string) {
	nameWidth, numbersWidth := 0, 0
	for _, q := range quotas {
		name, numbers := figures(q)
		nameWidth, numbersWidth = max(nameWidth, len(name)), max(numbersWidth, ansi.StringWidth(numbers))
	}
	for _, q := range quotas {
		name, numbers := figures(q)
		if q.Short() {
			numbers = p.Bad.Render("✗ " + numbers)
		}
		left := look.Fit(name, nameWidth) + " " + p.quotaBar(q, max(width-nameWidth-numbersWidth-2-markWidth, 0))
		rows = append(rows, look.Spread(left, numbers, width))
	}
	return rows
}

// quotaBar tells used from needed by shape as well as by colour.
func (p reviewPane) quotaBar(q resource.Quota, width int) string {
	switch {
	case !q.Known:
		return p.Faint.Render(look.Fit("unknown", width))
	case q.Limit < 0:
		return p.Faint.Render(look.Fit("no limit", width))
	}
	used := report.Segment{Amount: int64(q.Used), RoundUp: true, Cell: "━", Style: p.Faint.Render}
	needed := report.Segment{Amount: int64(q.Needed), RoundUp: true, Cell: "■", Style: p.Accent.Render}
	if q.Short() {
		needed.Style = p.Bad.Render
	}
	return report.Bar(width, int64(max(q.Limit, q.Used+q.Needed, 1)), p.Track(), used, needed)
}
