// Package handover implements the commands that pass a cluster from one operator or machine to another: export, import,
// recover and unlock.
package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/vault"
)

// exportedState is the only file in an export.
const exportedState = "state.json"

// Export plans writing a cluster's state to an encrypted file. It works when neither the cloud nor the nodes answer.
func Export(ctx context.Context, env session.Env, target operation.Target, path string, askRecipients func() (vault.Recipients, error)) (*operation.Operation, error) {
	cluster, err := existing.Open(env, target.Cluster)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	if err := vault.CheckNewPath(path); err != nil {
		return nil, err
	}
	var recipients vault.Recipients
	if !target.DryRun {
		if recipients, err = askRecipients(); err != nil {
			return nil, err
		}
		cluster.PullState(ctx)
	}
	if err := cluster.Gone(); err != nil {
		return nil, err
	}
	record := cluster.Store.Cluster()
	op := operation.New(env, "export", record.Name, target.DryRun)
	op.Plan.AddFact("Cloud", record.Cloud.String())
	op.Plan.AddFact("Cluster ID", record.ID)
	op.Plan.Warn("Anyone who can open the file has every key of the cluster.")
	op.Once("export", plan.Change{Sign: plan.Adds, Subject: path, Text: "write the cluster's state and keys, encrypted"}, func(context.Context) error {
		return writeExport(cluster.Store, path, recipients)
	})
	return op.Planned(ctx, op.LockLocal(record.Cloud))
}

func writeExport(store *state.Store, path string, recipients vault.Recipients) error {
	sealed, err := store.Replica().Seal()
	if err != nil {
		return err
	}
	text, err := sealed.Text()
	if err != nil {
		return err
	}
	file, err := vault.Create(path, vault.Export, recipients)
	if err != nil {
		return err
	}
	defer file.Close()
	file.Add(exportedState, text)
	return file.Finish()
}

// Import plans installing the state from an export or a backup. It changes nothing but the local state.
func Import(ctx context.Context, env session.Env, path string, identities vault.Identities, dryRun bool) (*operation.Operation, error) {
	exported, err := readExport(path, identities)
	if err != nil {
		return nil, err
	}
	record := exported.Cluster()
	if _, err := env.Selecting(session.Selector{Source: path, Value: record.Name, Kind: session.ByName}, session.Selector{Source: path, Value: record.ID, Kind: session.ByID}).Resolve(); err != nil {
		return nil, err
	}
	project, err := logInToProjectOf(ctx, env, record)
	if err != nil {
		return nil, err
	}
	env.LogSelected(record.Name, record.ID)
	op := operation.New(env, "import", record.Name, dryRun)
	op.Plan.AddFact("Cloud", fmt.Sprintf("%s, as %s", project.Binding, project.Cloud.User.Name))
	op.Plan.AddFact("Cluster ID", record.ID)
	if err := op.LockLocal(project.Binding); err != nil {
		return nil, err
	}
	return op.Planned(ctx, planImport(ctx, op, project, exported, path))
}

// readExport also reads a backup, which has the keys that a restore needs when the control plane's copy is lost too.
func readExport(path string, identities vault.Identities) (state.Copy, error) {
	files, err := vault.ReadAll(path, vault.Export, identities, state.MaxCopySize)
	text := files[exportedState]
	if errors.Is(err, vault.ErrWrongKind) {
		err = snapshots.ReadBackupFile(path, func(stream io.Reader) error {
			archive, err := snapshot.Read(stream, path, identities, io.Discard)
			if err != nil {
				return err
			}
			if text = archive.State; text == nil {
				return failure.New(failure.BadInput, "%s is a node's snapshot, which holds etcd's data and not the cluster's state", path).
					WithFix("Import a file that `kcl export` or `kcl backup` wrote, or run `kcl recover`.")
			}
			return nil
		})
	}
	if err != nil {
		return state.Copy{}, err
	}
	return state.ParseCopy(path, text)
}

// logInToProjectOf logs in to a cluster's project as this user, whose clouds.yaml entry may have any name.
func logInToProjectOf(ctx context.Context, env session.Env, record state.Cluster) (*session.Project, error) {
	binding := record.Cloud
	env.Region = cmp.Or(env.ChosenRegion().Value, binding.Region)
	if _, _, err := env.Entry("", nil); err != nil && env.ChosenCloud().Value == "" {
		// Of several entries, the one with the same name as the exporter's is the most likely.
		if _, _, err := env.Entry(binding.Entry, nil); err == nil {
			env.Cloud = binding.Entry
		}
	}
	project, err := env.LogIn(ctx)
	if err == nil && !project.Binding.Same(binding) {
		return nil, failure.New(failure.Refused, "cluster %s is on cloud %s, not on %s; nothing was changed", record.Name, binding, project.Binding).
			WithFix("Pass --os-cloud with an entry, of any name and user, that has the auth_url %s, the project %s and the region %s.", binding.AuthURL, binding.ProjectID, binding.Region)
	}
	return project, err
}

