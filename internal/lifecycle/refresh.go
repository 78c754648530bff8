package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/clusterlock"
	"example.com/kcl/internal/state"
)

const (
	// A command that only reads has less patience, as it may be the one that looks into an outage.
	askTimeout, glanceTimeout = 20 * time.Second, 5 * time.Second
	// stragglerTime is what the other nodes get once one has answered.
	stragglerTime = 500 * time.Millisecond
	fetchTimeout  = time.Minute
)

// nodeCopy is one node's copy of the state.
type nodeCopy struct {
	node    string
	version state.Version
}

// copies lists those of the nodes that answer in time, the latest first. The error is of use when none does.
func (f *fleet) copies(ctx context.Context, limit time.Duration) ([]nodeCopy, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	keepers := f.keepers()
	all, errs := make([]nodeCopy, len(keepers)), make([]error, len(keepers))
	var asks []func()
	for i, name := range keepers {
		asks = append(asks, func() {
			if all[i].version, errs[i] = f.ssh[name].StateCopy.Version(ctx); errs[i] == nil {
				all[i].node = name
				time.AfterFunc(stragglerTime, cancel)
			}
		})
	}
	if err := together(asks...); err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(c nodeCopy) bool { return c.node == "" })
	slices.SortStableFunc(all, func(a, b nodeCopy) int { return b.version.Serial - a.version.Serial })
	return all, cmp.Or(errs...)
}

// refresher looks for a later state than the one that is here.
type refresher struct {
	env   Env
	store *state.Store
	site  *site
	// floor is the version that the cluster's lock records. A copy before it was given up, or is on a node that was down.
	floor state.Version
}

// newer returns nil if the state here is the latest. It fails rather than let a run start from one that is not.
func (r refresher) newer(ctx context.Context) (*state.Snapshot, error) {
	local, err := r.store.Snapshot()
	if err != nil {
		return nil, err
	}
	best, why := r.fromNodes(ctx, local)
	if !best.Lineage.Covers(r.floor) && best.Version().Serial < r.floor.Serial {
		var found state.Snapshot
		if found, why = r.fromCloud(ctx); why == nil && found.Version().Serial > best.Version().Serial {
			best, why = r.fromNodes(ctx, found)
		}
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case !best.Lineage.Covers(local.Version()):
		return nil, diverged(r.store, local, best.Version())
	case best.Version().Serial < r.floor.Serial:
		return nil, r.outOfReach(local, why)
	case !best.Lineage.Covers(r.floor):
		return nil, diverged(r.store, local, r.floor)
	case errors.Is(why, errUnread):
		return nil, why
	case best.Version() == local.Version():
		return nil, nil
	}
	return &best, nil
}

var errUnread = errors.New("a node has a later state, which could not be read")

// fromNodes returns the latest copy on the nodes that a snapshot knows, or else the snapshot, and why no node answered.
func (r refresher) fromNodes(ctx context.Context, known state.Snapshot) (state.Snapshot, error) {
	store, err := r.env.Home.Preview(known, r.site.binding)
	if err != nil {
		return known, err
	}
	nodes, err := newFleet(store, r.env)
	if err != nil {
		return known, err
	}
	defer nodes.Close()
	copies, err := nodes.copies(ctx, askTimeout)
	later, fetchErr := nodes.fetchLater(ctx, copies, known, r.floor.Serial)
	return later, cmp.Or(fetchErr, err)
}

// fetchLater returns the latest copy that known was not made from, or else known.
func (f *fleet) fetchLater(ctx context.Context, copies []nodeCopy, known state.Snapshot, floor int) (state.Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	var first error
	for _, c := range copies {
		if known.Lineage.Covers(c.version) || c.version.Serial < floor {
			continue
		}
		snapshot, err := f.ssh[c.node].StateCopy.Read(ctx)
		if err == nil {
			err = isOf(snapshot, ownerOf(f.store.Cluster()), f.store.Cluster().Cloud)
		}
		if err == nil {
			return snapshot, nil
		}
		first = cmp.Or[error](first, failure.New(failure.Refused, "%w: %w", errUnread, err).
			WithFix("Try again, or `kcl import` a colleague's new export. If that state is lost for good, `kcl recover %s --keep-local` goes on from the one here.", known.Cluster().Name))
	}
	return known, first
}

// fromCloud finds a control plane that has been replaced, or has new host keys, by its servers' consoles.
func (r refresher) fromCloud(ctx context.Context) (state.Snapshot, error) {
	s := search{env: r.env, site: r.site, owner: ownerOf(r.store.Cluster()), keys: func() ([]ssh.Signer, func()) { return nil, func() {} }}
	if err := s.useState(r.store); err != nil {
		return state.Snapshot{}, err
	}
	return s.fetch(ctx)
}

