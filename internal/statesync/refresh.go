package statesync

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

const (
	// A command that only reads has less patience, as it may be the one that looks into an outage.
	AskTimeout, GlanceTimeout = 20 * time.Second, 5 * time.Second
	// stragglerTime is what the other nodes get once one has answered.
	stragglerTime = 500 * time.Millisecond
	fetchTimeout  = time.Minute
)

// nodeCopy is one node's copy of the state.
type nodeCopy struct {
	node    string
	Version state.Version
}

// ListCopies lists those of the nodes that answer in time, the latest first. The error is of use when none does.
func ListCopies(ctx context.Context, f *connect.Clients, limit time.Duration) ([]nodeCopy, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	keepers := CopyHolders(f)
	all, errs := make([]nodeCopy, len(keepers)), make([]error, len(keepers))
	var asks []func()
	for i, name := range keepers {
		asks = append(asks, func() {
			if all[i].Version, errs[i] = f.SSH(name).StateCopy.Version(ctx); errs[i] == nil {
				all[i].node = name
				time.AfterFunc(stragglerTime, cancel)
			}
		})
	}
	if err := parallel.Do(asks...); err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(c nodeCopy) bool { return c.node == "" })
	slices.SortStableFunc(all, func(a, b nodeCopy) int { return b.Version.Serial - a.Version.Serial })
	return all, cmp.Or(errs...)
}

// Refresher looks for a later state than the one that is here.
type Refresher struct {
	Env   session.Env
	Store *state.Store
	Site  *session.Project
	// Floor is the version that the cluster's lock records. A copy before it was given up, or is on a node that was down.
	Floor state.Version
}

// Newer returns nil if the state here is the latest. It fails rather than let a run start from one that is not.
func (r Refresher) Newer(ctx context.Context) (*state.Snapshot, error) {
	local, err := r.Store.Snapshot()
	if err != nil {
		return nil, err
	}
	best, why := r.FromNodes(ctx, local)
	if !best.Lineage.Covers(r.Floor) && best.Version().Serial < r.Floor.Serial {
		var found state.Snapshot
		if found, why = r.fromCloud(ctx); why == nil && found.Version().Serial > best.Version().Serial {
			best, why = r.FromNodes(ctx, found)
		}
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case !best.Lineage.Covers(local.Version()):
		return nil, Diverged(r.Store, local, best.Version())
	case best.Version().Serial < r.Floor.Serial:
		return nil, r.outOfReach(local, why)
	case !best.Lineage.Covers(r.Floor):
		return nil, Diverged(r.Store, local, r.Floor)
	case errors.Is(why, ErrUnread):
		return nil, why
	case best.Version() == local.Version():
		return nil, nil
	}
	return &best, nil
}

var ErrUnread = errors.New("a node has a later state, which could not be read")

// FromNodes returns the latest copy on the nodes that a snapshot knows, or else the snapshot, and why no node answered.
func (r Refresher) FromNodes(ctx context.Context, known state.Snapshot) (state.Snapshot, error) {
	store, err := r.Env.Home.Preview(known, r.Site.Binding)
	if err != nil {
		return known, err
	}
	nodes, err := r.Env.Clients(store)
	if err != nil {
		return known, err
	}
	defer nodes.Close()
	copies, err := ListCopies(ctx, nodes, AskTimeout)
	later, fetchErr := FetchLater(ctx, nodes, copies, known, r.Floor.Serial)
	return later, cmp.Or(fetchErr, err)
}

// FetchLater returns the latest copy that known was not made from, or else known.
func FetchLater(ctx context.Context, f *connect.Clients, copies []nodeCopy, known state.Snapshot, floor int) (state.Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	var first error
	for _, c := range copies {
		if known.Lineage.Covers(c.Version) || c.Version.Serial < floor {
			continue
		}
		snapshot, err := f.SSH(c.node).StateCopy.Read(ctx)
		if err == nil {
			err = isOf(snapshot, resource.OwnerOf(f.Store.Cluster()), f.Store.Cluster().Cloud)
		}
		if err == nil {
			return snapshot, nil
		}
		first = cmp.Or[error](first, failure.New(failure.Refused, "%w: %w", ErrUnread, err).
			WithFix("Try again, or `kcl import` a colleague's new export. If that state is lost for good, `kcl recover %s --keep-local` goes on from the one here.", known.Cluster().Name))
	}
	return known, first
}

// fromCloud finds a control plane that has been replaced, or has new host keys, by its servers' consoles.
func (r Refresher) fromCloud(ctx context.Context) (state.Snapshot, error) {
	s := Discovery{Env: r.Env, Site: r.Site, Owner: resource.OwnerOf(r.Store.Cluster()), Keys: func() ([]ssh.Signer, func()) { return nil, func() {} }}
	if err := s.UseState(r.Store); err != nil {
		return state.Snapshot{}, err
	}
	return s.Fetch(ctx)
}

func (r Refresher) outOfReach(local state.Snapshot, why error) error {
	name := r.Store.Cluster().Name
	return failure.New(failure.Refused, "the state of cluster %s here is out of date (version %d of %d), and the control plane's copy is out of reach: %w",
		name, local.Version().Serial, r.Floor.Serial, cmp.Or(why, errors.New("no node that answers has it"))).
		WithFix("If kcl's SSH key was rotated, run `kcl recover %[1]s` with a key of your own that is in access.sshKeys, or `kcl import` a colleague's new export. "+
			"If the later state is lost for good, `kcl recover %[1]s --keep-local` goes on from the one here.", name)
}

func Diverged(store *state.Store, local state.Snapshot, other state.Version) error {
	name := store.Cluster().Name
	return failure.New(failure.Refused, "the state of cluster %s here (version %s) and the cluster's own (version %s) each have changes that the other lacks; nothing was changed",
		name, local.Version(), other).
		WithFix("`kcl recover %[1]s` takes the cluster's, and moves this one to the archive. `kcl recover %[1]s --keep-local` does the reverse.", name)
}
