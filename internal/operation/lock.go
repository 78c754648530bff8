package operation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/kcl/internal/backoff"
	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/clusterlock"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/statesync"
)

// Each task that cleans up after a run gets one of these: the last copy of the state, and the release of the lock.
const cleanupTimeout, abortedCleanupTimeout = 20 * time.Second, 3 * time.Second

// An operation waits this long for the agent to free the lock, and asks at this interval.
const agentWait, agentPoll = 20 * time.Minute, 2 * time.Second

// sharedState is how an operation coordinates with the cluster's other operators. It is zero if it changes no cluster.
type sharedState struct {
	project *session.Project
	// lock is nil for a dry run, and for a cluster that has no lock yet.
	lock *statesync.Lock
	// floor is the version of the state that the lock recorded when it was read.
	floor state.Version
	// writesState is set for a run that starts from the latest state, and so copies its own to the nodes.
	writesState bool
	lender      *connect.Clients
	aborted     bool
	// controlPlaneOff is set if the run began on a stopped cluster of which no control-plane node was on.
	controlPlaneOff bool
}

// LockLocal keeps other kcl processes on this machine away from the cluster's state, unless this is a dry run.
func (o *Operation) LockLocal(binding state.Binding) error {
	if o.dryRun {
		return nil
	}
	lock, err := o.Env.Home.Lock(o.Plan.Cluster, binding)
	if err == nil {
		o.OnClose(lock.Close)
	}
	return err
}

// LockAndPullState takes the cluster lock and brings the state up to date. The store, if there is one yet, must have been
// read after LockLocal. The run then saves milestones in the state, and copies the state to the control plane.
func (o *Operation) LockAndPullState(ctx context.Context, project *session.Project) error {
	if !o.dryRun {
		if err := o.Env.Home.ScrubArchive(); err != nil {
			o.Remarkf("Warning: %v.", err)
		}
	}
	o.shared.project, o.shared.writesState = project, true
	if o.Store == nil {
		return nil
	}
	record := o.Store.Cluster()
	if !record.IsCreated() {
		// An unfinished create recreates whatever is missing.
		o.Store.Files().NoteGone(false)
	} else if err := statesync.CheckExists(ctx, project, o.Store); err != nil {
		return err
	}
	if err := o.lockCluster(ctx, resource.OwnerOf(record), record.IsCreated()); err != nil {
		return err
	}
	if err := o.checkStopped(ctx, record); err != nil {
		return err
	}
	// A control plane that is off gives no state, and asking it would only cost time.
	if o.shared.controlPlaneOff && o.hasFloor() {
		return nil
	}
	return o.PullState(ctx)
}

// checkStopped refuses a cluster that was stopped on purpose, unless the operation allows that.
func (o *Operation) checkStopped(ctx context.Context, record state.Cluster) error {
	if !record.IsCreated() {
		return nil
	}
	// An operation that needs Nova reports its failure, and one that needs only SSH must not fail for it.
	servers, _ := o.shared.project.Compute.Statuses(ctx, resource.OwnerOf(record))
	var controlPlane []string
	for _, member := range record.Nodes().Members {
		if member.ControlPlane() {
			controlPlane = append(controlPlane, member.Name)
		}
	}
	if o.Stopped = resource.IsStopped(servers, controlPlane); o.Stopped && !o.AllowStopped {
		return failure.New(failure.Refused, "cluster %s is stopped", record.Name).WithCode(failure.CodeStopped).WithFix("Run `kcl start %s` first.", record.Name)
	}
	isOn := func(name string) bool { return !resource.IsOff(servers[name].Status) }
	o.shared.controlPlaneOff = o.Stopped && !slices.ContainsFunc(controlPlane, isOn)
	return nil
}

// hasFloor reports whether the state on disk is at least as late as the version that the lock records.
func (o *Operation) hasFloor() bool {
	local, err := o.Store.Replica().Read()
	return err == nil && local.Lineage.Covers(o.shared.floor)
}

// HoldsLock reports whether the operation has taken the cluster lock.
func (o *Operation) HoldsLock() bool { return o.shared.lock != nil }

// lockCluster takes the cluster lock, or only reads it in a dry run. A cluster has no lock until its create has finished.
func (o *Operation) lockCluster(ctx context.Context, owner resource.Owner, created bool) (err error) {
	lock := o.shared.project.ClusterLock(owner)
	if !created {
		if exists, err := lock.Exists(ctx); !exists {
			return err
		}
	}
	var found clusterlock.State
	if o.dryRun {
		found, err = lock.Read(ctx)
		if rival, held := found.Rival(""); held {
			o.Plan.Warn(fmt.Sprintf("%s holds the cluster's lock, so this plan may be out of date.", rival))
		}
	} else if found, err = o.acquire(ctx, owner); err == nil {
		// What was listed before may have been a colleague's work in progress.
		o.shared.project.Invalidate()
	}
	o.shared.floor = found.State
	if !errors.Is(err, clusterlock.ErrNoLock) {
		return err
	}
	// No lock exists and none can be created, so no other run is in progress or can start. Deleting is the only way to
	// free the cluster's own ports, and must stay possible.
	if o.Plan.OnlyDestroys() {
		return nil
	}
	return fmt.Errorf("could not take the lock of cluster %s, and nothing was changed: %w", owner.Name, err)
}

