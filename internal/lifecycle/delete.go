package lifecycle

import (
	"cmp"
	"context"
	"fmt"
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
}

// Delete plans removing what the cloud shows to be the named cluster's. It needs
// no state; if there is some, it is archived once everything is gone.
func Delete(ctx context.Context, env Env, name string, opts DeleteOptions) (_ *Operation, err error) {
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
	d := &deletion{Operation: &Operation{Plan: Plan{Operation: "delete", Cluster: name}, graph: &engine.Graph{}, env: env}}
	defer func() {
		if err != nil {
			d.Close()
		}
	}()
	if d.site, err = env.connect(ctx, config, entry); err != nil {
		return nil, err
	}
	if err := d.lock(env.Home, d.site.binding, opts.DryRun); err != nil {
		return nil, err
	}
	d.fact("Cloud", d.site.binding.String())
	if err := d.identify(ctx, known, opts.ID); err != nil || d.owner.ID == "" {
		return d.Operation, err
	}
	return d.Operation, d.plan(ctx)
}

type deletion struct {
	*Operation
	site  *site
	owner provision.Owner
	// scope leaves out the services that need not be asked, or may not be.
	scope provision.Scope
}

// identify settles which cluster is meant. It leaves the ID empty if there is none.
func (d *deletion) identify(ctx context.Context, known []*state.Store, id string) (err error) {
	name := d.Plan.Cluster
	if d.store, err = d.env.Home.Open(name, d.site.binding); err != nil {
		return err
	}
	found, err := d.survey(ctx, name, id)
	if err != nil {
		return err
	}
	ids := slices.Sorted(maps.Keys(found))
	switch {
	case d.store != nil && (id == "" || id == d.store.Cluster().ID):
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
	d.owner, d.Plan.Removes = provision.Owner{Name: name, ID: id}, found[id]
	return nil
}

// survey looks further when no state says what the cluster has: in Cinder and,
// for one of which the region holds nothing, in Keystone.
func (d *deletion) survey(ctx context.Context, name, id string) (map[string]provision.Resources, error) {
	certain := d.store != nil && (id == "" || id == d.store.Cluster().ID)
	if certain {
		d.scope = scopeOf(d.store.Cluster())
	} else {
		d.scope.BootVolumes = d.reaches("boot volumes", d.site.MayListVolumes(ctx))
		d.scope.Balancers = d.reaches("load balancers", d.site.MayListBalancers(ctx))
	}
	found, err := d.site.SurveyIn(ctx, name, d.scope)
	if err != nil || certain || len(found) > 0 && id == "" {
		return found, err
	}
	strays, err := d.site.Strays(ctx, name, siteIdentity(d.site.session.Entry.SiteDefaults), d.site.login)
	for _, stray := range strays {
		if found[stray] == nil {
			found[stray] = provision.Resources{}
		}
	}
	return found, err
}

// reaches warns of a service's lasting refusal, if there is one.
func (d *deletion) reaches(what string, refusal error) bool {
	if refusal != nil {
		d.warn(fmt.Sprintf("If the cluster has %s, they remain: %v.", what, refusal))
	}
	return refusal == nil
}

// scopeOf covers what kcl itself has made for a cluster.
func scopeOf(c state.Cluster) provision.Scope {
	return provision.Scope{BootVolumes: hasVolumes(c), Balancers: c.Used["load-balancer"]}
}

func hasVolumes(c state.Cluster) bool { return c.Used["volume"] }

func (d *deletion) plan(ctx context.Context) error {
	d.fact("Cluster ID", d.owner.ID)
	identity, saved := siteIdentity(d.site.session.Entry.SiteDefaults), state.Credential{}
	if d.store != nil {
		identity, saved = frozenIdentity(d.store.Cluster()), d.store.Cluster().Credential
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

	if err := (provision.Builder{Project: d.site.Project, Graph: d.graph, Owner: d.owner}).Teardown(ctx, d.Plan.Removes, d.scope, credentials); err != nil {
		return err
	}
	d.finish = d.confirmGone
	d.Plan.Steps, err = engine.Plan(ctx, d.graph)
	return err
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
	found, err := provision.NewProject(d.site.session).SurveyIn(ctx, d.owner.Name, d.scope)
	if err != nil {
		return err
	}
	if left := found[d.owner.ID]; len(left) > 0 {
		return failure.New(failure.Failed, "the cloud still shows %s of cluster %s", left[0], d.owner.Name).WithFix("Run the same command again.")
	}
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
