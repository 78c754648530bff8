package maintenance

import (
	"context"
	"fmt"
	"slices"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/infra"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/orchestrator"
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

// Task builds an operation on a cluster that has been created.
type Task struct {
	Operation *operation.Operation
	// Plan, store and env are the operation's.
	Plan  *plan.Plan
	Store *state.Store
	Env   session.Env
	Steps engine.Chain
	// Cluster has the nodes as they were when the operation began.
	Cluster *existing.Cluster
	DryRun  bool
	Command string
	// Saved is the cluster's record from before the operation.
	Saved state.Cluster
	// requests, if set, tells which removals of nodes the command itself asks for.
	Requests func(rollout.Action, state.Member) bool
	// stillDown, if set, is asked before a node is removed for being down, and can veto that.
	StillDown func(ctx context.Context, node string) error
	// Planning is set while the steps are checked for the plan.
	Planning bool
	// Preflight is nil until login.
	Preflight *preflight.Result
	// LaterFiles holds the files of an upgrade's further versions, which follow the checked one in turn.
	LaterFiles []*clusterfile.Resolved
	// current holds the connections of the stage under way.
	current *connect.Clients
	// Down holds the nodes that were found to be down, by name.
	Down map[string]rollout.NodeFault
	// API is one that answered then, or nil.
	API     orchestrator.Admin
	Options rollout.Options
}

// Begin opens and locks a cluster, lets build add the steps, and plans them.
// What build saves in the state stays in memory until the operation is run.
func Begin(ctx context.Context, env session.Env, name string, target operation.Target, build func(*Task) error) (_ *operation.Operation, err error) {
	cluster, err := existing.Open(env, target.Cluster, target.Nodes...)
	if err != nil {
		return nil, err
	}
	op := &operation.Operation{Plan: plan.Plan{Operation: name, Cluster: cluster.Store.Cluster().Name}, Graph: &engine.Graph{}, Store: cluster.Store, Env: env, SavesMilestones: true}
	c := &Task{Operation: op, Plan: &op.Plan, Store: op.Store, Env: env, Steps: engine.Chain{Graph: op.Graph, Phase: engine.Phase(name)}, Cluster: cluster, DryRun: target.DryRun, Command: target.Command}
	op.Closers = append(op.Closers, operation.CloserFunc(c.disconnect))
	defer func() {
		if err != nil {
			op.Close()
		}
	}()
	if err := c.open(ctx, target); err != nil {
		return nil, err
	}
	c.Saved, op.Rollback = c.Store.Cluster(), func(cause error) *engine.Graph { return rollbackGraph(c, cause) }
	if err := build(c); err != nil {
		return nil, err
	}
	if op.Tails == nil {
		if err := c.Watch(c.Store.Cluster().Nodes()); err != nil {
			return nil, err
		}
	}
	return op, c.plan(ctx)
}

func (c *Task) plan(ctx context.Context) (err error) {
	c.Planning = true
	c.Plan.Steps, err = engine.Plan(ctx, c.Operation.Graph)
	c.Planning = false
	if err == nil && c.Plan.Idle() {
		// Under the lock, a second look would find the same.
		c.Operation.Graph, c.Operation.Hold.Lender = engine.Replay(c.Plan.Steps), c.Cluster.Clients
		return nil
	}
	// The run's stages make connections of their own.
	for _, m := range inventory.Where(c.Cluster.Clients.Nodes, func(m inventory.Node) bool { return !m.ControlPlane }) {
		c.Cluster.Clients.SSH(m.Name).Close()
	}
	return err
}

// open reads the state again under the lock, since another kcl may just have ended.
func (c *Task) open(ctx context.Context, target operation.Target) (err error) {
	if err := c.Operation.LockHome(c.Env.Home, c.Store.Cluster().Cloud, c.DryRun); err != nil {
		return err
	}
	if err := c.Store.Reload(); err != nil {
		return err
	}
	if !c.Store.Cluster().IsCreated() && !target.AllowUnfinishedCreate {
		return failure.New(failure.Refused, "the create of cluster %s has not come to its end", c.Plan.Cluster).
			WithFix("Finish it first: run `kcl create` with its file, which also takes corrected settings, and says what to do about any that it cannot take.")
	}
	if err := c.guard(ctx); err != nil {
		return err
	}
	if err := rollout.RefuseHeldUnits(c.Store.Cluster().Restore); err != nil && !target.AllowDuringRestore {
		return err
	}
	nodes, err := c.Env.Clients(c.Store)
	if err == nil {
		c.Cluster.Close()
		c.Cluster.Clients = nodes
	}
	return err
}

// login logs in to the cloud, and settles what preflight does for the saved file.
func (c *Task) login(ctx context.Context) error {
	file, err := c.Revise(func(*spec.Cluster) {})
	if err != nil {
		return err
	}
	return c.Adopt(ctx, &preflight.Result{File: file, KeepsAddons: c.Plan.Operation == plan.Repair})
}

func (c *Task) Revise(edit func(*spec.Cluster)) (*clusterfile.Resolved, error) {
	record := c.Store.Cluster()
	return clusterfile.Revise(record.Spec, record.Defaults, rollout.SpecDir(record), edit)
}

// Adopt checks a file against the cloud, and makes it the cluster's.
func (c *Task) Adopt(ctx context.Context, wanted *preflight.Result) (err error) {
	record := c.Store.Cluster()
	if wanted.Site, err = c.Cluster.LogIn(ctx); err != nil {
		return err
	}
	resources, err := wanted.Site.ListOwned(ctx, record.Name, resource.Scope{BootVolumes: record.Reached(state.BootVolumeRequested)})
	if err != nil {
		return err
	}
	if wanted.Existing = resources[record.ID]; len(wanted.Existing) == 0 {
		return failure.New(failure.Refused, "cloud %s holds nothing of cluster %s", wanted.Site.Binding, record.Name).
			WithFix("If someone has deleted it, `kcl delete %s` puts its state away.", record.Name)
	}
	c.Preflight = wanted
	c.Plan.AddFact("Cloud", fmt.Sprintf("%s, as %s", wanted.Site.Binding, wanted.Site.Cloud.User.Name))
	if err := wanted.Choose(ctx, c.Env, c.Operation, preflight.Options{OverQuota: true}); err != nil {
		return err
	}
	c.Plan.Warn(preflight.WarningsOf(wanted.File)...)
	c.Plan.Warn(rollout.EndOfLifeReminders(FinalFile(c).Cluster, c.Env.Time())...)
	return infra.WarnOfForeignRules(ctx, c.Plan, c.Store.Cluster(), wanted.Site.Inventory)
}

// Watch lets the live view follow the nodes of a roster.
func (c *Task) Watch(roster *state.Roster) error {
	all, err := inventory.NodesOf(c.Store, roster)
	if err != nil {
		return err
	}
	if c.Operation.Tails, err = tails.OpenOn(c.Cluster, all); err == nil {
		c.Operation.Closers = append(c.Operation.Closers, c.Operation.Tails)
	}
	return err
}

// Builder begins the graph of a stage, on the nodes that the state has now and keep is true of.
// Some control-plane node must be among them. It ends the connections of the stage before.
func (c *Task) Builder(keep func(inventory.Node) bool) (converge.Builder, error) {
	all, err := inventory.Nodes(c.Store)
	if err != nil {
		return converge.Builder{}, err
	}
	chosen := inventory.Where(all, keep)
	if len(chosen) == 0 || !chosen[0].IsActiveControlPlane() {
		return converge.Builder{}, failure.New(failure.Refused, "no control-plane node of cluster %s can be reached", c.Plan.Cluster).WithFix(inventory.RepairOrRestore)
	}
	if c.current != nil {
		c.current.Close()
	}
	if c.current, err = c.Env.ClientsOf(c.Store, all, chosen); err != nil {
		return converge.Builder{}, err
	}
	// Only a plan with no changes comes to every stage, and a run builds its stages anew.
	if c.Planning && len(c.Plan.Changes) == 0 {
		c.current.Borrow(c.Cluster.Clients)
		c.current.Prefetch()
	}
	return converge.NewBuilder(c.Preflight, c.current), nil
}

// IsUsable is true of a node that a stage can count on.
func (c *Task) IsUsable(m inventory.Node) bool {
	return m.Member.Stage != state.Leaving && !c.Down[m.Name].Skipped
}

// Settle adds the stage that brings every node, the add-ons and the endpoint in step with the state, and verifies the cluster.
func (c *Task) Settle() { c.SettleIn(&c.Steps) }

func (c *Task) SettleIn(s *engine.Chain) {
	s.Stage("settle", "The whole cluster", func(context.Context) (*engine.Graph, error) {
		all, err := c.Builder(c.IsUsable)
		if err != nil {
			return nil, err
		}
		return all.AddAll(), nil
	}).Phase = operation.PhaseSettle
}

func (c *Task) disconnect() error {
	if c.current != nil {
		c.current.Close()
	}
	return c.Cluster.Close()
}

// guard keeps other operators from changing the cluster, and brings the state up to date.
func (c *Task) guard(ctx context.Context) error {
	site, err := c.Cluster.LogIn(ctx)
	if err != nil {
		return err
	}
	return c.Operation.LockAndSync(ctx, site, c.DryRun)
}

// StageOn adds a stage whose steps build puts in a graph on some of the nodes.
func (c *Task) StageOn(s *engine.Chain, id, title string, keep func(inventory.Node) bool, build func(converge.Builder)) *engine.Step {
	return s.Stage(id, title, func(context.Context) (*engine.Graph, error) {
		on, err := c.Builder(keep)
		if err != nil {
			return nil, err
		}
		on.NodesOnly = true
		build(on)
		return on.Graph, nil
	})
}

func (c *Task) IsUsableControlPlane(m inventory.Node) bool { return m.ControlPlane && c.IsUsable(m) }

// ControlPlaneAnd chooses the control plane and the named nodes.
func (c *Task) ControlPlaneAnd(names []string) func(inventory.Node) bool {
	return func(m inventory.Node) bool { return c.IsUsableControlPlane(m) || slices.Contains(names, m.Name) }
}

// EditInventory adds a step that edits the roster, unless that is as wanted already.
func (c *Task) EditInventory(g *engine.Graph, id, what string, edit func(*state.Roster)) *engine.Step {
	return g.Add(engine.Step{ID: id, Title: "The list of nodes", Check: c.InventoryEdited(what, edit)})
}

func (c *Task) InventoryEdited(what string, edit func(*state.Roster)) engine.Check {
	return func(context.Context) (engine.Verdict, error) {
		now := c.Store.Cluster().Nodes()
		wanted := now.Clone()
		if edit(wanted); slices.Equal(wanted.Members, now.Members) && wanted.Published == now.Published {
			return engine.Done(""), nil
		}
		return engine.Change("note that "+what, func(context.Context) error { return c.Store.UpdateRoster(edit) }), nil
	}
}

// FinalFile is the cluster's file at the end of the operation. It must have taken its file.
func FinalFile(c *Task) *clusterfile.Resolved {
	if len(c.LaterFiles) > 0 {
		return c.LaterFiles[len(c.LaterFiles)-1]
	}
	return c.Preflight.File
}
