package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/clusterlock"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/vault"
)

const (
	phaseState engine.Phase = "state"
	// exportedState is the one member of an export.
	exportedState = "state.json"
)

// ExportState plans writing a cluster's state to an encrypted file. It needs neither the cloud nor the nodes.
func ExportState(ctx context.Context, env Env, target Target, path string, lock func() (vault.Recipients, error)) (*Operation, error) {
	cluster, err := Open(env, target.Cluster)
	if err != nil {
		return nil, err
	}
	defer func() { cluster.Close() }()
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
	record := cluster.store.Cluster()
	op := &Operation{Plan: Plan{Operation: "export", Cluster: record.Name}, graph: &engine.Graph{}, env: env}
	op.fact("Cloud", record.Cloud.String())
	op.fact("Cluster ID", record.ID)
	op.warn("Whoever can open the file has every key of the cluster.")
	op.once("export", Change{Sign: Adds, Subject: path, Text: "write the cluster's state and keys, encrypted"}, func(context.Context) error {
		return writeExport(cluster.store, path, sealer)
	})
	return op.planned(ctx, op.lock(env.Home, record.Cloud, target.DryRun))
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
	file.Add(exportedState, text)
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
	return state.ParseSnapshot(path, files[exportedState])
}

// ImportState plans taking in an export. It changes nothing but the state here.
func ImportState(ctx context.Context, env Env, path string, key vault.Identities, dryRun bool) (*Operation, error) {
	snapshot, err := readExport(path, key)
	if err != nil {
		return nil, err
	}
	record := snapshot.Cluster()
	if _, err := env.selecting(Selector{Source: path, Value: record.Name, Kind: ByName}, Selector{Source: path, Value: record.ID, Kind: ByID}).resolve(); err != nil {
		return nil, err
	}
	site, err := env.connectTo(ctx, record)
	if err != nil {
		return nil, err
	}
	env.logSelected(record.Name, record.ID)
	op := &Operation{Plan: Plan{Operation: "import", Cluster: record.Name}, graph: &engine.Graph{}, env: env}
	op.fact("Cloud", fmt.Sprintf("%s, as %s", site.binding, site.session.User.Name))
	op.fact("Cluster ID", record.ID)
	if err := op.lock(env.Home, site.binding, dryRun); err != nil {
		return nil, err
	}
	return op.planned(ctx, op.planImport(ctx, site, snapshot, path))
}

// connectTo logs in to a cluster's project as this user, whose entry may have any name.
func (e Env) connectTo(ctx context.Context, record state.Cluster) (*site, error) {
	e.Region = cmp.Or(e.chosenRegion().Value, record.Cloud.Region)
	config, entry, err := e.entry("", nil)
	if err != nil && e.chosenCloud().Value == "" {
		// Of several entries, one with the exporter's name is likely the one.
		if named, namesake, namedErr := e.entry(record.Cloud.Entry, nil); namedErr == nil {
			config, entry, err = named, namesake, nil
		}
	}
	if err != nil {
		return nil, err
	}
	site, err := e.connect(ctx, config, entry)
	if err == nil && !site.binding.Same(record.Cloud) {
		place := record.Cloud
		return nil, failure.New(failure.Refused, "cluster %s is on cloud %s, not on %s; nothing was changed", record.Name, place, site.binding).
			WithFix("Pass --os-cloud with an entry, of any name and user, that has the auth_url %s, the project %s and the region %s.", place.AuthURL, place.ProjectID, place.Region)
	}
	return site, err
}

func (o *Operation) planImport(ctx context.Context, site *site, snapshot state.Snapshot, path string) error {
	record := snapshot.Cluster()
	preview, err := o.env.Home.Preview(snapshot, site.binding)
	if err != nil {
		return err
	}
	site.Track(preview)
	found, err := site.ListOwned(ctx, record.Name, resource.Scope{})
	if err != nil {
		return err
	}
	if len(found[record.ID]) == 0 {
		return failure.New(failure.Refused, "cloud %s holds nothing of cluster %s (ID %s); nothing was changed", site.binding, record.Name, record.ID).
			WithFix("The cluster has been deleted since %s was written.", path)
	}
	lock, err := clusterlock.New(site.Inventory, ownerOf(record)).Read(ctx)
	if err != nil {
		return err
	}
	local, err := o.env.Home.Open(record.Name, site.binding)
	if err != nil {
		return err
	}
	if err := o.receive(site, local, snapshot, path, false); err != nil {
		return err
	}
	if len(o.Plan.Changes) == 0 || snapshot.Lineage.Covers(lock.State) {
		return nil
	}
	doors, err := site.SSHEndpoints(ctx, ownerOf(record))
	advice := "The next command takes the later state from the control plane."
	if len(doors.Servers) == 0 {
		advice = "No control-plane server is left to give the later state. If no colleague has it either, run `kcl recover " + record.Name + " --keep-local` before `kcl restore`."
	}
	o.warn(fmt.Sprintf("The cluster has changed since %s was written. %s", path, advice))
	return err
}

// receive plans putting a snapshot in the place of the local state, which may be nil. That
// is kept if it is as new. If it has changes of its own it is refused, or with mayArchive moved aside.
func (o *Operation) receive(site *site, local *state.Store, snapshot state.Snapshot, source string, mayArchive bool) error {
	store, err := o.env.Home.Preview(snapshot, site.binding)
	if err != nil {
		return err
	}
	change := Change{Sign: Adds, Subject: "state", Text: fmt.Sprintf("take version %d from %s", snapshot.Version().Serial, source)}
	if local != nil {
		if err := refuseNamesake(local, snapshot.Cluster().ID); err != nil {
			return err
		}
		have, err := local.Snapshot()
		switch change.Sign = Alters; {
		case err != nil:
			return err
		case have.Lineage.Covers(snapshot.Version()):
			o.fact("State", fmt.Sprintf("version %d is here, and is kept; %s has version %d", have.Version().Serial, source, snapshot.Version().Serial))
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
	o.once("state", change, func(context.Context) error {
		if change.Destructive {
			dir, err := o.env.Home.Archive(local)
			if err != nil {
				return err
			}
			o.remark("The state that was here is now in %s.", dir)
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
