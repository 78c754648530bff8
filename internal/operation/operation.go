// Package operation is what every command that changes something has in common: it takes the locks, plans a graph of
// steps, and runs the graph with a run log while it keeps the control plane's copy of the state current.
package operation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/secrets"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/tails"
)

// Target is what the command line says about an operation on an existing cluster.
type Target struct {
	// Cluster is a name or an ID, and may be empty.
	Cluster string
	DryRun  bool
	// Nodes are those that the command names. A server name among them also selects the cluster.
	Nodes []string
	// Command is the command line. It is saved, so that an operation that does not finish can be named later.
	Command string
	// AllowUnfinishedCreate lets the operation work on a cluster whose create has not finished.
	AllowUnfinishedCreate bool
	// AllowDuringRestore lets the operation work while a restore keeps the control plane stopped.
	AllowDuringRestore bool
	// AllowStopped lets the operation work on a cluster that `kcl stop` has stopped.
	AllowStopped bool
	// Admit, if set, is given the latest state once the cluster is locked. Its error refuses the operation.
	Admit func(*state.Store) error
}

// Operation is a graph of steps and its plan. A command builds it; the caller shows the plan, runs it and closes it.
type Operation struct {
	Plan  plan.Plan
	Graph *engine.Graph
	Env   session.Env
	// Store is the state that the run saves and logs to. It is nil if the run has none.
	Store *state.Store
	// Tails, if set, follows the nodes' logs for the live view.
	Tails *tails.Tails
	// Observe, if set, also receives the events of a run that has a state.
	Observe func(engine.Event)
	// AllowDestroy says that the user has agreed to every destructive change in the plan.
	AllowDestroy bool
	// AllowStopped is that of Target. LockAndPullState sets Stopped for a cluster that `kcl stop` has stopped.
	AllowStopped, Stopped bool

	// Rollback, if set, returns the steps that undo what a failed run must not leave behind.
	Rollback func(error) *engine.Graph
	// OnFailure, if set, is called after a run that failed, and returns the error to report.
	OnFailure func(context.Context, error, engine.Options) error
	// Finish, if set, is called after a run that succeeded.
	Finish func(context.Context) error

	dryRun  bool
	shared  sharedState
	closers []func() error
	remarks []string
}

// New returns an empty operation. name is the command, such as "upgrade". A dry run takes no lock and must not be run.
func New(env session.Env, name, cluster string, dryRun bool) *Operation {
	return &Operation{Plan: plan.Plan{Operation: name, Cluster: cluster}, Graph: &engine.Graph{}, Env: env, dryRun: dryRun}
}

// Once adds a step that makes one change, and adds the change to the plan.
func (o *Operation) Once(id string, change plan.Change, apply func(context.Context) error) {
	o.Plan.AddChanges(change)
	o.Graph.Add(engine.Step{ID: id, Title: change.Subject, Phase: phaseState, Check: engine.Do(change.Text, apply)})
}

// Planned plans the graph, unless building it failed with err. On any error it closes the operation.
func (o *Operation) Planned(ctx context.Context, err error) (*Operation, error) {
	if err == nil {
		o.Plan.Steps, err = engine.Plan(ctx, o.Graph)
	}
	if err != nil {
		o.Close()
		return nil, err
	}
	return o, nil
}

// Replay makes the run report a plan that has nothing to do, without checking its steps again. Such a run disturbs no
// connection, so the state is copied over those of the given clients.
func (o *Operation) Replay(clients *connect.Clients) {
	o.Graph, o.shared.lender = engine.Replay(o.Plan.Steps), clients
}

// Run saves the state before the first request to the cloud, and then runs the graph.
func (o *Operation) Run(ctx context.Context, opts engine.Options) error {
	if o.HoldsLock() {
		if err := o.shared.lock.Confirm(ctx); err != nil {
			return err
		}
	}
	opts.BeforeDestroy, opts.Rollback = o.MayDestroy, o.Rollback
	switch err := o.runLogged(ctx, opts); {
	case err != nil && o.OnFailure != nil:
		return o.OnFailure(ctx, err, opts)
	case err != nil, o.Finish == nil:
		return err
	}
	return o.Finish(ctx)
}

// runLogged writes the run's events to a log in the state directory.
func (o *Operation) runLogged(ctx context.Context, opts engine.Options) error {
	if o.Store == nil {
		return o.runLocked(ctx, opts)
	}
	if err := o.Store.Persist(); err != nil {
		return err
	}
	log, err := o.Store.Files().NewRunLog(strings.ReplaceAll(o.Plan.Operation, " ", "-"))
	if err != nil {
		return err
	}
	defer log.Close()
	show, encoder := opts.Events, json.NewEncoder(log)
	opts.Events = func(event engine.Event) {
		if event.Kind == engine.RunFinished {
			event.Cluster = o.describeCluster()
		}
		_ = encoder.Encode(event) // A log that cannot be written is no reason to stop a run.
		for _, receive := range []func(engine.Event){o.Observe, show} {
			if receive != nil {
				receive(event)
			}
		}
	}
	opts.BeforeChange, opts.Scrub = o.saveMilestone, o.scrub
	return o.runLocked(ctx, opts)
}

