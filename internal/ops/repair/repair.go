// Package repair plans `kcl repair`, which brings a cluster back to health with the least harm first.
package repair

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/verify"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/reconcile"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

const (
	// DefaultWait is how long a node has to come back after each remedy.
	DefaultWait = 5 * time.Minute
	// restartWait is the most that it has after a restart of its services, which shows its effect soon or never.
	restartWait = 2 * time.Minute
)

// Options adjusts a repair.
type Options struct {
	rollout.Options
	// MaxDown is the most nodes that may be down for any to be rebooted or replaced. With 0 it is a third, and at least one.
	MaxDown int
	Wait    time.Duration
	// MayReplace, if set, is asked before a node is replaced. Its error stops the run.
	MayReplace func(context.Context, inventory.Node) error
}

// repair builds the steps that restart, reboot and replace nodes. It acts only on the suspects, which its plan names.
type repair struct {
	task       *maintenance.Task
	reconciler reconcile.Reconciler
	diagnosis  *diagnosis
	mayReplace func(context.Context, inventory.Node) error
	// rebootFailed holds, by name, the nodes that stayed down after their reboot. No other server is deleted.
	rebootFailed map[string]bool
}

// Plan plans a repair. It fixes the causes outside the nodes and waits; then it restarts the services of each node that
// is still down; then it reboots that node; and only then replaces it. It drains and removes no healthy node, whatever
// another operation has left to do, and it ends with the network test. With opts.OnlyPool, it repairs only the worker that target names.
func Plan(ctx context.Context, env session.Env, target operation.Target, opts Options) (*operation.Operation, error) {
	target.AllowStopped = opts.OnlyPool == ""
	return maintenance.Begin(ctx, env, plan.Repair, target, opts.Options, func(t *maintenance.Task) error {
		if t.Operation.Stopped {
			t.Plan.Warn("The cluster was stopped with `kcl stop`, so repair does not change it. `kcl start` starts it.")
			return nil
		}
		found, err := t.AdoptStoredFile(ctx, preflight.Request{KeepsAddons: true})
		if err != nil {
			return err
		}
		r := &repair{task: t, diagnosis: &diagnosis{task: t, maxDown: opts.MaxDown}, mayReplace: opts.MayReplace, rebootFailed: map[string]bool{}}
		r.reconciler = reconcile.Reconciler{Task: t, RepairOnly: true, Requested: func(_ rollout.Action, m state.Member) bool { return m.Abandoned }}
		if t.IsUnattended() {
			return r.planOne(ctx, found, cmp.Or(opts.Wait, DefaultWait))
		}
		suspects, err := r.diagnosis.findSuspects(ctx, found, t.Nodes())
		if err != nil {
			return err
		}
		if len(suspects) == 0 {
			err = r.reconciler.Nodes(ctx)
		} else {
			err = r.addSteps(ctx, suspects, cmp.Or(opts.Wait, DefaultWait))
		}
		if err != nil {
			return err
		}
		r.warnOfUnfinishedWork()
		// What was just repaired may need time, and a health condition gives a better reason than a test that times out.
		t.Steps.AwaitHealth("recovery")
		t.Steps.Verify(verify.Options{})
		t.Steps.Step("all-up", "No node is down", r.noneIsDown).Phase, t.Plan.Verifies = kube.PhaseVerify, true
		return nil
	})
}

func (r *repair) addSteps(ctx context.Context, suspects []inventory.Node, wait time.Duration) error {
	t, record := r.task, r.task.Store.Cluster()
	for _, n := range suspects {
		t.Plan.AddChanges(describe(n, t.Health.Down[n.Name], r.diagnosis.networkIsIntact))
	}
	// Nodes that an earlier run has left out of service are handled along with the replacements.
	before := record.Nodes()
	left := rollout.NewPlan(before, r.reconciler.Desired())
	t.Plan.AddChanges(left.Changes(before, r.reconciler.Requested)...)
	drained := slices.Concat(inventory.Names(suspects), left.Drained())
	if err := cmp.Or(reconcile.RefuseMissingFiles(record, left), t.PreviewDrains(ctx, maintenance.ForRemoval, drained, len(before.Members))); err != nil {
		return err
	}
	// etcd can be asked now, unless one of its members is down.
	controlPlane, workers := inventory.Where(suspects, func(n inventory.Node) bool { return n.ControlPlane }), inventory.Where(suspects, maintenance.IsWorker)
	if !t.IsUnattended() {
		if reconcile.FixNetwork(t); len(controlPlane) == 0 {
			reconcile.ReclaimEtcdSpace(t)
		}
	}
	t.Steps.Phase = plan.Repair
	r.try("start", "Start stopped servers", suspects, attempt{remedy: r.start, wait: wait, awaitsUntreated: !r.diagnosis.networkIsIntact})
	r.try("services", "Restart services", suspects, attempt{remedy: r.restartServices, wait: min(wait, restartWait), mayFail: true})
	t.Steps.Step("count", "Not too many nodes are down", r.diagnosis.fewAreDown)
	for _, n := range suspects {
		r.try("reboot/"+n.Name, "Reboot "+n.Name, []inventory.Node{n}, attempt{remedy: r.reboot, wait: wait, isLast: true})
	}
	t.Steps.Phase = "replace"
	t.Steps.Step("quorum", "The control plane has a quorum", r.diagnosis.hasQuorum)
	// The control plane comes first and together, since all its dead members must leave etcd before a new one can join.
	for i, round := range slices.AppendSeq([][]inventory.Node{controlPlane}, slices.Chunk(workers, 1)) {
		t.Steps.Stage(fmt.Sprintf("round-%d", i+1), "Replace nodes that stay down", func(ctx context.Context) (*engine.Graph, error) { return r.replace(ctx, round) })
	}
	if len(controlPlane) > 0 {
		reconcile.ReclaimEtcdSpace(t)
	}
	reconcile.Finish(t)
	return nil
}

