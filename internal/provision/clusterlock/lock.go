// Package clusterlock implements the lock that keeps two operators from changing a cluster at the same time.
package clusterlock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/pagination"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

const (
	// TTL is how long a claim lasts unless it is renewed.
	TTL = 5 * time.Minute

	extensionIfMatch = "revision-if-match"
	lockTries        = 12
)

var (
	// ErrNoLock means that the cluster has no lock, and that none can be created.
	ErrNoLock = errors.New("no port can be created for the lock")
	// ErrLost means that the lock no longer holds the run's claim.
	ErrLost = errors.New("this run has lost the cluster's lock")
	// ErrGone is ErrLost for a lock whose port has been deleted.
	ErrGone = fmt.Errorf("%w: its port was deleted", ErrLost)

	errRaced = errors.New("the lock keeps changing")
	errBid   = fmt.Errorf("%w: a bid for it is not listed", errRaced)
)

// Lock is one cluster's lock. It is a Neutron port without an address, because every cloud has ports, and
// because that works while every node is down.
//
// The port is updated with If-Match, as a compare-and-swap. Neutron refuses an update that follows another, but when two collide it
// retries the loser without its condition. So a run first creates a second port, its bid, and swaps only if a listing then shows no other
// claim. Of two runs that bid at once, at least one sees the other.
type Lock struct {
	inv   *resource.Inventory
	owner resource.Owner
	// networkID is where to create the lock if the cluster has neither a port nor a network of its own.
	networkID string
}

// New returns a cluster's lock. It makes no request.
func New(inv *resource.Inventory, owner resource.Owner) Lock { return Lock{inv: inv, owner: owner} }

// OnNetwork names the existing network that the cluster has joined.
func (l Lock) OnNetwork(id string) Lock {
	l.networkID = id
	return l
}

// Exists reports whether the cluster has a lock, according to the cached listing, which may be old.
func (l Lock) Exists(ctx context.Context) (bool, error) {
	found, err := l.inv.Ports.Select(ctx, resource.LockOf(l.owner))
	return len(found) > 0, err
}

// State is the lock as one read found it.
type State struct {
	// State is the latest version of the cluster's state that a node is known to have received.
	State state.Version
	// NoBid is set by Take, and says why the swap was made without a bid.
	NoBid error
	// ports has the lock first, and then any bids.
	ports []ports.Port
	// now is the time of the read by the cloud's clock, and read is that time by the local clock.
	now, read time.Time
}

// Exists reports whether the cluster has a lock, held or free.
func (s State) Exists() bool { return len(s.ports) > 0 }

// Age is the time since the read began.
func (s State) Age() time.Duration { return time.Since(s.read) }

// claims returns the port's claim, and reports whether it is still valid.
func (s State) claims(p ports.Port) (Claim, bool) {
	claim := parseLockRecord(p.Name).Claim
	return claim, claim.Run != "" && claim.Until.After(s.now)
}

// Rival returns a claim of another run that has not expired.
func (s State) Rival(run string) (Claim, bool) {
	for _, p := range s.ports {
		if claim, live := s.claims(p); live && claim.Run != run {
			return claim, true
		}
	}
	return Claim{}, false
}

// Holds reports whether the run's claim is there, expired or not.
func (s State) Holds(run string) bool {
	return slices.ContainsFunc(s.ports, func(p ports.Port) bool { return run != "" && parseLockRecord(p.Name).Run == run })
}

// Left is the time until a claim expires.
func (s State) Left(c Claim) time.Duration { return c.Until.Sub(s.now).Round(time.Second) }

// Read reads the lock from the cloud, and not from the cache.
func (l Lock) Read(ctx context.Context) (State, error) {
	s, session := State{now: time.Now(), read: time.Now()}, l.inv.Session
	opts := ports.ListOpts{ProjectID: session.Project.ID, Description: l.owner.Tag(), AdminStateUp: new(false)}
	listed, err := resource.ListAll(ctx, ports.List(session.Network, opts), func(page pagination.Page) ([]ports.Port, error) {
		if now, err := http.ParseTime(page.(ports.PortPage).Header.Get("Date")); err == nil {
			s.now = now
		}
		return ports.ExtractPorts(page)
	})
	if err != nil {
		return s, fmt.Errorf("read the cluster's lock: %w", err)
	}
	if s.ports, err = l.lockPorts(ctx, listed); err != nil {
		return s, err
	}
	slices.SortFunc(s.ports, func(a, b ports.Port) int {
		return cmp.Or(resource.TrueFirst(!resource.IsLockBid(a), !resource.IsLockBid(b)), cmp.Compare(a.ID, b.ID))
	})
	for _, p := range s.ports {
		if version := parseLockRecord(p.Name).state; version.Serial > s.State.Serial {
			s.State = version
		}
	}
	return s, nil
}

