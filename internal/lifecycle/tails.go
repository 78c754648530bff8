package lifecycle

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"example.com/kcl/internal/node"
)

const (
	// tailBacklog is how much of a journal is shown from before the tail began.
	tailBacklog = 100
	// consolePoll is the pause between reads of a console, for each node that is
	// booting, so that they load Nova as much together as one would alone.
	consolePoll = 300 * time.Millisecond
)

// Tails follows nodes' logs beside other work. It has connections of its own,
// so that it can neither hold up nor break those of a run.
type Tails struct {
	fleet   *fleet
	console func(ctx context.Context, serverID string) (string, error)
	booting atomic.Int64
}

// NodeInfo is what is known of a node without asking anyone.
type NodeInfo struct {
	Name, Pool, Address string
}

// Tails returns the tails of the cluster's nodes.
func (c *Cluster) Tails() (*Tails, error) {
	all, err := machines(c.store)
	if err != nil {
		return nil, err
	}
	return c.tailsOf(all)
}

func (c *Cluster) tailsOf(all []machine) (*Tails, error) {
	connections, err := fleetOf(all, all, c.env)
	return &Tails{fleet: connections, console: func(ctx context.Context, id string) (string, error) {
		site, err := c.cloud(ctx)
		if err != nil {
			return "", err
		}
		return site.Compute.Console(ctx, id)
	}}, err
}

// Close ends the connections.
func (t *Tails) Close() error { return t.fleet.Close() }

// Nodes lists the nodes, with the addresses that are known by now.
func (t *Tails) Nodes() []NodeInfo {
	nodes := make([]NodeInfo, len(t.fleet.machines))
	for i, m := range t.fleet.machines {
		nodes[i] = NodeInfo{Name: m.Name, Pool: m.Pool}
		if address := m.host().Address; address.IsValid() {
			nodes[i].Address = address.String()
		}
	}
	return nodes
}

// Follow calls line with a node's console log until its SSH can be trusted, and
// with its journal from then on, through reboots, until ctx ends.
func (t *Tails) Follow(ctx context.Context, nodeName string, line func(LogEntry)) {
	m, err := findMachine(t.fleet.machines, nodeName)
	if err != nil {
		return
	}
	tail := &tail{Tails: t, machine: m, line: line, query: LogQuery{Lines: tailBacklog}}
	if m.BareMetal() && m.blank() {
		line(LogEntry{Node: m.Name, Time: time.Now(), Source: "kcl", Priority: node.PriorityInfo, Message: "bare metal has no console log; the journal follows once SSH is up"})
	}
	for ctx.Err() == nil {
		if record := m.store.Node(m.Name); record.HostKey.Public != "" && record.OneTimeKey.Public == "" {
			tail.journal(ctx)
		}
		t.booting.Add(1)
		if tail.query.After == "" && !m.BareMetal() {
			tail.readConsole(ctx)
		}
		select {
		case <-ctx.Done():
		case <-time.After(max(time.Duration(t.booting.Load())*consolePoll, reconnectEvery)):
		}
		t.booting.Add(-1)
	}
}

// tail is how far one node's logs have been read.
type tail struct {
	*Tails
	machine
	line        func(LogEntry)
	query       LogQuery
	consoleText string
	complaint   string
}

func (t *tail) journal(ctx context.Context) {
	err := t.fleet.ssh[t.Name].Journal.Follow(ctx, &t.query, func(entry LogEntry) error {
		// kcl's own commands would crowd out what they cause.
		if t.complaint = ""; entry.Source != "sudo" {
			t.line(entry)
		}
		return nil
	})
	if err != nil && !errors.Is(err, ctx.Err()) && err.Error() != t.complaint {
		t.complaint = err.Error()
		t.line(LogEntry{Node: t.Name, Time: time.Now(), Source: "kcl", Priority: node.PriorityWarning, Message: "no journal: " + t.complaint})
	}
}

func (t *tail) readConsole(ctx context.Context) {
	id := t.host().ServerID
	if id == "" {
		return
	}
	// A console that cannot be read now is read at the next turn, or is no loss.
	text, err := t.console(ctx, id)
	if err != nil {
		return
	}
	text = text[:strings.LastIndex(text, "\n")+1]
	for _, entry := range consoleEntries(t.Name, unread(t.consoleText, text)) {
		entry.Time = time.Now()
		t.line(entry)
	}
	t.consoleText = text
}

// unread returns what now adds to before. Nova gives only the end of a long log,
// so where now does not start with before, before's own end is looked for.
func unread(before, now string) string {
	const anchor = 512
	if rest, grown := strings.CutPrefix(now, before); grown {
		return rest
	}
	if _, rest, found := strings.Cut(now, before[max(len(before)-anchor, 0):]); found {
		return rest
	}
	return now
}

func consoleEntries(nodeName, text string) (entries []LogEntry) {
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		// What follows a carriage return was meant to replace what came before.
		line = line[strings.LastIndex(line, "\r")+1:]
		entries = append(entries, LogEntry{Node: nodeName, Source: "console", Priority: node.PriorityInfo, Message: line})
	}
	return entries
}
