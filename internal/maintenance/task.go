// Package maintenance holds what the operations on a running cluster share. A Task opens and locks the cluster, Health says
// which nodes are down, and Steps builds the procedure from stages such as a drain, an update in place or a snapshot.
package maintenance

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/infra"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/tails"
)

// Task is an operation on a running cluster while it is planned and run.
type Task struct {
	Target    operation.Target
	Options   rollout.Options
	Operation *operation.Operation
	Project   *session.Project
	// Plan and Store belong to Operation, and Steps builds its graph.
	Plan  *plan.Plan
	Store *state.Store
	Steps *Steps
	// Cluster has the nodes, and Saved the record, as they were when the operation began.
	Cluster *existing.Cluster
	Saved   state.Cluster
	// Preflight is nil until a cluster file has been adopted.
	Preflight *preflight.Result
	Health    Health
	// Planning is set while the steps are checked for the plan.
	Planning bool
	// stageClients holds the connections of the current stage.
	stageClients *connect.Clients
}

// Begin opens and locks a cluster, lets build add the steps, and plans them.
// name is the command, such as "upgrade". What build saves in the state stays in memory until the operation is run.
func Begin(ctx context.Context, env session.Env, name string, target operation.Target, opts rollout.Options, build func(*Task) error) (_ *operation.Operation, err error) {
	cluster, err := existing.Open(env, target.Cluster, target.Nodes...)
	if err != nil {
		return nil, err
	}
	op := operation.New(env, name, cluster.Store.Cluster().Name, target.DryRun)
	t := &Task{Target: target, Options: opts, Operation: op, Plan: &op.Plan, Store: cluster.Store, Cluster: cluster}
	t.Steps = t.NewSteps()
	t.Steps.Phase, op.Graph, op.Store = engine.Phase(name), t.Steps.Graph, t.Store
	op.AllowStopped = target.AllowStopped
	op.OnClose(t.disconnect)
	defer func() {
		if err != nil {
			op.Close()
		}
	}()
	if err := t.lock(ctx); err != nil {
		return nil, err
	}
	op.OnClose(t.remarkOnLeftovers)
	t.Saved, op.Rollback = t.Store.Cluster(), func(cause error) *engine.Graph { return rollbackGraph(t, cause) }
	if err := build(t); err != nil {
		return nil, err
	}
	t.describeLostVolumes()
	if op.Tails == nil {
		t.Watch(t.Store.Cluster().Nodes())
	}
	return op, t.plan(ctx)
}

// lock takes the local lock and the cluster lock. It reads the state again under each, since another run may just have ended.
func (t *Task) lock(ctx context.Context) (err error) {
	if err := t.Operation.LockLocal(t.Store.Cluster().Cloud); err != nil {
		return err
	}
	if err := t.Store.Reload(); err != nil {
		return err
	}
	if !t.Store.Cluster().IsCreated() && !t.Target.AllowUnfinishedCreate {
		return failure.New(failure.Refused, "the creation of cluster %s has not finished", t.Plan.Cluster).WithCode(failure.CodeUnfinished).
			WithFix("Finish it first: run `kcl create` with its file, which also accepts corrected settings, and says what to do about any that it cannot accept.")
	}
	if t.Project, err = t.Cluster.LogIn(ctx); err != nil {
		return err
	}
	if err := t.Operation.LockAndPullState(ctx, t.Project); err != nil {
		return err
	}
	if err := rollout.RefuseHeldUnits(t.Store.Cluster().Restore); err != nil && !t.Target.AllowDuringRestore {
		return err
	}
	if t.Cluster.Reconnect(); t.Target.Admit != nil {
		return t.Target.Admit(t.Store)
	}
	return nil
}

func (t *Task) plan(ctx context.Context) (err error) {
	t.Planning = true
	t.Plan.Steps, err = engine.Plan(ctx, t.Operation.Graph)
	t.Planning = false
	if err == nil && t.Plan.Idle() {
		// The cluster is locked, so checking the steps again would give the same answers.
		t.Operation.Replay(t.Cluster.Clients)
		return nil
	}
	// The stages of the run open their own connections.
	for _, n := range inventory.Where(t.Nodes(), IsWorker) {
		t.Cluster.Clients.SSH(n.Name).Close()
	}
	return err
}

// remarkOnLeftovers tells the user what the removal of a node had to leave to the cloud.
func (t *Task) remarkOnLeftovers() error {
	for _, note := range slices.Sorted(maps.Values(t.Project.Leftovers.Notes())) {
		t.Operation.Remarkf("%s", note)
	}
	return nil
}

func (t *Task) disconnect() error {
	if t.stageClients != nil {
		t.stageClients.Close()
	}
	return t.Cluster.Close()
}

