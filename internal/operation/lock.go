package operation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/clusterlock"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/statesync"
)

const (
	// hurriedGoodbye is the time for the last copy, and again for the lock, after a run was aborted.
	hurriedGoodbye = 3 * time.Second
)

// Hold is what an operation owes to the cluster's other operators: it holds
// the lock, starts from the latest state, and leaves its own on the nodes.
type Hold struct {
	Site *session.Project
	// Lock is nil for a dry run, and for a cluster that has no lock.
	Lock *statesync.Lock
	// MinVersion is the version of the state that the lock recorded.
	MinVersion state.Version
	// current is set for a run whose state the nodes are to get.
	current bool
	// lender, if set, has connections that the run does not disturb.
	Lender  *connect.Clients
	Aborted bool
}

// LockAndSync is guard for any operation whose state, if it has one, has just been read under the home's lock.
func (o *Operation) LockAndSync(ctx context.Context, site *session.Project, dryRun bool) error {
	if !dryRun {
		if err := o.Env.Home.ScrubArchive(); err != nil {
			o.Remarkf("Warning: %v.", err)
		}
	}
	if o.Store == nil {
		o.Hold = &Hold{Site: site, current: true}
		return nil
	}
	record := o.Store.Cluster()
	if !record.IsCreated() {
		// An unfinished create makes again whatever is missing.
		o.Store.NoteGone(false)
	} else if err := statesync.CheckExists(ctx, site, o.Store); err != nil {
		return err
	}
	if err := o.LockCluster(ctx, site, resource.OwnerOf(record), record.IsCreated(), dryRun); err != nil {
		return err
	}
	o.Hold.current = true
	return o.CatchUp(ctx, dryRun)
}

// LockCluster takes the cluster's lock. A cluster gets one when its create comes to its end.
func (o *Operation) LockCluster(ctx context.Context, site *session.Project, owner resource.Owner, finished, dryRun bool) (err error) {
	o.Hold = &Hold{Site: site}
	lock := clusterlock.New(site.Inventory, owner)
	if !finished {
		if finished, err = lock.Exists(ctx); !finished {
			return err
		}
	}
	var found clusterlock.State
	if dryRun {
		found, err = lock.Read(ctx)
		if rival, held := found.Rival(""); held {
			o.Plan.Warn(fmt.Sprintf("%s holds the cluster's lock, so this plan may be out of date.", rival))
		}
	} else if o.Hold.Lock, found, err = o.acquireLock(ctx, site, owner); err == nil {
		o.Closers = append(o.Closers, CloserFunc(o.release))
		// What was listed before may have been a colleague's work in progress.
		site.Invalidate()
	}
	o.Hold.MinVersion = found.State
	if !errors.Is(err, clusterlock.ErrNoLock) {
		return err
	}
	// No lock exists and none can be made, so no other run is under way or can begin. Deleting is the one way to free
	// the cluster's own ports, and must stay possible.
	if o.Plan.Operation == plan.Delete || o.Plan.Operation == plan.Unprotect {
		return nil
	}
	return fmt.Errorf("could not take the lock of cluster %s, and nothing was changed: %w", owner.Name, err)
}

func (o *Operation) CatchUp(ctx context.Context, dryRun bool) error {
	if !o.Store.Cluster().IsCreated() && !o.Store.Shared() && o.Hold.MinVersion.Serial == 0 {
		return nil
	}
	r := statesync.Refresher{Env: o.Env, Store: o.Store, Site: o.Hold.Site, Floor: o.Hold.MinVersion}
	newer, err := r.Newer(ctx)
	if err == nil && newer != nil {
		o.Plan.AddFact("State", fmt.Sprintf("brought up to version %d from the control plane's copy", newer.Version().Serial))
		if dryRun {
			return o.Store.Adopt(*newer)
		}
		return o.Store.Install(*newer)
	}
	if err == nil && !dryRun {
		// Copies of this folder that were made by hand can then tell that what follows came from theirs.
		_, err = o.Store.Seal()
	}
	return err
}