func planImport(ctx context.Context, op *operation.Operation, project *session.Project, exported state.Copy, path string) error {
	record := exported.Cluster()
	preview, err := op.Env.Home.Preview(exported, project.Binding)
	if err != nil {
		return err
	}
	project.Track(preview)
	found, err := project.ListOwned(ctx, record.Name, resource.Scope{})
	if err != nil {
		return err
	}
	if len(found[record.ID]) == 0 {
		return failure.New(failure.Refused, "cloud %s has no resources of cluster %s (ID %s); nothing was changed", project.Binding, record.Name, record.ID).
			WithFix("The cluster has been deleted since %s was written.", path)
	}
	lock, err := project.ClusterLock(resource.OwnerOf(record)).Read(ctx)
	if err != nil {
		return err
	}
	local, err := op.Env.Home.Open(record.Name, project.Binding)
	if err != nil {
		return err
	}
	if err := planInstall(op, project.Binding, local, exported, path, false); err != nil || len(op.Plan.Changes) == 0 || exported.Lineage.Covers(lock.State) {
		return err
	}
	endpoints, err := project.SSHEndpoints(ctx, resource.OwnerOf(record))
	advice := "The next command fetches the newer state from the control plane."
	if len(endpoints.Servers) == 0 {
		advice = "No control-plane server is left to provide the newer state. If no colleague has it either, run `kcl recover " + record.Name + " --keep-local` before `kcl restore`."
	}
	op.Plan.Warn(fmt.Sprintf("The cluster has changed since %s was written. %s", path, advice))
	return err
}

// planInstall plans replacing the local state, which may be nil, with an incoming one. A local state that is as new is
// kept. One that has diverged is an error, or with mayArchive is moved to the archive.
func planInstall(op *operation.Operation, binding state.Binding, local *state.Store, incoming state.Copy, source string, mayArchive bool) error {
	store, err := op.Env.Home.Preview(incoming, binding)
	if err != nil {
		return err
	}
	if err := refuseOtherCluster(local, store.Cluster().ID); err != nil {
		return err
	}
	change := plan.Change{Sign: plan.Adds, Subject: "state", Text: fmt.Sprintf("import version %d from %s", incoming.Version().Serial, source)}
	if local != nil {
		have, err := local.Replica().Read()
		switch change.Sign = plan.Alters; {
		case err != nil:
			return err
		case have.Lineage.Covers(incoming.Version()):
			op.Plan.AddFact("State", fmt.Sprintf("version %d is on this machine, and is kept; %s has version %d", have.Version().Serial, source, incoming.Version().Serial))
			return nil
		case incoming.Lineage.Covers(have.Version()):
		case mayArchive:
			change.Text += ", and move the local state, which has changes of its own, to the archive"
			change.Destructive, change.Requested = true, true
		default:
			return failure.New(failure.Refused, "the local state and the one in %s each have changes that the other lacks; nothing was changed", source).
				WithFix("`kcl recover %s` fetches the state that the cluster uses. To use the file's state, move %s away first.", op.Plan.Cluster, local.Dir())
		}
	}
	op.Once("state", change, func(context.Context) error {
		if change.Destructive {
			dir, err := op.Env.Home.Archive(local)
			if err != nil {
				return err
			}
			op.Remarkf("The previous local state is now in %s.", dir)
		}
		return store.Replica().Install(incoming)
	})
	return nil
}

// refuseOtherCluster refuses to replace the local state, which may be nil, of another cluster with the same name.
func refuseOtherCluster(local *state.Store, id string) error {
	if local == nil || local.Cluster().ID == id {
		return nil
	}
	record := local.Cluster()
	return failure.New(failure.Refused, "the state of another cluster named %s (ID %s, not %s) is on this machine; nothing was changed", record.Name, record.ID, id).
		WithFix("Set KCL_HOME to another directory. If that cluster is gone, `kcl delete %s --id %s` removes its state.", record.Name, record.ID)
}
