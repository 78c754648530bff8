// Package destroy implements `kcl delete` and `kcl unprotect`. Both find the cluster by its owner tags, and need no state.
package destroy

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kubeconfig"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/removal"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

// Options adjusts a delete.
type Options struct {
	DryRun bool
	// DeleteVolumes also deletes the PersistentVolumes in Cinder, and their volume snapshots.
	DeleteVolumes bool
	// IgnoreNotFound makes it no error that the project holds no such cluster.
	IgnoreNotFound bool
}

// Delete plans deleting the selected cluster's cloud resources. Its local state, if any, is erased once they are gone.
func Delete(ctx context.Context, env session.Env, opts Options) (*operation.Operation, error) {
	return operation.Find(ctx, env, plan.Delete, opts.DryRun, func(f *operation.Finder) error {
		d := removal.New(f.Op, f.Project, opts.DeleteVolumes)
		found, err := d.List(ctx, f.SelectedState(), f.Selected.ID.Value)
		if err != nil {
			return err
		}
		if !alreadyDeleted(f, d, found, opts) {
			return planDelete(ctx, f, d, found, opts)
		}
		if d.NoteKept(found, ""); opts.DryRun {
			return nil
		}
		return env.Home.ScrubArchive()
	})
}

// alreadyDeleted reports whether no cluster matches the selectors, and that is no mistake: one did, and has been deleted.
func alreadyDeleted(f *operation.Finder, d *removal.Deletion, found map[string]resource.Resources, opts Options) bool {
	id := f.Selected.ID.Value
	if f.SelectedState() != nil || found[id] != nil || id == "" && len(found) > 0 {
		return false
	}
	earlier := f.EarlierDeletions()
	if len(f.Selected.Candidates) > 0 {
		// The cluster that the user knows is somewhere else, so only a deletion in this project and region explains the command.
		return slices.ContainsFunc(earlier, func(past state.Deletion) bool { return past.Cloud.Same(f.Project.Binding) })
	}
	return opts.IgnoreNotFound || len(earlier) > 0 || id == "" && d.FoundAddonResources()
}

func planDelete(ctx context.Context, f *operation.Finder, d *removal.Deletion, found map[string]resource.Resources, opts Options) (err error) {
	if err := f.Identify(found); err != nil {
		return err
	}
	if f.Owner.ID == "" {
		missing := f.NotFoundError(ctx)
		return missing.WithFix("%s If the cluster may have been deleted already, pass --ignore-not-found.", missing.Fix)
	}
	if f.Op.Store = f.State; len(found[f.Owner.ID]) > 0 {
		if found, err = lockAndListAgain(ctx, f, d, found); err != nil {
			return err
		}
	}
	d.NoteKept(found, f.Owner.ID)
	f.Op.Plan.Removes = found[f.Owner.ID]
	if protected, err := f.Project.Protected(ctx, f.Owner.Name); err != nil {
		return err
	} else if slices.Contains(protected, f.Owner.ID) {
		return failure.New(failure.Refused, "cluster %s is protected from deletion; nothing was removed", f.Owner.Name).WithCode(failure.CodeProtected).
			WithFix("Set deletionProtection: false in its file and run `kcl apply`, or run `kcl unprotect %s --id %s`.", f.Owner.Name, f.Owner.ID)
	}
	describeLoss(f, opts)
	err = d.AddSteps(ctx, f.Owner, f.State)
	// On a full disk the run does without the state and its log.
	if err == nil && f.State != nil && !opts.DryRun && !f.State.Files().Writable() {
		f.Op.Store = nil
	}
	return err
}

// lockAndListAgain takes the cluster lock. If there is one, a colleague may have changed the cluster since it was listed.
func lockAndListAgain(ctx context.Context, f *operation.Finder, d *removal.Deletion, found map[string]resource.Resources) (map[string]resource.Resources, error) {
	p, store := &f.Op.Plan, f.State
	// A second listing repeats the warnings of the first.
	warnings := p.Warnings
	p.Warnings = nil
	lock, recorded, err := f.Lock(ctx)
	if err != nil || lock == nil && recorded.Serial == 0 {
		p.Warn(warnings...)
		return found, err
	}
	if store != nil {
		// An outdated state cannot say where to look, but is no reason to keep the cluster.
		if err := f.Op.PullState(ctx); err != nil {
			store = nil
			p.Warn(fmt.Sprintf("The cluster is found by the owner tags on its resources, because %v.", err))
		}
	}
	return d.List(ctx, store, f.Selected.ID.Value)
}

// describeLoss says what a delete destroys and what it keeps.
func describeLoss(f *operation.Finder, opts Options) {
	p := &f.Op.Plan
	p.AddFact("Cluster ID", f.Owner.ID)
	if resource.Resources(p.Removes).Has(resource.KindServer, resource.KindVolume) {
		p.AddFact("Destroys", "every node's disk, with etcd's data, the snapshots on the nodes and local volumes")
	}
	switch {
	case len(p.Removes) == 0:
	case opts.DeleteVolumes:
		p.AddFact("Volumes", "PersistentVolumes in Cinder and their snapshots are destroyed too, as are the nodes' volumes with users' data")
	default:
		p.AddFact("Volumes", "PersistentVolumes in Cinder are kept, as are the nodes' volumes with users' data")
	}
	if f.State != nil {
		p.AddFact("State", "the cluster's keys and secrets are erased from this machine")
	}
	if files := kubeconfig.FilesWith(kubeconfig.MergedPaths(f.Op.Env.Getenv, f.State), kubeconfig.OwnerOf(f.Owner, f.State)); len(files) > 0 {
		p.AddFact("Kubeconfig", "the entries that kcl added are removed from "+strings.Join(files, ", "))
	}
}

// Unprotect plans removing a cluster's deletion protection.
func Unprotect(ctx context.Context, env session.Env, dryRun bool) (*operation.Operation, error) {
	return operation.Find(ctx, env, plan.Unprotect, dryRun, func(f *operation.Finder) error { return planUnprotect(ctx, f) })
}

func planUnprotect(ctx context.Context, f *operation.Finder) error {
	found, err := f.Project.ListOwned(ctx, f.Op.Plan.Cluster, resource.Scope{})
	if err != nil {
		return err
	}
	if err := f.Identify(found); err != nil {
		return err
	}
	if f.Owner.ID == "" || found[f.Owner.ID] == nil && f.State.Cluster().SubnetID != "" {
		return f.NotFoundError(ctx)
	}
	f.Op.Plan.AddFact("Cluster ID", f.Owner.ID)
	if f.Op.Store = f.State; f.State != nil && f.State.Cluster().Spec.DeletionProtection {
		f.Op.Plan.Warn("The cluster's file has deletionProtection: true, so the next `kcl create` protects it again.")
	}
	provision.Builder{Inventory: f.Project.Inventory, Graph: f.Op.Graph, Owner: f.Owner}.Unprotect()
	_, _, err = f.Lock(ctx)
	return err
}

// EraseStates erases the state of the clusters in projects that no longer exist, and returns their names.
func EraseStates(env session.Env, projectIDs []string) (names []string, err error) {
	stores, _ := env.Home.List("") // A state that cannot be read cannot be shown to be among them.
	for _, store := range stores {
		if c := store.Cluster(); slices.Contains(projectIDs, c.Cloud.ProjectID) {
			if err := removal.EraseLocalState(context.Background(), env, resource.OwnerOf(c), c.Cloud, store, env.Notef); err != nil {
				return names, err
			}
			names = append(names, c.Name)
		}
	}
	return names, nil
}
