package live

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/lifecycle"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/tui/look"
)

const day = 24 * time.Hour

// clusterBoard shows a cluster's servers, nodes, etcd, leases and certificates.
type clusterBoard struct {
	lifecycle.Overview
	// seen is when the overview was taken, and err why the latest look failed.
	seen time.Time
	err  error
}

// take keeps the last good overview on the screen when a look fails.
func (b *clusterBoard) take(overview lifecycle.Overview, err error, now time.Time) {
	if b.err = err; err == nil {
		b.Overview, b.seen = overview, now
	}
}

func (b *clusterBoard) header(f frame) (left, right string) {
	if b.seen.IsZero() {
		return f.Strong.Render("status"), f.mark(report.Running) + " asking"
	}
	health := f.Bad.Render("✗ not healthy")
	etcdWell := !slices.ContainsFunc(b.Members, func(m lifecycle.MemberStatus) bool { return m.Error != "" })
	switch {
	case !b.Verified:
		health = f.Warn.Render("! unfinished")
	case b.Healthy && etcdWell && b.err == nil:
		health = f.Good.Render("✓ healthy")
	}
	return f.Strong.Render(report.Clean(b.Name)) + " " + f.Faint.Render(report.Clean(fmt.Sprintf("%s · %s · %s", b.Cloud, b.Project, b.Region))),
		health + f.Faint.Render(fmt.Sprintf(" %ds ago", int(f.now.Sub(b.seen).Seconds())))
}

func (b *clusterBoard) banner(f frame, width int) string {
	switch {
	case b.err != nil:
		return look.Fit(f.Bad.Render(" ✗ "+report.Clean(b.err.Error())), width)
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
	return []panel{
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
	focus := slices.IndexFunc(b.Nodes, func(n lifecycle.NodeStatus) bool { return n.Server != "ACTIVE" || n.Node != "Ready" })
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
