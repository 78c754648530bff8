package dashboard

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/kcl/internal/diskimage"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/status"
	"example.com/kcl/internal/tui/look"
)

// nodeCursor is the selection among the nodes. It holds a name, so it stays on its node when the order changes.
type nodeCursor struct {
	name, filter string
	prompt       look.Prompt
}

func (c *nodeCursor) index(listed []status.NodeStatus) int {
	return max(slices.IndexFunc(listed, func(n status.NodeStatus) bool { return n.Name == c.name }), 0)
}

// listedNodes returns the nodes that match the filter. The Overview tab lists first those that need attention.
// It returns none while the cluster cannot be read, so that no key acts on a node that is not shown.
func (d *Dashboard) listedNodes() (listed []status.NodeStatus) {
	if d.cluster.overview.err != nil {
		return nil
	}
	var fine []status.NodeStatus
	for _, n := range d.cluster.overview.value.Nodes {
		switch {
		case d.nodes.filter != "" && !matches(n, d.nodes.filter):
		case d.tab == overviewTab && n.NeedsAttention():
			listed = append(listed, n)
		default:
			fine = append(fine, n)
		}
	}
	return append(listed, fine...)
}

func matches(n status.NodeStatus, filter string) bool {
	return strings.Contains(strings.ToLower(strings.Join([]string{n.Name, n.Pool, addressOf(n), nodeState(n).Text}, " ")), strings.ToLower(filter))
}

func addressOf(n status.NodeStatus) string {
	if !n.Address.IsValid() {
		return "-"
	}
	return n.Address.String()
}

// nodeState names the server's fault if it has one, since that explains the node's.
func nodeState(n status.NodeStatus) look.Cell {
	switch {
	case n.Node == "stopped":
		return warn("! stopped")
	case n.Server != "ACTIVE" && n.Server != health.ServerUnknown:
		return bad("✗ " + n.Server)
	case n.Node == "unknown":
		return warn("? unknown")
	case n.Node != "Ready":
		return bad("✗ " + n.Node)
	case n.Cordoned:
		return warn("! cordoned")
	}
	return good("✓ Ready")
}

func (f frame) nodeBands() []band {
	bands := []band{{f.nodesPanel()}}
	if len(f.listed) == 0 {
		return bands
	}
	n := f.listed[f.selected]
	details := textPanel(n.Name, "", func(width int) []string { return f.nodeLines(n, width) })
	return append(bands, f.sideBySide(details, f.graphsPanel("Usage", cmp.Or(f.usage[n.Name], &nodeUsage{}), n.Name))...)
}

func (f frame) nodesPanel() panel {
	pods, graph := "PODS", 8
	if f.overview.value.EngineName() != "Kubernetes" {
		pods = "TASKS"
	}
	if f.wide {
		graph = 16
	}
	table := look.Table{Columns: []look.Column{
		{Title: "  NODE"}, {Title: "STATUS"}, {Title: "POOL", Drop: 1}, {Title: "ADDRESS", Drop: 4}, {Title: "VERSION", Drop: 5},
		{Title: " CPU", Right: true}, {Drop: 2}, {Title: " MEM", Right: true}, {Drop: 3}, {Title: "DISK", Right: true}, {Title: pods, Right: true},
		{Title: "LOAD", Right: true, Drop: 7}, {Title: "UPTIME", Right: true, Drop: 6},
	}}
	ready := 0
	for i, n := range f.listed {
		name := plain("  " + n.Name)
		if i == f.selected {
			name = look.Cell{Text: "▸ " + n.Name, Tone: look.Accent}
		}
		if n.Node == "Ready" {
			ready++
		}
		table.Rows = append(table.Rows, append([]look.Cell{name, nodeState(n), faint(n.Pool), plain(addressOf(n)), faint(n.Version)}, usageCells(f.usage[n.Name], graph)...))
	}
	p := f.tablePanel("Nodes", table, "No node matches. Esc shows them all.")
	// Without the API, the number that are Ready is not known.
	if !slices.ContainsFunc(f.listed, func(n status.NodeStatus) bool { return n.Node == "unknown" }) {
		p.note = f.Faint.Render(fmt.Sprintf("%d of %d Ready", ready, len(f.listed)))
	}
	if f.filter != "" {
		p.note += " " + f.Accent.Render("/"+report.Clean(f.filter))
	}
	if len(table.Rows) > 0 {
		p.draw = func(width, height int) []string {
			return table.Draw(f.Theme, width, height, window(f.selected, height-1, len(table.Rows)))
		}
	}
	return ifRead(f, f.overview, p)
}

// usageCells are a node's cells from CPU to UPTIME.
func usageCells(u *nodeUsage, graph int) []look.Cell {
	none := faint("-")
	if u == nil {
		return []look.Cell{none, {}, none, {}, none, none, none, none}
	}
	spark := func(shares []float64) look.Cell {
		return look.Cell{Text: look.Graph(shares, graph, 1)[0], Tone: look.Accent}
	}
	if u.Err != nil {
		return []look.Cell{none, spark(u.cpu), none, spark(u.memory), none, none, none, none}
	}
	cpu := none
	if u.HasCPU {
		cpu = percent(u.CPU)
	}
	return []look.Cell{
		cpu, spark(u.cpu), percent(u.Memory.Share()), spark(u.memory), percent(u.Disk.Share()), plain(strconv.Itoa(u.Pods)),
		faint(fmt.Sprintf("%.2f", u.Load)), faint(snapshots.FormatAge(u.Uptime)),
	}
}

// nodeLines says what is wrong with a node, and holds what the table may have no room for.
func (f frame) nodeLines(n status.NodeStatus, width int) (lines []string) {
	for _, c := range f.overview.value.Conditions {
		if c.Status != health.OK && c.Because == "" && strings.HasSuffix(c.Name, "/"+n.Name) {
			lines = append(append(lines, f.Wrap("✗ ", bad(c.Reason), width)...), f.fixLines(c.Fix, width)...)
		}
	}
	facts := []fact{{"Address", addressOf(n)}, {"Pod subnet", "no flannel lease"}, {"Version", cmp.Or(n.Version, "-")}, {"Server", strings.TrimSpace(n.Server + " " + n.ServerID)}}
	if n.FloatingIP.IsValid() {
		facts[0].value += ", " + n.FloatingIP.String()
	}
	for _, lease := range f.overview.value.Leases {
		if lease.Node == n.Name {
			facts[1].value = lease.Subnet.String()
		}
	}
	if u := f.usage[n.Name]; u != nil && u.Err != nil && len(lines) == 0 {
		lines = f.Wrap("! ", warn(u.Err.Error()), width)
	} else if u != nil && u.Err == nil {
		facts = append(facts, fact{"Disk", fmt.Sprintf("%s of %s at %s", diskimage.FormatSize(u.Disk.Used), diskimage.FormatSize(u.Disk.Total), u.DiskPath)},
			fact{"Uptime", snapshots.FormatAge(u.Uptime)})
	}
	return append(lines, f.factLines(facts, width)...)
}
