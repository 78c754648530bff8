package replace

import (
	"context"
	"slices"

	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/reconcile"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

// Plan plans a new node for each that target names, and the removal of those.
func Plan(ctx context.Context, env session.Env, target operation.Target, pace rollout.Options) (*operation.Operation, error) {
	return maintenance.Begin(ctx, env, "replace", target, func(c *maintenance.Task) error {
		c.Options = pace
		picked, err := reconcile.PickNodes(c, target.Nodes)
		if err != nil {
			return err
		}
		c.Requests = func(_ rollout.Action, member state.Member) bool { return slices.Contains(picked, member.Name) }
		if _, err := c.LogInAndExamine(ctx); err != nil {
			return err
		}
		return reconcile.Nodes(ctx, c, picked...)
	})
}
