package dashboard

import (
	"fmt"
	"slices"
	"time"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/status"
	"example.com/kcl/internal/tui/look"
)

type tabID int

const (
	overviewTab tabID = iota
	nodesTab
	podsTab
	etcdTab
	cloudTab
	certificatesTab
	historyTab
	logsTab
)

func (t tabID) title() string {
	return []string{"Overview", "Nodes", "Pods", "etcd", "Cloud", "Certificates", "History", "Logs"}[t]
}

func (t tabID) selectsNodes() bool { return t == overviewTab || t == nodesTab }

func (d *Dashboard) tabs() []tabID {
	all := []tabID{overviewTab, nodesTab, podsTab, etcdTab, cloudTab, certificatesTab, historyTab, logsTab}
	return slices.DeleteFunc(all, func(t tabID) bool { return t == podsTab && d.cluster.overview.value.Engine == spec.EngineSwarm })
}

// frame is what the panels are drawn from.
type frame struct {
	look.Theme
	*readings
	now  time.Time
	wide bool
	// tall is set if there is room for graphs of several rows.
	tall   bool
	scroll int
	// listed holds the nodes that match the filter, and selected is an index into them.
	listed   []status.NodeStatus
	selected int
	filter   string
}

func (d *Dashboard) frame() frame {
	f := frame{Theme: d.theme, readings: &d.cluster, now: d.now, wide: d.width >= wideFrom, tall: d.height >= 36, scroll: d.scroll, filter: d.nodes.filter}
	f.listed = d.listedNodes()
	f.selected = d.nodes.index(f.listed)
	return f
}

// bands lists a tab's panels from the top. The journal takes the rows that they leave.
func (f frame) bands(tab tabID) []band {
	switch tab {
	case overviewTab:
		return f.overviewBands()
	case nodesTab:
		return f.nodeBands()
	case podsTab:
		return []band{{f.podsPanel(farEnough)}, {f.eventsPanel()}}
	case etcdTab:
		return []band{{f.membersPanel()}, {f.snapshotsPanel()}}
	case cloudTab:
		return f.sideBySide(f.quotaPanel(), f.resourcesPanel())
	case certificatesTab:
		return []band{{f.certificatesPanel()}}
	case historyTab:
		return append([]band{{f.historyPanel()}}, f.agentBands(farEnough)...)
	}
	return nil
}

// textPanel shows lines that depend on the width, and marks the last if more would follow.
func textPanel(title, note string, lines func(width int) []string) panel {
	return panel{title: title, note: note, wants: func(width, _ int) int { return len(lines(width)) }, draw: func(width, height int) []string {
		all := lines(width)
		if len(all) > height && height > 0 {
			all[height-1] = look.Spread(all[height-1], "…", width)
		}
		return all
	}}
}

// tablePanel scrolls a table. If that has no rows, it shows the sentence instead.
func (f frame) tablePanel(title string, table look.Table, ifEmpty string) panel {
	if len(table.Rows) == 0 {
		return textPanel(title, "", func(width int) []string { return f.Wrap("", faint(ifEmpty), width) })
	}
	return panel{
		title: title, note: f.Faint.Render(fmt.Sprint(len(table.Rows))), rows: len(table.Rows), wants: table.Height,
		draw: func(width, height int) []string {
			return table.Draw(f.Theme, width, height, max(min(f.scroll, len(table.Rows)-height+1), 0))
		},
	}
}

// ifRead returns the panel once its reading has arrived. A reading that has failed is never shown as if it were current.
func ifRead[T any](f frame, r reading[T], p panel) panel {
	switch {
	case r.err != nil:
		return textPanel(p.title, "", func(width int) []string { return f.errorLines(r.err, width) })
	case r.at.IsZero():
		return textPanel(p.title, "", func(int) []string { return []string{f.Faint.Render("Loading…")} })
	}
	return p
}

func (f frame) errorLines(err error, width int) []string {
	return append(f.Wrap("✗ ", bad(err.Error()), width), f.fixLines(failure.Describe(err).Fix, width)...)
}

func (f frame) fixLines(fix string, width int) []string {
	if fix == "" {
		return nil
	}
	return f.Wrap("  ", plain("Next: "+fix), width)
}

// age says how long ago something happened.
func (f frame) age(then time.Time) string {
	return snapshots.FormatAge(f.now.Sub(then))
}

func plain(text string) look.Cell { return look.Cell{Text: text} }
func faint(text string) look.Cell { return look.Cell{Text: text, Tone: look.Faint} }
func good(text string) look.Cell  { return look.Cell{Text: text, Tone: look.Good} }
func warn(text string) look.Cell  { return look.Cell{Text: text, Tone: look.Warn} }
func bad(text string) look.Cell   { return look.Cell{Text: text, Tone: look.Bad} }

// percent writes a share, and marks one that is nearly full.
func percent(share float64) look.Cell {
	text := fmt.Sprintf("%.0f%%", share*100)
	switch {
	case share >= 0.9:
		return bad("! " + text)
	case share >= 0.8:
		return warn(text)
	}
	return plain(text)
}
