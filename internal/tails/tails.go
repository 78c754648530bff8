// Package tails follows the nodes' console logs and journals for the full-screen views.
package tails

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"example.com/kcl/internal/backoff"
	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/node"
)

const (
	// backlogLines is how much of a journal is shown from before the tail began.
	backlogLines = 100
	// consolePoll is the pause between reads of a console log, multiplied by the number of nodes that are booting.
	// Together they then load Nova as much as one node would.
	consolePoll = 300 * time.Millisecond
	minPause    = time.Second
)

// Tails follows the nodes' logs during other work. It has its own connections, so it cannot delay or break those of a run.
type Tails struct {
	clients *connect.Clients
	cluster *existing.Cluster
	booting atomic.Int64
}

// NodeInfo is what the state says of a node.
type NodeInfo struct {
	Name, Pool, Address string
}

// Open returns tails for the given nodes, which may include some that an operation is about to add.
func Open(c *existing.Cluster, nodes []inventory.Node) *Tails {
	return &Tails{cluster: c, clients: c.Env.ClientsOf(c.Store, nodes, nodes)}
}

// Close closes the connections.
func (t *Tails) Close() error { return t.clients.Close() }

// Nodes lists the nodes, with the addresses that are known by now.
func (t *Tails) Nodes() []NodeInfo {
	nodes := make([]NodeInfo, len(t.clients.Nodes))
	for i, n := range t.clients.Nodes {
		nodes[i] = NodeInfo{Name: n.Name, Pool: n.Pool}
		if address := n.Record().Address; address.IsValid() {
			nodes[i].Address = address.String()
		}
	}
	return nodes
}

// Follow calls line with a node's console log until its SSH host key can be trusted, and from then on with its journal.
// It continues through reboots, until ctx ends.
func (t *Tails) Follow(ctx context.Context, nodeName string, line func(node.Entry)) {
	n, err := inventory.Find(t.clients.Nodes, nodeName)
	if err != nil {
		return
	}
	log := &nodeLog{name: n.Name, line: line, query: node.Query{Lines: backlogLines, HideOwn: true}}
	if n.BareMetal() && n.NeverContacted() {
		log.note(node.PriorityInfo, "bare metal has no console log; the journal follows once SSH is up")
	}
	for ctx.Err() == nil {
		if n.IsContacted() {
			log.followJournal(ctx, t.clients.SSH(n.Name))
		}
		t.booting.Add(1)
		if id := n.Record().ServerID; id != "" && log.query.After == "" && !n.BareMetal() {
			// A console log that cannot be read now is read at the next turn, unless the journal has replaced it.
			if text, err := t.cluster.Console(ctx, id); err == nil {
				log.showConsole(text)
			}
		}
		_ = backoff.Sleep(ctx, max(time.Duration(t.booting.Load())*consolePoll, minPause)) // The loop ends with ctx.
		t.booting.Add(-1)
	}
}

// nodeLog is how far one node's logs have been shown.
type nodeLog struct {
	name               string
	line               func(node.Entry)
	query              node.Query
	console, lastError string
}

func (l *nodeLog) note(priority int, message string) {
	l.line(node.Entry{Node: l.name, Time: time.Now(), Source: "kcl", Priority: priority, Message: message})
}

func (l *nodeLog) followJournal(ctx context.Context, client *node.Client) {
	err := client.Journal.Follow(ctx, &l.query, func(entry node.Entry) error {
		l.lastError = ""
		l.line(entry)
		return nil
	})
	if err != nil && !errors.Is(err, ctx.Err()) && err.Error() != l.lastError {
		l.lastError = err.Error()
		l.note(node.PriorityWarning, "no journal: "+l.lastError)
	}
}

// showConsole shows the complete lines that are new in a console log.
func (l *nodeLog) showConsole(text string) {
	text = text[:strings.LastIndex(text, "\n")+1]
	for _, entry := range ConsoleEntries(l.name, unread(l.console, text)) {
		entry.Time = time.Now()
		l.line(entry)
	}
	l.console = text
}

// unread returns what now adds to before. Nova returns only the end of a long log, so if now does not start with before,
// it looks for the end of before.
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

// ConsoleEntries splits a console log into entries, which have no time.
func ConsoleEntries(nodeName, text string) (entries []node.Entry) {
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		// On a terminal, the text after a carriage return replaces the text before it.
		line = line[strings.LastIndex(line, "\r")+1:]
		entries = append(entries, node.Entry{Node: nodeName, Source: "console", Priority: node.PriorityInfo, Message: line})
	}
	return entries
}
