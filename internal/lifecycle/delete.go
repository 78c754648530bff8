package lifecycle

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// DeleteOptions adjusts a delete.
type DeleteOptions struct {
	// ID picks one of several clusters that have the name.
	ID     string
	DryRun bool
	// DeleteVolumes also removes the data that the CSI driver stored.
	DeleteVolumes bool
}

// Delete plans removing what the cloud shows to be the named cluster's. It needs
// no state; if there is some, it is archived once everything is gone.
func Delete(ctx context.Context, env Env, name string, opts DeleteOptions) (*Operation, error) {
	return byMarks(ctx, env, opDelete, name, opts.DryRun, func(d *deletion) error {
		d.reach.DeleteData = opts.DeleteVolumes
		found, err := d.survey(ctx, opts.ID)
		if err != nil {
			return err
		}
		if err := d.identify(found, opts.ID); err != nil {
			return err
		}
		if found, err = d.surveyLocked(ctx, found, opts); err != nil {
			return err
		}
		if d.noteKept(found); d.owner.ID == "" {
			return nil
		}
		d.Plan.Removes = found[d.owner.ID]
		return d.plan(ctx)
	})
}

// byMarks begins an operation that finds its cluster in the cloud, with or without state.
func byMarks(ctx context.Context, env Env, operation, name string, dryRun bool, plan func(*deletion) error) (_ *Operation, err error) {
	if !spec.ValidName(name) {
		return nil, failure.New(failure.BadInput, "%q cannot be a cluster's name", name).WithFix("See `kcl list`.")
	}
	known, err := env.Home.List(name)
	if err != nil {
		return nil, err
	}
	config, entry, err := env.entry("", known)
	if err != nil {
		return nil, err
	}
	d := &deletion{Operation: &Operation{Plan: Plan{Operation: operation, Cluster: name}, graph: &engine.Graph{}, env: env}, known: known}
	defer func() {
		if err != nil {
			d.Close()
		}
	}()
	if d.site, err = env.connect(ctx, config, entry); err != nil {
		return nil, err
	}
	if err := d.lock(env.Home, d.site.binding, dryRun); err != nil {
		return nil, err
	}
	d.fact("Cloud", d.site.binding.String())
	if d.store, err = env.Home.Open(name, d.site.binding); err != nil {
		return nil, err
	}
	return d.Operation, plan(d)
}

type deletion struct {
	*Operation
	site *site
	// known are the states of that name, on any cloud.
	known []*state.Store
	owner provision.Owner
	// stale is set if the state here is out of date, and so cannot say where to look.
	stale bool
	// reach leaves out the services that need not be asked, or may not be.
	reach provision.Reach
	// holdings are those of every cluster of that name, by ID.
	holdings map[string]provision.Holdings
}

// stateIsMeant reports whether the cluster meant is the one whose state is here.
func (d *deletion) stateIsMeant(id string) bool {
	return d.store != nil && (id == "" || id == d.store.Cluster().ID)
}

// identify settles which cluster is meant. It leaves the ID empty if there is none.
func (d *deletion) identify(found map[string]provision.Resources, id string) error {
	name, known := d.Plan.Cluster, d.known
	ids := slices.Sorted(maps.Keys(found))
	switch {
	case d.stateIsMeant(id):
		id = d.store.Cluster().ID
	case found[id] != nil:
		d.store = nil
	case id != "":
		// Its credentials may well be within reach, and belong to a cluster that runs elsewhere.
		return failure.New(failure.Refused, "cloud %s holds nothing of a cluster %s with the ID %s; nothing was removed", d.site.binding, name, id).
			WithFix("Check the cloud and the ID. The IDs here: %s.", cmp.Or(strings.Join(ids, ", "), "none"))
	case len(known) > 0:
		// A namesake here could be anyone's, and is not the one that the user knows.
		place := known[0].Cluster().Cloud
		return failure.New(failure.Refused, "cluster %s is on cloud %s, not on %s; nothing was removed", name, place, d.site.binding).
			WithFix("%s If another cluster of that name is meant, pass its ID with --id.", wayBack(place, d.site.binding))
	case len(ids) > 1:
		return failure.New(failure.Refused, "the project has %d clusters named %s", len(ids), name).
			WithFix("Pass --id with one of: %s.", strings.Join(ids, ", "))
	case len(ids) == 1:
		id = ids[0]
	}
	d.owner = provision.Owner{Name: name, ID: id}
	return nil
}

func (d *deletion) plan(ctx context.Context) error {
	if err := d.refuseProtected(ctx); err != nil {
		return err
	}
	d.fact("Cluster ID", d.owner.ID)
	identity, saved := siteIdentity(d.site.session.Entry.SiteDefaults), []state.Credential{}
	if d.store != nil {
		identity, saved = frozenIdentity(d.store.Cluster()), d.store.Cluster().Credentials()
		d.warn(flannelLeftovers(d.store.Cluster())...)
	} else {
		d.warn("This cluster has no state here. It was found by the marks on its resources.")
	}
	credentials, err := d.site.FindCredentials(ctx, d.owner, identity, saved, d.site.login)
	if err != nil {
		return err
	}
	d.warn(credentials.OutOfReach...)
	d.Plan.Removes = append(d.Plan.Removes, credentials.Resources...)

	if err := d.builder().Teardown(ctx, d.Plan.Removes, d.reach, credentials); err != nil {
		return err
	}
	d.finish = d.confirmGone
	d.Plan.Steps, err = engine.Plan(ctx, d.graph)
	return err
}

func (d *deletion) builder() provision.Builder {
	return provision.Builder{Project: d.site.Project, Graph: d.graph, Owner: d.owner}
}

// siteIdentity says where to look for the trustee of a cluster that has no state.
func siteIdentity(site []spec.Document) spec.Identity {
	identity := spec.Identity{Mode: spec.IdentityAuto}
	for _, doc := range site {
		identity.TrusteeAdmin = cmp.Or(doc.Peek("identity.trusteeAdmin"), identity.TrusteeAdmin)
		identity.TrusteeDomain = cmp.Or(doc.Peek("identity.trusteeDomain"), identity.TrusteeDomain)
	}
	return identity
}

// confirmGone looks afresh, since a request of an earlier create may have taken
// effect after the plan was made.
func (d *deletion) confirmGone(ctx context.Context) error {
	found, err := d.look(ctx, provision.NewProject(d.site.session))
	if err != nil {
		return err
	}
	if left := found[d.owner.ID]; len(left) > 0 {
		return failure.New(failure.Failed, "the cloud still shows %s of cluster %s", left[0], d.owner.Name).WithFix("Run the same command again.")
	}
	d.Plan.Keeps = d.holdings[d.owner.ID].Keeps
	if d.store != nil {
		_, err = d.env.Home.Archive(d.store)
	}
	return err
}

// Forget archives the state of the clusters in projects that no longer exist,
// and returns their names.
func Forget(env Env, projectIDs []string) (names []string, err error) {
	stores, _ := env.Home.List("") // What cannot be read cannot be shown to be among them.
	for _, store := range stores {
		if c := store.Cluster(); slices.Contains(projectIDs, c.Cloud.ProjectID) {
			if _, err := env.Home.Archive(store); err != nil {
				return names, err
			}
			names = append(names, c.Name)
		}
	}
	return names, nil
}
