package reconcile

import (
	"cmp"
	"context"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// wayInTimeout allows for a cloud's firewall taking a moment to follow.
const wayInTimeout = 20 * time.Second

// refuseLockOut refuses ranges that leave out this machine, as a node sees it. Where a
// load balancer hides that address, it leaves the ranges to be tried.
func refuseLockOut(ctx context.Context, c *maintenance.Task, file *clusterfile.Resolved) error {
	record, wanted := c.Store.Cluster(), file.Access.AllowedCIDRs
	former := record.Spec.Access.AllowedCIDRs
	if wanted == nil || record.Choices.Unfiltered || slices.Equal(former, wanted) && file.Access.Bastion == record.Spec.Access.Bastion {
		return nil
	}
	caller, err := c.Cluster.Clients.Gateway.Caller(ctx)
	holds := func(p netip.Prefix) bool { return p.Contains(caller) }
	switch {
	case err != nil:
		// This machine is shut out already, and the file may be what lets it in.
		return ctx.Err()
	case file.Access.Bastion != record.Spec.Access.Bastion, len(c.Cluster.Clients.Nodes[0].SSHProxies()) > 0 && slices.ContainsFunc(inventory.NodeCIDRs(record), holds):
		return c.Store.Update(func(r *state.Cluster) { r.FormerAccess = cmp.Or(r.FormerAccess, &record.Spec.Access) })
	case !slices.ContainsFunc(wanted, holds):
		return failure.New(failure.Refused, "%w", clusterfile.Problems{file.Problem("access.allowedCIDRs",
			"this would lock you out, as the cluster sees you come from "+caller.String(), "Add "+netip.PrefixFrom(caller, caller.BitLen()).String()+", or apply the file from within those ranges.")})
	}
	return nil
}

// proveWayIn adds the steps that try a new connection, and put the former ranges back if there is none.
func proveWayIn(c *maintenance.Task) {
	former := c.Store.Cluster().FormerAccess
	if former == nil {
		return
	}
	var lost error
	c.StageOn(&c.Steps, "way-in", "The way in still works", c.IsUsableControlPlane, func(on converge.Builder) {
		var deadline time.Time
		on.Graph.Add(engine.Step{ID: "way-in", Title: "A new connection", Check: func(ctx context.Context) (engine.Verdict, error) {
			if deadline.IsZero() {
				deadline = time.Now().Add(wayInTimeout)
			}
			if lost = on.Clients.Gateway.Connect(ctx); lost != nil && time.Now().Before(deadline) {
				return engine.Wait("%v", lost), nil
			}
			if lost == nil || reflect.DeepEqual(c.Store.Cluster().Spec.Access, *former) {
				return engine.Done(""), nil
			}
			return engine.Change("take the former access back", func(context.Context) error {
				return c.Store.Update(func(record *state.Cluster) {
					file := *record.Spec
					file.Access, record.Spec = *former, &file
				})
			}), nil
		}})
	})
	c.StageOn(&c.Steps, "way-back", "The network", c.IsUsableControlPlane, func(on converge.Builder) {
		if lost != nil {
			on.Infra.Network()
		}
	})
	c.Steps.Step("locked-out", "The trial is over", func(context.Context) (engine.Verdict, error) {
		switch {
		case c.Store.Cluster().FormerAccess != nil:
			return engine.Change("end the trial", func(context.Context) error {
				return c.Store.Update(func(r *state.Cluster) { r.FormerAccess = nil })
			}), nil
		case lost == nil:
			return engine.Done(""), nil
		}
		return engine.Verdict{}, failure.New(failure.Refused, "the file's access locked this machine out, and the former one is back: %v", lost).
			WithFix("Add the address that this machine has on the way to the cloud to access.allowedCIDRs, and apply the file again.")
	})
}
