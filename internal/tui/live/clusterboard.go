package live

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"example.com/kcl/internal/health"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/status"
	"example.com/kcl/internal/tui/look"
)

const (
	day          = 24 * time.Hour
	maxCauseRows = 8
)

// clusterBoard shows a cluster's health, servers, nodes, etcd, leases and certificates.
type clusterBoard struct {
	status.Overview
	// seen is when the overview was taken, and err is why the latest refresh failed.
	seen time.Time
	err  error
}

// update keeps the last good overview on the screen when a refresh fails.
func (b *clusterBoard) update(overview status.Overview, err error, now time.Time) {
	if b.err = err; err == nil {
		b.Overview, b.seen = overview, now
	}
}

func (b *clusterBoard) header(f frame) (left, right string) {
	if b.seen.IsZero() {
		return f.Strong.Render("status"), f.mark(report.Running) + " asking"
	}
	state := f.Bad.Render("✗ not healthy")
	switch {
	case b.Gone:
		state = f.Bad.Render("✗ gone")
	case b.Stopped:
		state = f.Warn.Render("! stopped")
	case !b.CreateFinished:
		state = f.Warn.Render("! unfinished")
	case b.Healthy && b.err == nil:
		state = f.Good.Render("✓ healthy")
	}
	return f.Strong.Render(report.Clean(b.Name)) + " " + f.Faint.Render(report.Clean(fmt.Sprintf("%s · %s · %s", b.Cloud, b.Project, b.Region))),
		state + f.Faint.Render(fmt.Sprintf(" %ds ago", int(f.now.Sub(b.seen).Seconds())))
}

func (b *clusterBoard) banner(f frame, width int) string {
	switch causes := b.Conditions.Causes(); {
	case b.err != nil:
		return look.Fit(f.Bad.Render(" ✗ "+report.Clean(b.err.Error())), width)
	case b.Running != nil:
		return look.Fit(f.Accent.Render(" "+report.Clean(b.Running.String())), width)
	case len(causes) > 0 && (b.CreateFinished || causes[0].Name == health.Cloud):
		return look.Fit(f.Bad.Render(" Next: "+report.Clean(causes[0].Fix)), width)
	case len(b.Problems) > 0:
		return look.Fit(f.Warn.Render(" ! "+report.Clean(strings.Join(b.Problems, "; "))), width)
	case b.seen.IsZero():
		return look.Fit("", width)
	}
	return look.Fit(f.Faint.Render(report.Clean(fmt.Sprintf(" %s %s at %s · credential: %s", b.EngineName(), b.Version, cmp.Or(b.API, "no address yet"), b.Credential))), width)
}

func (b *clusterBoard) panels(f frame) []panel {
	ready := 0
	for _, n := range b.Nodes {
		if n.Node == "Ready" {
			ready++
		}
	}
	panels := []panel{
		{
			title: "Nodes", note: f.Faint.Render(fmt.Sprintf("%d of %d Ready", ready, len(f.nodes))), wants: len(f.nodes) + 1,
			rows: func(_, count int) []string { return b.nodeRows(f, count) },
		},
		{title: "etcd", wants: len(b.Members), rows: func(int, int) []string { return b.memberRows(f) }},
		{
			title: "Certificates", note: f.Faint.Render("soonest first"), wants: certificatesWanted(f, len(b.Certificates)),
			rows: func(width, count int) []string { return b.certificateRows(f, width, count) },
		},
	}
	if b.Agent != nil {
		agent := panel{
			title: "Agent", note: f.Faint.Render(report.Clean(b.Agent.String())), wants: min(max(len(b.Agent.Events), 1), maxAgentRows),
			rows: func(_, count int) []string { return b.agentRows(f, count) },
		}
		if panels = slices.Insert(panels, 1, agent); !f.wide {
			panels = panels[:3]
		}
	}
	if causes := b.Conditions.Causes(); len(causes) > 0 {
		if !f.wide {
			// A small screen has room for three panels, so the faults take the place of the certificates.
			panels = panels[:2]
		}
		panels = slices.Insert(panels, 1, panel{
			title: "Health", note: f.Faint.Render(fmt.Sprintf("%d to fix", len(causes))), wants: min(2*len(causes), maxCauseRows),
			rows: func(width, count int) []string { return causeRows(f, causes[:min(len(causes), count)], width, count) },
		})
	}
	return panels
}

const maxAgentRows = 4

