package maintenance

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/rollout"
)

// downDrainTime is how long the pods of a node that is not Ready get to be evicted. It is then taken out of service regardless.
const downDrainTime = 30 * time.Second

// drain takes a batch of nodes out of service. It reads the cluster's health when its turn comes, and again after the
// pods have left, and takes no healthy node away while one of the same role is down.
type drain struct {
	pace rollout.Options
	// nodes are those of the batch that are still in service, and others must be Ready before a healthy one of them goes.
	nodes, others []inventory.Node
	// wasDown holds, by name, the nodes that were down when the operation was planned.
	wasDown map[string]rollout.NodeFault
	// down holds, by name, the nodes of the batch that are not Ready now. The first step fills it.
	down map[string]bool
}

// DrainNodes adds the steps after which the named nodes may go down, for good or for a while. The graph must have those nodes.
func DrainNodes(c *Task, on converge.Builder, names []string, forGood bool, after ...*engine.Step) []*engine.Step {
	// The graph leaves out the nodes that are down, and they count too.
	all, _ := inventory.Nodes(c.Store) // The graph was made from the same state.
	d := newDrain(inventory.Where(all, func(m inventory.Node) bool { return serves(c, m) }), names, c.Down, c.Options)
	if len(d.nodes) == 0 {
		return after
	}
	via := ApiNodeBeside(on.Clients, names)
	healthy := func(id string, check engine.Check) *engine.Step {
		if first := d.nodes[0]; first.RunsEtcd() && !forGood && c.API != nil {
			check = engine.Sequence(check, on.Clients.Etcd.CheckMember(first, (*etcd.Client).CanStop))
		}
		return on.Graph.Add(engine.Step{
			ID: id, Title: "The other nodes are healthy", Check: check,
			Fix: "kcl takes no further node out of service while one is down. See `kcl doctor` and `kcl repair`, then run the same command again.",
		})
	}
	first := healthy("healthy", on.Clients.WithAdmin(via, d.mayBegin)).After(after...)
	if len(all) == 1 {
		// The pods of a cluster's only node have nowhere to go.
		return []*engine.Step{first}
	}
	last := healthy("still-healthy", on.Clients.WithAdmin(via, d.mayEnd))
	for _, m := range d.nodes {
		step := on.NodeStep(m, "drain", "Drain", on.Clients.WithAdmin(via, d.drained(m))).After(first)
		step.Timeout = max(cmp.Or(c.Options.DrainTimeout, rollout.DefaultDrainTimeout), d.leastTime(m))
		step.Fix = "If a pod is named, give it somewhere to go or loosen its PodDisruptionBudget, or pass --force, which deletes it. Otherwise see `kcl doctor`. " +
			"Then run the same command again. A node that was cordoned takes no new pods until then, or until the next `kcl repair`."
		last.After(step)
	}
	return []*engine.Step{last}
}

// ApiNodeBeside returns a control-plane node to ask, which is none of the named ones if there is a choice.
func ApiNodeBeside(f *connect.Clients, names []string) inventory.Node {
	return append(inventory.Where(f.ControlPlane(), func(m inventory.Node) bool { return !slices.Contains(names, m.Name) }), f.Nodes[0])[0]
}

// serves is true of a node that no operation has taken out of service.
func serves(c *Task, m inventory.Node) bool {
	rebooting := c.Plan.Operation == plan.Reboot && m.Member.BootID != ""
	return m.Member.Stage == "" && !rebooting
}

// newDrain does not wait for a node of the other role that was down already: new settings that fix a worker must pass
// through the control plane first, and a worker's pods do not depend on one control-plane node.
func newDrain(serving []inventory.Node, names []string, wasDown map[string]rollout.NodeFault, pace rollout.Options) *drain {
	d := &drain{pace: pace, wasDown: wasDown, nodes: inventory.Where(serving, func(m inventory.Node) bool { return slices.Contains(names, m.Name) })}
	d.others = inventory.Where(serving, func(m inventory.Node) bool {
		_, down := wasDown[m.Name]
		return len(d.nodes) > 0 && !slices.Contains(names, m.Name) && (!down || m.ControlPlane == d.nodes[0].ControlPlane)
	})
	return d
}

