package provision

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
	"example.com/kcl/internal/state"
)

const (
	// LockTime is how long a claim lasts unless it is renewed.
	LockTime = 5 * time.Minute

	extensionIfMatch = "revision-if-match"
	lockTries        = 8
)

var (
	// ErrNoLock means that the cluster has no lock, and that none can be made.
	ErrNoLock = errors.New("the cluster's lock cannot be made")
	// ErrLockLost means that the lock no longer holds the run's claim.
	ErrLockLost = errors.New("this run has lost the cluster's lock")
	// ErrLockGone is ErrLockLost for a lock whose port has been deleted.
	ErrLockGone = fmt.Errorf("%w: its port was deleted", ErrLockLost)

	errRaced = errors.New("the lock keeps changing")
)

// Lock keeps two operators from changing a cluster at once. It is a port with no
// address, since every cloud has ports, and it works while every node is down.
type Lock struct {
	project *Project
	owner   Owner
}

// Lock makes no request.
func (p *Project) Lock(owner Owner) Lock { return Lock{project: p, owner: owner} }

// Exists answers from the project's listing, which may be old.
func (l Lock) Exists(ctx context.Context) (bool, error) {
	found, err := l.project.ports.find(ctx, l.owner.isLock)
	return len(found) > 0, err
}

// Swaps reports whether Neutron can refuse an update that another has come before.
func (l Lock) Swaps(ctx context.Context) (bool, error) {
	aliases, err := l.project.extensions.all(ctx)
	return slices.Contains(aliases, extensionIfMatch), err
}

// LockState is a lock as it was read.
type LockState struct {
	// State is the latest version of the cluster's state that a node is known to have been given.
	State state.Version
	// ports has more than one only after two runs made the lock at once.
	ports []ports.Port
	now   time.Time
}

// Rival returns a claim that has not expired, and is not that run's.
func (s LockState) Rival(run string) (Claim, bool) {
	for _, p := range s.ports {
		if claim := parseLockRecord(p.Name).Claim; claim.Run != "" && claim.Run != run && claim.Until.After(s.now) {
			return claim, true
		}
	}
	return Claim{}, false
}

// Holds reports whether the run's claim is there, expired or not.
func (s LockState) Holds(run string) bool { return s.indexOf(run) >= 0 }

func (s LockState) indexOf(run string) int {
	return slices.IndexFunc(s.ports, func(p ports.Port) bool { return run != "" && parseLockRecord(p.Name).Run == run })
}

// Left is the time until a claim expires.
func (s LockState) Left(c Claim) time.Duration { return c.Until.Sub(s.now).Round(time.Second) }

// Read asks the cloud afresh.
func (l Lock) Read(ctx context.Context) (LockState, error) {
	s, session := LockState{now: time.Now()}, l.project.session
	opts := ports.ListOpts{ProjectID: session.Project.ID, Description: l.owner.mark(), AdminStateUp: new(false)}
	listed, err := listAll(ctx, ports.List(session.Network, opts), func(page pagination.Page) ([]ports.Port, error) {
		if now, err := http.ParseTime(page.(ports.PortPage).Header.Get("Date")); err == nil {
			s.now = now
		}
		return ports.ExtractPorts(page)
	})
	if err != nil {
		return s, fmt.Errorf("read the cluster's lock: %w", err)
	}
	s.ports = slices.DeleteFunc(listed, func(p ports.Port) bool { return !l.owner.isLock(p) })
	slices.SortFunc(s.ports, func(a, b ports.Port) int { return cmp.Compare(a.ID, b.ID) })
	for _, p := range s.ports {
		if version := parseLockRecord(p.Name).state; version.Serial > s.State.Serial {
			s.State = version
		}
	}
	return s, nil
}

// Take claims a lock that is free, has expired or is the run's already, and returns it as it found it.
func (l Lock) Take(ctx context.Context, claim Claim) (found LockState, err error) {
	err = l.change(ctx, func(s LockState) error {
		if rival, held := s.Rival(claim.Run); held {
			return failure.New(failure.Refused, "%s is changing cluster %s; nothing was changed", rival, l.owner.Name).
				WithFix("Wait for that run to end. If it is dead, its lock expires in %s, or `kcl unlock %s` breaks it now.", s.Left(rival), l.owner.Name)
		}
		found, claim.Until = s, s.now.Add(LockTime)
		if len(s.ports) == 0 {
			return l.create(ctx, claim)
		}
		return l.swap(ctx, s, max(s.indexOf(claim.Run), 0), lockRecord{claim, s.State})
	})
	return found, err
}

