// Package drain plans `kcl drain` and `kcl uncordon`, which take nodes out of service and return them to it.
package drain

import (
	"cmp"
	"context"
	"slices"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

// Plan plans draining the nodes that target names. They stay cordoned until a person uncordons them.
func Plan(ctx context.Context, env session.Env, target operation.Target, opts rollout.Options) (*operation.Operation, error) {
	return maintenance.Begin(ctx, env, "drain", target, opts, func(t *maintenance.Task) error {
		nodes, err := examine(ctx, t)
		if err != nil {
			return err
		}
		if len(t.Nodes()) == 1 {
			return failure.Refuse("Add a worker first, with `kcl apply`.", "%s is the only node, so its pods have nowhere to go", nodes[0].Name)
		}
		var members []state.Member
		for _, n := range nodes {
			members = append(members, n.Member)
			t.Plan.AddChanges(plan.Change{Sign: plan.Alters, Subject: n.Name, Text: "drain, and keep cordoned until `kcl uncordon`"})
		}
		for _, batch := range rollout.Batches(rollout.Update, members, opts.MaxUnavailable) {
			t.Steps.On(batch.StageID("drain"), "Drain "+batch.String(), usableOr(t, batch.Names()), func(b converge.Builder) {
				// Its server keeps running, so etcd does not have to be able to do without it.
				hold(b, batch.Names(), true, t.Drain(b, maintenance.ForRemoval, batch.Names())...)
			})
		}
		return t.PreviewDrains(ctx, maintenance.ForUpdate, inventory.Names(nodes), len(t.Nodes()))
	})
}

// PlanUncordon plans returning the nodes that target names to service, whoever has cordoned them.
func PlanUncordon(ctx context.Context, env session.Env, target operation.Target) (*operation.Operation, error) {
	return maintenance.Begin(ctx, env, "uncordon", target, rollout.Options{}, func(t *maintenance.Task) error {
		nodes, err := examine(ctx, t)
		names := inventory.Names(nodes)
		t.Steps.On("uncordon", "Uncordon", usableOr(t, names), func(b converge.Builder) { hold(b, names, false) })
		return err
	})
}

// examine returns the nodes that the command names. It refuses a cluster in which another operation has yet to return a node to service.
func examine(ctx context.Context, t *maintenance.Task) ([]inventory.Node, error) {
	nodes, err := inventory.FindAll(t.Nodes(), t.Target.Nodes)
	if err = cmp.Or(err, rollout.RefuseUnfinished(t.Saved)); err != nil {
		return nil, err
	}
	found, err := t.Examine(ctx, maintenance.SkipDown)
	if err == nil && found.API == nil {
		err = failure.Refuse("See `kcl doctor`.", "the cluster's API does not answer")
	}
	return nodes, err
}

// usableOr selects the control-plane nodes that work, and the named workers, whose own state does not matter.
func usableOr(t *maintenance.Task, names []string) func(inventory.Node) bool {
	return func(n inventory.Node) bool {
		return t.Health.IsUsableControlPlane(n) || !n.ControlPlane && slices.Contains(names, n.Name)
	}
}

func hold(b converge.Builder, names []string, held bool, after ...*engine.Step) {
	for _, n := range inventory.Where(inventory.Nodes(b.Clients.Store), func(n inventory.Node) bool { return slices.Contains(names, n.Name) }) {
		b.NodeStep(n, "cordon", "Cordon", b.Clients.WithAdmin(b.Nodes[0], func(ctx context.Context, api orchestrator.Admin) (engine.Verdict, error) {
			return api.Held(ctx, n.Server, held)
		})).After(after...)
	}
}
