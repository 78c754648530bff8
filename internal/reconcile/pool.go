package reconcile

import (
	"cmp"
	"context"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/state"
)

// Pool is Nodes for an operation of the agent. It contacts only the control plane, the holders of snapshots and the
// nodes that it adds or removes, so that its cost does not grow with the cluster.
func (r Reconciler) Pool(ctx context.Context, picked ...string) error {
	t, record := r.Task, r.Task.Store.Cluster()
	p, err := r.PlanWithinQuota(t.Preflight.Limits, picked)
	if err != nil {
		return err
	}
	t.Plan.AddChanges(p.Changes(record.Nodes(), r.Requested)...)
	if err := cmp.Or(RefuseMissingFiles(record, p), t.PreviewDrains(ctx, maintenance.ForRemoval, p.Drained(), len(p.AllMembers)), r.SaveRollout(p)); err != nil {
		return err
	}
	r.AddActions(t.Steps, p)
	Finish(t)
	return nil
}

// finishPool takes the place of the stage that converges the whole cluster, in an operation of the agent.
func finishPool(t *maintenance.Task) {
	handlesCopies := func(n inventory.Node) bool {
		return t.Health.IsUsable(n) && (n.ControlPlane || n.HoldsSnapshotCopies())
	}
	t.Steps.On("checkpoint", "Copies of snapshots", handlesCopies, func(b converge.Builder) {
		checkpoint := b.Checkpoint()
		taken := checkpoint.Take().After(b.SetUpCopies(nil)...)
		checkpoint.Copy().After(taken)
	}).Phase = operation.PhaseSettle
	tidy(t)
	// The end of a rollout does this only once every pool is finished.
	t.Steps.Then(maintenance.InventoryStep(t.Store, "the pool's remaining nodes stay", func(nodeList *state.Inventory) {
		for i, m := range nodeList.Members {
			nodeList.Members[i].Picked = m.Picked && m.Pool != t.Options.OnlyPool
		}
	}))
	t.Steps.VerifyNewNodes()
}
