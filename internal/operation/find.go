package operation

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/statesync"
)

// Finder finds the selected cluster by the owner tags on its cloud resources, so it needs no local state.
type Finder struct {
	// Op has no store. A command that is to log its run in the state sets one.
	Op       *Operation
	Project  *session.Project
	Selected session.Selection
	// State is the local state with the cluster's name, or nil. Identify drops it if it is another cluster's.
	State *state.Store
	// Owner is set by Identify.
	Owner resource.Owner
}

// Find logs in, settles the cluster's name, and locks and opens any local state of that name. It then lets build add the steps, and plans them.
func Find(ctx context.Context, env session.Env, name string, dryRun bool, build func(*Finder) error) (*Operation, error) {
	f := &Finder{Op: New(env, name, "", dryRun)}
	err := f.open(ctx)
	if err == nil {
		err = build(f)
	}
	return f.Op.Planned(ctx, err)
}

func (f *Finder) open(ctx context.Context) (err error) {
	if f.Selected, err = f.Op.Env.Resolve(); err != nil {
		return err
	}
	if err := f.logIn(ctx); err != nil {
		return err
	}
	if f.Op.Plan.Cluster, err = f.findName(ctx); err != nil {
		return err
	}
	// A delete must work on a full disk. If the lock file cannot be created, no other process holds it.
	if err := f.Op.LockLocal(f.Project.Binding); err != nil && (f.Op.Plan.Operation != plan.Delete || failure.Is(err, failure.Refused)) {
		return err
	}
	f.Op.Plan.AddFact("Cloud", f.Project.Binding.String())
	f.State, err = f.Op.Env.Home.Open(f.Op.Plan.Cluster, f.Project.Binding)
	f.Project.Track(f.State)
	return err
}

func (f *Finder) logIn(ctx context.Context) (err error) {
	env, s := f.Op.Env, f.Selected
	switch {
	case s.Name.Value != "" && !spec.ValidName(s.Name.Value):
		return failure.New(failure.BadInput, "%q cannot be a cluster's name", s.Name.Value).WithFix("See `kcl list`.")
	case s.Store != nil:
		env = env.At(s.Store.Cluster().Cloud)
	case s.Name.Value == "" && s.ID.Value == "":
		return env.NoState(s)
	}
	f.Project, err = env.LogIn(ctx, s.Candidates...)
	// When a delete is run again, the state that said which cloud and region to use is gone.
	if earlier := f.EarlierDeletions(); failure.Is(err, failure.BadInput) && !cloud.Rejected(err) && len(earlier) > 0 && len(s.Candidates) == 0 {
		f.Project, err = env.At(earlier[len(earlier)-1].Cloud).LogIn(ctx)
	}
	return err
}

// EarlierDeletions lists the clusters that match the selectors and were deleted from this machine.
func (f *Finder) EarlierDeletions() []state.Deletion {
	return slices.DeleteFunc(f.Op.Env.Home.Deletions(), func(past state.Deletion) bool {
		return !f.Selected.Fits(past.Name, past.ID) || !f.Op.Env.AllowsBinding(past.Cloud) && (f.Project == nil || !past.Cloud.Same(f.Project.Binding))
	})
}

// findName returns the cluster's name. It asks the cloud if the cluster is selected by an ID that is not known here.
func (f *Finder) findName(ctx context.Context) (string, error) {
	id := f.Selected.ID
	switch earlier := f.EarlierDeletions(); {
	case f.Selected.Store != nil:
		return f.Selected.Store.Cluster().Name, nil
	case f.Selected.Name.Value != "":
		return f.Selected.Name.Value, nil
	case len(earlier) > 0:
		return earlier[0].Name, nil
	}
	names, err := f.Project.ClusterNames(ctx)
	if err != nil {
		return "", err
	}
	// These listings are made before the lock is taken.
	defer f.Project.Invalidate()
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return !spec.ValidName(name) }) {
		if name == id.Value && id.Kind == session.ByNameOrID {
			f.Selected.Name, f.Selected.ID = id, session.Selector{}
			return name, nil
		}
		if found, err := f.Project.ListOwned(ctx, name, resource.Scope{}); err != nil || found[id.Value] != nil {
			return name, err
		}
	}
	return "", failure.New(failure.BadInput, "cloud %s has no cluster with the ID %s", f.Project.Binding, id).
		WithFix("Check the ID, the cloud and the region. If only the cluster's volumes or credentials are left, give its name too.")
}

