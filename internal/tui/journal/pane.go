// Package journal is the pane that shows the nodes' logs in the live view and in the dashboard.
package journal

import (
	"context"
	"sync"
	"time"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/node"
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
	// maxWaiting bounds the lines between two frames. More are dropped, and counted.
	maxWaiting = 10_000
	// AllNodes is the selection that merges the nodes' logs.
	AllNodes = -1
)

// Source is the nodes' logs.
type Source interface {
	Nodes() []tails.NodeInfo
	// Follow returns when ctx ends.
	Follow(ctx context.Context, nodeName string, line func(node.Entry))
}

// Pane shows logs. Only Receive may be called from another goroutine than the view's.
type Pane struct {
	source Source
	inbox  inbox
	nodes  []tails.NodeInfo
	index  map[string]int

	merged  ring
	byNode  []ring
	dropped int

	selected int
	filter   filter
	prompt   look.Prompt
	wrap     bool
	// height is the number of rows that were last drawn.
	height int
	// frozen holds the lines, newest first, while the pane is paused.
	frozen []line
	paused bool
	back   int

	stop, stopExtra context.CancelFunc
	following       context.Context
}

// inbox holds the lines that have arrived since the last frame, so that no node waits for the view.
type inbox struct {
	mu      sync.Mutex
	lines   []node.Entry
	dropped int
}

// New returns a pane that follows nothing until Start. The source may be nil.
func New(source Source) *Pane {
	j := &Pane{source: source, index: map[string]int{}, merged: ring{size: mergedLines}, selected: AllNodes, stopExtra: func() {}}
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

// Start begins to follow the logs.
func (j *Pane) Start() {
	for _, n := range j.nodes[:min(len(j.nodes), followedAtOnce)] {
		go j.follow(j.following, n.Name)
	}
}

func (j *Pane) follow(ctx context.Context, name string) {
	err := failure.Guarded(func() error {
		j.source.Follow(ctx, name, j.Receive)
		return nil
	})()
	if err != nil {
		j.Receive(node.Entry{Node: name, Time: time.Now(), Source: "kcl", Message: err.Error()})
	}
}

// Stop ends what Start began.
func (j *Pane) Stop() { j.stop() }

// Nodes lists the nodes.
func (j *Pane) Nodes() []tails.NodeInfo { return j.nodes }

// Selected returns the index of the node whose log is shown, or AllNodes.
func (j *Pane) Selected() int { return j.selected }

// Select shows one node's log. For any other name, it shows those of all nodes.
func (j *Pane) Select(name string) {
	i, known := j.index[name]
	if !known {
		i = AllNodes
	}
	if i != j.selected {
		j.choose(i)
	}
}

// Receive queues a line for the next Refresh.
func (j *Pane) Receive(entry node.Entry) {
	j.inbox.mu.Lock()
	defer j.inbox.mu.Unlock()
	if len(j.inbox.lines) == maxWaiting {
		j.inbox.dropped++
		return
	}
	j.inbox.lines = append(j.inbox.lines, entry)
}

// Refresh takes in the queued lines. The view calls it for each frame.
func (j *Pane) Refresh() {
	j.inbox.mu.Lock()
	lines := j.inbox.lines
	j.inbox.lines, j.dropped = make([]node.Entry, 0, len(lines)), j.inbox.dropped
	j.inbox.mu.Unlock()
	for _, entry := range lines {
		j.add(entry)
	}
	if j.source != nil {
		j.nodes = j.source.Nodes()
	}
}

func (j *Pane) add(entry node.Entry) {
	if i, known := j.index[entry.Node]; known {
		l := newLine(entry)
		j.merged.add(l)
		j.byNode[i].add(l)
	}
}

// choose selects a node or AllNodes, and wraps around at both ends.
func (j *Pane) choose(i int) {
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

func (j *Pane) ring() *ring {
	if j.selected == AllNodes {
		return &j.merged
	}
	return &j.byNode[j.selected]
}

// pause freezes the pane at the lines that it would show now, or resumes it.
func (j *Pane) pause(paused bool) {
	j.paused, j.frozen, j.back = paused, nil, 0
	if paused {
		j.frozen = j.ring().newest(mergedLines, j.filter)
	}
}

// scroll moves back by a number of lines.
func (j *Pane) scroll(by int) {
	if !j.paused && by > 0 {
		j.pause(true)
	}
	j.back = max(min(j.back+by, len(j.frozen)-j.height), 0)
}
