package lifecycle

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/state"
)

// downDrainTime is how long the pods of a node that is not Ready get to be evicted. It is then taken out of service regardless.
const downDrainTime = 30 * time.Second

// drain takes a batch of nodes out of service. It reads the cluster's health when its turn comes, and again after the
// pods have left, and takes no healthy node away while one of the same role is down.
type drain struct {
	pace Pace
	// nodes are those of the batch that are still in service, and others must be Ready before a healthy one of them goes.
	nodes, others []machine
	// wasDown holds, by name, the nodes that were down when the operation was planned.
	wasDown map[string]ailment
	// down holds, by name, the nodes of the batch that are not Ready now. The first step fills it.
	down map[string]bool
}

// vacate adds the steps after which the named nodes may go down, for good or for a while. The graph must have those nodes.
func (c *change) vacate(on creation, names []string, forGood bool, after ...*engine.Step) []*engine.Step {
	// The graph leaves out the nodes that are down, and they count too.
	all, _ := machines(c.store) // The graph was made from the same state.
	d := newDrain(only(all, c.serves), names, c.ailing, c.pace)
	if len(d.nodes) == 0 {
		return after
	}
	via := on.apiNodeBeside(names)
	healthy := func(id string, check engine.Check) *engine.Step {
		if first := d.nodes[0]; first.runsEtcd() && !forGood && c.api != nil {
			check = engine.Sequence(check, on.withMember(first, (*etcd.Client).CanStop))
		}
		return on.graph.Add(engine.Step{
			ID: id, Title: "The other nodes are healthy", Check: check,
			Fix: "kcl takes no further node out of service while one is down. See `kcl doctor` and `kcl repair`, then run the same command again.",
		})
	}
	first := healthy("healthy", on.withAdmin(via, d.mayBegin)).After(after...)
	if len(all) == 1 {
		// The pods of a cluster's only node have nowhere to go.
		return []*engine.Step{first}
	}
	last := healthy("still-healthy", on.withAdmin(via, d.mayEnd))
	for _, m := range d.nodes {
		step := on.nodeStep(m, "drain", "Drain", on.withAdmin(via, d.drained(m))).After(first)
		step.Timeout = max(cmp.Or(c.pace.DrainTimeout, DefaultDrainTimeout), d.leastTime(m))
		step.Fix = "If a pod is named, give it somewhere to go or loosen its PodDisruptionBudget, or pass --force, which deletes it. Otherwise see `kcl doctor`. " +
			"Then run the same command again. A node that was cordoned takes no new pods until then, or until the next `kcl repair`."
		last.After(step)
	}
	return []*engine.Step{last}
}

// apiNodeBeside returns a control-plane node to ask, which is none of the named ones if there is a choice.
func (f *fleet) apiNodeBeside(names []string) machine {
	return append(only(f.controlPlane(), func(m machine) bool { return !slices.Contains(names, m.Name) }), f.machines[0])[0]
}

// serves is true of a node that no operation has taken out of service.
func (c *change) serves(m machine) bool {
	rebooting := c.Plan.Operation == opReboot && m.member.BootID != ""
	return m.member.Stage == "" && !rebooting
}

// newDrain does not wait for a node of the other role that was down already: new settings that fix a worker must pass
// through the control plane first, and a worker's pods do not depend on one control-plane node.
func newDrain(serving []machine, names []string, wasDown map[string]ailment, pace Pace) *drain {
	d := &drain{pace: pace, wasDown: wasDown, nodes: only(serving, func(m machine) bool { return slices.Contains(names, m.Name) })}
	d.others = only(serving, func(m machine) bool {
		_, down := wasDown[m.Name]
		return len(d.nodes) > 0 && !slices.Contains(names, m.Name) && (!down || m.ControlPlane == d.nodes[0].ControlPlane)
	})
	return d
}

func (d *drain) mayBegin(ctx context.Context, api admin) (engine.Verdict, error) {
	found, err := api.nodes(ctx)
	d.down = map[string]bool{}
	for _, m := range d.nodes {
		// With no answer from the API, only a node that is known to be broken may go on: its update may be the fix.
		before, wasDown := d.wasDown[m.Name]
		if err != nil && !wasDown {
			return engine.Verdict{}, err
		}
		// A node whose server is gone shows as Ready for a little longer.
		d.down[m.Name] = !found[m.Server].ready || wasDown && before.server == ""
	}
	return d.othersAreReady(found), nil
}

