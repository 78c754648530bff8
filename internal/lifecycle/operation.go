package lifecycle

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/provision/teardown"
	"example.com/kcl/internal/state"
)

// Fact is one thing that kcl found or chose.
type Fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Plan is what an operation would do.
type Plan struct {
	Operation string           `json:"operation"`
	Cluster   string           `json:"cluster"`
	Facts     []Fact           `json:"facts"`
	Warnings  []string         `json:"warnings,omitempty"`
	Steps     []engine.Planned `json:"steps"`
	// Changes lists what an operation on a running cluster sets out to do.
	Changes []Change `json:"changes,omitempty"`
	// Verifies is set if the run tests the cluster even when there is nothing to change.
	Verifies bool `json:"verifies,omitempty"`
	// Down names the nodes that it leaves out, as they are down.
	Down []string `json:"down,omitempty"`
	// Removes lists what a delete takes away.
	Removes []resource.Resource `json:"removes,omitempty"`
	// Keeps lists what it leaves of the things that name the cluster. A run brings it up to date.
	Keeps []teardown.Kept `json:"keeps,omitempty"`
}

// Settled reports whether every step is done already.
func (p Plan) Settled() bool {
	return len(p.Changes) == 0 && !slices.ContainsFunc(p.Steps, func(s engine.Planned) bool { return s.Outlook != engine.IsDone })
}

// Idle reports whether a run has nothing at all to do.
func (p Plan) Idle() bool { return p.Settled() && !p.Verifies }

// Operation is a graph that has been planned, and may now be run.
type Operation struct {
	Plan Plan
	// Tails is nil for an operation whose nodes have nothing to say.
	Tails *Tails
	// Observe, if set, gets the events of a run that has state, whoever shows them.
	Observe func(engine.Event)
	// AllowDestroy says that the user has agreed to every destructive change in the plan.
	AllowDestroy bool
	// KeyTime is the part of a create's preflight in which it made keys.
	KeyTime time.Duration

	graph  *engine.Graph
	quotas []resource.Quota
	// builds is set if the kinds of step that change something are noted in the state.
	builds bool
	// store is nil for a cluster that has no state here.
	store *state.Store
	// rollback, if set, undoes what a failed run must not leave behind.
	rollback func(error) *engine.Graph
	// finish, if set, is called after a run that succeeded.
	finish  func(context.Context) error
	closers []io.Closer
	env     Env
	// custody is nil for an operation that changes no cluster.
	custody *custody
	// remarks wait for Close, since a screen may have the terminal until then.
	remarks []string
}

// Run saves the state before the first call to the cloud, and keeps the run's
// events in it. It must not be called on an operation that was made for a dry run.
func (o *Operation) Run(ctx context.Context, opts engine.Options) error {
	if o.custody != nil && o.custody.lease != nil {
		if err := o.custody.lease.confirm(ctx); err != nil {
			return err
		}
	}
	opts.BeforeDestroy, opts.Rollback = o.mayDestroy, o.rollback
	if err := o.runLogged(ctx, opts); err != nil || o.finish == nil {
		return err
	}
	return o.finish(ctx)
}

func (o *Operation) runLogged(ctx context.Context, opts engine.Options) error {
	if o.store == nil {
		return o.inCustody(ctx, opts)
	}
	if err := o.store.Persist(); err != nil {
		return err
	}
	log, err := o.store.NewRunLog(strings.ReplaceAll(o.Plan.Operation, " ", "-"))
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
	if !o.builds || o.store.Cluster().Used[step.Kind()] {
		return nil
	}
	return o.store.Update(func(c *state.Cluster) { c.Used[step.Kind()] = true })
}

// Close ends the operation's connections and gives up its lock.
func (o *Operation) Close() error {
	var errs []error
	for _, closer := range slices.Backward(o.closers) {
		errs = append(errs, closer.Close())
	}
	for _, remark := range o.remarks {
		o.env.note("%s", remark)
	}
	o.closers, o.remarks = nil, nil
	return errors.Join(errs...)
}

func (o *Operation) remark(format string, args ...any) {
	o.remarks = append(o.remarks, fmt.Sprintf(format, args...))
}

// lock takes the cluster's lock, unless this is a dry run.
func (o *Operation) lock(home state.Home, place state.Binding, dryRun bool) error {
	if dryRun {
		return nil
	}
	lock, err := home.Lock(o.Plan.Cluster, place)
	if err == nil {
		o.closers = append(o.closers, lock)
	}
	return err
}

func (o *Operation) fact(name, value string) {
	o.Plan.Facts = append(o.Plan.Facts, Fact{Name: name, Value: value})
}

func (o *Operation) warn(warnings ...string) {
	o.Plan.Warnings = append(o.Plan.Warnings, warnings...)
}

// once adds a step that makes one change, and its line to the plan.
func (o *Operation) once(id string, change Change, apply func(context.Context) error) {
	o.Plan.Changes = append(o.Plan.Changes, change)
	o.graph.Add(engine.Step{ID: id, Title: change.Subject, Phase: phaseState, Check: engine.Do(change.Text, apply)})
}

// planned ends the building of an operation.
func (o *Operation) planned(ctx context.Context, err error) (*Operation, error) {
	if err == nil {
		o.Plan.Steps, err = engine.Plan(ctx, o.graph)
	}
	if err != nil {
		o.Close()
		return nil, err
	}
	return o, nil
}
