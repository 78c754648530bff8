package live

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/tails"
	"example.com/kcl/internal/tui/look"
)

const (
	// The merged view keeps mergedLines. Each node has a share of sharedLines too,
	// so that a noisy one cannot push a quiet one's lines out.
	mergedLines = 4000
	sharedLines = 40_000
	// followedAtOnce bounds the connections. A further node is followed while it is selected.
	followedAtOnce = 50
	allNodes       = -1
)

// journal is the pane of the nodes' logs.
type journal struct {
	source Journals
	inbox  *inbox
	nodes  []tails.NodeInfo
	index  map[string]int

	merged  ring
	byNode  []ring
	dropped int

	selected int
	filter   filter
	wrap     bool
	// frozen holds the lines, newest first, while the pane is paused.
	frozen []line
	paused bool
	back   int

	stop, stopExtra context.CancelFunc
	following       context.Context
}

func newJournal(source Journals, in *inbox) *journal {
	j := &journal{source: source, inbox: in, index: map[string]int{}, merged: ring{size: mergedLines}, selected: allNodes, stopExtra: func() {}}
	j.following, j.stop = context.WithCancel(context.Background())
	if source != nil {
		j.nodes = source.Nodes()
	}
	for i, n := range j.nodes {
		j.index[n.Name] = i
		j.byNode = append(j.byNode, ring{size: min(max(sharedLines/len(j.nodes), 100), mergedLines)})
	}
	return j
}

func (j *journal) start() {
	for _, n := range j.nodes[:min(len(j.nodes), followedAtOnce)] {
		go j.follow(j.following, n.Name)
	}
}

func (j *journal) follow(ctx context.Context, name string) {
	err := failure.Guarded(func() error {
		j.source.Follow(ctx, name, j.inbox.line)
		return nil
	})()
	if err != nil {
		j.inbox.line(node.Entry{Node: name, Time: time.Now(), Source: "kcl", Message: err.Error()})
	}
}

func (j *journal) add(entry node.Entry) {
	if i, known := j.index[entry.Node]; known {
		l := newLine(entry)
		j.merged.add(l)
		j.byNode[i].add(l)
	}
}

// choose selects a node or allNodes, and wraps around at both ends.
func (j *journal) choose(i int) {
	places := len(j.nodes) + 1
	j.selected = (i+1+places)%places - 1
	j.stopExtra()
	if j.selected >= followedAtOnce {
		// Its tail begins again with a backlog, which would repeat what is kept.
		j.byNode[j.selected] = ring{size: j.byNode[j.selected].size}
		ctx, cancel := context.WithCancel(j.following)
		j.stopExtra = cancel
		go j.follow(ctx, j.nodes[j.selected].Name)
	}
	j.pause(j.paused)
}

func (j *journal) ring() *ring {
	if j.selected == allNodes {
		return &j.merged
	}
	return &j.byNode[j.selected]
}

// pause freezes the pane at the lines that it would show now, or resumes it.
func (j *journal) pause(paused bool) {
	j.paused, j.frozen, j.back = paused, nil, 0
	if paused {
		j.frozen = j.ring().newest(mergedLines, j.filter)
	}
}

// scroll moves back by a number of lines, in a pane of that height.
func (j *journal) scroll(by, height int) {
	if !j.paused && by > 0 {
		j.pause(true)
	}
	j.back = max(min(j.back+by, len(j.frozen)-height), 0)
}

func (j *journal) draw(f frame, width, height int) []string {
	lines := j.frozen[min(j.back, len(j.frozen)):]
	if !j.paused {
		lines = j.ring().newest(height-2, j.filter)
	}
	lines = lines[:max(min(len(lines), height-2), 0)]
	var rows []string
	for _, l := range slices.Backward(lines) {
		rows = append(rows, j.rows(f, l, width-4)...)
	}
	rows = rows[max(len(rows)-(height-2), 0):]
	if len(rows) == 0 && j.filter == (filter{}) {
		rows = []string{f.Faint.Render("Nothing yet. Lines appear as soon as a server boots.")}
	} else if len(rows) == 0 {
		rows = []string{f.Faint.Render("No line passes the filter. Esc clears it.")}
	}
	return f.Box(j.title(f), j.note(f), rows, width, height)
}

func (j *journal) rows(f frame, l line, width int) (rows []string) {
	lead := f.Faint.Render(l.time.In(f.now.Location()).Format(time.TimeOnly)) + " "
	if j.selected == allNodes {
		lead += f.node(j.index[l.node]).Render(look.Fit(l.node, len(j.nodes[len(j.nodes)-1].Name))) + " "
	}
	lead += f.Faint.Render(look.Fit(report.Clean(l.source), min(width/7, 12))) + " "
	message, style := report.Clean(withoutHeader(l.message)), f.Plain
	switch l.level {
	case severe:
		message, style = "✗ "+message, f.Bad
	case warning:
		message, style = "! "+message, f.Warn
	}
	if !j.wrap {
		return []string{lead + style.Render(message)}
	}
	indent := ansi.StringWidth(lead)
	for part := range strings.SplitSeq(ansi.Wrap(message, max(width-indent, 10), ""), "\n") {
		rows, lead = append(rows, lead+style.Render(part)), strings.Repeat(" ", indent)
	}
	return rows
}

func (j *journal) title(f frame) string {
	who := f.Accent.Render("all nodes")
	switch {
	case j.selected != allNodes:
		who = f.node(j.selected).Render(j.nodes[j.selected].Name)
	case len(j.nodes) > followedAtOnce:
		who = f.Accent.Render(fmt.Sprintf("first %d nodes", followedAtOnce))
	}
	return f.Strong.Render("Journal") + " " + who
}

func (j *journal) note(f frame) string {
	var notes []string
	note := func(show bool, text string) {
		if show {
			notes = append(notes, text)
		}
	}
	note(j.dropped > 0, f.Warn.Render(fmt.Sprintf("%d dropped", j.dropped)))
	note(j.paused && j.back == 0, f.Warn.Render("paused"))
	note(j.back > 0, f.Warn.Render(fmt.Sprintf("paused, %d back", j.back)))
	note(j.filter.errorsOnly, f.Bad.Render("errors"))
	note(j.filter.unit != "", f.Accent.Render("unit:"+report.Clean(j.filter.unit)))
	note(j.filter.text != "", f.Accent.Render("/"+report.Clean(j.filter.text)))
	return strings.Join(notes, f.Faint.Render(" · "))
}
