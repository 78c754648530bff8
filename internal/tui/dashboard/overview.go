package dashboard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/kcl/internal/diskimage"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/status"
	"example.com/kcl/internal/tui/look"
)

const (
	// overviewRows bounds each list on the Overview tab that another tab has in full.
	overviewRows = 4
	shownCauses  = 5
)

func (f frame) overviewBands() []band {
	if f.overview.err != nil {
		return []band{{f.healthPanel()}}
	}
	bands := []band{{f.healthPanel()}, {f.nodesPanel()}}
	if f.wide {
		bands[0] = append(bands[0], f.graphsPanel("Usage", &f.total, fmt.Sprintf("%d of %d nodes", f.measured(), len(f.overview.value.Nodes))))
	}
	// A small screen gives its rows to the cluster's own faults.
	if !f.tall && len(f.overview.value.Conditions.Causes()) > 0 {
		return bands
	}
	if f.trouble.err == nil && len(f.trouble.value.Unhealthy) > 0 {
		bands = append(bands, band{f.podsPanel(overviewRows)})
	}
	if f.tall || len(bands) == 2 {
		bands = append(bands, f.agentBands(overviewRows)...)
	}
	return bands
}

func (f frame) measured() (count int) {
	for _, u := range f.usage {
		if u.Err == nil {
			count++
		}
	}
	return count
}

func healthVerdict(o reading[status.Overview]) look.Cell {
	switch s := o.value; {
	case o.err != nil:
		return warn("? not known")
	case o.at.IsZero():
		return faint("checking…")
	case s.Gone:
		return bad("✗ gone")
	case s.Stopped:
		return warn("! stopped")
	case !s.CreateFinished:
		return warn("! unfinished")
	case s.Healthy:
		return good("✓ healthy")
	case s.Conditions.Causes().Failing():
		return bad("✗ not healthy")
	}
	return warn("? not known")
}

func (f frame) healthPanel() panel {
	s := f.overview.value
	return ifRead(f, f.overview, textPanel("Health", f.Faint.Render(report.Clean(s.EngineName()+" "+s.Version)), f.healthLines))
}

// healthLines puts first what a small screen must show: each root cause with its fix.
func (f frame) healthLines(width int) (lines []string) {
	s := f.overview.value
	if s.Running != nil {
		lines = f.Wrap("▸ ", look.Cell{Text: s.Running.String(), Tone: look.Accent}, width)
	}
	causes := s.Conditions.Causes()
	shown := causes[:min(len(causes), shownCauses)]
	for i, c := range shown {
		if c.Status == health.Unknown {
			lines = append(lines, f.Wrap("? ", warn(c.Reason), width)...)
		} else {
			lines = append(lines, f.Wrap("✗ ", bad(c.Reason), width)...)
		}
		if i == len(shown)-1 || shown[i+1].Fix != c.Fix {
			lines = append(lines, f.fixLines(c.Fix, width)...)
		}
	}
	if more := len(causes) - len(shown); more > 0 {
		lines = append(lines, f.Faint.Render(fmt.Sprintf("  There are %d more faults, which `kcl doctor` lists.", more)))
	}
	if s.Healthy {
		lines = append(lines, f.Good.Render(fmt.Sprintf("✓ All %d health checks pass.", len(s.Conditions))))
	}
	for _, warning := range slices.Concat(s.Reminders, s.Drift, report.OtherProblems(s.Status)) {
		lines = append(lines, f.Wrap("! ", warn(warning), width)...)
	}
	if len(causes) > 0 && !f.tall {
		return lines
	}
	return append(lines, f.factLines(f.clusterFacts(), width)...)
}

func (f frame) clusterFacts() []fact {
	s := f.overview.value
	facts := []fact{{"API", cmp.Or(s.API, "no address yet")}}
	if t := f.trouble; t.err == nil && t.value.Pods > 0 {
		facts = append(facts, fact{"Pods", fmt.Sprintf("%d of %d ready", t.value.Pods-len(t.value.Unhealthy), t.value.Pods)})
	}
	if len(s.Members) > 0 {
		up := slices.DeleteFunc(slices.Clone(s.Members), func(m status.MemberStatus) bool { return m.Error != "" })
		facts = append(facts, fact{"etcd", fmt.Sprintf("%d of %d members healthy", len(up), len(s.Members))})
	}
	if !f.tall {
		return facts
	}
	for _, pool := range s.Autoscaled {
		facts = append(facts, fact{"Autoscaled", pool.String()})
	}
	return append(facts, fact{"Credential", s.Credential})
}

// fact is a name and a value.
type fact struct{ name, value string }

// factLines gives each fact a line on a tall screen, and otherwise runs them together.
func (f frame) factLines(facts []fact, width int) (lines []string) {
	if f.tall {
		for _, one := range facts {
			wrapped := f.Wrap(strings.Repeat(" ", 12), plain(one.value), width)
			wrapped[0] = f.Faint.Render(look.Fit(one.name, 12)) + wrapped[0][12:]
			lines = append(lines, wrapped...)
		}
		return lines
	}
	used := width
	for _, one := range facts {
		text := f.Faint.Render(one.name) + " " + report.Clean(one.value) + "   "
		if length := len(one.name) + 1 + len(one.value); used+length > width {
			lines, used = append(lines, ""), 0
		}
		lines[len(lines)-1], used = lines[len(lines)-1]+text, used+len(one.name)+len(one.value)+4
	}
	for i, line := range lines {
		lines[i] = strings.TrimRight(line, " ")
	}
	return lines
}

// graphsPanel draws the history of CPU and memory side by side.
func (f frame) graphsPanel(title string, u *nodeUsage, note string) panel {
	rows := 3
	if f.tall {
		rows = 6
	}
	cpu, memory := "CPU", "Memory"
	if u.HasCPU {
		cpu = fmt.Sprintf("CPU %.0f%% of %d vCPUs", u.CPU*100, u.CPUs)
	}
	if u.Memory.Total > 0 {
		memory = fmt.Sprintf("Memory %.0f%% of %s", u.Memory.Share()*100, diskimage.FormatSize(u.Memory.Total))
	}
	return panel{title: title, note: f.Faint.Render(note), wants: func(int, int) int { return rows }, draw: func(width, height int) []string {
		half := (width - 2) / 2
		lines := []string{look.Fit(cpu, half+2) + memory}
		right := look.Graph(u.memory, half, height-1)
		for y, left := range look.Graph(u.cpu, half, height-1) {
			lines = append(lines, f.Accent.Render(left)+"  "+f.Series[0].Render(right[y]))
		}
		return lines
	}}
}

// agentBands shows the agent's latest events, if the cluster has an agent whose report could be read.
func (f frame) agentBands(most int) []band {
	agent := f.overview.value.Agent
	if agent == nil || agent.Err != nil {
		return nil
	}
	table := look.Table{Columns: []look.Column{{Title: "AGE", Right: true}, {Title: "EVENT", Prose: true}}}
	for _, e := range slices.Backward(agent.Events[max(len(agent.Events)-most, 0):]) {
		message := plain(e.Message)
		if e.Warning {
			message = warn("! " + e.Message)
		}
		table.Rows = append(table.Rows, []look.Cell{faint(f.age(e.Time)), message})
	}
	p := f.tablePanel("Agent", table, "The agent has done nothing yet.")
	p.note = f.Faint.Render(report.Clean(agent.String()))
	return []band{{p}}
}
