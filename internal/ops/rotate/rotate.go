package rotate

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

const (
	// justRotated is how long after a rotation the same command is taken for its retry.
	justRotated = 15 * time.Minute
	// restartTimeout is for a step that restarts a node's control plane, or its containers.
	restartTimeout = 12 * time.Minute
)

// Options adjusts a rotation.
type Options struct {
	// Again rotates also what has just been rotated.
	Again bool
	// Mode is the kind of the new credential. Empty means the old one's.
	Mode string
	// Remove lets the cloud's authority be taken away, where clouds.yaml names none.
	Remove bool
}

func newRoundID() string { return resource.NewID()[:8] }

// isRetry reports whether a rotation has just ended. One that is killed at its
// very end must not begin anew when it is run again.
func isRetry(c *maintenance.Task, of state.RoundOf, opts Options) bool {
	round := of.In(c.Store)
	return !opts.Again && round.ID == "" && c.Env.Time().Sub(round.Ended).Abs() < justRotated
}

func tellRetry(c *maintenance.Task, of state.RoundOf) {
	c.Plan.Warn(fmt.Sprintf("This was rotated at %s, and stays as it is. To rotate it once more, pass --again.", of.In(c.Store).Ended.Local().Format(time.TimeOnly)))
}

// openRound returns the ID of the rotation that is under way, which it begins if there is none.
func openRound(c *maintenance.Task, of state.RoundOf) (string, error) {
	if id := of.In(c.Store).ID; id != "" {
		c.Plan.AddFact("Rotation", "goes on where an earlier run stopped")
		return id, nil
	}
	id := newRoundID()
	return id, c.Store.Update(func(s *state.Cluster) { of(&s.Rotation).ID = id })
}

// nodeRotation builds the steps of a rotation on the nodes. One that is down holds up no other.
type nodeRotation struct {
	*maintenance.Task
	// up lists the nodes that can be worked on, the control plane first, and absent says why the others cannot.
	up     []inventory.Node
	absent []string
	// beside holds the steps that run side by side, and that the next one waits for.
	beside []*engine.Step
}

// findNodes logs in to every node.
func findNodes(ctx context.Context, c *maintenance.Task) (*nodeRotation, error) {
	if err := c.Cluster.Clients.OpenGateway(ctx); err != nil {
		return nil, err
	}
	errs := parallel.Each(c.Cluster.Clients.Nodes, func(_ int, m inventory.Node) error {
		if !m.IsMember() || c.Store.Node(m.Name).OneTimeKey.Public != "" {
			return fmt.Errorf("%s is being added or removed by an operation that has not ended", m.Name)
		}
		_, err := c.Cluster.Clients.Connect(ctx, m.Name)
		return err
	})
	r := &nodeRotation{Task: c}
	for i, m := range c.Cluster.Clients.Nodes {
		if errs[i] == nil {
			r.up = append(r.up, m)
		} else {
			r.absent = append(r.absent, errs[i].Error())
		}
	}
	if ctx.Err() == nil && len(r.controlPlane()) == 0 {
		return nil, failure.New(failure.Refused, "no control-plane node can be reached").WithEvidence(r.absent).WithFix(inventory.RepairOrRestore)
	}
	return r, ctx.Err()
}

func (r *nodeRotation) controlPlane() []inventory.Node {
	return inventory.Where(r.up, inventory.Node.IsActiveControlPlane)
}

func (r *nodeRotation) workers() []inventory.Node {
	return inventory.Where(r.up, func(m inventory.Node) bool { return !m.ControlPlane })
}

// next adds a step that waits for all before it.
func (r *nodeRotation) next(step engine.Step) *engine.Step {
	added := r.Steps.Then(step).After(r.beside...)
	r.beside = nil
	return added
}

func rotationStep(m inventory.Node, kind, title string, check engine.Check) engine.Step {
	return engine.Step{
		ID: kind + "/" + m.Name, Title: title, Node: m.Name, Check: check,
		Fix: "See `kcl logs " + m.Name + "`, then run the same command again.",
	}
}

// inTurn adds a step for each node, which waits for the one before.
func (r *nodeRotation) inTurn(nodes []inventory.Node, kind, title string, check func(inventory.Node) engine.Check) {
	for _, m := range nodes {
		r.next(rotationStep(m, kind, title, check(m))).Timeout = restartTimeout
	}
}

// atOnce adds a step for each node, and they run side by side.
func (r *nodeRotation) atOnce(nodes []inventory.Node, kind, title string, check func(inventory.Node) engine.Check) {
	before := slices.Clone(r.beside)
	if r.Steps.Last != nil {
		before = append(before, r.Steps.Last)
	}
	for _, m := range nodes {
		step := rotationStep(m, kind, title, check(m))
		step.Phase = r.Steps.Phase
		r.beside = append(r.beside, r.Steps.Graph.Add(step).After(before...))
	}
}

// needEveryNode ends the run here if a node was left out. meanwhile says how that leaves things.
func (r *nodeRotation) needEveryNode(meanwhile string) {
	absent := r.absent
	if len(absent) == 0 {
		return
	}
	for _, why := range absent {
		r.Plan.Warn("A node is left out, so the rotation cannot come to its end: " + why + ".")
	}
	r.next(engine.Step{ID: "every-node", Title: "Every node", Check: func(context.Context) (engine.Verdict, error) {
		// As a change, it shows in a plan and fails only in a run.
		return engine.Change("finish without every node", func(context.Context) error {
			return failure.New(failure.Failed, "%d of %d were left out; %s", len(absent), len(r.Cluster.Clients.Nodes), meanwhile).WithEvidence(absent).
				WithFix("Bring them back with `kcl repair`, then run the same command again, which does only what is left.")
		}), nil
	}})
}

// restartingDocker guards a check whose change restarts Docker on a node.
func (r *nodeRotation) restartingDocker(m inventory.Node, check engine.Check) engine.Check {
	return r.Cluster.Clients.Orchestrator.RestartingRuntime(m, r.controlPlane()[0], check)
}
