package statesync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

const (
	copyTimeout = 10 * time.Second
	// copyRest is how long a node that failed is left alone, so that it slows the run only now and then.
	copyRest = 20 * time.Second
)

// CopyHolders lists the nodes that hold a copy of the state. One whose host key is still in its user-data is trusted with none.
func CopyHolders(f *connect.Clients) (names []string) {
	for _, m := range inventory.Where(f.Nodes, func(m inventory.Node) bool { return m.ControlPlane }) {
		if record := f.Store.Node(m.Name); record.HostKey.Public != "" && record.OneTimeKey.Public == "" {
			names = append(names, m.Name)
		}
	}
	return names
}

// copier gives the control plane each version of the state that a run saves.
type copier struct {
	env   session.Env
	store *state.Store
	// A copy with a lower serial than base was given up before this run began.
	base int
	// kept is told of each version that a node has taken.
	kept func(state.Version)
	// lender, if set, has connections to use in place of its own.
	Lender *connect.Clients
	// asked counts calls of catchUp, so that one round serves all that wait for it.
	asked atomic.Int64

	mu     sync.Mutex
	served int64
	// nodes has connections of its own, made for the state that layout describes.
	nodes  *connect.Clients
	layout string
	has    map[string]state.Version
	failed map[string]time.Time
}

func NewCopier(env session.Env, store *state.Store, base int, kept func(state.Version)) *copier {
	return &copier{env: env, store: store, base: base, kept: kept, has: map[string]state.Version{}, failed: map[string]time.Time{}}
}

// Follow makes each update wait for the copy, so that no key reaches a server
// before the control plane has it. It lasts until stop is called.
func (c *copier) Follow(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	c.catchUp(ctx)
	c.store.AfterSave(func() { c.catchUp(ctx) })
	var retrying sync.WaitGroup
	retrying.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(copyRest / 2):
				c.catchUp(ctx)
			}
		}
	})
	return func() {
		c.store.AfterSave(nil)
		cancel()
		retrying.Wait()
	}
}

func (c *copier) catchUp(ctx context.Context) {
	turn := c.asked.Add(1)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.served >= turn || ctx.Err() != nil {
		return
	}
	c.served = c.asked.Load()
	// A connection that has been open a while may lead to a node that has since rebooted.
	if reused := c.nodes != nil; c.round(ctx) != nil && reused {
		clear(c.failed)
		_ = c.round(ctx) // A node that is down must not stop the run that mends it.
	}
}

// Finish tries every node once more. Its error says why none has the latest version.
func (c *copier) Finish(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.HangUp()
	defer c.HangUp()
	clear(c.failed)
	return c.round(ctx)
}

// round sends the state to each keeper that lacks it. It fails only if none has it afterwards.
func (c *copier) round(ctx context.Context) error {
	if err := c.connect(); err != nil {
		return err
	}
	keepers := CopyHolders(c.nodes)
	if len(keepers) == 0 {
		return nil
	}
	snapshot, err := c.store.Seal()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, copyTimeout)
	defer cancel()
	errs := make([]error, len(keepers))
	var sends []func()
	for i, name := range keepers {
		switch has, client := c.has[name], c.nodes.SSH(name); {
		case has == snapshot.Version():
		case time.Since(c.failed[name]) < copyRest:
			errs[i] = errResting
		default:
			sends = append(sends, func() { errs[i] = client.StateCopy.Write(ctx, snapshot, c.mayReplace(name, snapshot), has.Serial == 0) })
		}
	}
	if err := parallel.Do(sends...); err != nil {
		return err
	}
	return c.note(keepers, errs, snapshot.Version())
}

var errResting = errors.New("it failed a moment ago")

func (c *copier) note(keepers []string, errs []error, version state.Version) (first error) {
	held := false
	for i, name := range keepers {
		switch {
		case errs[i] == nil:
			c.has[name], held = version, true
		case !errors.Is(errs[i], errResting):
			c.failed[name], first = time.Now(), cmp.Or(first, errs[i])
			c.HangUp()
		}
	}
	if held {
		c.kept(version)
		return nil
	}
	return first
}

// mayReplace keeps a run that has lost its lock, or had none, from writing over a colleague's work.
func (c *copier) mayReplace(name string, snapshot state.Snapshot) func(state.Version) error {
	return func(old state.Version) error {
		if snapshot.Lineage.Covers(old) || old.Serial < c.base {
			return nil
		}
		return fmt.Errorf("%s has version %s of the state, which this one was not made from", name, old)
	}
}

func (c *copier) connect() (err error) {
	record := c.store.Cluster()
	layout := fmt.Sprint(record.SSHKey.Public, record.Spec.Access.Bastion, record.Choices.Endpoint, c.store.Address())
	for _, m := range record.Nodes().Members {
		if m.ControlPlane() {
			layout += fmt.Sprint(m.Name, m.Stage)
		}
	}
	if c.nodes == nil || layout != c.layout {
		c.HangUp()
		c.layout = layout
		if c.nodes, err = c.env.Clients(c.store); err == nil && c.Lender != nil {
			c.nodes.Borrow(c.Lender)
		}
	}
	return err
}

func (c *copier) HangUp() {
	if c.nodes != nil {
		c.nodes.Close()
		c.nodes = nil
	}
}
