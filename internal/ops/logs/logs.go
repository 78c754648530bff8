package logs

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/kcl/internal/backoff"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/tails"
)

const (
	reconnectEvery = time.Second
	// reconnectFor is how long a followed node may be away, as in a reboot. Bare metal gets longer.
	reconnectFor = 15 * time.Minute
	// journalsAtOnce limits the journals that are read, but not those that are followed.
	journalsAtOnce = 16
)

// Request says which lines to read, and where they go. Line and Note are never
// called twice at once.
type Request struct {
	// Nodes is empty for all.
	Nodes   []string
	Query   node.Query
	Console bool
	// Audit reads the API servers' audit logs in place of the journals.
	Audit bool
	Line  func(node.Entry) error
	// Note tells of a lost connection or a fall back to the console.
	Note func(string)
}

// Read reads nodes' journals, merged by time. For a node whose SSH is down it
// gives Nova's console log, which bare metal lacks.
func Read(ctx context.Context, c *existing.Cluster, logs Request) error {
	targets, err := namedNodes(c, logs.Nodes)
	if err == nil && logs.Audit {
		targets, err = audited(targets, len(logs.Nodes) > 0)
	}
	if err != nil {
		return err
	}
	reader := &logReader{Cluster: c, logs: logs, merge: len(targets) > 1 && !logs.Query.Follow}
	group, groupCtx := errgroup.WithContext(ctx)
	if !logs.Query.Follow {
		group.SetLimit(journalsAtOnce)
		// One node that cannot be read must not cost the others' lines.
		groupCtx = ctx
	}
	for _, m := range targets {
		group.Go(failure.Guarded(func() error { return reader.read(groupCtx, m) }))
	}
	err = group.Wait()
	slices.SortStableFunc(reader.held, func(a, b node.Entry) int { return a.Time.Compare(b.Time) })
	for _, entry := range reader.held {
		if err := logs.Line(entry); err != nil {
			return err
		}
	}
	return err
}

func namedNodes(c *existing.Cluster, names []string) (found []inventory.Node, err error) {
	if len(names) == 0 {
		return c.Clients.Nodes, nil
	}
	for _, name := range names {
		m, err := inventory.Find(c.Clients.Nodes, name)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(found, func(other inventory.Node) bool { return other.Name == m.Name }) {
			found = append(found, m)
		}
	}
	return found, nil
}

type logReader struct {
	*existing.Cluster
	logs  Request
	merge bool

	mu   sync.Mutex
	held []node.Entry
}

func (r *logReader) emit(entries ...node.Entry) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.merge {
		r.held = append(r.held, entries...)
		return nil
	}
	for _, entry := range entries {
		if err := r.logs.Line(entry); err != nil {
			return err
		}
	}
	return nil
}

func (r *logReader) note(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.logs.Note(fmt.Sprintf(format, args...))
}

func (r *logReader) read(ctx context.Context, m inventory.Node) error {
	client, err := r.Clients.Reachable(m)
	switch {
	case err != nil:
		return err
	case r.logs.Audit:
		return r.audit(ctx, m, client)
	case r.logs.Console && m.BareMetal():
		return r.skipConsole(m)
	case r.logs.Console:
		return r.console(ctx, m)
	}
	if err := client.Connect(ctx); failure.Is(err, failure.Transient) && ctx.Err() == nil {
		if err := r.fallBack(ctx, m, err); !r.logs.Query.Follow {
			return err
		}
	}
	if r.logs.Query.Follow {
		return r.follow(ctx, client, max(reconnectFor, m.BootTimeout()), client.Journal.Follow)
	}
	return client.Journal.Read(ctx, r.logs.Query, func(entry node.Entry) error { return r.emit(entry) })
}

// fallBack shows the console of a node whose SSH is down, if it has one.
func (r *logReader) fallBack(ctx context.Context, m inventory.Node, down error) error {
	if m.BareMetal() {
		return down
	}
	r.note("%v. This is its console log instead.", down)
	return r.console(ctx, m)
}

// skipConsole is an error unless the node is only one of all, and another has a console.
func (r *logReader) skipConsole(m inventory.Node) error {
	if len(r.logs.Nodes) > 0 || !slices.ContainsFunc(r.Clients.Nodes, func(other inventory.Node) bool { return !other.BareMetal() }) {
		return inventory.NoConsoleError(m)
	}
	r.note("%v.", inventory.NoConsoleError(m))
	return nil
}

// follow goes on from the last entry's cursor after a lost connection, so that
// no line is lost or repeated.
func (r *logReader) follow(ctx context.Context, client *node.Client, patience time.Duration, read func(context.Context, *node.Query, func(node.Entry) error) error) error {
	query := r.logs.Query
	for {
		err := read(ctx, &query, func(entry node.Entry) error { return r.emit(entry) })
		if ctx.Err() != nil || err != nil && !failure.Is(err, failure.Transient) {
			return err
		}
		r.note("Waiting for %s to answer again.", client.Name)
		if err := reconnect(ctx, client, patience); err != nil {
			return err
		}
	}
}

func reconnect(ctx context.Context, client *node.Client, patience time.Duration) error {
	retry := backoff.Policy{First: reconnectEvery, Max: reconnectEvery}
	for failures, deadline := 1, time.Now().Add(patience); ; failures++ {
		if err := retry.Wait(ctx, failures); err != nil {
			return err
		}
		if err := client.Connect(ctx); !failure.Is(err, failure.Transient) || time.Now().After(deadline) {
			return err
		}
	}
}

func (r *logReader) console(ctx context.Context, m inventory.Node) error {
	servers, err := r.Servers(ctx)
	if err != nil {
		return err
	}
	server, found := servers[m.Name]
	if !found {
		return failure.New(failure.Failed, "the cloud has no server for %s", m.Name).WithFix("See `kcl status`.")
	}
	project, err := r.LogIn(ctx)
	if err != nil {
		return err
	}
	text, err := project.Compute.Console(ctx, server.ID)
	if err != nil {
		return fmt.Errorf("read the console of %s: %w", m.Name, err)
	}
	entries := tails.ConsoleEntries(m.Name, text)
	if lines := r.logs.Query.Lines; lines >= 0 {
		entries = entries[max(len(entries)-lines, 0):]
	}
	return r.emit(entries...)
}
