package existing

import (
	"context"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/statesync"
)

// PullState brings an outdated state up to date, for a read-only command. If that fails, it tells the user why, and the
// command continues with the state that it has.
func (c *Cluster) PullState(ctx context.Context) {
	if c.Store.Files().SeenGone() {
		c.recheckGone(ctx)
	}
	if !c.Store.Replica().IsShared() || len(statesync.CopyHolders(c.Clients)) == 0 {
		return
	}
	newer, err := c.findNewer(ctx)
	if newer == nil && err == nil || ctx.Err() != nil {
		return
	}
	record := c.Store.Cluster()
	lock, lockErr := c.Env.Home.Lock(record.Name, record.Cloud)
	replace := c.Store.Replica().LoadInMemory
	if lockErr == nil {
		defer lock.Close()
		replace = c.Store.Replica().Install
	}
	if err == nil {
		err = c.switchTo(*newer, replace)
	}
	// While another run on this machine writes both the state and the nodes' copies, they only seem to differ.
	if err != nil && lockErr == nil {
		c.Env.Notef("Warning: %v. %s", err, failure.Describe(err).Fix)
	}
}

// recheckGone asks the cloud again, so that one wrong answer does not stand forever.
func (c *Cluster) recheckGone(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, statesync.PeekTimeout)
	defer cancel()
	if project := c.logInWithoutPrompt(ctx); project != nil {
		_ = statesync.CheckExists(ctx, project, c.Store) // It saves the answer, which Gone reports.
	}
}

// findNewer returns nil if it finds no later state. It asks the cloud only when no node answers.
func (c *Cluster) findNewer(ctx context.Context) (*state.Copy, error) {
	local, err := c.Store.Replica().Read()
	if err != nil {
		return nil, err
	}
	if later, anyAnswered, err := statesync.Peek(ctx, c.Clients, local); anyAnswered {
		c.Store.Files().NoteGone(false)
		return later, err
	}
	brief, cancel := context.WithTimeout(ctx, statesync.PeekTimeout)
	defer cancel()
	project := c.logInWithoutPrompt(brief)
	if project == nil {
		return nil, nil
	}
	lock, err := project.ClusterLock(resource.OwnerOf(c.Store.Cluster())).Read(brief)
	if err == nil && !lock.Exists() {
		_ = statesync.CheckExists(brief, project, c.Store) // It saves the answer, which Gone reports.
	}
	if err == nil && !local.Lineage.Covers(lock.State) {
		return statesync.FetchNewer(ctx, c.Env, project, c.Store, lock.State)
	}
	return nil, nil
}

// logInWithoutPrompt returns nil if the login fails or needs the user. A command that needs the cloud reports that itself.
func (c *Cluster) logInWithoutPrompt(ctx context.Context) *session.Project {
	quiet := &Cluster{Store: c.Store, Env: c.Env}
	quiet.Env.AskPassword, quiet.Env.Tell = nil, nil
	project, err := quiet.LogIn(ctx)
	if cloud.Rejected(err) {
		c.rejected = quiet.rejected
	}
	return project
}

// switchTo replaces the state with a newer one, if that was made from what is on disk by now. It then reconnects.
func (c *Cluster) switchTo(newer state.Copy, replace func(state.Copy) error) error {
	if err := c.Store.Reload(); err != nil {
		return err
	}
	local, err := c.Store.Replica().Read()
	switch {
	case err != nil, local.Lineage.Covers(newer.Version()):
	case !newer.Lineage.Covers(local.Version()):
		err = statesync.DivergedError(local, newer.Version())
	default:
		err = replace(newer)
	}
	c.Reconnect()
	return err
}