func (r refresher) outOfReach(local state.Snapshot, why error) error {
	name := r.store.Cluster().Name
	return failure.New(failure.Refused, "the state of cluster %s here is out of date (version %d of %d), and the control plane's copy is out of reach: %w",
		name, local.Version().Serial, r.floor.Serial, cmp.Or(why, errors.New("no node that answers has it"))).
		WithFix("If kcl's SSH key was rotated, run `kcl recover %[1]s` with a key of your own that is in access.sshKeys, or `kcl import` a colleague's new export. "+
			"If the later state is lost for good, `kcl recover %[1]s --keep-local` goes on from the one here.", name)
}

func diverged(store *state.Store, local state.Snapshot, other state.Version) error {
	name := store.Cluster().Name
	return failure.New(failure.Refused, "the state of cluster %s here (version %s) and the cluster's own (version %s) each have changes that the other lacks; nothing was changed",
		name, local.Version(), other).
		WithFix("`kcl recover %[1]s` takes the cluster's, and moves this one to the archive. `kcl recover %[1]s --keep-local` does the reverse.", name)
}

// Refresh brings a stale state up to date, for a command that only reads. That
// goes on with the state that it has if this fails, and the user is told why.
func (c *Cluster) Refresh(ctx context.Context) {
	if c.store.SeenGone() {
		c.recheckGone(ctx)
	}
	if !c.store.Shared() || len(c.keepers()) == 0 {
		return
	}
	newer, err := c.glance(ctx)
	if newer == nil && err == nil || ctx.Err() != nil {
		return
	}
	record := c.store.Cluster()
	lock, lockErr := c.env.Home.Lock(record.Name, record.Cloud)
	take := c.store.Adopt
	if lockErr == nil {
		defer lock.Close()
		take = c.store.Install
	}
	if err == nil {
		err = c.takeIn(*newer, take)
	}
	// While a run in this home writes both the state and the copy, they only seem to differ.
	if err != nil && lockErr == nil {
		c.env.note("Warning: %v. %s", err, failure.Describe(err).Fix)
	}
}

// glance asks the cloud only when no node answers, and then never asks the user for a password.
func (c *Cluster) glance(ctx context.Context) (*state.Snapshot, error) {
	local, err := c.store.Snapshot()
	if err != nil {
		return nil, err
	}
	copies, _ := c.copies(ctx, glanceTimeout)
	if len(copies) > 0 {
		c.store.NoteGone(false)
		later, err := c.fetchLater(ctx, copies, local, local.Version().Serial)
		if later.Version() == local.Version() {
			return nil, err
		}
		return &later, nil
	}
	brief, cancel := context.WithTimeout(ctx, glanceTimeout)
	defer cancel()
	site, err := c.quietCloud(brief)
	if err != nil {
		return nil, nil // The command says so itself, if it needs the cloud.
	}
	lock, err := clusterlock.New(site.Inventory, ownerOf(c.store.Cluster())).Read(brief)
	if err == nil && !lock.Exists() {
		_ = checkExists(brief, site, c.store) // It notes the answer, which Gone reports.
	}
	if err != nil || local.Lineage.Covers(lock.State) {
		return nil, nil
	}
	return refresher{env: c.env, store: c.store, site: site, floor: lock.State}.newer(ctx)
}

// quietCloud logs in if that needs nothing from the user.
func (c *Cluster) quietCloud(ctx context.Context) (*site, error) {
	quiet := &Cluster{fleet: c.fleet, env: c.env}
	quiet.env.AskPassword, quiet.env.Tell = nil, nil
	site, err := quiet.cloud(ctx)
	if cloud.Rejected(err) {
		c.rejected = quiet.rejected
	}
	return site, err
}

// recheckGone keeps one wrong answer of the cloud from standing for ever.
func (c *Cluster) recheckGone(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, glanceTimeout)
	defer cancel()
	if site, err := c.quietCloud(ctx); err == nil {
		_ = checkExists(ctx, site, c.store) // It notes the answer, which Gone reports.
	}
}

// takeIn takes a snapshot that was made from the state as it is by now, and connects anew.
func (c *Cluster) takeIn(newer state.Snapshot, take func(state.Snapshot) error) error {
	if err := c.store.Reload(); err != nil {
		return err
	}
	local, err := c.store.Snapshot()
	switch {
	case err != nil:
	case local.Lineage.Covers(newer.Version()):
	case !newer.Lineage.Covers(local.Version()):
		err = diverged(c.store, local, newer.Version())
	default:
		err = take(newer)
	}
	nodes, fleetErr := newFleet(c.store, c.env)
	if fleetErr == nil {
		c.fleet.Close()
		c.fleet = nodes
	}
	return cmp.Or(err, fleetErr)
}

func (e Env) note(format string, args ...any) {
	if e.Note != nil {
		e.Note(fmt.Sprintf(format, args...))
	}
}
