package existing

import (
	"cmp"
	"context"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/clusterlock"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/statesync"
)

// Refresh brings a stale state up to date, for a command that only reads. That
// goes on with the state that it has if this fails, and the user is told why.
func (c *Cluster) Refresh(ctx context.Context) {
	if c.Store.SeenGone() {
		c.recheckGone(ctx)
	}
	if !c.Store.Shared() || len(statesync.CopyHolders(c.Clients)) == 0 {
		return
	}
	newer, err := c.glance(ctx)
	if newer == nil && err == nil || ctx.Err() != nil {
		return
	}
	record := c.Store.Cluster()
	lock, lockErr := c.Env.Home.Lock(record.Name, record.Cloud)
	take := c.Store.Adopt
	if lockErr == nil {
		defer lock.Close()
		take = c.Store.Install
	}
	if err == nil {
		err = c.takeIn(*newer, take)
	}
	// While a run in this home writes both the state and the copy, they only seem to differ.
	if err != nil && lockErr == nil {
		c.Env.Notef("Warning: %v. %s", err, failure.Describe(err).Fix)
	}
}

// glance asks the cloud only when no node answers, and then never asks the user for a password.
func (c *Cluster) glance(ctx context.Context) (*state.Snapshot, error) {
	local, err := c.Store.Snapshot()
	if err != nil {
		return nil, err
	}
	copies, _ := statesync.ListCopies(ctx, c.Clients, statesync.GlanceTimeout)
	if len(copies) > 0 {
		c.Store.NoteGone(false)
		later, err := statesync.FetchLater(ctx, c.Clients, copies, local, local.Version().Serial)
		if later.Version() == local.Version() {
			return nil, err
		}
		return &later, nil
	}
	brief, cancel := context.WithTimeout(ctx, statesync.GlanceTimeout)
	defer cancel()
	site, err := c.quietCloud(brief)
	if err != nil {
		return nil, nil // The command says so itself, if it needs the cloud.
	}
	lock, err := clusterlock.New(site.Inventory, resource.OwnerOf(c.Store.Cluster())).Read(brief)
	if err == nil && !lock.Exists() {
		_ = statesync.CheckExists(brief, site, c.Store) // It notes the answer, which Gone reports.
	}
	if err != nil || local.Lineage.Covers(lock.State) {
		return nil, nil
	}
	return statesync.Refresher{Env: c.Env, Store: c.Store, Site: site, Floor: lock.State}.Newer(ctx)
}

// quietCloud logs in if that needs nothing from the user.
func (c *Cluster) quietCloud(ctx context.Context) (*session.Project, error) {
	quiet := &Cluster{Store: c.Store, Clients: c.Clients, Env: c.Env}
	quiet.Env.AskPassword, quiet.Env.Tell = nil, nil
	site, err := quiet.LogIn(ctx)
	if cloud.Rejected(err) {
		c.rejected = quiet.rejected
	}
	return site, err
}

// recheckGone keeps one wrong answer of the cloud from standing for ever.
func (c *Cluster) recheckGone(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, statesync.GlanceTimeout)
	defer cancel()
	if site, err := c.quietCloud(ctx); err == nil {
		_ = statesync.CheckExists(ctx, site, c.Store) // It notes the answer, which Gone reports.
	}
}

// takeIn takes a snapshot that was made from the state as it is by now, and connects anew.
func (c *Cluster) takeIn(newer state.Snapshot, take func(state.Snapshot) error) error {
	if err := c.Store.Reload(); err != nil {
		return err
	}
	local, err := c.Store.Snapshot()
	switch {
	case err != nil:
	case local.Lineage.Covers(newer.Version()):
	case !newer.Lineage.Covers(local.Version()):
		err = statesync.Diverged(c.Store, local, newer.Version())
	default:
		err = take(newer)
	}
	nodes, fleetErr := c.Env.Clients(c.Store)
	if fleetErr == nil {
		c.Clients.Close()
		c.Clients = nodes
	}
	return cmp.Or(err, fleetErr)
}
