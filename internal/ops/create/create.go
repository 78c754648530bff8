// Package create plans `kcl create`, and gives the wizard what it needs to ask for a cluster file.
package create

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/encryption"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/infra"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/removal"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/tails"
)

const withdrawTimeout = 10 * time.Minute

// PlanFile plans the creation of the cluster that the file describes, or the rest of an unfinished one.
// Nothing is changed, on this machine or in the cloud, until the operation is run.
func PlanFile(ctx context.Context, env session.Env, file clusterfile.Document, opts preflight.Options) (*operation.Operation, *preflight.Result, error) {
	op := operation.New(env, plan.Create, file.Peek("name"), opts.DryRun)
	checked, err := preflight.ForCreate(ctx, env, op, file, opts)
	if err == nil {
		err = compareWithLastRun(ctx, op, checked.Project)
	}
	if err == nil {
		addSteps(op, checked)
	}
	op, err = op.Planned(ctx, err)
	return op, checked, err
}

// compareWithLastRun handles what a resumed create's file changes. Preflight has changed the state only in memory, so the disk has the former file.
func compareWithLastRun(ctx context.Context, op *operation.Operation, project *session.Project) error {
	saved, err := op.Env.Home.Open(op.Plan.Cluster, project.Binding)
	if err != nil || saved == nil {
		return err
	}
	former := saved.Cluster().Spec
	return cmp.Or(preflight.DescribeLostProtections(ctx, op, project, *former), noteChangedSettings(op.Store, former), encryption.FollowInCreate(op.Store, former))
}

// noteChangedSettings makes an unfinished create upload kubeadm's settings again, in this run and in any that resumes it.
func noteChangedSettings(store *state.Store, former *spec.Cluster) error {
	record := store.Cluster()
	uploaded := func(c *spec.Cluster) string {
		return spec.Digest([]any{c.Kubeadm, c.Kubelet, c.KubeProxy, c.API, c.Components.CoreDNS, c.Security, c.Monitoring})
	}
	if record.IsCreated() || !record.Reached(state.KubeadmConfigUploaded) || uploaded(former) == uploaded(record.Spec) {
		return nil
	}
	return store.Reach(state.SettingsChanged)
}

// addSteps gives the operation its graph. converge.Builder.AddAll lists the steps, from the credential to verify.
func addSteps(op *operation.Operation, checked *preflight.Result) {
	clients := op.Env.Clients(op.Store)
	op.Tails = tails.Open(existing.New(op.Env, clients, checked.Project), clients.Nodes)
	op.OnClose(clients.Close, op.Tails.Close)
	op.Graph = converge.NewBuilder(checked, clients).AddAll().Only(checked.Phases)
	op.Finish = op.AwaitAgent
	op.OnFailure = func(ctx context.Context, err error, opts engine.Options) error {
		// Only a create that began with nothing in the cloud, and holds no lock, may remove what it finds.
		if errors.Is(err, infra.ErrNameTaken) && len(checked.Existing) == 0 && !op.HoldsLock() {
			return withdraw(ctx, op, checked.Project, err, opts.TimeoutFactor)
		}
		return err
	}
}

// withdraw removes what a first create had created when it lost its name to another, and returns the run's error.
func withdraw(ctx context.Context, op *operation.Operation, project *session.Project, lost error, timeoutFactor int) error {
	ctx, cancel := context.WithTimeout(ctx, withdrawTimeout)
	defer cancel()
	if err := removal.UndoCreate(ctx, op, project, timeoutFactor); err != nil {
		return fmt.Errorf("%w; the resources that this run created could not be removed: %w", lost, err)
	}
	return failure.New(failure.Refused, "%w; this run removed the resources that it had created", lost).WithFix("Choose another name. %s", session.HowToGetState(op.Plan.Cluster))
}