// acquire takes the cluster lock until Close.
func (o *Operation) acquire(ctx context.Context, owner resource.Owner) (clusterlock.State, error) {
	lock, found, err := o.acquireAfterAgent(ctx, owner)
	if err != nil {
		return found, err
	}
	if o.shared.lock = lock; found.NoBid != nil {
		o.Plan.Warn(fmt.Sprintf("The lock may not block a run that started in the same few seconds, because %v.", found.NoBid))
	}
	o.OnClose(func() error {
		ctx, cancel := o.CleanupContext()
		defer cancel()
		err := lock.Release(ctx)
		if err != nil {
			o.Remarkf("The cluster's lock could not be released (%v). It expires in %s, and does not block commands from this machine.", err, clusterlock.TTL)
		}
		return err
	})
	return found, nil
}

// acquireAfterAgent waits while the cluster's agent holds the lock. Unlike a colleague, it cannot be asked when it will be done.
func (o *Operation) acquireAfterAgent(ctx context.Context, owner resource.Owner) (*statesync.Lock, clusterlock.State, error) {
	for deadline, told := time.Now().Add(agentWait), false; ; told = true {
		lock, found, err := statesync.Acquire(ctx, o.Env, o.shared.project, o.Store, owner, o.Plan.Operation)
		held, isHeld := errors.AsType[*clusterlock.HeldError](err)
		if !isHeld || !held.Claim.IsAgents() || o.Env.Agent.Node != "" || time.Now().After(deadline) {
			return lock, found, err
		}
		if !told {
			o.Env.Notef("Waiting up to %.0f minutes for the cluster's agent to finish its %s. `kcl agent pause` pauses the agent.", agentWait.Minutes(), held.Claim.Operation)
		}
		if err := backoff.Sleep(ctx, agentPoll); err != nil {
			return nil, found, fmt.Errorf("wait for the cluster's agent to release the lock: %w", err)
		}
	}
}

// PullState replaces the state with the control plane's copy, if that is later. A dry run does so only in memory.
func (o *Operation) PullState(ctx context.Context) error {
	if !o.Store.Cluster().IsCreated() && !o.Store.Replica().IsShared() && o.shared.floor.Serial == 0 {
		return nil
	}
	newer, err := statesync.FetchNewer(ctx, o.Env, o.shared.project, o.Store, o.shared.floor)
	if newer != nil {
		o.Plan.AddFact("State", fmt.Sprintf("updated to version %d from the control plane's copy", newer.Version().Serial))
		if o.dryRun {
			return o.Store.Replica().LoadInMemory(*newer)
		}
		return o.Store.Replica().Install(*newer)
	}
	if err == nil && !o.dryRun {
		// Sealing lets a manual copy of this state directory recognize later versions as its descendants.
		_, err = o.Store.Replica().Seal()
	}
	return err
}

// runLocked stops the run if the cluster lock is lost.
func (o *Operation) runLocked(ctx context.Context, opts engine.Options) error {
	defer func() { o.shared.aborted = ctx.Err() != nil }()
	lock := o.shared.lock
	if lock == nil {
		return o.runCopying(ctx, opts)
	}
	held, cancel := context.WithCancel(ctx)
	defer cancel()
	defer lock.OnLoss(cancel)()
	before := opts.BeforeChange
	opts.BeforeChange = func(step *engine.Step) error {
		if err := lock.Check(); err != nil || before == nil {
			return err
		}
		return before(step)
	}
	err := o.runCopying(held, opts)
	if lost := lock.Check(); err != nil && lost != nil {
		return lost
	}
	return err
}

// runCopying keeps the control plane's copy of the state current, during the run and however it ends.
func (o *Operation) runCopying(ctx context.Context, opts engine.Options) error {
	if o.Store == nil || !o.shared.writesState || o.shared.controlPlaneOff && o.Plan.Operation != plan.Start {
		return o.runRecorded(ctx, opts)
	}
	lock, wasCreated := o.shared.lock, o.Store.Cluster().IsCreated()
	copier := statesync.NewCopier(o.Env, o.Store, o.shared.floor.Serial)
	copier.Lock, copier.Lender, copier.SharesHistory = lock, o.shared.lender, o.entersHistory()
	stop := func() {}
	if wasCreated && !o.shared.controlPlaneOff {
		stop = copier.Follow(ctx)
	}
	err := o.runRecorded(ctx, opts)
	if stop(); lock != nil && lock.Check() != nil {
		return err
	}
	ctx, cancel := cleanupContext(ctx, ctx.Err() != nil)
	defer cancel()
	copied, copyErr := copier.Finish(ctx)
	record := o.Store.Cluster()
	if copyErr != nil && record.IsCreated() {
		o.Remarkf("No control-plane node stored the latest state, so only this machine has it (%v). Keep a `kcl export` until the next operation.", copyErr)
	}
	if lock == nil && !wasCreated && record.IsCreated() {
		// A new cluster gets its lock here. If that fails, the next operation creates it.
		if _, err := o.acquire(ctx, resource.OwnerOf(record)); err == nil {
			o.shared.lock.Record(copied)
		} else if errors.Is(err, clusterlock.ErrNoLock) {
			o.Remarkf("Warning: %v. Commands that change the cluster need its lock, so free one port in the project before you run them.", err)
		}
	}
	return err
}

// CleanupContext returns the context for work that follows the run. Its deadline is short if the run was aborted.
func (o *Operation) CleanupContext() (context.Context, context.CancelFunc) {
	return cleanupContext(context.Background(), o.shared.aborted)
}

func cleanupContext(ctx context.Context, aborted bool) (context.Context, context.CancelFunc) {
	if aborted {
		return context.WithTimeout(context.WithoutCancel(ctx), abortedCleanupTimeout)
	}
	return context.WithTimeout(ctx, cleanupTimeout)
}
