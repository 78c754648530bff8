package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/clusterlock"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

const (
	renewEvery   = 10 * time.Second
	renewTimeout = 20 * time.Second
	// giveUpAfter leaves a run that cannot renew a minute to stop in, before another may begin.
	giveUpAfter = clusterlock.TTL - time.Minute
	// pauseWithoutBid is how long a claim must stand before it counts, if it was made with no bid.
	pauseWithoutBid = 3 * time.Second
)

// lease is a run's hold on the cluster's lock, which it renews until it is closed.
type lease struct {
	lock  clusterlock.Lock
	claim clusterlock.Claim
	// sure is when a race for the lock will have ended.
	sure time.Time
	// removes is set for a run that deletes the lock with the cluster.
	removes bool
	// held ends, with the reason, when the lock is lost.
	held context.Context
	lose context.CancelCauseFunc
	news chan struct{}
	stop func()

	mu sync.Mutex
	// renewed is by the wall clock, which goes on while a laptop sleeps.
	renewed time.Time
	version state.Version
	gone    bool
}

// takeLease returns the lock as it found it. The caller holds the home's own
// lock, which proves that an earlier run from this home is dead.
func (o *Operation) takeLease(ctx context.Context, site *site, owner resource.Owner) (*lease, clusterlock.State, error) {
	l := &lease{lock: clusterlock.New(site.Inventory, owner), removes: o.Plan.Operation == opDelete, news: make(chan struct{}, 1), renewed: time.Now().Round(0)}
	if o.store != nil && o.store.Cluster().Choices.Existing != nil {
		l.lock = l.lock.OnNetwork(o.store.Cluster().Choices.Existing.ID)
	}
	found, err := l.lock.Read(ctx)
	if err != nil {
		return nil, found, err
	}
	run, err := o.env.Home.RunID(owner.Name, site.binding, found.Holds)
	// A delete must work on a full disk. If it dies, the next run waits for its claim like any other's.
	if err != nil && !l.removes {
		return nil, found, err
	}
	host, _ := os.Hostname() // It is only for people.
	l.claim = clusterlock.Claim{Run: run, Holder: site.session.User.Name + "@" + cmp.Or(host, "unknown"), Operation: o.Plan.Operation}
	if found, err = l.lock.Take(ctx, l.claim); err != nil {
		return nil, found, err
	}
	if found.NoBid != nil {
		l.sure = time.Now().Add(pauseAfterSwap(found.Age()))
		o.warn(fmt.Sprintf("The lock may not keep out a run that began in the same few seconds, since %v.", found.NoBid))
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
	return renewEvery + renewTimeout
}

func (l *lease) start() {
	l.held, l.lose = context.WithCancelCause(context.Background())
	ctx, cancel := context.WithCancel(l.held)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-l.news:
			case <-time.After(renewEvery):
			}
			_ = l.renew(ctx) // A failure counts once it has lasted.
			_ = l.check()
		}
	})
	l.stop = func() {
		cancel()
		renewing.Wait()
	}
}

func (l *lease) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, renewTimeout)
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

// confirm comes before a run's first change.
func (l *lease) confirm(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return fmt.Errorf("wait to see whether another run took the lock too: %w", ctx.Err())
	case <-time.After(time.Until(l.sure)):
	}
	err := l.renew(ctx)
	return cmp.Or(context.Cause(l.held), err)
}

// check returns why the run must stop, if it must.
func (l *lease) check() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if since := time.Since(l.renewed); since > giveUpAfter && !l.gone {
		l.lose(lockLost(fmt.Errorf("%w: it could not be renewed for %s", clusterlock.ErrLost, since.Round(time.Second))))
	}
	return context.Cause(l.held)
}

// record has the lock say that a node holds that version of the state.
func (l *lease) record(version state.Version) {
	l.mu.Lock()
	l.version = version
	l.mu.Unlock()
	select {
	case l.news <- struct{}{}:
	default:
	}
}

func (l *lease) latest() state.Version {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.version
}

// release frees the lock, if it is still this run's.
func (l *lease) release(ctx context.Context) error {
	l.stop()
	if err := l.lock.Release(ctx, l.claim.Run, l.latest()); !errors.Is(err, clusterlock.ErrLost) {
		return err
	}
	return nil
}
