// Package reboot plans `kcl reboot`, which drains and reboots nodes in batches.
package reboot

import (
	"context"
	"errors"
	"slices"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

// Plan plans a rolling reboot of the nodes that target names, or of all. If an earlier one
// did not finish, it resumes with the remaining nodes.
func Plan(ctx context.Context, env session.Env, target operation.Target, opts rollout.Options) (*operation.Operation, error) {
	return maintenance.Begin(ctx, env, plan.Reboot, target, opts, func(t *maintenance.Task) error {
		due, err := dueForReboot(t, target.Nodes)
		if err != nil {
			return err
		}
		if _, err := t.AdoptStoredFile(ctx, preflight.Request{}); err != nil {
			return err
		}
		for name, fault := range t.Health.Down {
			// A node that is rebooting will be back.
			if t.Store.Cluster().Nodes().Find(name).BootID != "" {
				fault.Skipped = false
				t.Health.Down[name] = fault
			}
		}
		if err := t.Health.RefuseIfAnyDown(t.Nodes()); err != nil {
			return err
		}
		for _, n := range due {
			t.Plan.AddChanges(plan.Change{Sign: plan.Alters, Subject: n.Name, Text: "drain, then reboot"})
		}
		if err := t.PreviewDrains(ctx, maintenance.ForReboot, inventory.Names(due), len(t.Nodes())); err != nil {
			return err
		}
		rebootAll(t, due)
		return t.Store.UpdateInventory(func(r *state.Inventory) {
			for _, n := range due {
				r.Find(n.Name).RebootDue = true
			}
		})
	})
}

// dueForReboot lists first any node that an earlier run has left out of service.
func dueForReboot(t *maintenance.Task, names []string) ([]inventory.Node, error) {
	if err := rollout.RefuseUnfinished(t.Store.Cluster()); err != nil {
		return nil, err
	}
	chosen := t.Nodes()
	if len(names) > 0 {
		named, err := inventory.FindAll(chosen, names)
		if err != nil {
			return nil, err
		}
		chosen = t.Cluster.Clients.Named(inventory.Names(named))
	}
	if left := inventory.Where(chosen, func(n inventory.Node) bool { return n.Member.RebootDue }); len(left) > 0 && len(left) < len(chosen) {
		t.Plan.Warn("An earlier reboot did not finish. This one resumes with the remaining nodes.")
		chosen = left
	}
	begun := func(n inventory.Node) bool { return n.Member.BootID != "" }
	return slices.Concat(inventory.Where(t.Nodes(), begun), inventory.Where(chosen, func(n inventory.Node) bool { return !begun(n) })), nil
}

// rebootAll drains no further node until those that an earlier run has begun to reboot are back.
func rebootAll(t *maintenance.Task, due []inventory.Node) {
	var begun, waiting []state.Member
	var resumed []string
	for _, n := range due {
		if n.Member.BootID != "" {
			begun, resumed = append(begun, n.Member), append(resumed, n.Name)
		} else {
			waiting = append(waiting, n.Member)
		}
	}
	batches := slices.Concat(rollout.Batches(rollout.Update, begun, t.Options.MaxUnavailable), rollout.Batches(rollout.Update, waiting, t.Options.MaxUnavailable))
	t.Steps.EndAbandonedDrains(append(resumed, batches[0].Names()...)...)
	for _, action := range batches {
		rebootBatch(t, action)
	}
}

func rebootBatch(t *maintenance.Task, action rollout.Action) {
	t.Steps.On(action.StageID("reboot"), "Reboot "+action.String(), t.Health.IsUsable, func(b converge.Builder) {
		drained := t.Drain(b, maintenance.ForReboot, action.Names())
		for _, n := range b.Clients.Named(action.Names()) {
			b.NodeStep(n, "reboot", "Reboot", rebooted(b.Store, b.Clients.SSH(n.Name), n.Name)).After(drained...).Timeout = n.BootTimeout()
		}
	})
	t.Steps.ReturnToService(action, func(orchestrator.Orchestrator, inventory.Node) engine.Check { return engine.Nothing },
		func(member *state.Member) { member.RebootDue, member.BootID = false, "" })
}

// rebooted saves the ID of the current boot before it reboots the node, so that no node reboots twice.
func rebooted(store *state.Store, ssh *node.Client, name string) engine.Check {
	asked := false
	return func(ctx context.Context) (engine.Verdict, error) {
		old := store.Cluster().Nodes().Find(name).BootID
		switch boot, err := ssh.BootID(ctx); {
		case old != "" && (failure.Is(err, failure.Transient) || errors.As(err, new(*node.ExitError))), asked && boot == old:
			return engine.Wait("the node to be available again"), nil
		case err != nil:
			return engine.Verdict{}, err
		case old == "":
			return engine.Change("record its boot ID", func(context.Context) error {
				return store.UpdateInventory(func(r *state.Inventory) { r.Find(name).BootID = boot })
			}), nil
		case boot == old:
			return engine.Change("reboot", func(ctx context.Context) error {
				err := ssh.Reboot(ctx)
				asked = err == nil
				return err
			}), nil
		}
		return engine.Done(""), nil
	}
}