// replace builds the replacement of those of the nodes that are beyond repair by now.
func (r *repair) replace(ctx context.Context, nodes []inventory.Node) (*engine.Graph, error) {
	if err := r.diagnosis.refresh(ctx); err != nil {
		return nil, err
	}
	t, record, reconciler := r.task, r.task.Store.Cluster(), r.reconciler
	// No round may try to finish the update of a node that a later round replaces.
	for _, n := range inventory.Where(t.Nodes(), r.isBeyondRepair) {
		fault := t.Health.Down[n.Name]
		fault.Skipped = true
		t.Health.Down[n.Name] = fault
	}
	nodes = inventory.Where(nodes, r.isBeyondRepair)
	if t.IsUnattended() && len(nodes) == 0 {
		return &engine.Graph{}, nil
	}
	if err := r.mayReplaceAll(ctx, nodes); err != nil {
		return nil, err
	}
	picked := inventory.Names(nodes)
	p, err := reconciler.PlanWithinQuota(t.Project.Quotas(ctx, record.HasVolumes()), picked)
	if err != nil {
		return nil, err
	}
	if err := reconcile.RefuseMissingFiles(record, p); err != nil {
		return nil, err
	}
	// A picked node may come back while it is drained.
	reconciler.BeforeRemoval = func(ctx context.Context, name string) error {
		if !slices.Contains(picked, name) {
			return nil
		}
		return cmp.Or(r.diagnosis.refuseIfBack(ctx, name), r.mayReplaceAll(ctx, nodes))
	}
	s := t.NewSteps()
	s.EndAbandonedDrains(p.Drained()...)
	if p.WantsSnapshot(record.Nodes()) {
		s.SafetySnapshot()
	}
	s.Step("keep", "Node inventory", func(context.Context) (engine.Verdict, error) { return engine.Done(""), reconciler.SaveRollout(p) })
	reconciler.AddActions(s, p)
	return s.Graph, nil
}

func (r *repair) mayReplaceAll(ctx context.Context, nodes []inventory.Node) (err error) {
	for _, n := range nodes {
		if err == nil && r.mayReplace != nil {
			err = r.mayReplace(ctx, n)
		}
	}
	return err
}

// isBeyondRepair reports whether a node is down, and its server is gone or a reboot did not help.
func (r *repair) isBeyondRepair(n inventory.Node) bool {
	health := &r.task.Health
	return health.IsDown(n) && (health.Down[n.Name].ServerStatus == "" || r.rebootFailed[n.Name])
}

// noneIsDown fails a repair that has had to leave a node down. The network test covers only the others.
func (r *repair) noneIsDown(context.Context) (engine.Verdict, error) {
	t := r.task
	if down := inventory.Where(inventory.Nodes(t.Store), t.Health.IsDown); len(down) > 0 && !t.Planning {
		return engine.Verdict{}, failure.New(failure.Failed, "%s is still down, because %s", down[0].Name, t.Health.Down[down[0].Name].Reason).
			WithFix("See `kcl doctor`. Then run `kcl repair` again, or `kcl replace %s`.", down[0].Name)
	}
	return engine.Done(""), nil
}

// warnOfUnfinishedWork names the work of another command that this repair does not finish.
func (r *repair) warnOfUnfinishedWork() {
	after := r.task.Store.Cluster()
	after.Inventory = rollout.NewPlan(after.Nodes(), r.reconciler.Desired()).Inventory
	if work := rollout.UnfinishedWork(after); work != "" {
		r.task.Plan.Warn(fmt.Sprintf("Repair does not fix this: %s. %s", work, rollout.UnfinishedAdvice(after)))
	}
}
