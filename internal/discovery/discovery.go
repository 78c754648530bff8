package discovery

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/statesync"
)

// Finder builds an operation that finds its cluster in the cloud, with or without state.
type Finder struct {
	*operation.Operation
	Site     *session.Project
	Selected session.Selection
	// Local is the state of the cluster that is meant, also when the run does not write to it.
	Local *state.Store
	Owner resource.Owner
}

// Begin begins an operation that finds the selected cluster by its owner tags. It passes plan the selected ID, if any.
func Begin(ctx context.Context, env session.Env, name string, dryRun bool, build func(d *Finder, id string) error) (_ *operation.Operation, err error) {
	d := &Finder{Operation: &operation.Operation{Plan: plan.Plan{Operation: name}, Graph: &engine.Graph{}, Env: env}}
	defer func() {
		if err != nil {
			d.Close()
		}
	}()
	if d.Selected, err = env.Resolve(); err != nil {
		return nil, err
	}
	if err := d.connect(ctx); err != nil {
		return nil, err
	}
	if d.Plan.Cluster, err = d.findName(ctx); err != nil {
		return nil, err
	}
	// A delete needs no disk space. If the lock file cannot be made, no other process holds it.
	if err := d.LockHome(env.Home, d.Site.Binding, dryRun); err != nil && (name != plan.Delete || failure.Is(err, failure.Refused)) {
		return nil, err
	}
	d.Plan.AddFact("Cloud", d.Site.Binding.String())
	if d.Store, err = env.Home.Open(d.Plan.Cluster, d.Site.Binding); err != nil {
		return nil, err
	}
	d.Site.Track(d.Store)
	return d.Operation, build(d, d.Selected.ID.Value)
}

func (d *Finder) connect(ctx context.Context) error {
	switch s := d.Selected; {
	case s.Name.Value != "" && !spec.ValidName(s.Name.Value):
		return failure.New(failure.BadInput, "%q cannot be a cluster's name", s.Name.Value).WithFix("See `kcl list`.")
	case s.Name.Value == "" && s.ID.Value == "" && s.Store == nil:
		return d.Env.NoState(s)
	}
	env := d.Env
	if d.Selected.Store != nil {
		env = env.At(d.Selected.Store.Cluster().Cloud)
	}
	err := d.logIn(ctx, env)
	// When a delete is run again, the state that said which cloud and region to use is gone.
	if earlier := d.EarlierDeletions(); failure.Is(err, failure.BadInput) && !cloud.Rejected(err) && len(earlier) > 0 && len(d.Selected.Candidates) == 0 {
		return d.logIn(ctx, env.At(earlier[len(earlier)-1].Cloud))
	}
	return err
}

func (d *Finder) logIn(ctx context.Context, env session.Env) error {
	config, entry, err := env.Entry("", d.Selected.Likely())
	if err == nil {
		d.Site, err = env.Connect(ctx, config, entry)
	}
	return err
}

// EarlierDeletions lists the clusters that fit the selectors, and were deleted from this machine.
func (d *Finder) EarlierDeletions() []state.Deletion {
	return slices.DeleteFunc(d.Env.Home.Deletions(), func(past state.Deletion) bool {
		return !d.Selected.Fits(past.Name, past.ID) || !d.Env.IsChosenPlace(past.Cloud) && (d.Site == nil || !past.Cloud.Same(d.Site.Binding))
	})
}

// findName asks the cloud for the name of a cluster that is selected by its ID alone.
func (d *Finder) findName(ctx context.Context) (string, error) {
	id := d.Selected.ID
	switch earlier := d.EarlierDeletions(); {
	case d.Selected.Store != nil:
		return d.Selected.Store.Cluster().Name, nil
	case d.Selected.Name.Value != "":
		return d.Selected.Name.Value, nil
	case len(earlier) > 0:
		return earlier[0].Name, nil
	}
	names, err := d.Site.ClusterNames(ctx)
	if err != nil {
		return "", err
	}
	// These listings were made before the lock was taken.
	defer d.Site.Invalidate()
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return !spec.ValidName(name) }) {
		if name == id.Value && id.Kind == session.ByNameOrID {
			d.Selected.Name, d.Selected.ID = id, session.Selector{}
			return name, nil
		}
		if found, err := d.Site.ListOwned(ctx, name, resource.Scope{}); err != nil || found[id.Value] != nil {
			return name, err
		}
	}
	return "", failure.New(failure.BadInput, "cloud %s holds no cluster with the ID %s", d.Site.Binding, id).
		WithFix("Check the ID, the cloud and the region. If only the cluster's volumes or credentials are left, give its name too.")
}

