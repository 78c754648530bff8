package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/clusterlock"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/vault"
)

// Export plans writing a cluster's state to an encrypted file. It needs neither the cloud nor the nodes.
func Export(ctx context.Context, env session.Env, target operation.Target, path string, lock func() (vault.Recipients, error)) (*operation.Operation, error) {
	cluster, err := existing.Open(env, target.Cluster)
	if err != nil {
		return nil, err
	}
	defer func() { cluster.Clients.Close() }()
	if err := vault.CheckNewPath(path); err != nil {
		return nil, err
	}
	var sealer vault.Recipients
	if !target.DryRun {
		if sealer, err = lock(); err != nil {
			return nil, err
		}
		cluster.Refresh(ctx)
	}
	if err := cluster.Gone(); err != nil {
		return nil, err
	}
	record := cluster.Store.Cluster()
	op := &operation.Operation{Plan: plan.Plan{Operation: "export", Cluster: record.Name}, Graph: &engine.Graph{}, Env: env}
	op.Plan.AddFact("Cloud", record.Cloud.String())
	op.Plan.AddFact("Cluster ID", record.ID)
	op.Plan.Warn("Whoever can open the file has every key of the cluster.")
	op.Once("export", plan.Change{Sign: plan.Adds, Subject: path, Text: "write the cluster's state and keys, encrypted"}, func(context.Context) error {
		return writeExport(cluster.Store, path, sealer)
	})
	return op.Planned(ctx, op.LockHome(env.Home, record.Cloud, target.DryRun))
}

func writeExport(store *state.Store, path string, lock vault.Recipients) error {
	snapshot, err := store.Seal()
	if err != nil {
		return err
	}
	text, err := snapshot.Text()
	if err != nil {
		return err
	}
	file, err := vault.Create(path, vault.Export, lock)
	if err != nil {
		return err
	}
	defer file.Close()
	file.Add(operation.ExportedState, text)
	return file.Finish()
}

func readExport(path string, key vault.Identities) (state.Snapshot, error) {
	files, err := vault.ReadAll(path, vault.Export, key, state.MaxSnapshot)
	if errors.Is(err, vault.ErrWrongKind) {
		return stateInBackup(path, key)
	}
	if err != nil {
		return state.Snapshot{}, err
	}
	return state.ParseSnapshot(path, files[operation.ExportedState])
}

// Import plans taking in an export. It changes nothing but the state here.
func Import(ctx context.Context, env session.Env, path string, key vault.Identities, dryRun bool) (*operation.Operation, error) {
	snapshot, err := readExport(path, key)
	if err != nil {
		return nil, err
	}
	record := snapshot.Cluster()
	if _, err := env.Selecting(session.Selector{Source: path, Value: record.Name, Kind: session.ByName}, session.Selector{Source: path, Value: record.ID, Kind: session.ByID}).Resolve(); err != nil {
		return nil, err
	}
	site, err := connectTo(ctx, env, record)
	if err != nil {
		return nil, err
	}
	env.LogSelected(record.Name, record.ID)
	op := &operation.Operation{Plan: plan.Plan{Operation: "import", Cluster: record.Name}, Graph: &engine.Graph{}, Env: env}
	op.Plan.AddFact("Cloud", fmt.Sprintf("%s, as %s", site.Binding, site.Cloud.User.Name))
	op.Plan.AddFact("Cluster ID", record.ID)
	if err := op.LockHome(env.Home, site.Binding, dryRun); err != nil {
		return nil, err
	}
	return op.Planned(ctx, planImport(ctx, op, site, snapshot, path))
}

// connectTo logs in to a cluster's project as this user, whose entry may have any name.
func connectTo(ctx context.Context, e session.Env, record state.Cluster) (*session.Project, error) {
	e.Region = cmp.Or(e.ChosenRegion().Value, record.Cloud.Region)
	config, entry, err := e.Entry("", nil)
	if err != nil && e.ChosenCloud().Value == "" {
		// Of several entries, one with the exporter's name is likely the one.
		if named, namesake, namedErr := e.Entry(record.Cloud.Entry, nil); namedErr == nil {
			config, entry, err = named, namesake, nil
		}
	}
	if err != nil {
		return nil, err
	}
	site, err := e.Connect(ctx, config, entry)
	if err == nil && !site.Binding.Same(record.Cloud) {
		place := record.Cloud
		return nil, failure.New(failure.Refused, "cluster %s is on cloud %s, not on %s; nothing was changed", record.Name, place, site.Binding).
			WithFix("Pass --os-cloud with an entry, of any name and user, that has the auth_url %s, the project %s and the region %s.", place.AuthURL, place.ProjectID, place.Region)
	}
	return site, err
}

