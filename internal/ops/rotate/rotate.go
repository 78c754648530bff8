// Package rotate plans the subcommands of `kcl rotate`, which replace a cluster's CAs, certificates, SSH keys, cloud credential,
// cloud CA and encryption key. The state records each rotation as a round, so the same command resumes it.
package rotate

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

const (
	// retryWindow is how long after a rotation the same command counts as its retry.
	retryWindow = 15 * time.Minute
	// restartTimeout is for a step that restarts a node's control plane, or its containers.
	restartTimeout = 12 * time.Minute

	resumed = "resumes where an earlier run stopped"
)

// Options adjusts a rotation.
type Options struct {
	// Again rotates also what has just been rotated.
	Again bool
	// Mode is the kind of the new credential. Empty means the old one's.
	Mode string
	// NoAccessRules creates an application credential without access rules.
	NoAccessRules bool
	// Remove allows the removal of the cloud's CA certificate, if clouds.yaml names none.
	Remove bool
	// MaxUnavailable is how many workers' kubelets a rotation of the CAs restarts at once.
	MaxUnavailable int
}

// begin is maintenance.Begin for a rotation that a restore may need in order to finish.
func begin(ctx context.Context, env session.Env, name string, target operation.Target, build func(*maintenance.Task) error) (*operation.Operation, error) {
	target.AllowDuringRestore = true
	return maintenance.Begin(ctx, env, name, target, rollout.Options{}, build)
}

func newRoundID() string { return resource.NewID()[:8] }

// isRetry reports whether a rotation has just ended, and if so tells the user that there is nothing to do. One that is killed at its
// very end must not start over when it is run again. Any of the conditions that is false makes it no retry.
func isRetry(t *maintenance.Task, of state.RoundOf, opts Options, conditions ...func() bool) bool {
	round := of.In(t.Store)
	if opts.Again || round.ID != "" || t.Operation.Env.Time().Sub(round.Finished).Abs() >= retryWindow || slices.ContainsFunc(conditions, func(holds func() bool) bool { return !holds() }) {
		return false
	}
	t.Plan.Warn(fmt.Sprintf("This was rotated at %s, and is left unchanged. To rotate it once more, pass --again.", round.Finished.Local().Format(time.TimeOnly)))
	return true
}

// openRound returns the ID of the rotation that is in progress, and begins one if there is none.
func openRound(t *maintenance.Task, of state.RoundOf) (string, error) {
	if id := of.In(t.Store).ID; id != "" {
		t.Plan.AddFact("Rotation", resumed)
		return id, nil
	}
	id := newRoundID()
	return id, t.Store.Update(func(s *state.Cluster) { of(&s.Rotation).ID = id })
}

// nodeRotation builds the steps of a rotation on the nodes. A node that is down blocks no other.
type nodeRotation struct {
	*maintenance.Task
	clients *connect.Clients
	// up lists the nodes that can be worked on, and controlPlane those of them that are in the active control plane.
	up, controlPlane []inventory.Node
	// absent says why the others cannot be worked on.
	absent []string
}

// connectNodes logs in to every node.
func connectNodes(ctx context.Context, t *maintenance.Task) (*nodeRotation, error) {
	r := &nodeRotation{Task: t, clients: t.Cluster.Clients}
	if err := r.clients.OpenGateway(ctx); err != nil {
		return nil, err
	}
	errs := parallel.Each(t.Nodes(), func(_ int, n inventory.Node) error {
		if !n.IsMember() || n.Record().OneTimeKey.Public != "" {
			return fmt.Errorf("%s is being added or removed by an operation that has not finished", n.Name)
		}
		_, err := r.clients.Connect(ctx, n.Name)
		return err
	})
	for i, n := range t.Nodes() {
		if errs[i] == nil {
			r.up = append(r.up, n)
		} else {
			r.absent = append(r.absent, errs[i].Error())
		}
	}
	if r.controlPlane = inventory.Where(r.up, inventory.Node.IsActiveControlPlane); ctx.Err() == nil && len(r.controlPlane) == 0 {
		return nil, failure.New(failure.Refused, "no control-plane node can be reached").WithEvidence(r.absent).WithFix(inventory.RepairOrRestore)
	}
	return r, ctx.Err()
}

// prepareForRestarts makes sure that no node is out of service while the rotation restarts others. If no API answers, or
// a restore is unfinished, the rotation goes ahead all the same, since it may be what the cluster needs in order to work again.
func prepareForRestarts(ctx context.Context, t *maintenance.Task) error {
	if _, err := t.Examine(ctx, maintenance.SkipUnreachable); err != nil || t.Health.API == nil || rollout.IsRestoring(t.Store.Cluster().Restore) {
		return ctx.Err()
	}
	// A node that is down may need the rotation before its update can finish.
	isOut := func(n inventory.Node) bool {
		return n.Member.Stage == state.Leaving || n.Member.Stage == state.Updating && !t.Health.IsDown(n)
	}
	if slices.ContainsFunc(t.Nodes(), isOut) {
		return rollout.RefuseUnfinished(t.Store.Cluster())
	}
	t.Steps.EndAbandonedDrains()
	return nil
}

func nodeSteps(nodes []inventory.Node, kind, title string, check func(inventory.Node) engine.Check) (steps []engine.Step) {
	for _, n := range nodes {
		steps = append(steps, engine.Step{ID: kind + "/" + n.Name, Title: title, Node: n.Name, Check: check(n), Fix: "See `kcl logs " + n.Name + "`, then run the same command again."})
	}
	return steps
}

// oneByOne adds a step for each node, which waits for the one before.
func (r *nodeRotation) oneByOne(nodes []inventory.Node, kind, title string, check func(inventory.Node) engine.Check) {
	for _, step := range nodeSteps(nodes, kind, title, check) {
		r.Steps.Then(step).Timeout = restartTimeout
	}
}

// inParallel adds a step for each node, and they run side by side.
func (r *nodeRotation) inParallel(nodes []inventory.Node, kind, title string, check func(inventory.Node) engine.Check) {
	r.Steps.Beside(nodeSteps(nodes, kind, title, check)...)
}

// requireEveryNode fails the run at this point if a node was left out, with the consequence for such nodes.
// Only its first call adds a step, since the run does not get past that one.
func (r *nodeRotation) requireEveryNode(consequence string) {
	absent := r.absent
	if r.absent = nil; len(absent) == 0 {
		return
	}
	for _, why := range absent {
		r.Plan.Warn("A node is left out, so the rotation cannot finish: " + why + ".")
	}
	// As a change, it shows in a plan and fails only in a run.
	r.Steps.Step("every-node", "Every node", engine.Do("finish without every node", func(context.Context) error {
		return failure.New(failure.Failed, "%d of %d were left out; %s", len(absent), len(r.clients.Nodes), consequence).WithEvidence(absent).
			WithFix("Repair those nodes with `kcl repair`, then run the same command again, which does only what is left.")
	}))
}

// restartingRuntime guards a check whose change restarts the container runtime on a node.
func (r *nodeRotation) restartingRuntime(n inventory.Node, check engine.Check) engine.Check {
	return r.clients.Orchestrator.RestartingRuntime(n, r.controlPlane[0], check)
}

// alters adds a line to the plan.
func (r *nodeRotation) alters(subject, text string) {
	r.Plan.AddChanges(plan.Change{Sign: plan.Alters, Subject: subject, Text: text})
}
