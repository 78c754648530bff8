// Package scale plans `kcl scale`, which changes the number of nodes in a pool.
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

const name = "scale"

// Plan plans the resizing of a pool to count nodes. The nodes that target names are removed first.
func Plan(ctx context.Context, env session.Env, target operation.Target, pool string, count int, opts rollout.Options) (*operation.Operation, error) {
	return maintenance.Begin(ctx, env, name, target, opts, func(t *maintenance.Task) error {
		if err := rollout.KnownPool(t.Store.Cluster().Spec, pool); err != nil {
			return err
		}
		picked, err := reconcile.PickNodes(t, target.Nodes)
		if err != nil {
			return err
		}
		if err := checkPicked(t, picked, pool, count); err != nil {
			return err
		}
		file, err := t.Revise(func(file *spec.Cluster) {
			if i := slices.IndexFunc(file.Workers, func(p spec.Pool) bool { return p.Name == pool }); i >= 0 {
				file.Workers[i].Count = count
			} else {
				file.ControlPlane.Count = count
			}
		})
		if err != nil {
			return err
		}
		r := reconcile.Reconciler{Task: t, Requested: func(action rollout.Action, member state.Member) bool { return member.Pool == pool && !action.Replaces }}
		if err := r.AdoptFile(ctx, preflight.Request{File: file}, maintenance.SkipDown); err != nil {
			return err
		}
		return r.Nodes(ctx, picked...)
	})
}

// checkPicked rejects a --remove that names a node of another pool, or more nodes than the pool loses.
func checkPicked(t *maintenance.Task, picked []string, pool string, count int) error {
	members := inventory.Where(t.Nodes(), func(n inventory.Node) bool { return n.Pool == pool })
	for _, n := range t.Cluster.Clients.Named(picked) {
		if n.Pool != pool {
			return failure.New(failure.BadInput, "%s is in pool %s, not in %s", n.Name, n.Pool, pool).
				WithFix("The nodes of %s: %s.", pool, cmp.Or(strings.Join(inventory.Names(members), ", "), "none"))
		}
	}
	if spare := max(len(members)-count, 0); len(picked) > spare {
		return failure.New(failure.BadInput, "--remove names %d of pool %s's nodes, and only %d of its %d will be removed", len(picked), pool, spare, len(members)).
			WithFix("Name fewer nodes, or ask for a smaller pool. `kcl replace` replaces a node with a new one.")
	}
	return nil
}
