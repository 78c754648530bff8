package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/provision/clusterlock"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

const (
	opDelete    = "delete"
	opUnprotect = "unprotect"
	// hurriedGoodbye is the time for the last copy, and again for the lock, after a run was aborted.
	hurriedGoodbye = 3 * time.Second
)

// custody is what an operation owes to the cluster's other operators: it holds
// the lock, starts from the latest state, and leaves its own on the nodes.
type custody struct {
	site *site
	// lease is nil for a dry run, and for a cluster that has no lock.
	lease *lease
	// floor is the version of the state that the lock recorded.
	floor state.Version
	// current is set for a run whose state the nodes are to get.
	current bool
	// lender, if set, has connections that the run does not disturb.
	lender  *fleet
	aborted bool
	// firstCreate is set for a create that began with nothing in the cloud.
	firstCreate bool
}

// guard keeps other operators from changing the cluster, and brings the state up to date.
func (c *change) guard(ctx context.Context) error {
	site, err := c.cluster.cloud(ctx)
	if err != nil {
		return err
	}
	return c.takeCharge(ctx, site, c.dryRun)
}

// takeCharge is guard for any operation whose state, if it has one, has just been read under the home's lock.
func (o *Operation) takeCharge(ctx context.Context, site *site, dryRun bool) error {
	if !dryRun {
		if err := o.env.Home.ScrubArchive(); err != nil {
			o.remark("Warning: %v.", err)
		}
	}
	if o.store == nil {
		o.custody = &custody{site: site, current: true}
		return nil
	}
	record := o.store.Cluster()
	if record.Verified == "" {
		// An unfinished create makes again whatever is missing.
		o.store.NoteGone(false)
	} else if err := checkExists(ctx, site, o.store); err != nil {
		return err
	}
	if err := o.claim(ctx, site, ownerOf(record), record.Verified != "", dryRun); err != nil {
		return err
	}
	o.custody.current = true
	return o.catchUp(ctx, dryRun)
}

// claim takes the cluster's lock. A cluster gets one when its create comes to its end.
func (o *Operation) claim(ctx context.Context, site *site, owner resource.Owner, finished, dryRun bool) (err error) {
	o.custody = &custody{site: site}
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
			o.warn(fmt.Sprintf("%s holds the cluster's lock, so this plan may be out of date.", rival))
		}
	} else if o.custody.lease, found, err = o.takeLease(ctx, site, owner); err == nil {
		o.closers = append(o.closers, closerFunc(o.release))
		// What was listed before may have been a colleague's work in progress.
		site.Invalidate()
	}
	o.custody.floor = found.State
	if !errors.Is(err, clusterlock.ErrNoLock) {
		return err
	}
	// No lock exists and none can be made, so no other run is under way or can begin. Deleting is the one way to free
	// the cluster's own ports, and must stay possible.
	if o.Plan.Operation == opDelete || o.Plan.Operation == opUnprotect {
		return nil
	}
	return fmt.Errorf("could not take the lock of cluster %s, and nothing was changed: %w", owner.Name, err)
}

func (o *Operation) catchUp(ctx context.Context, dryRun bool) error {
	if o.store.Cluster().Verified == "" && !o.store.Shared() && o.custody.floor.Serial == 0 {
		return nil
	}
	r := refresher{env: o.env, store: o.store, site: o.custody.site, floor: o.custody.floor}
	newer, err := r.newer(ctx)
	if err == nil && newer != nil {
		o.fact("State", fmt.Sprintf("brought up to version %d from the control plane's copy", newer.Version().Serial))
		if dryRun {
			return o.store.Adopt(*newer)
		}
		return o.store.Install(*newer)
	}
	if err == nil && !dryRun {
		// Copies of this folder that were made by hand can then tell that what follows came from theirs.
		_, err = o.store.Seal()
	}
	return err
}

// inCustody runs the graph, and stops if the lock is lost.
func (o *Operation) inCustody(ctx context.Context, opts engine.Options) error {
	if o.custody == nil {
		return engine.Run(ctx, o.graph, opts)
	}
	defer func() { o.custody.aborted = ctx.Err() != nil }()
	l := o.custody.lease
	if l == nil {
		err := o.copying(ctx, opts)
		if errors.Is(err, errNameTaken) && o.custody.firstCreate {
			return o.withdraw(ctx, err, opts.TimeoutFactor)
		}
		return err
	}
	held, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.held, cancel)()
	before := opts.BeforeChange
	opts.BeforeChange = func(step *engine.Step) error {
		if err := l.check(); err != nil || before == nil {
			return err
		}
		return before(step)
	}
	err := o.copying(held, opts)
	if lost := l.check(); err != nil && lost != nil {
		return lost
	}
	return err
}

// copying keeps the control plane's copy in step during the run, and however it ends.
func (o *Operation) copying(ctx context.Context, opts engine.Options) error {
	if o.store == nil || !o.custody.current {
		return engine.Run(ctx, o.graph, opts)
	}
	l, finished := o.custody.lease, o.store.Cluster().Verified != ""
	var kept state.Version
	copies := newCopier(o.env, o.store, o.custody.floor.Serial, func(version state.Version) {
		if version != kept && l != nil {
			l.record(version)
		}
		kept = version
	})
	copies.lender = o.custody.lender
	defer copies.hangUp()
	stop := func() {}
	if finished {
		stop = copies.follow(ctx)
	}
	err := engine.Run(ctx, o.graph, opts)
	if stop(); l != nil && l.check() != nil {
		return err
	}
	ctx, cancel := goodbye(ctx, ctx.Err() != nil)
	defer cancel()
	if copyErr := copies.finish(ctx); copyErr != nil && o.store.Cluster().Verified != "" {
		o.remark("No control-plane node took the latest state, so only this machine has it (%v). Keep a `kcl export` until the next operation.", copyErr)
	}
	if l == nil && !finished && o.store.Cluster().Verified != "" {
		o.foundLock(ctx, kept)
	}
	return err
}

// foundLock gives a new cluster its lock. If that fails, the next operation does it.
func (o *Operation) foundLock(ctx context.Context, version state.Version) {
	l, _, err := o.takeLease(ctx, o.custody.site, ownerOf(o.store.Cluster()))
	if errors.Is(err, clusterlock.ErrNoLock) {
		o.remark("Warning: %v. Commands that change the cluster need its lock, so free one port in the project before you run them.", err)
	}
	if err == nil {
		l.record(version)
		o.custody.lease = l
		o.closers = append(o.closers, closerFunc(o.release))
	}
}

func (o *Operation) release() error {
	ctx, cancel := goodbye(context.Background(), o.custody.aborted)
	defer cancel()
	err := o.custody.lease.release(ctx)
	if err != nil {
		o.remark("The cluster's lock could not be freed (%v). It expires in %s, and does not keep this machine out.", err, clusterlock.TTL)
	}
	return err
}

// goodbye is the context of what must be tried even after ctx has ended.
func goodbye(ctx context.Context, hurried bool) (context.Context, context.CancelFunc) {
	if hurried {
		return context.WithTimeout(context.WithoutCancel(ctx), hurriedGoodbye)
	}
	return context.WithTimeout(ctx, renewTimeout)
}
