package statesync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/clusterlock"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

const (
	RenewEvery   = 10 * time.Second
	RenewTimeout = 20 * time.Second
	// giveUpAfter leaves a run that cannot renew a minute to stop in, before another may begin.
	giveUpAfter = clusterlock.TTL - time.Minute
	// pauseWithoutBid is how long a claim must stand before it counts, if it was made with no bid.
	pauseWithoutBid = 3 * time.Second
)

// Lock is a run's hold on the cluster's lock, which it renews until it is closed.
type Lock struct {
	lock  clusterlock.Lock
	claim clusterlock.Claim
	// sure is when a race for the lock will have ended.
	sure time.Time
	// removes is set for a run that deletes the lock with the cluster.
	removes bool
	// Held ends, with the reason, when the lock is lost.
	Held context.Context
	lose context.CancelCauseFunc
	news chan struct{}
	stop func()

	mu sync.Mutex
	// renewed is by the wall clock, which goes on while a laptop sleeps.
	renewed time.Time
	version state.Version
	gone    bool
}

// Acquire returns the lock as it found it. The caller holds the home's own
// lock, which proves that an earlier run from this home is dead.
func Acquire(ctx context.Context, env session.Env, site *session.Project, store *state.Store, owner resource.Owner, operation string) (*Lock, clusterlock.State, error) {
	l := &Lock{lock: clusterlock.New(site.Inventory, owner), removes: operation == plan.Delete, news: make(chan struct{}, 1), renewed: time.Now().Round(0)}
	if store != nil && store.Cluster().Choices.Existing != nil {
		l.lock = l.lock.OnNetwork(store.Cluster().Choices.Existing.ID)
	}
	found, err := l.lock.Read(ctx)
	if err != nil {
		return nil, found, err
	}
	run, err := env.Home.RunID(owner.Name, site.Binding, found.Holds)
	// A delete must work on a full disk. If it dies, the next run waits for its claim like any other's.
	if err != nil && !l.removes {
		return nil, found, err
	}
	host, _ := os.Hostname() // It is only for people.
	l.claim = clusterlock.Claim{Run: run, Holder: site.Cloud.User.Name + "@" + cmp.Or(host, "unknown"), Operation: operation}
	if found, err = l.lock.Take(ctx, l.claim); err != nil {
		return nil, found, err
	}
	if found.NoBid != nil {
		l.sure = time.Now().Add(pauseAfterSwap(found.Age()))
	}
	l.start()
	return l, found, nil
}

// pauseAfterSwap is how long a claim that was made with no bid must stand. A swap that was slow may have overwritten the
// claim of a run that has begun by now, and that run needs one renewal to notice and stop.
func pauseAfterSwap(took time.Duration) time.Duration {
	if took < pauseWithoutBid {
		return pauseWithoutBid
	}
	return RenewEvery + RenewTimeout
}

func (l *Lock) start() {
	l.Held, l.lose = context.WithCancelCause(context.Background())
	ctx, cancel := context.WithCancel(l.Held)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-l.news:
			case <-time.After(RenewEvery):
			}
			_ = l.Renew(ctx) // A failure counts once it has lasted.
			_ = l.Check()
		}
	})
	l.stop = func() {
		cancel()
		renewing.Wait()
	}
}

func (l *Lock) Renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, RenewTimeout)
	defer cancel()
	began := time.Now().Round(0)
	err := l.lock.Renew(ctx, l.claim, l.latest())
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.removes && errors.Is(err, clusterlock.ErrGone):
		l.gone, err = true, nil
	case errors.Is(err, clusterlock.ErrLost):
		l.lose(lockLost(err))
	case err == nil:
		l.renewed = began
	}
	return err
}

func lockLost(err error) error {
	return failure.New(failure.Failed, "%w, so it has stopped", err).
		WithFix("Agree with your colleagues who goes on. The same command continues where this one stopped.")
}

// Confirm comes before a run's first change.
func (l *Lock) Confirm(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return fmt.Errorf("wait to see whether another run took the lock too: %w", ctx.Err())
	case <-time.After(time.Until(l.sure)):
	}
	err := l.Renew(ctx)
	return cmp.Or(context.Cause(l.Held), err)
}

// Check returns why the run must stop, if it must.
func (l *Lock) Check() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if since := time.Since(l.renewed); since > giveUpAfter && !l.gone {
		l.lose(lockLost(fmt.Errorf("%w: it could not be renewed for %s", clusterlock.ErrLost, since.Round(time.Second))))
	}
	return context.Cause(l.Held)
}

// Record has the lock say that a node holds that version of the state.
func (l *Lock) Record(version state.Version) {
	l.mu.Lock()
	l.version = version
	l.mu.Unlock()
	select {
	case l.news <- struct{}{}:
	default:
	}
}

func (l *Lock) latest() state.Version {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.version
}

// Release frees the lock, if it is still this run's.
func (l *Lock) Release(ctx context.Context) error {
	l.stop()
	if err := l.lock.Release(ctx, l.claim.Run, l.latest()); !errors.Is(err, clusterlock.ErrLost) {
		return err
	}
	return nil
}
