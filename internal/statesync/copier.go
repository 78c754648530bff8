package statesync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

const (
	copyTimeout = 10 * time.Second
	// skipFailedFor is how long a node is skipped after a failure, so that it slows the run only now and then.
	skipFailedFor = 20 * time.Second
)

var errSkipped = errors.New("it failed a moment ago")

// CopyHolders lists the nodes that hold a copy of the state. A node whose host key is still the one from its user-data is
// not trusted with a copy.
func CopyHolders(clients *connect.Clients) (names []string) {
	for _, n := range clients.Nodes {
		if n.ControlPlane && n.IsContacted() {
			names = append(names, n.Name)
		}
	}
	return names
}

// Copier sends each version of the state that a run saves to the control-plane nodes.
type Copier struct {
	// Lock, if set, records each version that a node has stored.
	Lock *Lock
	// Lender, if set, has open connections that the copier uses in place of its own.
	Lender *connect.Clients
	// SharesHistory makes Finish exchange the history of operations with the nodes too.
	SharesHistory bool

	env   session.Env
	store *state.Store
	base  int
	// requests counts the calls of catchUp, so that one round serves all that wait for it.
	requests atomic.Int64

	mu     parallel.Mutex
	served int64
	// clients were made for the state that topology describes.
	clients  *connect.Clients
	topology string
	stored   map[string]state.Version
	failedAt map[string]time.Time
	latest   state.Version
}

// NewCopier returns a copier for a store. A copy with a lower serial than base was abandoned before this run, and may be overwritten.
func NewCopier(env session.Env, store *state.Store, base int) *Copier {
	return &Copier{env: env, store: store, base: base, stored: map[string]state.Version{}, failedAt: map[string]time.Time{}}
}

// Follow makes each update of the store wait until it is copied, so that no key reaches a server before the control
// plane has it. It lasts until stop is called.
func (c *Copier) Follow(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	c.catchUp(ctx)
	c.store.AfterSave(func() { c.catchUp(ctx) })
	stopRetrying := repeat(ctx, skipFailedFor/2, nil, c.catchUp)
	return func() {
		c.store.AfterSave(nil)
		cancel()
		stopRetrying()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.disconnect()
	}
}

func (c *Copier) catchUp(ctx context.Context) {
	request := c.requests.Add(1)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.served >= request || ctx.Err() != nil {
		return
	}
	c.served = c.requests.Load()
	// A connection that has been open for a while may lead to a node that has rebooted since.
	if reused := c.clients != nil; c.round(ctx) != nil && reused {
		clear(c.failedAt)
		_ = c.round(ctx) // A node that is down must not stop the run that repairs it.
	}
}

// Finish tries every node once more, on new connections. It returns the latest version that a node has stored, and an
// error if no node has the current one.
func (c *Copier) Finish(ctx context.Context) (state.Version, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.disconnect()
	clear(c.failedAt)
	err := c.round(ctx)
	if c.SharesHistory && err == nil {
		c.connect()
		shareHistory(ctx, c.clients, slices.DeleteFunc(CopyHolders(c.clients), func(name string) bool { return !c.failedAt[name].IsZero() }))
	}
	return c.latest, err
}

// round sends the state to each holder that lacks it. It fails only if none has it afterwards.
func (c *Copier) round(ctx context.Context) error {
	c.connect()
	holders := CopyHolders(c.clients)
	if len(holders) == 0 {
		return nil
	}
	sealed, err := c.store.Replica().Seal()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, copyTimeout)
	defer cancel()
	errs := parallel.Each(holders, func(_ int, name string) error {
		switch {
		case c.stored[name] == sealed.Version():
			return nil
		case time.Since(c.failedAt[name]) < skipFailedFor:
			return errSkipped
		}
		return c.clients.SSH(name).StateCopy.Write(ctx, sealed, mayReplace(name, sealed.Lineage, c.base), c.stored[name].Serial == 0)
	})
	return c.noteResults(holders, errs, sealed.Version())
}

func (c *Copier) noteResults(holders []string, errs []error, version state.Version) (first error) {
	anyStored := false
	for i, name := range holders {
		switch {
		case errs[i] == nil:
			c.stored[name], c.latest, anyStored = version, version, true
		case !errors.Is(errs[i], errSkipped):
			c.failedAt[name], first = time.Now(), cmp.Or(first, errs[i])
			c.disconnect()
		}
	}
	if !anyStored {
		return first
	}
	if c.Lock != nil {
		c.Lock.Record(version)
	}
	return nil
}

// mayReplace keeps a run that has lost the lock, or never had it, from overwriting a colleague's work.
func mayReplace(node string, lineage state.Lineage, base int) func(state.Version) error {
	return func(old state.Version) error {
		if lineage.Covers(old) || old.Serial < base {
			return nil
		}
		return fmt.Errorf("%s has version %s of the state, and the local state is not based on that version", node, old)
	}
}

// connect makes new clients if there are none, or if the route to the control plane has changed.
func (c *Copier) connect() {
	record := c.store.Cluster()
	topology := fmt.Sprint(record.SSHKey.Public, record.Spec.Access.Bastion, record.Choices.Endpoint, c.store.Address())
	for _, member := range record.Nodes().Members {
		if member.ControlPlane() {
			topology += fmt.Sprint(member.Name, member.Stage)
		}
	}
	if c.clients == nil || topology != c.topology {
		c.disconnect()
		c.topology = topology
		if c.clients = c.env.Clients(c.store); c.Lender != nil {
			c.clients.Borrow(c.Lender)
		}
	}
}

func (c *Copier) disconnect() {
	if c.clients != nil {
		c.clients.Close()
		c.clients = nil
	}
}