// inCustody runs the graph, and stops if the lock is lost.
func (o *Operation) inCustody(ctx context.Context, opts engine.Options) error {
	if o.Hold == nil {
		return engine.Run(ctx, o.Graph, opts)
	}
	defer func() { o.Hold.Aborted = ctx.Err() != nil }()
	l := o.Hold.Lock
	if l == nil {
		return o.copying(ctx, opts)
	}
	held, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.Held, cancel)()
	before := opts.BeforeChange
	opts.BeforeChange = func(step *engine.Step) error {
		if err := l.Check(); err != nil || before == nil {
			return err
		}
		return before(step)
	}
	err := o.copying(held, opts)
	if lost := l.Check(); err != nil && lost != nil {
		return lost
	}
	return err
}

// copying keeps the control plane's copy in step during the run, and however it ends.
func (o *Operation) copying(ctx context.Context, opts engine.Options) error {
	if o.Store == nil || !o.Hold.current {
		return engine.Run(ctx, o.Graph, opts)
	}
	l, finished := o.Hold.Lock, o.Store.Cluster().IsCreated()
	var kept state.Version
	copies := statesync.NewCopier(o.Env, o.Store, o.Hold.MinVersion.Serial, func(version state.Version) {
		if version != kept && l != nil {
			l.Record(version)
		}
		kept = version
	})
	copies.Lender = o.Hold.Lender
	defer copies.HangUp()
	stop := func() {}
	if finished {
		stop = copies.Follow(ctx)
	}
	err := engine.Run(ctx, o.Graph, opts)
	if stop(); l != nil && l.Check() != nil {
		return err
	}
	ctx, cancel := CleanupContext(ctx, ctx.Err() != nil)
	defer cancel()
	if copyErr := copies.Finish(ctx); copyErr != nil && o.Store.Cluster().IsCreated() {
		o.Remarkf("No control-plane node took the latest state, so only this machine has it (%v). Keep a `kcl export` until the next operation.", copyErr)
	}
	if l == nil && !finished && o.Store.Cluster().IsCreated() {
		o.foundLock(ctx, kept)
	}
	return err
}

// foundLock gives a new cluster its lock. If that fails, the next operation does it.
func (o *Operation) foundLock(ctx context.Context, version state.Version) {
	l, _, err := o.acquireLock(ctx, o.Hold.Site, resource.OwnerOf(o.Store.Cluster()))
	if errors.Is(err, clusterlock.ErrNoLock) {
		o.Remarkf("Warning: %v. Commands that change the cluster need its lock, so free one port in the project before you run them.", err)
	}
	if err == nil {
		l.Record(version)
		o.Hold.Lock = l
		o.Closers = append(o.Closers, CloserFunc(o.release))
	}
}

func (o *Operation) release() error {
	ctx, cancel := CleanupContext(context.Background(), o.Hold.Aborted)
	defer cancel()
	err := o.Hold.Lock.Release(ctx)
	if err != nil {
		o.Remarkf("The cluster's lock could not be freed (%v). It expires in %s, and does not keep this machine out.", err, clusterlock.TTL)
	}
	return err
}

// CleanupContext is the context of what must be tried even after ctx has ended.
func CleanupContext(ctx context.Context, hurried bool) (context.Context, context.CancelFunc) {
	if hurried {
		return context.WithTimeout(context.WithoutCancel(ctx), hurriedGoodbye)
	}
	return context.WithTimeout(ctx, statesync.RenewTimeout)
}

func (o *Operation) acquireLock(ctx context.Context, site *session.Project, owner resource.Owner) (*statesync.Lock, clusterlock.State, error) {
	held, found, err := statesync.Acquire(ctx, o.Env, site, o.Store, owner, o.Plan.Operation)
	if err == nil && found.NoBid != nil {
		o.Plan.Warn(fmt.Sprintf("The lock may not keep out a run that began in the same few seconds, since %v.", found.NoBid))
	}
	return held, found, err
}
