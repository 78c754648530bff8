// Package upgrade plans `kcl upgrade`, which changes the version of Kubernetes, the image or the flavor.
package upgrade

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/reconcile"
	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// Plan plans another version of Kubernetes, in place and through each minor release on the way, and new servers for another image or flavor.
func Plan(ctx context.Context, env session.Env, target operation.Target, to reconcile.Upgrades, opts rollout.Options) (*operation.Operation, error) {
	return maintenance.Begin(ctx, env, "upgrade", target, opts, func(t *maintenance.Task) error {
		files, err := upgradeFiles(t, to)
		if err != nil {
			return err
		}
		if err := to.ResolveAgain(t); err != nil {
			return err
		}
		r := reconcile.Reconciler{Task: t, LaterFiles: files[1:], Requested: func(_ rollout.Action, member state.Member) bool {
			return to.Image+to.Flavor != "" && cmp.Or(to.Pool, member.Pool) == member.Pool
		}}
		if err := r.AdoptFile(ctx, preflight.Request{File: files[0]}, maintenance.SkipDown); err != nil {
			return err
		}
		if err := t.Health.RefuseIfAnyDown(t.Nodes()); err != nil {
			return err
		}
		if err := r.CheckKubernetesChange(ctx); err != nil {
			return err
		}
		if err := r.Nodes(ctx); err != nil || len(r.LaterFiles) == 0 {
			return err
		}
		return addLaterVersions(ctx, r)
	})
}

// upgradeFiles returns the cluster's file at each version on the way. New servers are created at the first.
func upgradeFiles(t *maintenance.Task, to reconcile.Upgrades) ([]*clusterfile.Resolved, error) {
	record := t.Store.Cluster()
	if to.Version != "" && record.Spec.Swarm() {
		return nil, failure.New(failure.BadInput, "--version is for Kubernetes, and cluster %s runs Docker Swarm", record.Name).
			WithFix("Set components.docker.version in its file, and run `kcl apply`.")
	}
	rebuilt, err := to.File(t)
	if err != nil {
		return nil, err
	}
	target := clusterfile.UpgradeTarget(to.Version, record.Spec.Version)
	if cause, fix := clusterfile.UnknownVersion(target); cause != "" {
		t.Plan.Warn(cause + ". " + fix)
	}
	return rollout.FilesAlong(rebuilt, rollout.UpgradePath(record, target), t.Project.Cloud.Entry.SiteDefaults, rollout.SpecDir(record))
}

// addLaterVersions adds the later versions to a plan that has the first.
func addLaterVersions(ctx context.Context, r reconcile.Reconciler) error {
	t, rollouts := r.Task, r.Rollouts()
	path := []string{t.Saved.Spec.Version, t.Preflight.File.Version}
	for i, file := range r.LaterFiles {
		reconcile.DescribeLaterFile(t, rollouts[i].File, file.Cluster)
		t.Plan.AddChanges(rollouts[i+1].Changes(rollouts[i].Inventory, nil)...)
		t.Steps.Phase, path = engine.Phase("to "+releases.Name(releases.MinorOf(file.Version))), append(path, file.Version)
		t.Steps.Stage("version/"+file.Version, "Kubernetes "+file.Version, func(context.Context) (*engine.Graph, error) { return upgradeTo(r, file), nil })
	}
	t.Plan.AddFact("Upgrade path", strings.Join(slices.Compact(path), " → "))
	// The plan has asked already about the nodes that the first version drains.
	others := slices.DeleteFunc(rollouts[1].Drained(), func(name string) bool { return slices.Contains(rollouts[0].Drained(), name) })
	return t.PreviewDrains(ctx, maintenance.ForUpdate, others, len(rollouts[1].AllMembers))
}

// upgradeTo builds the upgrade to a later version, once the cluster has been verified with the one before.
func upgradeTo(r reconcile.Reconciler, file *clusterfile.Resolved) *engine.Graph {
	t, s := r.Task, r.Task.NewSteps()
	// What was down when the plan was made has come back, and a rollback must now return to this version.
	t.Health.Down, t.Saved = nil, t.Store.Cluster()
	s.SafetySnapshot()
	s.Step("save", "Save the new versions", engine.Do("save the versions that belong to Kubernetes "+file.Version, func(context.Context) error {
		return t.Store.Update(func(record *state.Cluster) {
			record.Spec, record.Defaults = record.Spec.WithSoftwareOf(file.Cluster), file.Defaults
			record.Inventory = record.Nodes().Clone()
			record.Inventory.AddSoftware(file.Software())
			record.Inventory.Command = t.Target.Command
		})
	}))
	r.AddActions(s, rollout.PlansAlong(t.Saved.Nodes(), r.Desired(), []*clusterfile.Resolved{file})[0])
	s.Settle()
	s.Then(reconcile.FinishedStep(t.Store))
	return s.Graph
}
