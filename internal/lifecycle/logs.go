package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/kcl/internal/backoff"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/node"
)

const (
	reconnectEvery = time.Second
	// reconnectFor is how long a followed node may be away, as in a reboot. Bare metal gets longer.
	reconnectFor = 15 * time.Minute
	// journalsAtOnce bounds the journals that are read, not those that are followed.
	journalsAtOnce = 16
)

// LogEntry is a line of a journal or of a console log.
type LogEntry = node.Entry

// LogQuery selects journal entries.
type LogQuery = node.Query

// Logs says which lines to read, and where they go. Line and Note are never
// called twice at once.
type Logs struct {
	// Nodes is empty for all.
	Nodes   []string
	Query   LogQuery
	Console bool
	// Audit reads the API servers' audit logs in place of the journals.
	Audit bool
	Line  func(LogEntry) error
	// Note tells of a lost connection or a fall back to the console.
	Note func(string)
}

// Logs reads nodes' journals, merged by time. For a node whose SSH is down it
// gives Nova's console log, which bare metal lacks.
func (c *Cluster) Logs(ctx context.Context, logs Logs) error {
	targets, err := c.named(logs.Nodes)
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
	slices.SortStableFunc(reader.held, func(a, b LogEntry) int { return a.Time.Compare(b.Time) })
	for _, entry := range reader.held {
		if err := logs.Line(entry); err != nil {
			return err
		}
	}
	return err
}

func (c *Cluster) named(names []string) (found []machine, err error) {
	if len(names) == 0 {
		return c.machines, nil
	}
	for _, name := range names {
		m, err := findMachine(c.machines, name)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(found, func(other machine) bool { return other.Name == m.Name }) {
			found = append(found, m)
		}
	}
	return found, nil
}

type logReader struct {
	*Cluster
	logs  Logs
	merge bool

	mu   sync.Mutex
	held []LogEntry
}

func (r *logReader) emit(entries ...LogEntry) error {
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

func (r *logReader) read(ctx context.Context, m machine) error {
	client, err := r.reach(m)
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
		return r.follow(ctx, client, max(reconnectFor, m.bootTimeout()), client.Journal.Follow)
	}
	return client.Journal.Read(ctx, r.logs.Query, func(entry LogEntry) error { return r.emit(entry) })
}

// fallBack shows the console of a node whose SSH is down, if it has one.
func (r *logReader) fallBack(ctx context.Context, m machine, down error) error {
	if m.BareMetal() {
		return down
	}
	r.note("%v. This is its console log instead.", down)
	return r.console(ctx, m)
}

// skipConsole is an error unless the node is only one of all, and another has a console.
func (r *logReader) skipConsole(m machine) error {
	if len(r.logs.Nodes) > 0 || !slices.ContainsFunc(r.machines, func(other machine) bool { return !other.BareMetal() }) {
		return m.noConsole()
	}
	r.note("%v.", m.noConsole())
	return nil
}

// follow goes on from the last entry's cursor after a lost connection, so that
// no line is lost or repeated.
func (r *logReader) follow(ctx context.Context, client *node.Client, patience time.Duration, read func(context.Context, *LogQuery, func(LogEntry) error) error) error {
	query := r.logs.Query
	for {
		err := read(ctx, &query, func(entry LogEntry) error { return r.emit(entry) })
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

func (r *logReader) console(ctx context.Context, m machine) error {
	servers, err := r.servers(ctx)
	if err != nil {
		return err
	}
	server, found := servers[m.Name]
	if !found {
		return failure.New(failure.Failed, "the cloud has no server for %s", m.Name).WithFix("See `kcl status`.")
	}
	text, err := r.site.Compute.Console(ctx, server.ID)
	if err != nil {
		return fmt.Errorf("read the console of %s: %w", m.Name, err)
	}
	entries := consoleEntries(m.Name, text)
	if lines := r.logs.Query.Lines; lines >= 0 {
		entries = entries[max(len(entries)-lines, 0):]
	}
	return r.emit(entries...)
}
