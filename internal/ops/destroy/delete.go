package destroy

import (
	"context"
	"slices"

	"example.com/kcl/internal/discovery"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/removal"
	"example.com/kcl/internal/session"
)

// Delete plans removing what the cloud shows to be the selected cluster's. It needs
// no state; if there is some, it is erased once everything is gone.
func Delete(ctx context.Context, env session.Env, opts removal.DeleteOptions) (*operation.Operation, error) {
	return discovery.Begin(ctx, env, plan.Delete, opts.DryRun, func(f *discovery.Finder, id string) error {
		d := &removal.Deletion{Finder: f}
		d.Reach.DeleteData = opts.DeleteVolumes
		found, err := d.Survey(ctx, id)
		if err != nil {
			return err
		}
		if removal.NothingToDelete(d, found, id, opts) {
			d.Store = nil
			d.NoteKept(found)
			if opts.DryRun {
				return nil
			}
			return env.Home.ScrubArchive()
		}
		if err := d.Identify(found, id); err != nil {
			return err
		}
		if d.Owner.ID == "" {
			missing := d.NoSuchCluster(ctx)
			return missing.WithFix("%s If the cluster may have been deleted already, pass --ignore-not-found.", missing.Fix)
		}
		if found, err = d.SurveyLocked(ctx, found, id, opts.DryRun); err != nil {
			return err
		}
		d.NoteKept(found)
		d.Plan.Removes = found[d.Owner.ID]
		return removal.Plan(ctx, d, opts)
	})
}

// Forget erases the state of the clusters in projects that no longer exist,
// and returns their names.
func Forget(env session.Env, projectIDs []string) (names []string, err error) {
	stores, _ := env.Home.List("") // What cannot be read cannot be shown to be among them.
	for _, store := range stores {
		if c := store.Cluster(); slices.Contains(projectIDs, c.Cloud.ProjectID) {
			if err := removal.ForgetCluster(context.Background(), env, resource.OwnerOf(c), c.Cloud, store, env.Notef); err != nil {
				return names, err
			}
			names = append(names, c.Name)
		}
	}
	return names, nil
}

// Options adjusts a delete.
type Options = removal.DeleteOptions
