package lifecycle

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/provision/teardown"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// deletion builds an operation that finds its cluster in the cloud, with or without state.
type deletion struct {
	*Operation
	site     *site
	selected selection
	// local is the state of the cluster that is meant, also when the run does not write to it.
	local *state.Store
	owner resource.Owner
	// stale is set if the state here is out of date, and so cannot say where to look.
	stale bool
	// reach leaves out the services that need not be asked, or may not be.
	reach teardown.Options
	// holdings are those of every cluster of that name, by ID.
	holdings map[string]teardown.AddonResources
}

// byMarks begins an operation that finds the selected cluster by its owner tags. It passes plan the selected ID, if any.
func byMarks(ctx context.Context, env Env, operation string, dryRun bool, plan func(d *deletion, id string) error) (_ *Operation, err error) {
	d := &deletion{Operation: &Operation{Plan: Plan{Operation: operation}, graph: &engine.Graph{}, env: env}}
	defer func() {
		if err != nil {
			d.Close()
		}
	}()
	if d.selected, err = env.resolve(); err != nil {
		return nil, err
	}
	if err := d.connect(ctx); err != nil {
		return nil, err
	}
	if d.Plan.Cluster, err = d.findName(ctx); err != nil {
		return nil, err
	}
	// A delete needs no disk space. If the lock file cannot be made, no other process holds it.
	if err := d.lock(env.Home, d.site.binding, dryRun); err != nil && (operation != opDelete || failure.Is(err, failure.Refused)) {
		return nil, err
	}
	d.fact("Cloud", d.site.binding.String())
	if d.store, err = env.Home.Open(d.Plan.Cluster, d.site.binding); err != nil {
		return nil, err
	}
	d.site.Track(d.store)
	return d.Operation, plan(d, d.selected.id.Value)
}

func (d *deletion) connect(ctx context.Context) error {
	switch s := d.selected; {
	case s.name.Value != "" && !spec.ValidName(s.name.Value):
		return failure.New(failure.BadInput, "%q cannot be a cluster's name", s.name.Value).WithFix("See `kcl list`.")
	case s.name.Value == "" && s.id.Value == "" && s.store == nil:
		return d.env.noState(s)
	}
	env := d.env
	if d.selected.store != nil {
		env = env.at(d.selected.store.Cluster().Cloud)
	}
	err := d.logIn(ctx, env)
	// When a delete is run again, the state that said which cloud and region to use is gone.
	if earlier := d.earlierDeletions(); failure.Is(err, failure.BadInput) && !cloud.Rejected(err) && len(earlier) > 0 && len(d.selected.candidates) == 0 {
		return d.logIn(ctx, env.at(earlier[len(earlier)-1].Cloud))
	}
	return err
}

func (d *deletion) logIn(ctx context.Context, env Env) error {
	config, entry, err := env.entry("", d.selected.likely())
	if err == nil {
		d.site, err = env.connect(ctx, config, entry)
	}
	return err
}

// earlierDeletions lists the clusters that fit the selectors, and were deleted from this machine.
func (d *deletion) earlierDeletions() []state.Deletion {
	return slices.DeleteFunc(d.env.Home.Deletions(), func(past state.Deletion) bool {
		return !d.selected.fits(past.Name, past.ID) || !d.env.isChosenPlace(past.Cloud) && (d.site == nil || !past.Cloud.Same(d.site.binding))
	})
}

// findName asks the cloud for the name of a cluster that is selected by its ID alone.
func (d *deletion) findName(ctx context.Context) (string, error) {
	id := d.selected.id
	switch earlier := d.earlierDeletions(); {
	case d.selected.store != nil:
		return d.selected.store.Cluster().Name, nil
	case d.selected.name.Value != "":
		return d.selected.name.Value, nil
	case len(earlier) > 0:
		return earlier[0].Name, nil
	}
	names, err := d.site.ClusterNames(ctx)
	if err != nil {
		return "", err
	}
	// These listings were made before the lock was taken.
	defer d.site.Invalidate()
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return !spec.ValidName(name) }) {
		if name == id.Value && id.Kind == ByNameOrID {
			d.selected.name, d.selected.id = id, Selector{}
			return name, nil
		}
		if found, err := d.site.ListOwned(ctx, name, resource.Scope{}); err != nil || found[id.Value] != nil {
			return name, err
		}
	}
	return "", failure.New(failure.BadInput, "cloud %s holds no cluster with the ID %s", d.site.binding, id).
		WithFix("Check the ID, the cloud and the region. If only the cluster's volumes or credentials are left, give its name too.")
}

// stateIsMeant reports whether the cluster meant is the one whose state is here.
func (d *deletion) stateIsMeant(id string) bool {
	return d.store != nil && (id == "" || id == d.store.Cluster().ID)
}

// identify settles which of the clusters that the cloud holds is meant. It leaves the ID empty if there is none.
func (d *deletion) identify(found map[string]resource.Resources, id string) error {
	name, known := d.Plan.Cluster, d.selected.likely()
	ids := slices.Sorted(maps.Keys(found))
	switch {
	case d.stateIsMeant(id):
		id = d.store.Cluster().ID
	case found[id] != nil:
		d.store = nil
	case len(known) > 0:
		// A namesake here could be anyone's, and is not the one that the user knows.
		place := known[0].Cluster().Cloud
		fix := wayBack(place, d.site.binding)
		if id == "" {
			fix += " If another cluster of that name is meant, pass its ID with --id."
		}
		return failure.New(failure.Refused, "cluster %s is on cloud %s, not on %s; nothing was removed", name, place, d.site.binding).WithFix("%s", fix)
	case id != "":
		// Its credentials may well be within reach, and belong to a cluster that runs elsewhere.
		return failure.New(failure.Refused, "cloud %s holds nothing of a cluster %s with the ID %s; nothing was removed", d.site.binding, name, d.selected.id).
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
	d.owner, d.local = resource.Owner{Name: name, ID: id}, d.store
	d.env.logSelected(name, id)
	return nil
}

// isNamesakeOfDeleted keeps a delete that is run again from going on to someone else's cluster.
func (d *deletion) isNamesakeOfDeleted(id string) bool {
	earlier := d.earlierDeletions()
	return len(earlier) > 0 && !slices.ContainsFunc(earlier, func(past state.Deletion) bool { return past.ID == id })
}

// noSuchCluster is the error for a name that nothing in the project has.
func (d *deletion) noSuchCluster(ctx context.Context) *failure.Error {
	if d.local != nil && d.local.Cluster().SubnetID != "" {
		gone := failure.Describe(goneError(d.local.Cluster()))
		return &gone
	}
	fix := "Check the name, the cloud and the region."
	if names, _ := d.site.ClusterNames(ctx); len(names) > 0 { // They are only a hint.
		fix += " " + spec.Suggest(d.Plan.Cluster, names)
	}
	return failure.New(failure.BadInput, "cloud %s holds no cluster named %s", d.site.binding, d.Plan.Cluster).WithFix("%s", fix)
}
