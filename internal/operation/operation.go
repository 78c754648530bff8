package operation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/redact"
	"example.com/kcl/internal/secrets"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/tails"
)

// Operation is a graph that has been planned, and may now be run.
type Operation struct {
	Plan plan.Plan
	// Tails is nil for an operation whose nodes have nothing to say.
	Tails *tails.Tails
	// Observe, if set, gets the events of a run that has state, whoever shows them.
	Observe func(engine.Event)
	// AllowDestroy says that the user has agreed to every destructive change in the plan.
	AllowDestroy bool
	// KeyTime is the part of a create's preflight in which it made keys.
	KeyTime time.Duration

	Graph  *engine.Graph
	Quotas []resource.Quota
	// SavesMilestones is set if the kinds of step that change something are noted in the state.
	SavesMilestones bool
	// Store is nil for a cluster that has no state here.
	Store *state.Store
	// rollback, if set, undoes what a failed run must not leave behind.
	Rollback func(error) *engine.Graph
	// onFailure, if set, is called after a run that failed, and returns the error to report.
	OnFailure func(context.Context, error, engine.Options) error
	// finish, if set, is called after a run that succeeded.
	Finish  func(context.Context) error
	Closers []io.Closer
	Env     session.Env
	// Hold is nil for an operation that changes no cluster.
	Hold *Hold
	// remarks wait for Close, since a screen may have the terminal until then.
	remarks []string
	dryRun  bool
}

