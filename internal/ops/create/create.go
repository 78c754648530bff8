package create

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/discovery"
	"example.com/kcl/internal/encryption"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/infra"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/removal"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/tails"
)

// Plan plans making the cluster that the file describes, or finishing it.
// Nothing is changed, here or in the cloud, until the operation is run.
func Plan(ctx context.Context, env session.Env, file clusterfile.Document, opts preflight.Options) (_ *operation.Operation, err error) {
	phases, err := preflight.PhasesUntil(opts.Until)
	if err != nil {
		return nil, err
	}
	op := &operation.Operation{Plan: plan.Plan{Operation: plan.Create, Cluster: file.Peek("name")}, Env: env}
	defer func() {
		if err != nil {
			op.Close()
		}
	}()
	checked, err := preflight.Run(ctx, env, op, file, opts)
	if err != nil {
		return nil, err
	}
	// What preflight has put in the store is still only in memory, so the disk has the file of the last run.
	if saved, err := env.Home.Open(op.Plan.Cluster, checked.Site.Binding); err != nil {
		return nil, err
	} else if saved != nil {
		former := saved.Cluster().Spec
		if err := cmp.Or(preflight.TellLostProtections(ctx, op, checked.Site, *former), preflight.NoteChangedSettings(op.Store, former), encryption.FollowInCreate(op.Store, former)); err != nil {
			return nil, err
		}
	}
	op.OnFailure = func(ctx context.Context, err error, opts engine.Options) error {
		// Only a create that began with nothing in the cloud, and holds no lock, may remove what it finds.
		if errors.Is(err, infra.ErrNameTaken) && len(checked.Existing) == 0 && op.Hold.Lock == nil {
			return withdrawCreate(ctx, op, err, opts.TimeoutFactor)
		}
		return err
	}
	op.Quotas, op.KeyTime, op.SavesMilestones = checked.Quotas, checked.KeyTime, true
	nodes, err := env.Clients(op.Store)
	if err != nil {
		return nil, err
	}
	watched, err := env.Clients(op.Store)
	if err != nil {
		return nil, err
	}
	op.Tails = &tails.Tails{Clients: watched, Console: checked.Site.Compute.Console}
	op.Closers = append(op.Closers, nodes, op.Tails)
	op.Graph = converge.NewBuilder(checked, nodes).AddAll().Only(phases)
	op.Plan.Steps, err = engine.Plan(ctx, op.Graph)
	return op, err
}

// withdrawCreate removes what a first create made before it lost the name to another, and returns the run's error.
func withdrawCreate(ctx context.Context, o *operation.Operation, lost error, patience int) error {
	ctx, cancel := context.WithTimeout(ctx, infra.WithdrawTimeout)
	defer cancel()
	record := o.Store.Cluster()
	d := &removal.Deletion{Finder: &discovery.Finder{
		Operation: &operation.Operation{Plan: plan.Plan{Operation: plan.Delete, Cluster: record.Name}, Graph: &engine.Graph{}, Env: o.Env, Store: o.Store},
		Site:      o.Hold.Site, Owner: resource.OwnerOf(record), Local: o.Store,
	}}
	d.Site.Invalidate()
	found, err := d.Survey(ctx, record.ID)
	if err == nil {
		d.Plan.Removes = found[record.ID]
		err = d.PlanTeardown(ctx)
	}
	if err == nil {
		err = engine.Run(ctx, d.Graph, engine.Options{TimeoutFactor: patience})
	}
	if err == nil {
		err = d.ConfirmGone(ctx)
	}
	if err != nil {
		return fmt.Errorf("%w; what this create made could not be removed: %w", lost, err)
	}
	return failure.New(failure.Refused, "%w; this create removed what it had made", lost).WithFix("Choose another name. %s", session.HowToGetState(record.Name))
}
