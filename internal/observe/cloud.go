package observe

import (
	"context"
	"errors"
	"fmt"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/provision/clusterlock"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/statesync"
)

// abandonedAfter is how long a claim on the lock may go without renewal before its run counts as dead.
const abandonedAfter = 2*statesync.RenewEvery + statesync.RenewTimeout

// observeCloud finds the status of each server, the running operation, and whether the cluster still exists.
func observeCloud(ctx context.Context, c *existing.Cluster, o *Observation) {
	record := c.Store.Cluster()
	for i := range o.Nodes {
		o.Nodes[i].ServerStatus = health.ServerUnknown
	}
	// A first create has no lock in the cloud.
	if !o.Created && c.Env.Home.IsLocked(record.Name, record.Cloud) {
		o.Running = &health.Run{}
	}
	// The login has no deadline, as it may ask for a password.
	if o.Site, o.CloudErr = c.LogIn(ctx); o.CloudErr != nil {
		return
	}
	o.Cloud = o.Site.Binding.String()
	ctx, cancel := context.WithTimeout(ctx, statesync.AskTimeout)
	defer cancel()
	var serversErr, lockErr error
	bug := parallel.Do(func() { serversErr = observeServers(ctx, c, o) }, func() { lockErr = observeLock(ctx, c, o) })
	if o.CloudErr = errors.Join(bug, serversErr); o.CloudErr == nil {
		o.CloudErr = lockErr
	}
}

func observeServers(ctx context.Context, c *existing.Cluster, o *Observation) error {
	record := c.Store.Cluster()
	servers, err := o.Site.Compute.Statuses(ctx, resource.OwnerOf(record))
	if err != nil {
		return err
	}
	mayExist := parallel.Each(c.Clients.Nodes, func(i int, m inventory.Node) error {
		n := &o.Nodes[i]
		server, listed := servers[m.Name]
		if n.ServerStatus = server.Status; listed {
			n.ServerID = server.ID
			return nil
		}
		err := o.Site.Compute.ConfirmGone(ctx, m.Record().ServerID)
		if n.ServerErr = err; err == nil && m.HoldsData() {
			n.ServerErr = fmt.Errorf("server %s is missing: %w", m.Server, inventory.ServerLostError(m))
		}
		return err
	})
	if len(servers) > 0 || errors.Join(mayExist...) != nil {
		c.Store.NoteGone(false)
		return nil //nolint:nilerr // Each node's condition has its own error.
	}
	err = statesync.CheckExists(ctx, o.Site, c.Store)
	if o.Gone = errors.Is(err, statesync.ErrGone); o.Gone {
		return nil
	}
	return err
}

// observeLock ignores the claim of a run that has died, which stays in the lock until it expires.
func observeLock(ctx context.Context, c *existing.Cluster, o *Observation) error {
	record := c.Store.Cluster()
	lock, err := clusterlock.New(o.Site.Inventory, resource.OwnerOf(record)).Read(ctx)
	if err != nil {
		return err
	}
	claim, held := lock.Rival("")
	if held && clusterlock.TTL-lock.Left(claim) < abandonedAfter && !c.Env.Home.RunHasEnded(record.Name, record.Cloud, claim.Run) {
		o.Running = &health.Run{Operation: claim.Operation, Holder: claim.Holder}
	}
	return nil
}