// Take claims a lock that is free, has expired or already belongs to the run. It returns the lock's state before the claim.
func (l Lock) Take(ctx context.Context, claim Claim) (found State, err error) {
	err = l.change(ctx, func(s State) error {
		if rival, held := s.Rival(claim.Run); held {
			return l.yield(ctx, s, claim.Run, rival)
		}
		s.NoBid = found.NoBid
		found, claim.Until = s, s.now.Add(TTL)
		if _, visible := s.Rival(""); !visible && (found.NoBid == nil || len(s.ports) == 0) {
			err := l.bid(ctx, claim)
			// The last port of the quota may have gone to a rival's bid, which the next listing shows.
			if errors.Is(err, ErrNoLock) && found.NoBid == nil {
				found.NoBid, err = err, nil
			}
			return cmp.Or(err, errBid)
		}
		return l.swap(ctx, s, claim.Run, lockRecord{Claim: claim, state: s.State})
	})
	return found, err
}

// yield withdraws the run's bids. A run that had a claim tries again, since its rival may be yielding too.
func (l Lock) yield(ctx context.Context, s State, run string, rival Claim) error {
	contends := false
	for _, p := range s.ports {
		claim, live := s.claims(p)
		if claim.Run != run {
			continue
		}
		if contends = contends || live; resource.IsLockBid(p) {
			if err := l.inv.Ports.Delete(ctx, p.ID); err != nil {
				return err
			}
		}
	}
	if contends {
		return errRaced
	}
	return failure.New(failure.Refused, "%w; nothing was changed", &HeldError{Claim: rival, Cluster: l.owner.Name}).WithCode(failure.CodeLocked).
		WithFix("Wait for that run to end. If it is dead, its lock expires in %s, or `kcl unlock %s --id %s` releases it now.", s.Left(rival), l.owner.Name, l.owner.ID)
}

// Renew extends the run's claim, and records the state's version if that is later.
func (l Lock) Renew(ctx context.Context, claim Claim, version state.Version) error {
	return l.rewrite(ctx, claim.Run, claim, version)
}

// Release frees the lock, and records the version as Renew does. Given another run's ID, it breaks that run's claim.
func (l Lock) Release(ctx context.Context, run string, version state.Version) error {
	return l.rewrite(ctx, run, Claim{}, version)
}

func (l Lock) rewrite(ctx context.Context, run string, next Claim, version state.Version) error {
	return l.change(ctx, func(s State) error {
		if len(s.ports) == 0 {
			return ErrGone
		}
		// If a run died while taking the lock, its claim may be on a bid only. Releasing that must not free another run's claim.
		first, live := s.claims(s.ports[0])
		switch rival, held := s.Rival(run); {
		case s.Holds(run) && (first.Run == run || !live):
		case held:
			return fmt.Errorf("%w: %s has it now", ErrLost, rival)
		default:
			return fmt.Errorf("%w: someone has unlocked it", ErrLost)
		}
		if next.Until = s.now.Add(TTL); version.Serial <= s.State.Serial {
			version = s.State
		}
		return l.swap(ctx, s, run, lockRecord{Claim: next, state: version})
	})
}

// change reads again after a race or a lost reply, and so never repeats a write blindly.
func (l Lock) change(ctx context.Context, try func(State) error) error {
	for tries := 1; ; tries++ {
		began := time.Now()
		s, err := l.Read(ctx)
		if err != nil {
			return err
		}
		if err = try(s); tries == lockTries && errors.Is(err, errRaced) {
			return failure.New(failure.Failed, "%w", err).WithFix("Another run may be starting. Run the same command again.")
		} else if tries == lockTries || !errors.Is(err, errRaced) && !failure.Is(err, failure.Transient) {
			return err
		}
		if errors.Is(err, errBid) {
			continue
		}
		// Colliding runs separate only if their pauses differ by more than the duration of one try.
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(rand.N(time.Duration(tries) * (time.Since(began) + 100*time.Millisecond))):
		}
	}
}

