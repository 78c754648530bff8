// Package statesync lets several people operate one cluster. It holds the cluster lock during a run, keeps a copy of the
// state on each control-plane node, and fetches that copy when it is newer than the local state.
package statesync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"example.com/kcl/internal/backoff"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/clusterlock"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

const (
	// RenewEvery is the interval at which a run renews its claim on the cluster lock.
	RenewEvery   = 10 * time.Second
	renewTimeout = 20 * time.Second
	// AbandonedAfter is how long a claim may go without renewal before its run counts as dead.
	AbandonedAfter = 2*RenewEvery + renewTimeout
	// giveUpAfter leaves a run that cannot renew its claim one minute to stop, before another run may take the lock.
	giveUpAfter = clusterlock.TTL - time.Minute
	// pauseWithoutBid is how long a claim that was made without a bid must stand before it counts.
	pauseWithoutBid = 3 * time.Second
)

// Lock is a run's claim on the cluster lock. It is renewed in the background until it is released.
type Lock struct {
	lock  clusterlock.Lock
	claim clusterlock.Claim
	// raceEnds is when any race with another run for the lock will have been decided.
	raceEnds time.Time
	// held is cancelled, with the reason, when the lock is lost.
	held         context.Context
	lose         context.CancelCauseFunc
	renewNow     chan struct{}
	stopRenewing func()

	mu sync.Mutex
	// renewed is a wall-clock time, because the monotonic clock stops while a laptop sleeps.
	renewed time.Time
	version state.Version
	// deleted is set once this run has deleted the lock together with the cluster.
	deleted bool
}

// Operator tells people who is running an operation, as user@host.
func Operator(env session.Env, project *session.Project) string {
	if env.Agent.Node != "" {
		return clusterlock.AgentHolder + env.Agent.Node
	}
	host, _ := os.Hostname() // The name is only shown to people.
	return project.Cloud.User.Name + "@" + cmp.Or(host, "unknown")
}

// Acquire takes the cluster lock, and also returns it as it was found. The store may be nil. The caller must hold the
// lock of the local state, which proves that any earlier run from this state directory has ended.
func Acquire(ctx context.Context, env session.Env, project *session.Project, store *state.Store, owner resource.Owner, operation string) (*Lock, clusterlock.State, error) {
	l := &Lock{lock: project.ClusterLock(owner), renewNow: make(chan struct{}, 1), renewed: time.Now().Round(0)}
	if store != nil && store.Cluster().Choices.Existing != nil {
		l.lock = l.lock.OnNetwork(store.Cluster().Choices.Existing.ID)
	}
	found, err := l.lock.Read(ctx)
	if err != nil {
		return nil, found, err
	}
	run, err := env.Home.RunID(owner.Name, project.Binding, found.Holds)
	// A delete must work on a full disk. If it then dies, the next run waits for its claim to expire.
	if err != nil && operation != plan.Delete {
		return nil, found, err
	}
	l.claim = clusterlock.Claim{Run: run, Holder: Operator(env, project), Operation: operation}
	if found, err = l.lock.Take(ctx, l.claim); err != nil {
		return nil, found, err
	}
	if found.NoBid != nil {
		l.raceEnds = time.Now().Add(pauseAfterSwap(found.Age()))
	}
	l.held, l.lose = context.WithCancelCause(context.Background())
	l.stopRenewing = repeat(l.held, RenewEvery, l.renewNow, func(ctx context.Context) {
		_ = l.Renew(ctx) // Check stops the run once renewals have failed for too long.
		_ = l.Check()
	})
	return l, found, nil
}

// pauseAfterSwap returns how long a claim that was made without a bid must stand. A slow swap may have overwritten the
// claim of a run that has started meanwhile, and that run needs one renewal to notice and stop.
func pauseAfterSwap(took time.Duration) time.Duration {
	if took < pauseWithoutBid {
		return pauseWithoutBid
	}
	return RenewEvery + renewTimeout
}

// repeat calls work in the background after each interval, or sooner on a signal from now, which may be nil. The
// function that it returns stops the calls, and waits for the one in progress.
func repeat(ctx context.Context, interval time.Duration, now <-chan struct{}, work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-now:
			case <-time.After(interval):
			}
			work(ctx)
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// Renew extends the claim, and writes the recorded version of the state to the lock.
func (l *Lock) Renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	began := time.Now().Round(0)
	err := l.lock.Renew(ctx, l.claim, l.recorded())
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.claim.Operation == plan.Delete && errors.Is(err, clusterlock.ErrGone):
		l.deleted, err = true, nil
	case errors.Is(err, clusterlock.ErrLost):
		l.lose(lockLost(err))
	case err == nil:
		l.renewed = began
	}
	return err
}

func lockLost(err error) error {
	return failure.New(failure.Failed, "%w, so it has stopped", err).
		WithFix("Agree with your colleagues on who continues. The same command resumes where this one stopped.")
}

// Confirm checks that no other run took the lock at the same time. A run calls it before its first change.
func (l *Lock) Confirm(ctx context.Context) error {
	if err := backoff.Sleep(ctx, time.Until(l.raceEnds)); err != nil {
		return fmt.Errorf("wait to see whether another run took the lock too: %w", err)
	}
	err := l.Renew(ctx)
	return cmp.Or(context.Cause(l.held), err)
}

// Check returns an error if the run has lost the lock and must stop.
func (l *Lock) Check() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if since := time.Since(l.renewed); since > giveUpAfter && !l.deleted {
		l.lose(lockLost(fmt.Errorf("%w: it could not be renewed for %s", clusterlock.ErrLost, since.Round(time.Second))))
	}
	return context.Cause(l.held)
}

// OnLoss calls f if the lock is lost before stop is called.
func (l *Lock) OnLoss(f func()) (stop func() bool) { return context.AfterFunc(l.held, f) }

// Record notes that a node holds that version of the state. If that is news, a renewal soon writes it to the lock.
func (l *Lock) Record(version state.Version) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if version != l.version {
		l.version = version
		select {
		case l.renewNow <- struct{}{}:
		default:
		}
	}
}

func (l *Lock) recorded() state.Version {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.version
}

// Release frees the lock, if this run still holds it.
func (l *Lock) Release(ctx context.Context) error {
	l.stopRenewing()
	if err := l.lock.Release(ctx, l.claim.Run, l.recorded()); !errors.Is(err, clusterlock.ErrLost) {
		return err
	}
	return nil
}
