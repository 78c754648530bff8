// Package logs implements `kcl logs`, which reads the nodes' journals, console logs or audit logs.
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
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/tails"
)

const (
	reconnectEvery = time.Second
	// reconnectFor is how long a followed node may be unreachable, as in a reboot. Bare metal gets longer.
	reconnectFor = 15 * time.Minute
	// journalsAtOnce limits how many journals are read concurrently, unless they are followed.
	journalsAtOnce = 16
)

// Request says which lines to read, and where they go. Line and Note are never
// called concurrently.
type Request struct {
	// Nodes is empty for all nodes.
	Nodes   []string
	Query   node.Query
	Console bool
	// Audit reads the API servers' audit logs in place of the journals.
	Audit bool
	// Verbose keeps the lines that kcl's own logins and polling cause.
	Verbose bool
	Line    func(node.Entry) error
	// Note reports a lost connection, or a fallback to the console log.
	Note func(string)
}

// Read reads nodes' journals, merged by time. For a node whose SSH is down it
// reads Nova's console log instead, except on bare metal, which has none.
func Read(ctx context.Context, c *existing.Cluster, req Request) error {
	targets, err := inventory.FindAll(c.Clients.Nodes, req.Nodes)
	if len(req.Nodes) == 0 {
		targets = c.Clients.Nodes
	}
	if err == nil && req.Audit {
		targets, err = audited(targets, len(req.Nodes) > 0)
	}
	if err != nil {
		return err
	}
	req.Query.HideOwn = !req.Verbose
	sources, err := sourcesOf(targets, req)
	if err != nil {
		return err
	}
	r := &reader{cluster: c, req: req, merge: len(sources) > 1 && !req.Query.Follow, seen: map[string]bool{}}
	// A unit that is followed may be yet to come.
	if req.Query.Follow {
		if err := r.checkUnits(ctx, targets); err != nil {
			r.note("%v yet. %s", err, failure.Describe(err).Fix)
		}
	}
	group, groupCtx := errgroup.WithContext(ctx)
	if !req.Query.Follow {
		group.SetLimit(journalsAtOnce)
		// A node that cannot be read must not cancel the others.
		groupCtx = ctx
	}
	for _, from := range sources {
		group.Go(failure.Guarded(func() error { return r.read(groupCtx, from) }))
	}
	err = group.Wait()
	slices.SortStableFunc(r.held, func(a, b node.Entry) int { return a.Time.Compare(b.Time) })
	for _, entry := range r.held {
		if err := req.Line(entry); err != nil {
			return err
		}
	}
	if err != nil || req.Query.Follow {
		return err
	}
	return r.checkUnits(ctx, targets)
}

// reader reads several nodes concurrently, and serializes the calls to the request's callbacks.
type reader struct {
	cluster *existing.Cluster
	req     Request
	// merge holds the entries back, so that they can be sorted by time.
	merge bool

	mu   sync.Mutex
	held []node.Entry
	// seen holds the units of which a line was read.
	seen map[string]bool
}

func (r *reader) emit(entry node.Entry) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.seen[entry.Unit] = true; r.merge {
		r.held = append(r.held, entry)
		return nil
	}
	return r.req.Line(entry)
}

func (r *reader) note(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.req.Note(fmt.Sprintf(format, args...))
}

func (r *reader) read(ctx context.Context, from source) error {
	n := from.node
	client, err := r.cluster.Clients.Reachable(n)
	switch {
	case err != nil:
		return err
	case r.req.Audit:
		return r.audit(ctx, from, client)
	case from.pod != "":
		return r.staticPod(ctx, from, client)
	case r.req.Console && n.BareMetal():
		return r.skipConsole(n)
	case r.req.Console:
		return r.console(ctx, n)
	}
	if err := client.Connect(ctx); failure.Is(err, failure.Transient) && ctx.Err() == nil {
		if !n.BareMetal() {
			r.note("%v. This is its console log instead.", err)
			err = r.console(ctx, n)
		}
		if !r.req.Query.Follow {
			return err
		}
	}
	if r.req.Query.Follow {
		return r.follow(ctx, from, client, client.Journal.Follow)
	}
	return client.Journal.Read(ctx, from.query, r.emit)
}

// skipConsole is for a node that has no console. That is an error if the user named it, or if no node has one.
func (r *reader) skipConsole(n inventory.Node) error {
	if len(r.req.Nodes) > 0 || !slices.ContainsFunc(r.cluster.Clients.Nodes, func(other inventory.Node) bool { return !other.BareMetal() }) {
		return inventory.NoConsoleError(n)
	}
	r.note("%v.", inventory.NoConsoleError(n))
	return nil
}

