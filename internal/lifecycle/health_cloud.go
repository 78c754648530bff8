package lifecycle

import (
	"context"
	"errors"
	"fmt"

	"example.com/kcl/internal/health"
	"example.com/kcl/internal/provision/clusterlock"
)

// abandonedAfter is how long a claim on the lock may go without renewal before its run counts as dead.
const abandonedAfter = 2*renewEvery + renewTimeout

// observeCloud finds the status of each server, the running operation, and whether the cluster still exists.
func (c *Cluster) observeCloud(ctx context.Context, o *observation) {
	record := c.store.Cluster()
	for i := range o.Nodes {
		o.Nodes[i].ServerStatus = health.ServerUnknown
	}
	// A first create has no lock in the cloud.
	if !o.Created && c.env.Home.IsLocked(record.Name, record.Cloud) {
		o.Running = &health.Run{}
	}
	// The login has no deadline, as it may ask for a password.
	if o.site, o.CloudErr = c.cloud(ctx); o.CloudErr != nil {
		return
	}
	o.Cloud = o.site.binding.String()
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var serversErr, lockErr error
	bug := together(func() { serversErr = c.observeServers(ctx, o) }, func() { lockErr = c.observeLock(ctx, o) })
	if o.CloudErr = errors.Join(bug, serversErr); o.CloudErr == nil {
		o.CloudErr = lockErr
	}
}

func (c *Cluster) observeServers(ctx context.Context, o *observation) error {
	record := c.store.Cluster()
	servers, err := o.site.Compute.Statuses(ctx, ownerOf(record))
	if err != nil {
		return err
	}
	mayExist := askEach(c.machines, func(i int, m machine) error {
		n := &o.Nodes[i]
		server, listed := servers[m.Name]
		if n.ServerStatus = server.Status; listed {
			n.ServerID = server.ID
			return nil
		}
		err := o.site.Compute.ConfirmGone(ctx, m.host().ServerID)
		if n.ServerErr = err; err == nil && m.holdsData() {
			n.ServerErr = fmt.Errorf("server %s is missing: %w", m.Server, m.serverLost())
		}
		return err
	})
	if len(servers) > 0 || errors.Join(mayExist...) != nil {
		c.store.NoteGone(false)
		return nil //nolint:nilerr // Each node's condition has its own error.
	}
	err = checkExists(ctx, o.site, c.store)
	if o.Gone = errors.Is(err, ErrGone); o.Gone {
		return nil
	}
	return err
}

// observeLock ignores the claim of a run that has died, which stays in the lock until it expires.
func (c *Cluster) observeLock(ctx context.Context, o *observation) error {
	record := c.store.Cluster()
	lock, err := clusterlock.New(o.site.Inventory, ownerOf(record)).Read(ctx)
	if err != nil {
		return err
	}
	claim, held := lock.Rival("")
	if held && clusterlock.TTL-lock.Left(claim) < abandonedAfter && !c.env.Home.RunHasEnded(record.Name, record.Cloud, claim.Run) {
		o.Running = &health.Run{Operation: claim.Operation, Holder: claim.Holder}
	}
	return nil
}