// agentRows shows the agent's events, the newest first.
func (b *clusterBoard) agentRows(f frame, count int) (rows []string) {
	for _, e := range slices.Backward(b.Agent.Events) {
		if len(rows) < count {
			rows = append(rows, f.Faint.Render(e.Time.Local().Format(time.TimeOnly))+" "+report.Clean(e.Message))
		}
	}
	if len(rows) == 0 {
		return []string{f.Faint.Render("Nothing has happened yet.")}
	}
	return rows
}

// causeRows gives each root cause a row, and wraps long reasons into the rows that are left.
func causeRows(f frame, causes health.Conditions, width, count int) (rows []string) {
	for i, c := range causes {
		mark := f.mark(report.Failed)
		if c.Status == health.Unknown {
			mark = f.Warn.Render("?")
		}
		lines := strings.Split(ansi.Wrap(report.Clean(c.Reason), max(width-2, 1), ""), "\n")
		room := count - len(rows) - (len(causes) - i - 1)
		if len(lines) > room {
			lines = append(lines[:room-1], strings.Join(lines[room-1:], " "))
		}
		for _, line := range lines {
			rows, mark = append(rows, mark+" "+line), " "
		}
	}
	return rows
}

// certificatesWanted leaves a small screen's rows to the nodes.
func certificatesWanted(f frame, count int) int {
	if f.wide {
		return count
	}
	return 1
}

func (b *clusterBoard) nodeRows(f frame, count int) (rows []string) {
	if len(b.Nodes) != len(f.nodes) {
		return nil
	}
	leases, addressWidth := map[string]string{}, len("ADDRESS")
	for _, lease := range b.Leases {
		leases[lease.Node] = lease.Subnet.String()
	}
	for _, n := range f.nodes {
		addressWidth = max(addressWidth, len(n.Address))
	}
	columns := func(name, address, server, node, lease, pool string) string {
		return strings.Join([]string{name, look.Fit(address, addressWidth), look.Fit(server, 9), look.Fit(node, 10), look.Fit(lease, 16), pool}, " ")
	}
	if count > 1 {
		count--
		rows = append(rows, f.Faint.Render(columns(look.Fit("  NODE", len(f.nodes[len(f.nodes)-1].Name)+2), "ADDRESS", "SERVER", strings.ToUpper(b.EngineName()), "FLANNEL LEASE", "POOL")))
	}
	focus := slices.IndexFunc(b.Nodes, func(n status.NodeStatus) bool { return n.Server != "ACTIVE" || n.Node != "Ready" })
	for i, end := f.nodeWindow(count, focus); i < end; i++ {
		n := b.Nodes[i]
		rows = append(rows, columns(f.nodeName(i), f.nodes[i].Address, f.verdict(n.Server, "ACTIVE"), f.verdict(n.Node, "Ready"),
			cmp.Or(leases[n.Name], f.Warn.Render("! none")), f.Faint.Render(n.Pool)))
	}
	return rows
}

func (f frame) verdict(value, good string) string {
	switch value {
	case good:
		return f.Good.Render("✓ " + value)
	case "unknown":
		return f.Warn.Render("? " + value)
	}
	return f.Bad.Render("✗ " + report.Clean(value))
}

func (b *clusterBoard) memberRows(f frame) (rows []string) {
	for _, m := range b.Members {
		role := "follower"
		if m.Leader {
			role = "leader"
		}
		row := fmt.Sprintf("%s %s  %s  %s", f.mark(report.Done), report.Clean(m.Name), role,
			f.Faint.Render(fmt.Sprintf("%s · %.1f MB", report.Clean(m.Version), float64(m.Bytes)/1e6)))
		if m.Error != "" {
			row = f.mark(report.Failed) + " " + report.Clean(m.Name) + "  " + f.Bad.Render(report.Clean(m.Error))
		}
		rows = append(rows, row)
	}
	return rows
}

func (b *clusterBoard) certificateRows(f frame, width, count int) (rows []string) {
	for _, c := range b.Certificates[:min(len(b.Certificates), count)] {
		left := c.Expires.Sub(f.now)
		mark, text := f.mark(report.Done), fmt.Sprintf("%4d days", left/day)
		switch {
		case left < 0:
			mark, text = f.mark(report.Failed), f.Bad.Render("  expired")
		case left < 30*day:
			mark, text = f.Warn.Render("!"), f.Warn.Render(text)
		}
		rows = append(rows, look.Spread(mark+" "+report.Clean(c.Name)+" "+f.Faint.Render(c.Node),
			f.Faint.Render(c.Expires.Format(time.DateOnly))+" "+text, width))
	}
	return rows
}
