package tails

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/inventory"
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
	Clients *connect.Clients
	Console func(ctx context.Context, serverID string) (string, error)
	booting atomic.Int64
}

// NodeInfo is what is known of a node without asking anyone.
type NodeInfo struct {
	Name, Pool, Address string
}

// Open returns the tails of the cluster's nodes.
func Open(c *existing.Cluster) (*Tails, error) {
	all, err := inventory.Nodes(c.Store)
	if err != nil {
		return nil, err
	}
	return OpenOn(c, all)
}

func OpenOn(c *existing.Cluster, all []inventory.Node) (*Tails, error) {
	connections, err := c.Env.ClientsOf(c.Store, all, all)
	return &Tails{Clients: connections, Console: func(ctx context.Context, id string) (string, error) {
		site, err := c.LogIn(ctx)
		if err != nil {
			return "", err
		}
		return site.Compute.Console(ctx, id)
	}}, err
}

// Close ends the connections.
func (t *Tails) Close() error { return t.Clients.Close() }

// Nodes lists the nodes, with the addresses that are known by now.
func (t *Tails) Nodes() []NodeInfo {
	nodes := make([]NodeInfo, len(t.Clients.Nodes))
	for i, m := range t.Clients.Nodes {
		nodes[i] = NodeInfo{Name: m.Name, Pool: m.Pool}
		if address := m.Record().Address; address.IsValid() {
			nodes[i].Address = address.String()
		}
	}
	return nodes
}

// Follow calls line with a node's console log until its SSH can be trusted, and
// with its journal from then on, through reboots, until ctx ends.
func (t *Tails) Follow(ctx context.Context, nodeName string, line func(LogEntry)) {
	m, err := inventory.Find(t.Clients.Nodes, nodeName)
	if err != nil {
		return
	}
	tail := &tail{Tails: t, Node: m, line: line, query: LogQuery{Lines: tailBacklog}}
	if m.BareMetal() && m.NeverContacted() {
		line(LogEntry{Node: m.Name, Time: time.Now(), Source: "kcl", Priority: node.PriorityInfo, Message: "bare metal has no console log; the journal follows once SSH is up"})
	}
	for ctx.Err() == nil {
		if record := m.Record(); record.HostKey.Public != "" && record.OneTimeKey.Public == "" {
			tail.journal(ctx)
		}
		t.booting.Add(1)
		if tail.query.After == "" && !m.BareMetal() {
			tail.readConsole(ctx)
		}
		select {
		case <-ctx.Done():
		case <-time.After(max(time.Duration(t.booting.Load())*consolePoll, ReconnectEvery)):
		}
		t.booting.Add(-1)
	}
}

// tail is how far one node's logs have been read.
type tail struct {
	*Tails
	inventory.Node
	line        func(LogEntry)
	query       LogQuery
	consoleText string
	complaint   string
}

func (t *tail) journal(ctx context.Context) {
	err := t.Clients.SSH(t.Name).Journal.Follow(ctx, &t.query, func(entry LogEntry) error {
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
	id := t.Record().ServerID
	if id == "" {
		return
	}
	// A console that cannot be read now is read at the next turn, or is no loss.
	text, err := t.Console(ctx, id)
	if err != nil {
		return
	}
	text = text[:strings.LastIndex(text, "\n")+1]
	for _, entry := range ConsoleEntries(t.Name, unread(t.consoleText, text)) {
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

func ConsoleEntries(nodeName, text string) (entries []LogEntry) {
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		// What follows a carriage return was meant to replace what came before.
		line = line[strings.LastIndex(line, "\r")+1:]
		entries = append(entries, LogEntry{Node: nodeName, Source: "console", Priority: node.PriorityInfo, Message: line})
	}
	return entries
}

// LogEntry is a line of a journal or of a console log.
type LogEntry = node.Entry

// LogQuery selects journal entries.
type LogQuery = node.Query

const (
	ReconnectEvery = time.Second
	// ReconnectFor is how long a followed node may be away, as in a reboot. Bare metal gets longer.
	ReconnectFor = 15 * time.Minute
	// JournalsAtOnce bounds the journals that are read, not those that are followed.
	JournalsAtOnce = 16
)

// New returns tails that take over the clients, and read console logs with console.
func New(clients *connect.Clients, console func(ctx context.Context, serverID string) (string, error)) *Tails {
	return &Tails{Clients: clients, Console: console}
}
