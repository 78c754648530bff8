package live

import (
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"example.com/kcl/internal/report"
	"example.com/kcl/internal/tui/look"
)

// runBoard shows the phases, steps and nodes of a run.
type runBoard struct {
	title    string
	run      report.Run
	stopping <-chan struct{}
}

func (b *runBoard) header(f frame) (left, right string) {
	t := b.run.All.Tally(f.now)
	return f.Strong.Render(report.Clean(b.title)),
		fmt.Sprintf("%s %d/%d %s", f.Bar(f.Accent, t.Done, t.Total, 16), t.Done, t.Total, f.Faint.Render(fmt.Sprintf("%6s", report.Duration(t.Elapsed))))
}

func (b *runBoard) banner(f frame, width int) string {
	select {
	case <-b.stopping:
		return look.Fit(f.Warn.Render(" Stopping. How to resume is printed at the end. Ctrl-C again aborts."), width)
	default:
	}
	strip := ""
	for _, phase := range b.run.Phases {
		t := phase.Tally(f.now)
		name := map[report.State]string{report.Pending: f.Faint.Render(phase.Name), report.Running: f.Strong.Render(phase.Name)}[t.State]
		if name == "" {
			name = phase.Name
		}
		strip += " " + f.mark(t.State) + " " + name + " "
	}
	return look.Fit(strip, width)
}

func (b *runBoard) panels(f frame) []panel {
	panels := []panel{{title: "Steps", wants: len(b.run.All.Steps), rows: func(width, count int) []string { return b.stepRows(f, width, count) }}}
	if len(f.nodes) == 0 {
		return panels
	}
	tallies, done := make([]report.Tally, len(f.nodes)), 0
	for i, n := range f.nodes {
		if tallies[i] = b.run.Nodes[n.Name].Tally(f.now); tallies[i].Total > 0 && tallies[i].State == report.Done {
			done++
		}
	}
	return append(panels, panel{
		title: "Nodes", note: f.Faint.Render(fmt.Sprintf("%d of %d done", done, len(f.nodes))), wants: len(f.nodes),
		rows: func(width, count int) []string { return nodeRows(f, tallies, width, count) },
	})
}

// shown picks the steps that there is room for: failed ones, running ones, and
// then, of the phases under way, the latest that are done and the next to come.
// If there is room, each of the first two gets a second row for its detail.
func (b *runBoard) shown(f frame, room int) (chosen map[*report.Step]bool, hidden int, roomy bool) {
	var byState [report.Failed + 1][]*report.Step
	for _, phase := range b.run.Phases {
		if t := phase.Tally(f.now); t.Latest != nil && (t.State != report.Done || len(f.nodes) == 0) {
			for _, s := range phase.Steps {
				byState[s.State] = append(byState[s.State], s)
			}
		}
	}
	active := slices.Concat(byState[report.Failed], byState[report.Running])
	switch roomy = f.wide && 2*len(active) <= room; {
	case roomy:
		room -= len(active)
	case len(active) > room:
		room--
		hidden, byState[report.Done] = len(active)-room, nil
	}
	slices.SortStableFunc(byState[report.Done], func(a, b *report.Step) int { return b.Ended.Compare(a.Ended) })
	chosen = map[*report.Step]bool{}
	for _, steps := range [][]*report.Step{active, byState[report.Done], byState[report.Pending]} {
		for _, s := range steps[:max(min(len(steps), room-len(chosen)), 0)] {
			chosen[s] = true
		}
	}
	return chosen, hidden, roomy
}

func (b *runBoard) stepRows(f frame, width, count int) (rows []string) {
	// With few rows, only the banner shows the phases.
	withPhases, indent := count >= 2*len(b.run.Phases)+2, ""
	if withPhases {
		count, indent = count-len(b.run.Phases), "  "
	}
	chosen, hidden, roomy := b.shown(f, count)
	spare := count - len(chosen) - min(hidden, 1)
	below := detailsBelow(f, b.run.All.Steps, chosen, width-len(indent), spare, roomy)
	for _, phase := range b.run.Phases {
		if withPhases {
			rows = append(rows, phaseRow(f, phase, width))
		}
		for _, s := range phase.Steps {
			if chosen[s] {
				rows = append(rows, stepRows(f, s, indent, width, below[s])...)
			}
		}
	}
	if hidden > 0 {
		rows = append(rows, f.Faint.Render(fmt.Sprintf("%s  and %d more under way", indent, hidden)))
	}
	return rows
}

