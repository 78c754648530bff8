package scale

import (
	"context"
	"slices"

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

// Resize plans the agent's change to a pool of workers: it adds nodes, and removes those that target names. The change is
// relative to the size that the pool has once the cluster is locked, so it never undoes what a person has just done.
//
// It also finishes the joins and removals that the agent has begun in that pool, and gives up a removal that has not become final.
func Resize(ctx context.Context, env session.Env, target operation.Target, pool string, add int) (*operation.Operation, error) {
	opts := rollout.Options{OnlyPool: pool, MaxUnavailable: len(target.Nodes)}
	return maintenance.Begin(ctx, env, name, target, opts, func(t *maintenance.Task) error {
		if err := rollout.KnownPool(t.Saved.Spec, pool); err != nil {
			return err
		}
		staying := inventory.Names(inventory.Where(t.Nodes(), func(n inventory.Node) bool { return n.Pool == pool && n.Member.Stage != state.Leaving }))
		picked := slices.DeleteFunc(slices.Clone(target.Nodes), func(name string) bool { return !slices.Contains(staying, name) })
		i := slices.IndexFunc(t.Saved.Spec.Workers, func(p spec.Pool) bool { return p.Name == pool })
		count, err := resized(t.Saved.Spec.Workers[i], len(staying), add, len(picked))
		if err != nil {
			return err
		}
		file, err := t.Revise(func(file *spec.Cluster) { file.Workers[i].Count = count })
		if err != nil {
			return err
		}
		if err := t.Adopt(ctx, preflight.Request{File: file}); err != nil {
			return err
		}
		switch found, err := t.Examine(ctx, maintenance.SkipDown); {
		case err != nil:
			return err
		case found.API == nil:
			// No node could store the state either, and a new server would be known only to this one agent.
			return failure.New(failure.Failed, "the control plane cannot be reached over SSH, or its API does not answer").WithFix("See `kcl doctor`.")
		}
		requested := func(_ rollout.Action, m state.Member) bool {
			return m.Stage == state.Leaving || slices.Contains(picked, m.Name)
		}
		return reconcile.Reconciler{Task: t, Requested: requested}.Pool(ctx, picked...)
	})
}

// resized returns the pool's new size. It adds no more nodes than the upper bound allows.
func resized(pool spec.Pool, staying, add, remove int) (int, error) {
	size := max(pool.Count, staying)
	// The autoscaler can withdraw only nodes that do not exist yet.
	add = max(add, staying-size)
	switch {
	case add == 0 && remove == 0:
		return size, nil
	case !pool.IsAutoscaled():
		return 0, failure.Refuse("Use `kcl scale`.", "pool %s is no longer autoscaled", pool.Name)
	case size+add-remove < pool.Autoscale.Min:
		return 0, failure.Refuse("Lower autoscale.min, if the pool may be smaller.", "pool %s must keep %d nodes", pool.Name, pool.Autoscale.Min)
	}
	return min(size+add-remove, pool.Autoscale.Max), nil
}