// describeCluster returns what a script needs in order to use the cluster after the run.
func (o *Operation) describeCluster() *engine.Cluster {
	record := o.Store.Cluster()
	described := &engine.Cluster{Name: record.Name, ID: record.ID}
	if address := o.Store.Address(); address.IsValid() && !o.Plan.OnlyDestroys() {
		described.API = nodeconfig.RuntimeFor(record.Spec).API.URL(address)
	}
	return described
}

// saveMilestone saves the milestone of a step that is about to change something.
func (o *Operation) saveMilestone(step *engine.Step) error {
	if !o.shared.writesState || step.Milestone == "" {
		return nil
	}
	return o.Store.Reach(step.Milestone)
}

// MayDestroy refuses a destructive change that the user has not agreed to. It is asked just before each such change.
func (o *Operation) MayDestroy(subject, summary string) error {
	if o.Plan.OnlyDestroys() || o.Plan.AddsNode(subject) {
		return nil
	}
	planned := o.Plan.DestructiveChanges()
	switch i := slices.IndexFunc(planned, func(c plan.Change) bool { return c.Subject == subject }); {
	case i < 0:
		return failure.New(failure.Refused, "the next change is destructive and was not in the plan, so the run has stopped before it: %s", summary).WithCode(failure.CodeDestructive).
			WithFix("Run the same command again, whose plan will show that change.")
	case !planned[i].Requested && !o.AllowDestroy:
		return failure.New(failure.Refused, "the next change is destructive, so the run has stopped before it: %s", summary).WithCode(failure.CodeDestructive).
			WithFix("If you intend that, run the same command with --allow-destroy.")
	}
	return nil
}

// scrub removes secrets from an error that has evidence. Evidence quotes a journal, where any process may have printed one.
func (o *Operation) scrub(err error) error {
	described := failure.Describe(err)
	if len(described.Evidence) == 0 {
		return err
	}
	scrubber, _ := secrets.Scrubber(o.Env, o.Store) // The operation has read clouds.yaml before.
	described.Err, described.Evidence = errors.New(scrubber.Text(err.Error())), scrubber.Lines(described.Evidence)
	return &described
}

// Remarkf saves a note for the user. Close shows it, because a full-screen view may have the terminal until then.
func (o *Operation) Remarkf(format string, args ...any) {
	o.remarks = append(o.remarks, fmt.Sprintf(format, args...))
}

// Remarks returns the notes that Close will show.
func (o *Operation) Remarks() []string { return o.remarks }

// OnClose adds functions that Close calls, the last one first.
func (o *Operation) OnClose(closers ...func() error) { o.closers = append(o.closers, closers...) }

// Close closes the operation's connections, releases its locks and shows its remarks.
func (o *Operation) Close() error {
	var errs []error
	for _, closer := range slices.Backward(o.closers) {
		errs = append(errs, closer())
	}
	for _, remark := range o.remarks {
		o.Env.Notef("%s", remark)
	}
	o.closers, o.remarks = nil, nil
	return errors.Join(errs...)
}

// The phases that no lower package owns. In PhaseSettle, an operation reconciles the whole cluster with its state.
const (
	phasePreflight engine.Phase = "preflight"
	phaseState     engine.Phase = "state"
	PhaseFlannel   engine.Phase = "flannel"
	PhaseSettle    engine.Phase = "settle"
)

// Phases lists the phases of a create, in order.
func Phases() []engine.Phase {
	return []engine.Phase{
		phasePreflight, provision.PhaseTrust, provision.PhaseNetwork, provision.PhaseServers,
		PhaseFlannel, kube.PhaseCluster, kube.PhaseAddons, kube.PhaseVerify,
	}
}

// PhaseTitle returns the heading under which people see a phase. --until and the JSON events use the phase's own name.
func PhaseTitle(phase engine.Phase) string {
	switch phase {
	case PhaseFlannel:
		return "node setup"
	case PhaseSettle:
		return "reconcile"
	}
	return string(phase)
}

// Reconciles reports whether a phase fixes whatever drift it finds, so that only its steps can tell what it will do.
func Reconciles(phase engine.Phase) bool {
	return phase == provision.PhaseNetwork || phase == PhaseSettle
}
