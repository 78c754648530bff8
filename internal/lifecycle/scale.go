package lifecycle

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Scale plans giving a pool that many nodes. Those that target names are the first to go.
func Scale(ctx context.Context, env Env, target Target, pool string, count int, pace Pace) (*Operation, error) {
	return beginChange(ctx, env, "scale", target, func(c *change) error {
		c.pace = pace
		c.requests = func(m move, member state.Member) bool { return member.Pool == pool && !m.replaces }
		if err := knownPool(c.store.Cluster().Spec, pool); err != nil {
			return err
		}
		picked, err := c.pick(target.Nodes)
		if err != nil {
			return err
		}
		if err := c.refuseMisfit(picked, pool, count); err != nil {
			return err
		}
		file, err := c.revise(func(file *spec.Cluster) {
			if i := slices.IndexFunc(file.Workers, func(p spec.Pool) bool { return p.Name == pool }); i >= 0 {
				file.Workers[i].Count = count
			} else {
				file.ControlPlane.Count = count
			}
		})
		if err != nil {
			return err
		}
		if err := c.take(ctx, &checked{file: file, changing: true}); err != nil {
			return err
		}
		if _, err := c.examine(ctx, false); err != nil {
			return err
		}
		return c.reconcile(ctx, picked...)
	})
}

func (c *change) refuseMisfit(picked []string, pool string, count int) error {
	members := only(c.cluster.machines, func(m machine) bool { return m.Pool == pool })
	for _, m := range c.cluster.among(picked) {
		if m.Pool != pool {
			return failure.New(failure.BadInput, "%s is in pool %s, not in %s", m.Name, m.Pool, pool).
				WithFix("The nodes of %s: %s.", pool, cmp.Or(strings.Join(namesOf(members), ", "), "none"))
		}
	}
	if spare := max(len(members)-count, 0); len(picked) > spare {
		return failure.New(failure.BadInput, "--remove names %d of pool %s's nodes, and only %d of its %d are to go", len(picked), pool, spare, len(members)).
			WithFix("Name fewer, or ask for a smaller pool. `kcl replace` gives a node a successor.")
	}
	return nil
}