// Renew extends the run's claim, and records the state's version if that is later.
func (l Lock) Renew(ctx context.Context, claim Claim, version state.Version) error {
	return l.rewrite(ctx, claim.Run, claim, version)
}

// Release is Renew that leaves the lock free. It also breaks another's claim.
func (l Lock) Release(ctx context.Context, run string, version state.Version) error {
	return l.rewrite(ctx, run, Claim{}, version)
}

func (l Lock) rewrite(ctx context.Context, run string, next Claim, version state.Version) error {
	return l.change(ctx, func(s LockState) error {
		switch rival, held := s.Rival(run); {
		case s.Holds(run):
		case held:
			return fmt.Errorf("%w: %s has it now", ErrLockLost, rival)
		case len(s.ports) == 0:
			return ErrLockGone
		default:
			return fmt.Errorf("%w: someone has unlocked it", ErrLockLost)
		}
		if next.Until = s.now.Add(LockTime); version.Serial <= s.State.Serial {
			version = s.State
		}
		return l.swap(ctx, s, s.indexOf(run), lockRecord{next, version})
	})
}

// change reads again after a race or a lost reply, and so never repeats a write blindly.
func (l Lock) change(ctx context.Context, try func(LockState) error) error {
	for tries := 1; ; tries++ {
		s, err := l.Read(ctx)
		if err != nil {
			return err
		}
		if err = try(s); tries == lockTries || !errors.Is(err, errRaced) && !failure.Is(err, failure.Transient) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(rand.N(time.Duration(tries) * 200 * time.Millisecond)):
		}
	}
}

// swap writes one of the ports unless it has changed since it was read, and then removes its twins.
func (l Lock) swap(ctx context.Context, s LockState, index int, record lockRecord) error {
	swaps, err := l.Swaps(ctx)
	if err != nil {
		return err
	}
	opts := ports.UpdateOpts{Name: new(record.name(l.owner.Name))}
	if swaps {
		opts.RevisionNumber = &s.ports[index].RevisionNumber
	}
	switch err := cloud.Explain(ports.Update(ctx, l.project.session.Network, s.ports[index].ID, opts).Err); {
	case cloud.Status(err) == http.StatusPreconditionFailed, cloud.Status(err) == http.StatusNotFound:
		return errRaced
	case err != nil:
		return fmt.Errorf("write the cluster's lock: %w", err)
	}
	for i, twin := range s.ports {
		if i != index {
			_ = l.project.ports.delete(ctx, twin.ID) // The next write tries again.
		}
	}
	return nil
}

// create makes the port with the claim in it. Of two runs that do so at once, at least one sees the other, and yields.
func (l Lock) create(ctx context.Context, claim Claim) error {
	// A further NIC has a dot in its name, and may be on a network that the cluster will leave.
	own, err := l.project.ports.find(ctx, func(p ports.Port) bool { return ownerOf(p.Description) == l.owner && !strings.Contains(p.Name, ".") })
	if err != nil {
		return err
	}
	if len(own) == 0 {
		return fmt.Errorf("%w: it has no port left to show its network", ErrNoLock)
	}
	made, err := ports.Create(ctx, l.project.session.Network, ports.CreateOpts{
		Name: lockRecord{Claim: claim}.name(l.owner.Name), Description: l.owner.mark(), NetworkID: own[0].NetworkID,
		FixedIPs: []ports.IP{}, AdminStateUp: new(false),
	}).Extract()
	switch err = l.project.ports.record(made, err); {
	case cloud.Status(err) != 0 && !failure.Is(err, failure.Transient):
		return fmt.Errorf("%w: %w", ErrNoLock, err)
	case err != nil:
		return fmt.Errorf("make the cluster's lock: %w", err)
	}
	s, err := l.Read(ctx)
	if err != nil || len(s.ports) == 1 {
		return err
	}
	return cmp.Or(l.project.ports.delete(ctx, made.ID), errRaced)
}
