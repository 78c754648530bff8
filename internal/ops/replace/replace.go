// Package replace plans `kcl replace`, which creates new nodes, and then drains and deletes the old ones.
package replace

import (
	"context"
	"slices"

	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/reconcile"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

// Plan plans the replacement of the nodes that target names.
func Plan(ctx context.Context, env session.Env, target operation.Target, opts rollout.Options) (*operation.Operation, error) {
	return maintenance.Begin(ctx, env, "replace", target, opts, func(t *maintenance.Task) error {
		picked, err := reconcile.PickNodes(t, target.Nodes)
		if err != nil {
			return err
		}
		if _, err := t.AdoptStoredFile(ctx, preflight.Request{}); err != nil {
			return err
		}
		// A lower --max-surge gives up some of the new nodes that the same command has begun to add.
		resumes := slices.ContainsFunc(t.Saved.Nodes().Members, func(m state.Member) bool { return m.Picked && slices.Contains(picked, m.Name) })
		requested := func(_ rollout.Action, member state.Member) bool {
			return slices.Contains(picked, member.Name) || resumes && opts.MaxSurge != "" && member.Stage == state.Joining && !member.ControlPlane()
		}
		return reconcile.Reconciler{Task: t, Requested: requested}.Nodes(ctx, picked...)
	})
}
