package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

const (
	// justRotated is how long after a rotation the same command is taken for its retry.
	justRotated = 15 * time.Minute
	// restartTimeout is for a step that restarts a node's control plane, or its containers.
	restartTimeout = 12 * time.Minute
)

// RotateOptions adjusts a rotation.
type RotateOptions struct {
	// Again rotates also what has just been rotated.
	Again bool
	// Mode is the kind of the new credential. Empty means the old one's.
	Mode string
	// Remove lets the cloud's authority be taken away, where clouds.yaml names none.
	Remove bool
}

// roundOf picks one kind of rotation out of the state.
type roundOf func(*state.Rotation) *state.Round

func credentialRound(r *state.Rotation) *state.Round { return &r.Credential }
func certsRound(r *state.Rotation) *state.Round      { return &r.Certs }
func cloudCARound(r *state.Rotation) *state.Round    { return &r.CloudCA }
func sshRound(r *state.Rotation) *state.Round        { return &r.SSH }

func (of roundOf) in(store *state.Store) state.Round { return *of(new(store.Cluster().Rotation)) }

func newRoundID() string { return resource.NewID()[:8] }

// isRetry reports whether a rotation has just ended. One that is killed at its
// very end must not begin anew when it is run again.
func (c *change) isRetry(of roundOf, opts RotateOptions) bool {
	round := of.in(c.store)
	return !opts.Again && round.ID == "" && c.env.now().Sub(round.Ended).Abs() < justRotated
}

func (c *change) tellRetry(of roundOf) {
	c.warn(fmt.Sprintf("This was rotated at %s, and stays as it is. To rotate it once more, pass --again.", of.in(c.store).Ended.Local().Format(time.TimeOnly)))
}

// openRound returns the ID of the rotation that is under way, which it begins if there is none.
func (c *change) openRound(of roundOf) (string, error) {
	if id := of.in(c.store).ID; id != "" {
		c.fact("Rotation", "goes on where an earlier run stopped")
		return id, nil
	}
	id := newRoundID()
	return id, c.store.Update(func(s *state.Cluster) { of(&s.Rotation).ID = id })
}

// roundIsClosed is the last check of a rotation.
func (c *change) roundIsClosed(of roundOf) engine.Check {
	return func(context.Context) (engine.Verdict, error) {
		if of.in(c.store).ID == "" {
			return engine.Done(""), nil
		}
		return engine.Change("record the rotation's end", func(context.Context) error {
			return c.store.Update(func(s *state.Cluster) {
				if *of(&s.Rotation) = (state.Round{Ended: c.env.now().UTC().Truncate(time.Second)}); s.Rotation.SSH.ID == "" {
					s.Rotation.OldSSHKey = ""
				}
			})
		}), nil
	}
}

// nodeRotation builds the steps of a rotation on the nodes. One that is down holds up no other.
type nodeRotation struct {
	*change
	// up lists the nodes that can be worked on, the control plane first, and absent says why the others cannot.
	up     []machine
	absent []string
	// beside holds the steps that run side by side, and that the next one waits for.
	beside []*engine.Step
}

// findNodes logs in to every node.
func (c *change) findNodes(ctx context.Context) (*nodeRotation, error) {
	if err := c.cluster.openGateway(ctx); err != nil {
		return nil, err
	}
	errs := askEach(c.cluster.machines, func(_ int, m machine) error {
		if !m.isIn() || c.store.Node(m.Name).OneTimeKey.Public != "" {
			return fmt.Errorf("%s is being added or removed by an operation that has not ended", m.Name)
		}
		return c.cluster.Connect(ctx, m.Name)
	})
	r := &nodeRotation{change: c}
	for i, m := range c.cluster.machines {
		if errs[i] == nil {
			r.up = append(r.up, m)
		} else {
			r.absent = append(r.absent, errs[i].Error())
		}
	}
	if ctx.Err() == nil && len(r.controlPlane()) == 0 {
		return nil, failure.New(failure.Refused, "no control-plane node can be reached").WithEvidence(r.absent).WithFix(repairOrRestore)
	}
	return r, ctx.Err()
}

func (r *nodeRotation) controlPlane() []machine { return only(r.up, machine.steers) }

func (r *nodeRotation) workers() []machine {
	return only(r.up, func(m machine) bool { return !m.ControlPlane })
}

// next adds a step that waits for all before it.
func (r *nodeRotation) next(step engine.Step) *engine.Step {
	added := r.then(step).After(r.beside...)
	r.beside = nil
	return added
}

func rotationStep(m machine, kind, title string, check engine.Check) engine.Step {
	return engine.Step{
		ID: kind + "/" + m.Name, Title: title, Node: m.Name, Check: check,
		Fix: "See `kcl logs " + m.Name + "`, then run the same command again.",
	}
}

// inTurn adds a step for each node, which waits for the one before.
func (r *nodeRotation) inTurn(nodes []machine, kind, title string, check func(machine) engine.Check) {
	for _, m := range nodes {
		r.next(rotationStep(m, kind, title, check(m))).Timeout = restartTimeout
	}
}

// atOnce adds a step for each node, and they run side by side.
func (r *nodeRotation) atOnce(nodes []machine, kind, title string, check func(machine) engine.Check) {
	before := slices.Clone(r.beside)
	if r.last != nil {
		before = append(before, r.last)
	}
	for _, m := range nodes {
		step := rotationStep(m, kind, title, check(m))
		step.Phase = r.phase
		r.beside = append(r.beside, r.steps.Add(step).After(before...))
	}
}

// needEveryNode ends the run here if a node was left out. meanwhile says how that leaves things.
func (r *nodeRotation) needEveryNode(meanwhile string) {
	absent := r.absent
	if len(absent) == 0 {
		return
	}
	for _, why := range absent {
		r.warn("A node is left out, so the rotation cannot come to its end: " + why + ".")
	}
	r.next(engine.Step{ID: "every-node", Title: "Every node", Check: func(context.Context) (engine.Verdict, error) {
		// As a change, it shows in a plan and fails only in a run.
		return engine.Change("finish without every node", func(context.Context) error {
			return failure.New(failure.Failed, "%d of %d were left out; %s", len(absent), len(r.cluster.machines), meanwhile).WithEvidence(absent).
				WithFix("Bring them back with `kcl repair`, then run the same command again, which does only what is left.")
		}), nil
	}})
}

// restartingDocker guards a check whose change restarts Docker on a node.
func (r *nodeRotation) restartingDocker(m machine, check engine.Check) engine.Check {
	return r.cluster.restartingDocker(m, r.controlPlane()[0], check)
}

// listNodes names a few nodes, and counts many.
func listNodes(nodes []machine) string {
	if len(nodes) > 5 {
		return fmt.Sprintf("%d nodes", len(nodes))
	}
	return strings.Join(namesOf(nodes), ", ")
}