// Run saves the state before the first call to the cloud, and keeps the run's
// events in it. It must not be called on an operation that was made for a dry run.
func (o *Operation) Run(ctx context.Context, opts engine.Options) error {
	if o.Hold != nil && o.Hold.Lock != nil {
		if err := o.Hold.Lock.Confirm(ctx); err != nil {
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

func (o *Operation) runLogged(ctx context.Context, opts engine.Options) error {
	if o.Store == nil {
		return o.inCustody(ctx, opts)
	}
	if err := o.Store.Persist(); err != nil {
		return err
	}
	log, err := o.Store.NewRunLog(strings.ReplaceAll(o.Plan.Operation, " ", "-"))
	if err != nil {
		return err
	}
	defer log.Close()
	show, encoder := opts.Events, json.NewEncoder(log)
	opts.Events = func(event engine.Event) {
		_ = encoder.Encode(event) // A log that cannot be written is no reason to stop a run.
		for _, tell := range []func(engine.Event){o.Observe, show} {
			if tell != nil {
				tell(event)
			}
		}
	}
	opts.BeforeChange, opts.Scrub = o.noteUse, o.scrub
	return o.inCustody(ctx, opts)
}

func (o *Operation) noteUse(step *engine.Step) error {
	if !o.SavesMilestones {
		return nil
	}
	return o.Store.Reach(state.Milestone(step.Kind()))
}

// Close ends the operation's connections and gives up its lock.
func (o *Operation) Close() error {
	var errs []error
	for _, closer := range slices.Backward(o.Closers) {
		errs = append(errs, closer.Close())
	}
	for _, remark := range o.remarks {
		o.Env.Notef("%s", remark)
	}
	o.Closers, o.remarks = nil, nil
	return errors.Join(errs...)
}

func (o *Operation) Remarkf(format string, args ...any) {
	o.remarks = append(o.remarks, fmt.Sprintf(format, args...))
}

// LockHome takes the cluster's lock, unless this is a dry run.
func (o *Operation) LockHome(home state.Home, place state.Binding, dryRun bool) error {
	if dryRun {
		return nil
	}
	lock, err := home.Lock(o.Plan.Cluster, place)
	if err == nil {
		o.Closers = append(o.Closers, lock)
	}
	return err
}

// Once adds a step that makes one change, and its line to the plan.
func (o *Operation) Once(id string, change plan.Change, apply func(context.Context) error) {
	o.Plan.Changes = append(o.Plan.Changes, change)
	o.Graph.Add(engine.Step{ID: id, Title: change.Subject, Phase: phaseState, Check: engine.Do(change.Text, apply)})
}

// Planned ends the building of an operation.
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

// MayDestroy is asked just before each destructive change of a run.
func (o *Operation) MayDestroy(subject, summary string) error {
	if o.Plan.OnlyDestroys() || o.Plan.AddsNode(subject) {
		return nil
	}
	planned := o.Plan.DestructiveChanges()
	switch i := slices.IndexFunc(planned, func(c plan.Change) bool { return c.Subject == subject }); {
	case i < 0:
		return failure.New(failure.Refused, "the next change is destructive and was not in the plan, so the run has stopped before it: %s", summary).
			WithFix("Run the same command again, whose plan will show that change.")
	case !planned[i].Requested && !o.AllowDestroy:
		return failure.New(failure.Refused, "the next change is destructive, so the run has stopped before it: %s", summary).
			WithFix("If you mean that, run the same command with --allow-destroy.")
	}
	return nil
}

// scrub cleans an error that has evidence. That quotes a journal, where any
// program may have printed a secret.
func (o *Operation) scrub(err error) error {
	described := failure.Describe(err)
	if len(described.Evidence) == 0 {
		return err
	}
	known, _ := secrets.OfLogin(o.Env.Getenv) // The operation has read clouds.yaml before.
	scrubber := redact.New(slices.Concat(known, o.Env.Logins.Secrets(), secrets.Saved(o.Store))...)
	described.Err, described.Evidence = errors.New(scrubber.Text(err.Error())), scrubber.Lines(described.Evidence)
	return &described
}

const (
	phaseState engine.Phase = "state"
	// ExportedState is the one member of an export.
	ExportedState = "state.json"
)

type CloserFunc func() error

func (f CloserFunc) Close() error { return f() }

// Target says which cluster an operation is for, as Open takes it.
type Target struct {
	Cluster string
	DryRun  bool
	// Nodes are those that the command names, which may tell the cluster.
	Nodes []string
	// Command is the command line, by which an operation that does not finish is named later.
	Command string
	// AllowUnfinishedCreate lets the operation work on a cluster whose create has not come to its end.
	AllowUnfinishedCreate bool
	// AllowDuringRestore lets it work while a restore keeps the control plane stopped.
	AllowDuringRestore bool
}

// Engine names the engine of the cluster that a create makes.
func (o *Operation) Engine() string { return o.Store.Cluster().Spec.Engine }

// FirstServer names the oldest of its control-plane nodes.
func (o *Operation) FirstServer() string { return o.Tails.Clients.Nodes[0].Server }

// Recoverable reports whether the cluster has a user's SSH key, which `kcl recover` needs.
func (o *Operation) Recoverable() bool { return len(o.Store.Cluster().Spec.Access.SSHKeys) > 0 }

// New returns an empty operation. name is the command, such as "upgrade". A dry run takes no lock and must not be run.
func New(env session.Env, name, cluster string, dryRun bool) *Operation {
	return &Operation{Plan: plan.Plan{Operation: name, Cluster: cluster}, Graph: &engine.Graph{}, Env: env, dryRun: dryRun}
}

func (o *Operation) OnClose(closers ...func() error) {
	for _, f := range closers {
		o.Closers = append(o.Closers, CloserFunc(f))
	}
}

func (o *Operation) LockLocal(place state.Binding) error {
	return o.LockHome(o.Env.Home, place, o.dryRun)
}

func (o *Operation) LockAndRefresh(ctx context.Context, project *session.Project) error {
	o.SavesMilestones = true
	return o.LockAndSync(ctx, project, o.dryRun)
}

func (o *Operation) HoldsLock() bool { return o.Hold != nil && o.Hold.Lock != nil }

func (o *Operation) Replay(clients *connect.Clients) {
	o.Graph, o.Hold.Lender = engine.Replay(o.Plan.Steps), clients
}

func (o *Operation) CleanupContext() (context.Context, context.CancelFunc) {
	return CleanupContext(context.Background(), o.Hold.Aborted)
}