// Nodes returns the nodes as they were when the operation began, with the control plane first.
func (t *Task) Nodes() []inventory.Node { return t.Cluster.Clients.Nodes }

// IsUnattended reports whether the cluster's agent runs the operation, and no person.
func (t *Task) IsUnattended() bool { return t.Options.OnlyPool != "" }

// Revise returns the stored cluster file with an edit.
func (t *Task) Revise(edit func(*spec.Cluster)) (*clusterfile.Resolved, error) {
	record := t.Store.Cluster()
	return clusterfile.Revise(record.Spec, record.Defaults, rollout.SpecDir(record), edit)
}

// Adopt checks a cluster file against the cloud, and puts it in the state. An upgrade passes the files that will follow it.
func (t *Task) Adopt(ctx context.Context, wanted preflight.Request, later ...*clusterfile.Resolved) error {
	record, env, project := t.Store.Cluster(), t.Operation.Env, t.Project
	resources, err := project.ListOwned(ctx, record.Name, resource.Scope{BootVolumes: record.HasVolumes()})
	if err != nil {
		return err
	}
	if len(resources[record.ID]) == 0 {
		return failure.New(failure.Refused, "cloud %s has no resources of cluster %s", project.Binding, record.Name).
			WithFix("If someone has deleted it, `kcl delete %s` archives its state.", record.Name)
	}
	t.Plan.AddFact("Cloud", fmt.Sprintf("%s, as %s", project.Binding, project.Cloud.User.Name))
	if t.IsUnattended() {
		t.Preflight, err = preflight.ForAgent(ctx, t.Store, project, resources[record.ID], wanted.File)
		return err
	}
	if t.Preflight, err = preflight.ForChange(ctx, t.Operation, project, resources[record.ID], wanted); err != nil {
		return err
	}
	t.Plan.Warn(preflight.WarningsOf(wanted.File)...)
	files := append([]*clusterfile.Resolved{wanted.File}, later...)
	t.Plan.Warn(rollout.EndOfLifeReminders(files[len(later)].Cluster, env.Time())...)
	return infra.WarnOfForeignRules(ctx, t.Plan, t.Store.Cluster(), project.Inventory)
}

// Examine finds the nodes that are down, and records them in Health.
func (t *Task) Examine(ctx context.Context, skip SkipPolicy) (*observe.NodeHealth, error) {
	found, err := observe.Nodes(ctx, t.Project, t.Cluster.Clients)
	if err == nil {
		t.Health.Update(found, skip)
	}
	return found, err
}

// AdoptStoredFile begins an operation that does not change the cluster file. It runs the preflight checks with the options
// that wanted holds, and examines the nodes.
func (t *Task) AdoptStoredFile(ctx context.Context, wanted preflight.Request) (_ *observe.NodeHealth, err error) {
	if wanted.File, err = t.Revise(func(*spec.Cluster) {}); err != nil {
		return nil, err
	}
	if err := t.Adopt(ctx, wanted); err != nil {
		return nil, err
	}
	return t.Examine(ctx, SkipDown)
}

// Watch lets the live view follow the logs of the nodes in an inventory.
func (t *Task) Watch(nodeList *state.Inventory) {
	t.Operation.Tails = tails.Open(t.Cluster, inventory.NodesOf(t.Store, nodeList))
	t.Operation.OnClose(t.Operation.Tails.Close)
}

// Builder begins the graph of a stage, on those nodes of the current state that keep selects.
// A control-plane node must be among them. It closes the connections of the previous stage.
func (t *Task) Builder(keep func(inventory.Node) bool) (converge.Builder, error) {
	all := inventory.Nodes(t.Store)
	chosen := inventory.Where(all, keep)
	if len(chosen) == 0 || !chosen[0].IsActiveControlPlane() {
		return converge.Builder{}, failure.New(failure.Refused, "no control-plane node of cluster %s can be reached", t.Plan.Cluster).WithFix(inventory.RepairOrRestore)
	}
	if t.stageClients != nil {
		t.stageClients.Close()
	}
	t.stageClients = t.Operation.Env.ClientsOf(t.Store, all, chosen)
	// Only a plan with no changes reaches every stage, and a run builds its stages again.
	if t.Planning && len(t.Plan.Changes) == 0 {
		t.stageClients.Borrow(t.Cluster.Clients)
		t.stageClients.Prefetch()
	}
	if t.Preflight == nil {
		// An operation that adopts no file, such as verify, has no step that calls the cloud.
		return converge.Builder{Hosts: converge.NewHosts(t.stageClients)}, nil
	}
	b := converge.NewBuilder(t.Preflight, t.stageClients)
	b.Infra.SavesLockID, b.Infra.OnlyNodes = true, t.IsUnattended()
	return b, nil
}
