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
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

// Plan plans a rolling reboot of the nodes that target names, or of all. If an earlier one
// has not got through them, it goes on with the rest.
func Plan(ctx context.Context, env session.Env, target operation.Target, pace rollout.Options) (*operation.Operation, error) {
	return maintenance.Begin(ctx, env, plan.Reboot, target, func(c *maintenance.Task) error {
		c.Options = pace
		due, err := dueForReboot(c, target.Nodes)
		if err != nil {
			return err
		}
		if _, err := c.LogInAndExamine(ctx); err != nil {
			return err
		}
		for name, a := range c.Down {
			// One that is on its way down or up will be back.
			if c.Store.Cluster().Nodes().Find(name).BootID != "" {
				a.Skipped = false
				c.Down[name] = a
			}
		}
		if err := c.RefuseIfAnyDown(); err != nil {
			return err
		}
		batches := &rollout.Plan{Desired: rollout.Desired{MaxUnavailable: pace.MaxUnavailable}, Inventory: c.Store.Cluster().Nodes().Clone()}
		var members []state.Member
		for _, m := range due {
			members = append(members, m.Member)
			c.Plan.AddChanges(plan.Change{Sign: plan.Alters, Subject: m.Name, Text: "drain, then reboot"})
		}
		if err := maintenance.PreviewDrains(ctx, c, inventory.Names(due), len(c.Cluster.Clients.Nodes) == 1); err != nil {
			return err
		}
		batches.InBatches(rollout.Update, members)
		for _, m := range batches.Actions {
			rebootBatch(c, m)
		}
		return c.Store.UpdateRoster(func(r *state.Roster) {
			for _, m := range due {
				r.Find(m.Name).RebootDue = true
			}
		})
	})
}

// dueForReboot lists first any node that an earlier run has left out of service.
func dueForReboot(c *maintenance.Task, names []string) ([]inventory.Node, error) {
	if err := rollout.RefuseUnfinished(c.Store.Cluster()); err != nil {
		return nil, err
	}
	chosen := c.Cluster.Clients.Nodes
	if len(names) > 0 {
		var short []string
		for _, name := range names {
			m, err := inventory.Find(c.Cluster.Clients.Nodes, name)
			if err != nil {
				return nil, err
			}
			short = append(short, m.Name)
		}
		chosen = c.Cluster.Clients.Named(short)
	}
	if left := inventory.Where(chosen, func(m inventory.Node) bool { return m.Member.RebootDue }); len(left) > 0 && len(left) < len(chosen) {
		c.Plan.Warn("An earlier reboot did not come to its end. This goes on with the nodes that it had not passed.")
		chosen = left
	}
	begun := func(m inventory.Node) bool { return m.Member.BootID != "" }
	return slices.Concat(inventory.Where(c.Cluster.Clients.Nodes, begun), inventory.Where(chosen, func(m inventory.Node) bool { return !begun(m) })), nil
}

func rebootBatch(c *maintenance.Task, m rollout.Action) {
	c.StageOn(&c.Steps, m.StageID("reboot"), "Reboot "+m.String(), c.IsUsable, func(on converge.Builder) {
		drained := maintenance.DrainNodes(c, on, m.Names(), false)
		for _, node := range on.Clients.Named(m.Names()) {
			on.NodeStep(node, "reboot", "Reboot", rebootedNode(on, node)).After(drained...).Timeout = node.BootTimeout()
		}
	})
	maintenance.ReturnToService(c, &c.Steps, m, func(converge.Builder, inventory.Node) engine.Check { return engine.Nothing },
		func(member *state.Member) { member.RebootDue, member.BootID = false, "" })
}

// rebootedNode notes the boot that is to end before it ends it, so that no node reboots twice.
func rebootedNode(c converge.Builder, m inventory.Node) engine.Check {
	ssh, asked := c.Clients.SSH(m.Name), false
	return func(ctx context.Context) (engine.Verdict, error) {
		old := c.Store.Cluster().Nodes().Find(m.Name).BootID
		switch boot, err := ssh.BootID(ctx); {
		case old != "" && (failure.Is(err, failure.Transient) || errors.As(err, new(*node.ExitError))), asked && boot == old:
			return engine.Wait("the node to come back"), nil
		case err != nil:
			return engine.Verdict{}, err
		case old == "":
			return engine.Change("note its present boot", func(context.Context) error {
				return c.Store.UpdateRoster(func(r *state.Roster) { r.Find(m.Name).BootID = boot })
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
