package lifecycle

import (
	"context"
	"fmt"
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// Target says which cluster an operation is for, as Open takes it.
type Target struct {
	Cluster string
	DryRun  bool
	// Nodes are those that the command names, which may tell the cluster.
	Nodes []string
	// Command is the command line, by which an operation that does not finish is named later.
	Command string
	// unfinished lets the operation work on a cluster whose create has not come to its end.
	unfinished bool
}

// The signs of a Change.
const (
	Adds    = "+"
	Removes = "-"
	Alters  = "~"
)

// Change is one line of a plan's diff.
type Change struct {
	Sign    string `json:"sign"`
	Subject string `json:"subject"`
	Text    string `json:"text"`
	// Details are further lines, such as the diff of a file, or the data that a node holds.
	Details []string `json:"details,omitempty"`
	// Destructive changes lose data or remove a protection.
	Destructive bool `json:"destructive,omitempty"`
	// Requested is set on a destructive change that the command itself asks for, as `kcl replace` asks for a node's removal.
	Requested bool `json:"requested,omitempty"`
	// LastResort is set on a change that is made only if the less harmful ones do not help.
	LastResort bool `json:"lastResort,omitempty"`
}

// Alters reports whether the plan is for a running cluster, and so reads as a diff.
func (p Plan) Alters() bool {
	return !slices.Contains([]string{opCreate, opDelete, opUnprotect}, p.Operation)
}

// change builds an operation on a cluster that has been created.
type change struct {
	*Operation
	sequence
	// cluster has the nodes as they were when the operation began.
	cluster *Cluster
	dryRun  bool
	command string
	// saved is the cluster's record from before the operation.
	saved state.Cluster
	// requests, if set, tells which removals of nodes the command itself asks for.
	requests func(move, state.Member) bool
	// stillDown, if set, is asked before a node is removed for being down, and can veto that.
	stillDown func(ctx context.Context, node string) error
	// planning is set while the steps are checked for the plan.
	planning bool
	// checked is nil until login.
	checked *checked
	// later holds the files of an upgrade's further versions, which follow the checked one in turn.
	later []*clusterfile.Resolved
	// current holds the connections of the stage under way.
	current *fleet
	// ailing holds the nodes that were found to be down, by name.
	ailing map[string]ailment
	// api is one that answered then, or nil.
	api  admin
	pace Pace
}

// beginChange opens and locks a cluster, lets build add the steps, and plans them.
// What build saves in the state stays in memory until the operation is run.
func beginChange(ctx context.Context, env Env, operation string, target Target, build func(*change) error) (_ *Operation, err error) {
	cluster, err := Open(env, target.Cluster, target.Nodes...)
	if err != nil {
		return nil, err
	}
	op := &Operation{Plan: Plan{Operation: operation, Cluster: cluster.store.Cluster().Name}, graph: &engine.Graph{}, store: cluster.store, env: env, builds: true}
	c := &change{Operation: op, sequence: sequence{steps: op.graph, phase: engine.Phase(operation)}, cluster: cluster, dryRun: target.DryRun, command: target.Command}
	op.closers = append(op.closers, closerFunc(c.hangUp))
	defer func() {
		if err != nil {
			op.Close()
		}
	}()
	if err := c.open(ctx, target.unfinished); err != nil {
		return nil, err
	}
	c.saved, op.rollback = c.store.Cluster(), c.rollBack
	if err := build(c); err != nil {
		return nil, err
	}
	if op.Tails == nil {
		if err := c.watch(c.store.Cluster().Nodes()); err != nil {
			return nil, err
		}
	}
	return op, c.plan(ctx)
}

func (c *change) plan(ctx context.Context) (err error) {
	c.planning = true
	c.Plan.Steps, err = engine.Plan(ctx, c.graph)
	c.planning = false
	if err == nil && c.Plan.Idle() {
		// Under the lock, a second look would find the same.
		c.graph, c.custody.lender = engine.Replay(c.Plan.Steps), c.cluster.fleet
		return nil
	}
	// The run's stages make connections of their own.
	for _, m := range only(c.cluster.machines, func(m machine) bool { return !m.ControlPlane }) {
		c.cluster.ssh[m.Name].Close()
	}
	return err
}

// open reads the state again under the lock, since another kcl may just have ended.
func (c *change) open(ctx context.Context, unfinished bool) (err error) {
	if err := c.lock(c.env.Home, c.store.Cluster().Cloud, c.dryRun); err != nil {
		return err
	}
	if err := c.store.Reload(); err != nil {
		return err
	}
	if c.store.Cluster().Verified == "" && !unfinished {
		return failure.New(failure.Refused, "the create of cluster %s has not come to its end", c.Plan.Cluster).
			WithFix("Finish it first: run `kcl create` with its file, which also takes corrected settings, and says what to do about any that it cannot take.")
	}
	if err := c.guard(ctx); err != nil {
		return err
	}
	if err := c.restoreIsOver(); err != nil {
		return err
	}
	if err := enrol(c.store); err != nil {
		return err
	}
	nodes, err := newFleet(c.store, c.env)
	if err == nil {
		c.cluster.Close()
		c.cluster.fleet = nodes
	}
	return err
}

// enrol gives a cluster its roster, after which its file and its nodes can differ.
func enrol(store *state.Store) error {
	all, err := machines(store)
	if err != nil || store.Cluster().Roster != nil || store.Cluster().Verified == "" {
		return err
	}
	peers := etcd.Peers(all[0].etcdMembers())
	return store.UpdateRoster(func(r *state.Roster) {
		r.FirstMarks = map[string]spec.Custom{}
		for _, m := range all {
			if len(m.Labels)+len(m.Taints) > 0 {
				r.FirstMarks[m.Pool] = spec.Custom{Labels: m.Labels, Taints: m.Taints}
			}
		}
		for _, founder := range all[0].controlPlane {
			r.Find(founder.Name).EtcdPeers = peers
		}
	})
}

// login logs in to the cloud, and settles what preflight does for the saved file.
func (c *change) login(ctx context.Context) error {
	file, err := c.revise(func(*spec.Cluster) {})
	if err != nil {
		return err
	}
	return c.adopt(ctx, &checked{file: file, keepsAddons: c.Plan.Operation == opRepair})
}

func (c *change) revise(edit func(*spec.Cluster)) (*clusterfile.Resolved, error) {
	record := c.store.Cluster()
	return clusterfile.Revise(record.Spec, record.Defaults, folderOfRecord(record), edit)
}

// adopt checks a file against the cloud, and makes it the cluster's.
func (c *change) adopt(ctx context.Context, wanted *checked) (err error) {
	record := c.store.Cluster()
	if wanted.site, err = c.cluster.cloud(ctx); err != nil {
		return err
	}
	resources, err := wanted.site.ListOwned(ctx, record.Name, resource.Scope{BootVolumes: hasVolumes(record)})
	if err != nil {
		return err
	}
	if wanted.made = resources[record.ID]; len(wanted.made) == 0 {
		return failure.New(failure.Refused, "cloud %s holds nothing of cluster %s", wanted.site.binding, record.Name).
			WithFix("If someone has deleted it, `kcl delete %s` puts its state away.", record.Name)
	}
	c.checked = wanted
	c.fact("Cloud", fmt.Sprintf("%s, as %s", wanted.site.binding, wanted.site.session.User.Name))
	if err := wanted.choose(ctx, c.env, c.Operation, CreateOptions{overQuota: true}); err != nil {
		return err
	}
	c.warn(warningsOf(wanted.file)...)
	c.warn(endOfLifeReminders(c.finalFile().Cluster, c.env.now())...)
	return c.warnOfForeignRules(ctx, wanted.site.Inventory)
}

func (c *change) tell(changes ...Change) { c.Plan.Changes = append(c.Plan.Changes, changes...) }

// watch lets the live view follow the nodes of a roster.
func (c *change) watch(roster *state.Roster) error {
	all, err := machinesOn(c.store, roster)
	if err != nil {
		return err
	}
	if c.Tails, err = c.cluster.tailsOf(all); err == nil {
		c.closers = append(c.closers, c.Tails)
	}
	return err
}

// creation begins the graph of a stage, on the nodes that the state has now and keep is true of.
// Some control-plane node must be among them. It ends the connections of the stage before.
func (c *change) creation(keep func(machine) bool) (creation, error) {
	all, err := machines(c.store)
	if err != nil {
		return creation{}, err
	}
	chosen := only(all, keep)
	if len(chosen) == 0 || !chosen[0].steers() {
		return creation{}, failure.New(failure.Refused, "no control-plane node of cluster %s can be reached", c.Plan.Cluster).WithFix(repairOrRestore)
	}
	if c.current != nil {
		c.current.Close()
	}
	if c.current, err = fleetOf(all, chosen, c.env); err != nil {
		return creation{}, err
	}
	// Only a plan with no changes comes to every stage, and a run builds its stages anew.
	if c.planning && len(c.Plan.Changes) == 0 {
		c.current.borrow(c.cluster.fleet)
		c.current.foresee()
	}
	return newCreation(c.checked, c.current), nil
}

// fit is true of a node that a stage can count on.
func (c *change) fit(m machine) bool {
	return m.member.Stage != state.Leaving && !c.ailing[m.Name].avoided
}

// settle adds the stage that brings every node, the add-ons and the endpoint in step with the state, and verifies the cluster.
func (c *change) settle() { c.settleIn(&c.sequence) }

func (c *change) settleIn(s *sequence) {
	s.stage("settle", "The whole cluster", func(context.Context) (*engine.Graph, error) {
		all, err := c.creation(c.fit)
		if err != nil {
			return nil, err
		}
		return all.whole(), nil
	}).Phase = phaseSettle
}

func (c *change) hangUp() error {
	if c.current != nil {
		c.current.Close()
	}
	return c.cluster.Close()
}

type closerFunc func() error

func (f closerFunc) Close() error { return f() }
