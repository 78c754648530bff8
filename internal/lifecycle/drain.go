package lifecycle

import (
	"cmp"
	"context"
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
)

// vacate adds the steps after which the named nodes may go down, for good or for a while:
// the others are healthy, and the pods have left. It passes over nodes that are out of service already.
func (c *change) vacate(on creation, names []string, forGood bool) (last []*engine.Step) {
	serving := only(on.among(names), c.serves)
	if len(serving) == 0 {
		return nil
	}
	others := only(on.machines, func(m machine) bool { return !slices.Contains(names, m.Name) })
	via := on.machines[0]
	if len(others) > 0 && others[0].ControlPlane {
		via = others[0]
	}
	healthy := on.graph.Add(engine.Step{
		ID: "healthy", Title: "The other nodes are healthy", Check: on.withAdmin(via, allReady(only(others, c.serves))),
		Fix: "kcl takes no further node out of service while one is down. See `kcl doctor` and `kcl repair`, then run the same command again.",
	})
	if serving[0].runsEtcd() && !forGood {
		healthy.Check = engine.Sequence(healthy.Check, on.withMember(serving[0], (*etcd.Client).CanSpare))
	}
	if len(others) == 0 && len(serving) == 1 {
		// Its pods have nowhere to go.
		return []*engine.Step{healthy}
	}
	for _, m := range serving {
		step := on.nodeStep(m, "drain", "Drain", on.withAdmin(via, func(ctx context.Context, api admin) (engine.Verdict, error) {
			return api.Drained(ctx, m.Server, c.pace.Force)
		})).After(healthy)
		step.Timeout = cmp.Or(c.pace.DrainTimeout, DefaultDrainTimeout)
		step.Fix = "Give that pod somewhere to go, or loosen its disruption budget, and run the same command again; --force ends it regardless. " +
			m.Name + " takes no new pods until then, or until `kcl apply` no longer needs it drained."
		last = append(last, step)
	}
	return last
}

// serves is true of a node that is in service, and may have pods that work.
func (c *change) serves(m machine) bool {
	rebooting := c.Plan.Operation == opReboot && m.member.BootID != ""
	return m.member.Stage == "" && !rebooting && !c.ailing[m.Name].idle
}

func allReady(nodes []machine) func(context.Context, admin) (engine.Verdict, error) {
	return func(ctx context.Context, api admin) (engine.Verdict, error) {
		found, err := api.nodes(ctx)
		for _, m := range nodes {
			if node := found[m.Server]; err == nil && !node.ready {
				return engine.Wait("%s to be Ready (%s)", m.Name, cmp.Or(node.reason, "the cluster does not list it")), nil
			}
		}
		return engine.Done(""), err
	}
}

func (c creation) uncordon(m machine) *engine.Step {
	return c.nodeStep(m, "uncordon", "Take pods again", c.withAdmin(c.machines[0], func(ctx context.Context, api admin) (engine.Verdict, error) {
		return api.Uncordoned(ctx, m.Server)
	}))
}

// refuseLostPods asks now what the drains would refuse. Any other trouble is left for the run.
// A node that stays alone is not drained.
func (c *change) refuseLostPods(ctx context.Context, names []string, alone bool) error {
	if c.api == nil || alone {
		return nil
	}
	for _, m := range only(c.cluster.among(names), c.serves) {
		if _, err := c.api.Drained(ctx, m.Server, c.pace.Force); failure.Is(err, failure.Refused) {
			return err
		}
	}
	return ctx.Err()
}