func (d *drain) mayEnd(ctx context.Context, api admin) (engine.Verdict, error) {
	if !d.takesHealthyNode() {
		return engine.Done(""), nil
	}
	found, err := api.nodes(ctx)
	return d.othersAreReady(found), err
}

func (d *drain) takesHealthyNode() bool {
	return slices.ContainsFunc(d.nodes, func(m machine) bool { return !d.down[m.Name] })
}

func (d *drain) othersAreReady(found map[string]nodeState) engine.Verdict {
	for _, m := range d.others {
		if node := found[m.Server]; !node.ready && d.takesHealthyNode() {
			return engine.Wait("%s to be Ready (%s)", m.Name, cmp.Or(node.reason, "the cluster does not list it"))
		}
	}
	return engine.Done("")
}

// leastTime keeps a short --drain-timeout from failing the drain of a node that is down.
func (d *drain) leastTime(m machine) time.Duration {
	if _, wasDown := d.wasDown[m.Name]; wasDown {
		return 2 * downDrainTime
	}
	return 0
}

// drained evicts what it can from a node that is not Ready. The pods there serve nobody, so nothing that holds them stops the run.
func (d *drain) drained(m machine) func(context.Context, admin) (engine.Verdict, error) {
	deadline := sync.OnceValue(func() time.Time { return time.Now().Add(downDrainTime) })
	return func(ctx context.Context, api admin) (engine.Verdict, error) {
		verdict, err := api.Drained(ctx, m.Server, d.pace.Force)
		if d.down[m.Name] && ctx.Err() == nil && (err != nil || !verdict.IsDone() && time.Now().After(deadline())) {
			return engine.Done("it is down, and not all of its pods could be evicted"), nil //nolint:nilerr // See above.
		}
		return verdict, err
	}
}

func (c creation) uncordon(m machine) *engine.Step {
	return c.nodeStep(m, "uncordon", "Take pods again", c.withAdmin(c.machines[0], func(ctx context.Context, api admin) (engine.Verdict, error) {
		return api.Uncordoned(ctx, m.Server)
	}))
}

// previewDrains asks now what the drains would refuse, and tells what they lose. Any other trouble is left for the run.
// A node that stays alone is not drained.
func (c *change) previewDrains(ctx context.Context, names []string, alone bool) error {
	if c.api == nil || alone {
		return nil
	}
	nodes := c.cluster.among(names)
	for _, m := range only(nodes, func(m machine) bool { return c.serves(m) && !c.ails(m) }) {
		if _, err := c.api.Drained(ctx, m.Server, c.pace.Force); failure.Is(err, failure.Refused) {
			return err
		}
	}
	return c.tellNodeData(ctx, nodes)
}

// refuseDrainBesideDownNode finds at plan time a drain that would wait for a node which no earlier move fixes or removes.
func (r *route) refuseDrainBesideDownNode(before *state.Roster) error {
	down := slices.DeleteFunc(slices.Clone(before.Members), func(m state.Member) bool { return r.ailing[m.Name].reason == "" })
	for _, move := range r.moves {
		down = slices.DeleteFunc(down, func(m state.Member) bool { return slices.Contains(move.names(), m.Name) })
		healthy := slices.IndexFunc(move.members, func(m state.Member) bool { return m.Stage == "" && r.ailing[m.Name].reason == "" })
		peer := slices.IndexFunc(down, func(m state.Member) bool { return m.ControlPlane() == move.controlPlane() })
		if move.verb != adding && healthy >= 0 && peer >= 0 {
			name := down[peer].Name
			return failure.New(failure.Refused, "%s is down, as %s, so %s cannot be drained; nothing was changed", name, r.ailing[name].reason, move.members[healthy].Name).
				WithFix("Run `kcl repair` first, or `kcl replace %s`.", name)
		}
	}
	return nil
}