// swap writes the lock unless it has changed since it was read. It then deletes the run's own bids and any expired ones.
func (l Lock) swap(ctx context.Context, s State, run string, record lockRecord) error {
	aliases, err := l.inv.Extensions.All(ctx)
	if err != nil {
		return err
	}
	opts := ports.UpdateOpts{Name: new(record.name(l.owner.Name))}
	if slices.Contains(aliases, extensionIfMatch) {
		opts.RevisionNumber = &s.ports[0].RevisionNumber
	}
	switch err := cloud.Explain(ports.Update(ctx, l.inv.Session.Network, s.ports[0].ID, opts).Err); {
	case cloud.Status(err) == http.StatusPreconditionFailed, cloud.Status(err) == http.StatusNotFound:
		return errRaced
	case err != nil:
		return fmt.Errorf("write the cluster's lock: %w", err)
	}
	for _, p := range s.ports[1:] {
		if claim, live := s.claims(p); claim.Run == run || !live {
			if err := l.inv.Ports.Delete(ctx, p.ID); failure.Is(err, failure.Transient) {
				return err
			}
		}
	}
	return nil
}

// network returns the ID of the network that the lock belongs on.
func (l Lock) network(ctx context.Context) (string, error) {
	// The port of an additional NIC has a dot in its name, and may be on a network that the cluster will leave.
	own, err := l.inv.Ports.Select(ctx, func(p resource.Label) bool { return p.Owner == l.owner && !strings.Contains(p.Role, ".") })
	switch {
	case err != nil:
		return "", err
	case len(own) > 0:
		return own[0].NetworkID, nil
	case l.networkID != "":
		return l.networkID, nil
	}
	networks, err := l.inv.Networks.Owned(ctx, l.owner)
	switch {
	case err != nil:
		return "", err
	case len(networks) == 0:
		return "", failure.New(failure.Refused, "%w: the cluster has no network left", ErrNoLock).
			WithFix("Remove the rest of the cluster with `kcl delete %s --id %s`.", l.owner.Name, l.owner.ID)
	}
	return networks[0].ID, nil
}

// bid creates a port that carries the claim. A cluster's first bid becomes its lock.
func (l Lock) bid(ctx context.Context, claim Claim) error {
	networkID, err := l.network(ctx)
	if err != nil {
		return err
	}
	err = l.inv.Ports.Record(ports.Create(ctx, l.inv.Session.Network, ports.CreateOpts{
		Name: lockRecord{Claim: claim, bid: true}.name(l.owner.Name), Description: l.owner.Tag(), NetworkID: networkID,
		FixedIPs: []ports.IP{}, AdminStateUp: new(false),
	}).Extract())
	switch {
	case err == nil:
		return nil
	case cloud.Status(err) != 0 && !failure.Is(err, failure.Transient):
		return failure.New(failure.Refused, "%w: %w", ErrNoLock, err).
			WithFix("The lock is one Neutron port. Free a port in the project or have its port quota raised, and run the same command again. `kcl delete` works without the lock.")
	}
	return fmt.Errorf("bid for the cluster's lock: %w", err)
}

// lockPorts returns the lock and its bids, given a fresh listing of the disabled ports that have the owner tag as
// their description. It asks further only if the lock is not among them, as someone may have edited or enabled it.
func (l Lock) lockPorts(ctx context.Context, listed []ports.Port) ([]ports.Port, error) {
	inv, owner := l.inv, l.owner
	isLock := resource.LockOf(owner)
	found := slices.DeleteFunc(listed, func(port ports.Port) bool { return !isLock(inv.Ports.Label(port)) })
	if slices.ContainsFunc(found, func(port ports.Port) bool { return !resource.IsLockBid(port) }) {
		return found, nil
	}
	candidates, err := inv.Ports.Select(ctx, isLock)
	if err == nil && len(candidates) == 0 && inv.Tracker.MayLackLockID() {
		if err = inv.Identify(ctx); err == nil {
			candidates, err = inv.Ports.Select(ctx, isLock)
		}
	}
	for _, candidate := range candidates {
		if candidate.Description == owner.Tag() && !candidate.AdminStateUp {
			continue // The fresh listing has it, unless it is gone.
		}
		switch port, err := ports.Get(ctx, inv.Session.Network, candidate.ID).Extract(); {
		case err == nil:
			found = append(found, *port)
		case cloud.Status(err) != http.StatusNotFound:
			return nil, fmt.Errorf("read the cluster's lock: %w", cloud.Explain(err))
		}
	}
	return found, err
}
