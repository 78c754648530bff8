package scale

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/reconcile"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Plan plans giving a pool that many nodes. Those that target names are the first to go.
func Plan(ctx context.Context, env session.Env, target operation.Target, pool string, count int, pace rollout.Options) (*operation.Operation, error) {
	return maintenance.Begin(ctx, env, "scale", target, func(c *maintenance.Task) error {
		c.Options = pace
		c.Requests = func(m rollout.Action, member state.Member) bool { return member.Pool == pool && !m.Replaces }
		if err := rollout.KnownPool(c.Store.Cluster().Spec, pool); err != nil {
			return err
		}
		picked, err := reconcile.PickNodes(c, target.Nodes)
		if err != nil {
			return err
		}
		if err := refuseMisfit(c, picked, pool, count); err != nil {
			return err
		}
		file, err := c.Revise(func(file *spec.Cluster) {
			if i := slices.IndexFunc(file.Workers, func(p spec.Pool) bool { return p.Name == pool }); i >= 0 {
				file.Workers[i].Count = count
			} else {
				file.ControlPlane.Count = count
			}
		})
		if err != nil {
			return err
		}
		if err := reconcile.TakeFile(ctx, c, &preflight.Result{File: file, Changing: true}); err != nil {
			return err
		}
		if _, err := c.Examine(ctx, false); err != nil {
			return err
		}
		return reconcile.Nodes(ctx, c, picked...)
	})
}

func refuseMisfit(c *maintenance.Task, picked []string, pool string, count int) error {
	members := inventory.Where(c.Cluster.Clients.Nodes, func(m inventory.Node) bool { return m.Pool == pool })
	for _, m := range c.Cluster.Clients.Named(picked) {
		if m.Pool != pool {
			return failure.New(failure.BadInput, "%s is in pool %s, not in %s", m.Name, m.Pool, pool).
				WithFix("The nodes of %s: %s.", pool, cmp.Or(strings.Join(inventory.Names(members), ", "), "none"))
		}
	}
	if spare := max(len(members)-count, 0); len(picked) > spare {
		return failure.New(failure.BadInput, "--remove names %d of pool %s's nodes, and only %d of its %d are to go", len(picked), pool, spare, len(members)).
			WithFix("Name fewer, or ask for a smaller pool. `kcl replace` gives a node a successor.")
	}
	return nil
}