func planImport(ctx context.Context, o *operation.Operation, site *session.Project, snapshot state.Snapshot, path string) error {
	record := snapshot.Cluster()
	preview, err := o.Env.Home.Preview(snapshot, site.Binding)
	if err != nil {
		return err
	}
	site.Track(preview)
	found, err := site.ListOwned(ctx, record.Name, resource.Scope{})
	if err != nil {
		return err
	}
	if len(found[record.ID]) == 0 {
		return failure.New(failure.Refused, "cloud %s holds nothing of cluster %s (ID %s); nothing was changed", site.Binding, record.Name, record.ID).
			WithFix("The cluster has been deleted since %s was written.", path)
	}
	lock, err := clusterlock.New(site.Inventory, resource.OwnerOf(record)).Read(ctx)
	if err != nil {
		return err
	}
	local, err := o.Env.Home.Open(record.Name, site.Binding)
	if err != nil {
		return err
	}
	if err := receiveState(o, site, local, snapshot, path, false); err != nil {
		return err
	}
	if len(o.Plan.Changes) == 0 || snapshot.Lineage.Covers(lock.State) {
		return nil
	}
	doors, err := site.SSHEndpoints(ctx, resource.OwnerOf(record))
	advice := "The next command takes the later state from the control plane."
	if len(doors.Servers) == 0 {
		advice = "No control-plane server is left to give the later state. If no colleague has it either, run `kcl recover " + record.Name + " --keep-local` before `kcl restore`."
	}
	o.Plan.Warn(fmt.Sprintf("The cluster has changed since %s was written. %s", path, advice))
	return err
}

// receiveState plans putting a snapshot in the place of the local state, which may be nil. That
// is kept if it is as new. If it has changes of its own it is refused, or with mayArchive moved aside.
func receiveState(o *operation.Operation, site *session.Project, local *state.Store, snapshot state.Snapshot, source string, mayArchive bool) error {
	store, err := o.Env.Home.Preview(snapshot, site.Binding)
	if err != nil {
		return err
	}
	change := plan.Change{Sign: plan.Adds, Subject: "state", Text: fmt.Sprintf("take version %d from %s", snapshot.Version().Serial, source)}
	if local != nil {
		if err := refuseNamesake(local, snapshot.Cluster().ID); err != nil {
			return err
		}
		have, err := local.Snapshot()
		switch change.Sign = plan.Alters; {
		case err != nil:
			return err
		case have.Lineage.Covers(snapshot.Version()):
			o.Plan.AddFact("State", fmt.Sprintf("version %d is here, and is kept; %s has version %d", have.Version().Serial, source, snapshot.Version().Serial))
			return nil
		case snapshot.Lineage.Covers(have.Version()):
		case mayArchive:
			change.Text += ", and move the state here, which has changes of its own, to the archive"
			change.Destructive, change.Requested = true, true
		default:
			return failure.New(failure.Refused, "the state here and the one in %s each have changes that the other lacks; nothing was changed", source).
				WithFix("`kcl recover %s` takes the one that the cluster runs on. To take the file's, move %s away first.", o.Plan.Cluster, local.Dir())
		}
	}
	o.Once("state", change, func(context.Context) error {
		if change.Destructive {
			dir, err := o.Env.Home.Archive(local)
			if err != nil {
				return err
			}
			o.Remarkf("The state that was here is now in %s.", dir)
		}
		return store.Install(snapshot)
	})
	return nil
}

func refuseNamesake(local *state.Store, id string) error {
	if record := local.Cluster(); record.ID != id {
		return failure.New(failure.Refused, "the state of another cluster named %s (ID %s, not %s) is here; nothing was changed", record.Name, record.ID, id).
			WithFix("Set KCL_HOME to another folder. If that cluster is gone, `kcl delete %s --id %s` removes its state.", record.Name, record.ID)
	}
	return nil
}

// stateInBackup lets `kcl import` bring back the keys that a restore needs, when the control plane's copy is gone too.
func stateInBackup(path string, key vault.Identities) (saved state.Snapshot, err error) {
	err = snapshots.ReadBackupFile(path, func(stream io.Reader) error {
		archive, err := snapshot.Read(stream, path, key, io.Discard)
		if err != nil {
			return err
		}
		if archive.State == nil {
			return failure.New(failure.BadInput, "%s is a node's snapshot, which holds etcd's data and not the cluster's state", path).
				WithFix("Import a file that `kcl export` or `kcl backup` wrote, or run `kcl recover`.")
		}
		saved, err = state.ParseSnapshot(path, archive.State)
		return err
	})
	return saved, err
}