// StateIsMeant reports whether the cluster meant is the one whose state is here.
func (d *Finder) StateIsMeant(id string) bool {
	return d.Store != nil && (id == "" || id == d.Store.Cluster().ID)
}

// Identify settles which of the clusters that the cloud holds is meant. It leaves the ID empty if there is none.
func (d *Finder) Identify(found map[string]resource.Resources, id string) error {
	name, known := d.Plan.Cluster, d.Selected.Likely()
	ids := slices.Sorted(maps.Keys(found))
	switch {
	case d.StateIsMeant(id):
		id = d.Store.Cluster().ID
	case found[id] != nil:
		d.Store = nil
	case len(known) > 0:
		// A namesake here could be anyone's, and is not the one that the user knows.
		place := known[0].Cluster().Cloud
		fix := session.WayBack(place, d.Site.Binding)
		if id == "" {
			fix += " If another cluster of that name is meant, pass its ID with --id."
		}
		return failure.New(failure.Refused, "cluster %s is on cloud %s, not on %s; nothing was removed", name, place, d.Site.Binding).WithFix("%s", fix)
	case id != "":
		// Its credentials may well be within reach, and belong to a cluster that runs elsewhere.
		return failure.New(failure.Refused, "cloud %s holds nothing of a cluster %s with the ID %s; nothing was removed", d.Site.Binding, name, d.Selected.ID).
			WithFix("Check the cloud and the ID. The IDs here: %s.", cmp.Or(strings.Join(ids, ", "), "none"))
	case len(ids) > 1:
		return failure.New(failure.Refused, "the project has %d clusters named %s", len(ids), name).
			WithFix("Pass --id with one of: %s.", strings.Join(ids, ", "))
	case len(ids) == 1 && d.isNamesakeOfDeleted(ids[0]):
		return failure.New(failure.Refused, "the cluster %s that was known here is deleted, and this project has another of that name; nothing was removed", name).
			WithFix("If that one is meant, pass --id %s.", ids[0])
	case len(ids) == 1:
		id = ids[0]
	}
	d.Owner, d.Local = resource.Owner{Name: name, ID: id}, d.Store
	d.Env.LogSelected(name, id)
	return nil
}

// isNamesakeOfDeleted keeps a delete that is run again from going on to someone else's cluster.
func (d *Finder) isNamesakeOfDeleted(id string) bool {
	earlier := d.EarlierDeletions()
	return len(earlier) > 0 && !slices.ContainsFunc(earlier, func(past state.Deletion) bool { return past.ID == id })
}

// NoSuchCluster is the error for a name that nothing in the project has.
func (d *Finder) NoSuchCluster(ctx context.Context) *failure.Error {
	if d.Local != nil && d.Local.Cluster().SubnetID != "" {
		gone := failure.Describe(statesync.GoneError(d.Local.Cluster()))
		return &gone
	}
	fix := "Check the name, the cloud and the region."
	if names, _ := d.Site.ClusterNames(ctx); len(names) > 0 { // They are only a hint.
		fix += " " + spec.Suggest(d.Plan.Cluster, names)
	}
	return failure.New(failure.BadInput, "cloud %s holds no cluster named %s", d.Site.Binding, d.Plan.Cluster).WithFix("%s", fix)
}

// FindOwner settles which cluster is meant, of those that the cloud holds.
func FindOwner(ctx context.Context, d *Finder, id string) error {
	found, err := d.Site.ListOwned(ctx, d.Plan.Cluster, resource.Scope{})
	if err != nil {
		return err
	}
	if ids := slices.Collect(maps.Keys(found)); id == "" && len(ids) == 1 && (d.Store == nil || found[d.Store.Cluster().ID] == nil) {
		id = ids[0]
	}
	if err := d.Identify(found, id); err != nil {
		return err
	}
	if found[d.Owner.ID] == nil {
		return d.NoSuchCluster(ctx)
	}
	d.Plan.AddFact("Cluster ID", d.Owner.ID)
	return nil
}

// ClaimOwner takes the lock of the cluster that was found by its marks.
func (d *Finder) ClaimOwner(ctx context.Context, dryRun bool) error {
	return d.LockCluster(ctx, d.Site, d.Owner, d.Store != nil && d.Store.Cluster().IsCreated(), dryRun)
}

func (d *Finder) Builder() provision.Builder {
	return provision.Builder{Inventory: d.Site.Inventory, Graph: d.Graph, Owner: d.Owner}
}