func (d *drain) mayBegin(ctx context.Context, api orchestrator.Admin) (engine.Verdict, error) {
	found, err := api.NodeStates(ctx)
	d.down = map[string]bool{}
	for _, m := range d.nodes {
		// With no answer from the API, only a node that is known to be broken may go on: its update may be the fix.
		before, wasDown := d.wasDown[m.Name]
		if err != nil && !wasDown {
			return engine.Verdict{}, err
		}
		// A node whose server is gone shows as Ready for a little longer.
		d.down[m.Name] = !found[m.Server].Ready || wasDown && before.ServerStatus == ""
	}
	return d.othersAreReady(found), nil
}

func (d *drain) mayEnd(ctx context.Context, api orchestrator.Admin) (engine.Verdict, error) {
	if !d.takesHealthyNode() {
		return engine.Done(""), nil
	}
	found, err := api.NodeStates(ctx)
	return d.othersAreReady(found), err
}

func (d *drain) takesHealthyNode() bool {
	return slices.ContainsFunc(d.nodes, func(m inventory.Node) bool { return !d.down[m.Name] })
}

func (d *drain) othersAreReady(found map[string]orchestrator.NodeState) engine.Verdict {
	for _, m := range d.others {
		if node := found[m.Server]; !node.Ready && d.takesHealthyNode() {
			return engine.Wait("%s to be Ready (%s)", m.Name, cmp.Or(node.Reason, "the cluster does not list it"))
		}
	}
	return engine.Done("")
}

// leastTime keeps a short --drain-timeout from failing the drain of a node that is down.
func (d *drain) leastTime(m inventory.Node) time.Duration {
	if _, wasDown := d.wasDown[m.Name]; wasDown {
		return 2 * downDrainTime
	}
	return 0
}

// drained evicts what it can from a node that is not Ready. The pods there serve nobody, so nothing that holds them stops the run.
func (d *drain) drained(m inventory.Node) func(context.Context, orchestrator.Admin) (engine.Verdict, error) {
	deadline := sync.OnceValue(func() time.Time { return time.Now().Add(downDrainTime) })
	return func(ctx context.Context, api orchestrator.Admin) (engine.Verdict, error) {
		verdict, err := api.Drained(ctx, m.Server, d.pace.Force)
		if d.down[m.Name] && ctx.Err() == nil && (err != nil || !verdict.IsDone() && time.Now().After(deadline())) {
			return engine.Done("it is down, and not all of its pods could be evicted"), nil //nolint:nilerr // See above.
		}
		return verdict, err
	}
}

func UncordonStep(c converge.Builder, m inventory.Node) *engine.Step {
	return c.NodeStep(m, "uncordon", "Take pods again", c.Clients.WithAdmin(c.Nodes[0], func(ctx context.Context, api orchestrator.Admin) (engine.Verdict, error) {
		return api.Uncordoned(ctx, m.Server)
	}))
}

// PreviewDrains asks now what the drains would refuse, and tells what they lose. Any other trouble is left for the run.
// A node that stays alone is not drained.
func PreviewDrains(ctx context.Context, c *Task, names []string, alone bool) error {
	if c.API == nil || alone {
		return nil
	}
	nodes := c.Cluster.Clients.Named(names)
	for _, m := range inventory.Where(nodes, func(m inventory.Node) bool { return serves(c, m) && !c.IsDown(m) }) {
		if _, err := c.API.Drained(ctx, m.Server, c.Options.Force); failure.Is(err, failure.Refused) {
			return err
		}
	}
	return tellNodeData(ctx, c, nodes)
}