// detailsBelow gives spare rows to the details of failed steps, and then of running ones. A detail that fits beside its title needs none, unless there is room for all.
func detailsBelow(f frame, steps []*report.Step, chosen map[*report.Step]bool, width, spare int, roomy bool) map[*report.Step][]string {
	below := map[*report.Step][]string{}
	for _, state := range []report.State{report.Failed, report.Running} {
		tone := map[report.State]look.Tone{report.Failed: look.Bad, report.Running: look.Accent}[state]
		for _, s := range steps {
			if !chosen[s] || s.State != state || s.Detail == "" {
				continue
			}
			const markAndTime = 10
			fitsBeside := ansi.StringWidth(stepTitle(s)+report.Clean(s.Detail))+markAndTime <= width
			if rows := f.Wrap("  ", look.Cell{Text: s.Detail, Tone: tone}, width); len(rows) <= spare && (roomy || !fitsBeside) {
				below[s], spare = rows, spare-len(rows)
			}
		}
	}
	return below
}

// stepTitle is padded, so that the details form a column.
func stepTitle(s *report.Step) string {
	const column = 22
	title := report.Clean(strings.TrimSpace(s.Node + " " + s.Title))
	return look.Fit(title, max(column, ansi.StringWidth(title)))
}

func phaseRow(f frame, phase report.Group, width int) string {
	t, style := phase.Tally(f.now), f.Accent
	if t.State == report.Done {
		style = f.Good
	}
	took := ""
	if t.Latest != nil {
		took = report.Duration(t.Elapsed)
	}
	return look.Spread(
		fmt.Sprintf("%s %s %s %s", f.mark(t.State), f.Strong.Render(look.Fit(phase.Name, 10)), f.Bar(style, t.Done, t.Total, 12),
			f.Faint.Render(fmt.Sprintf("%d/%d", t.Done, t.Total))),
		took, width)
}

func stepRows(f frame, s *report.Step, indent string, width int, below []string) []string {
	title, detail, took := stepTitle(s), report.Clean(s.Detail), ""
	if !s.Started.IsZero() {
		took = f.Faint.Render(report.Duration(s.Elapsed(f.now)))
	}
	switch s.State {
	case report.Running:
		detail = f.Accent.Render(detail)
	case report.Failed:
		detail = f.Bad.Render(detail)
	default:
		title, detail = f.Faint.Render(title), f.Faint.Render(detail)
	}
	lead := indent + f.mark(s.State) + " " + title + " "
	if below == nil {
		return []string{look.Spread(lead+detail, took, width)}
	}
	rows := []string{look.Spread(lead, took, width)}
	for _, row := range below {
		rows = append(rows, indent+row)
	}
	return rows
}

func nodeRows(f frame, tallies []report.Tally, width, count int) (rows []string) {
	// The window goes where something has failed or, failing that, where work is.
	focus := slices.IndexFunc(tallies, func(t report.Tally) bool { return t.State == report.Failed })
	if focus < 0 {
		focus = slices.IndexFunc(tallies, func(t report.Tally) bool { return t.State != report.Done })
	}
	poolWidth, addressWidth := 0, 0
	for _, n := range f.nodes {
		poolWidth, addressWidth = min(max(poolWidth, len(n.Pool)), 13), max(addressWidth, len(n.Address))
	}
	for i, end := f.nodeWindow(count, focus); i < end; i++ {
		n, t, style, doing := f.nodes[i], tallies[i], f.Accent, ""
		if t.State == report.Done {
			style = f.Good
		}
		if t.Latest != nil {
			doing = f.mark(t.Latest.State) + " " + report.Clean(t.Latest.Title)
		}
		rows = append(rows, look.Fit(strings.Join([]string{
			f.nodeName(i), f.Faint.Render(look.Fit(n.Pool, poolWidth)), look.Fit(n.Address, addressWidth), f.Bar(style, t.Done, t.Total, 8), doing,
		}, " "), width))
	}
	return rows
}