// follow keeps reading. After a lost connection it resumes from the last entry's cursor, so that no line is lost or repeated.
func (r *reader) follow(ctx context.Context, from source, client *node.Client, read readFunc) error {
	n, query := from.node, from.query
	for {
		err := read(ctx, &query, r.emit)
		if ctx.Err() != nil || err != nil && !failure.Is(err, failure.Transient) {
			return err
		}
		r.note("Waiting for %s to answer again.", client.Name)
		if err := reconnect(ctx, client, time.Now().Add(max(reconnectFor, n.BootTimeout()))); err != nil {
			return err
		}
	}
}

func reconnect(ctx context.Context, client *node.Client, deadline time.Time) error {
	for {
		if err := backoff.Sleep(ctx, reconnectEvery); err != nil {
			return err
		}
		if err := client.Connect(ctx); !failure.Is(err, failure.Transient) || time.Now().After(deadline) {
			return err
		}
	}
}

func (r *reader) console(ctx context.Context, n inventory.Node) error {
	servers, err := r.cluster.Servers(ctx)
	if err != nil {
		return err
	}
	server, found := servers[n.Name]
	if !found {
		return failure.New(failure.Failed, "the cloud has no server for %s", n.Name).WithFix("See `kcl status`.")
	}
	text, err := r.cluster.Console(ctx, server.ID)
	if err != nil {
		return fmt.Errorf("read the console of %s: %w", n.Name, err)
	}
	entries := tails.ConsoleEntries(n.Name, text)
	if lines := r.req.Query.Lines; lines >= 0 {
		entries = entries[max(len(entries)-lines, 0):]
	}
	for _, entry := range entries {
		if err := r.emit(entry); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) staticPod(ctx context.Context, from source, client *node.Client) error {
	isEmpty := true
	err := r.file(ctx, from, client, func(ctx context.Context, query *node.Query, each func(node.Entry) error) error {
		return client.Journal.StaticPod(ctx, from.pod, query, func(entry node.Entry) error {
			isEmpty = false
			return each(entry)
		})
	})
	if err == nil && isEmpty && from.query.Since == "" && from.query.Lines != 0 {
		r.note("%s has no log of %s, so that pod has not started or has been removed. See `kcl logs %[1]s -u kubelet`.", from.node.Name, from.pod)
	}
	return err
}

// audited narrows all nodes to the control plane, and refuses a named node that has no audit log.
func audited(targets []inventory.Node, named bool) ([]inventory.Node, error) {
	if targets[0].Cluster.Swarm() {
		return nil, failure.New(failure.Refused, "cluster %s is a swarm, and only Kubernetes has an audit log", targets[0].Cluster.Name).
			WithFix("For Docker's own log, pass `-u docker` in place of --audit.")
	}
	if !named {
		targets = inventory.Where(targets, func(n inventory.Node) bool { return n.ControlPlane })
	}
	for _, n := range targets {
		if !n.ControlPlane {
			return nil, failure.New(failure.BadInput, "%s is a worker, and only control-plane nodes have an audit log", n.Name).
				WithFix("Name %s, or pass --all for the whole control plane.", n.ControlPlaneNodes[0].Name)
		}
		if _, err := kubeadm.AuditLogPath(n.Cluster); err != nil {
			return nil, err
		}
	}
	return targets, nil
}

func (r *reader) audit(ctx context.Context, from source, client *node.Client) error {
	n := from.node
	file, _ := kubeadm.AuditLogPath(n.Cluster) // audited has checked it.
	if has, err := client.Files.Has(ctx, file); err != nil {
		return err
	} else if !has {
		return failure.New(failure.Failed, "%s has no %s, which its API server creates when it starts", n.Name, file).WithFix("See `kcl status`.")
	}
	return r.file(ctx, from, client, func(ctx context.Context, query *node.Query, each func(node.Entry) error) error {
		return client.Journal.Audit(ctx, file, query, each)
	})
}

type readFunc func(context.Context, *node.Query, func(node.Entry) error) error

// file reads a log that is not in the journal.
func (r *reader) file(ctx context.Context, from source, client *node.Client, read readFunc) error {
	if from.query.Follow {
		return r.follow(ctx, from, client, read)
	}
	return read(ctx, &from.query, r.emit)
}