// SelectedState returns the local state, or nil if the selectors name another cluster's ID.
func (f *Finder) SelectedState() *state.Store {
	if id := f.Selected.ID.Value; f.State == nil || id != "" && id != f.State.Cluster().ID {
		return nil
	}
	return f.State
}

// Identify decides which cluster is meant, given the resources of those with its name, by ID. The owner's ID stays empty if there is none.
func (f *Finder) Identify(found map[string]resource.Resources) error {
	name, id, known := f.Op.Plan.Cluster, f.Selected.ID.Value, f.Selected.Candidates
	ids := slices.Sorted(maps.Keys(found))
	switch f.State = f.SelectedState(); {
	case f.State != nil:
		id = f.State.Cluster().ID
	case found[id] != nil:
	case len(known) > 0:
		// A cluster of the same name in this project could be anyone's, and is not the one that the user knows.
		binding := cmp.Or(f.Selected.Store, known[0]).Cluster().Cloud
		fix := session.SwitchCloudAdvice(binding, f.Project.Binding)
		if id == "" {
			fix += " If you mean another cluster with that name, pass its ID with --id."
		}
		return failure.New(failure.Refused, "cluster %s is on cloud %s, not on %s; nothing was removed", name, binding, f.Project.Binding).WithFix("%s", fix)
	case id != "":
		// Credentials with that ID may be visible from here, and belong to a cluster that runs in another region.
		return failure.New(failure.Refused, "cloud %s has no resources of a cluster %s with the ID %s; nothing was removed", f.Project.Binding, name, f.Selected.ID).
			WithFix("Check the cloud and the ID. The known IDs: %s.", cmp.Or(strings.Join(ids, ", "), "none"))
	case len(ids) > 1:
		return failure.New(failure.Refused, "the project has %d clusters named %s", len(ids), name).
			WithFix("Pass --id with one of: %s.", strings.Join(ids, ", "))
	case len(ids) == 1:
		id = ids[0]
		// A delete that is run again must not continue with someone else's cluster.
		if earlier := f.EarlierDeletions(); len(earlier) > 0 && !slices.ContainsFunc(earlier, func(past state.Deletion) bool { return past.ID == id }) {
			return failure.New(failure.Refused, "the cluster %s that was known on this machine is deleted, and this project has another cluster with that name; nothing was removed", name).
				WithFix("If you mean that cluster, pass --id %s.", id)
		}
	}
	f.Owner = resource.Owner{Name: name, ID: id}
	f.Op.Env.LogSelected(name, id)
	return nil
}

// IdentifyExisting is Identify for a cluster that must have resources in the cloud. If no ID is selected and the project
// has just one cluster of that name, that cluster is meant, whatever the local state says.
func (f *Finder) IdentifyExisting(ctx context.Context) error {
	found, err := f.Project.ListOwned(ctx, f.Op.Plan.Cluster, resource.Scope{})
	if err != nil {
		return err
	}
	if ids := slices.Collect(maps.Keys(found)); f.Selected.ID.Value == "" && len(ids) == 1 {
		f.Selected.ID.Value = ids[0]
	}
	if err := f.Identify(found); err != nil {
		return err
	}
	if found[f.Owner.ID] == nil {
		return f.NotFoundError(ctx)
	}
	f.Op.Plan.AddFact("Cluster ID", f.Owner.ID)
	return nil
}

// NotFoundError is the error for a cluster of which the project holds nothing.
func (f *Finder) NotFoundError(ctx context.Context) *failure.Error {
	if f.State != nil && f.State.Cluster().SubnetID != "" {
		return statesync.GoneError(f.State.Cluster())
	}
	fix := "Check the name, the cloud and the region."
	if names, _ := f.Project.ClusterNames(ctx); len(names) > 0 { // The names are only a hint.
		fix += " " + spec.Suggest(f.Op.Plan.Cluster, names)
	}
	return failure.New(failure.BadInput, "cloud %s has no cluster named %s", f.Project.Binding, f.Op.Plan.Cluster).WithCode(failure.CodeNoSuchCluster).WithFix("%s", fix)
}

// Lock takes the lock of the identified cluster, and returns the version of the state that the lock records. The lock is
// nil in a dry run, and for a cluster that has none.
func (f *Finder) Lock(ctx context.Context) (*statesync.Lock, state.Version, error) {
	f.Op.shared.project = f.Project
	err := f.Op.lockCluster(ctx, f.Owner, f.State != nil && f.State.Cluster().IsCreated())
	return f.Op.shared.lock, f.Op.shared.floor, err
}
