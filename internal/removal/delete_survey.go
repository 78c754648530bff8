package removal

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/provision/teardown"
	"example.com/kcl/internal/state"
)

// ScopeOf covers what kcl itself has made for a cluster.
func ScopeOf(c state.Cluster) resource.Scope {
	return resource.Scope{BootVolumes: c.Reached(state.BootVolumeRequested), Balancers: c.Reached(state.LoadBalancerRequested)}
}

// Survey returns what there is to remove, by cluster ID. It looks further when no state says
// what the cluster has: in Cinder and Octavia and, for one of which the region holds nothing, in Keystone.
func (d *Deletion) Survey(ctx context.Context, id string) (map[string]resource.Resources, error) {
	certain := d.StateIsMeant(id) && !d.stale
	if certain {
		d.scopeByState(ctx, d.Store.Cluster())
	} else {
		d.Reach.BootVolumes = d.reaches("boot volumes", d.Site.Volumes.Refusal(ctx))
		d.Reach.Data = d.reaches("data volumes", d.Site.MayListData(ctx))
		d.Reach.Balancers = d.reaches("load balancers", d.Site.MaySkipBalancers(ctx))
	}
	found, err := d.look(ctx)
	if err != nil || certain || len(found) > 0 && id == "" {
		return found, err
	}
	others, err := d.Site.Credentials.FindOrphans(ctx, d.Plan.Cluster, siteIdentity(d.Site.Cloud.Entry.SiteDefaults))
	// A cluster of which all that is left is kept counts only when it is asked for by ID.
	if _, held := d.holdings[id]; held {
		others = append(others, id)
	}
	for _, other := range others {
		if found[other] == nil {
			found[other] = resource.Resources{}
		}
	}
	return found, err
}

// scopeByState insists on the services that kcl used, and tries those that an add-on may have.
func (d *Deletion) scopeByState(ctx context.Context, c state.Cluster) {
	d.Reach.Scope = ScopeOf(c)
	var addons state.Addons
	if c.Reached(state.AddonApplied) {
		addons = c.Choices.Addons
	}
	if !d.Reach.Balancers && (addons.CloudController || addons.Ingress) {
		d.Reach.Balancers = d.reaches("load balancers", d.Site.MaySkipBalancers(ctx))
	}
	if addons.CinderCSI || addons.CinderCSIRan || d.Reach.DeleteData {
		d.Reach.Data = d.reaches("data volumes", d.Site.MayListData(ctx))
	}
}

// reaches warns of a service's lasting refusal, if there is one.
func (d *Deletion) reaches(what string, refusal error) bool {
	if refusal != nil {
		d.Plan.Warn(fmt.Sprintf("If the cluster has %s, they remain: %v.", what, refusal))
	}
	return refusal == nil
}

// look joins what kcl made to what the add-ons made, and notes what is kept.
func (d *Deletion) look(ctx context.Context) (map[string]resource.Resources, error) {
	found, err := d.Site.ListOwned(ctx, d.Plan.Cluster, d.Reach.Scope)
	if err == nil {
		d.holdings, err = teardown.ListAddonResources(ctx, d.Site.Inventory, d.Plan.Cluster, d.Reach)
	}
	if failure.Is(err, failure.Transient) {
		return nil, failure.New(failure.Transient, "could not see all that cluster %s has: %w", d.Plan.Cluster, err).
			WithFix("Run the same command again when that service answers. kcl does not delete around a service that may hold parts of the cluster.")
	}
	if err != nil {
		return nil, err
	}
	for id, held := range d.holdings {
		if len(held.Removes) > 0 {
			found[id] = append(found[id], held.Removes...)
		}
	}
	return found, nil
}

// NoteKept lists what the cluster keeps or, if there is no cluster, what all of its name have left.
func (d *Deletion) NoteKept(found map[string]resource.Resources) {
	for _, id := range slices.Sorted(maps.Keys(d.holdings)) {
		held := d.holdings[id]
		hasData := held.Removes.Has(resource.KindDataVolume, resource.KindSnapshot) ||
			slices.ContainsFunc(held.Keeps, func(k teardown.Kept) bool { return k.OnRequest })
		switch {
		case d.Owner.ID == "" || d.Owner.ID == id:
			d.Plan.Keeps = append(d.Plan.Keeps, held.Keeps...)
		case hasData && !found[id].Has(resource.KindServer, resource.KindPort):
			d.Plan.Warn(fmt.Sprintf("An earlier cluster named %s left volumes, which stay. `kcl delete %[1]s --id %s --delete-volumes` removes them.", d.Plan.Cluster, id))
		}
	}
	d.Reach.Promised = d.Plan.Keeps
}

// SurveyLocked takes the lock, and then looks again. Stale state is no reason to keep a cluster.
func (d *Deletion) SurveyLocked(ctx context.Context, found map[string]resource.Resources, id string, dryRun bool) (map[string]resource.Resources, error) {
	if len(found[d.Owner.ID]) == 0 {
		return found, nil
	}
	warned := d.Plan.Warnings
	d.Plan.Warnings = nil
	if err := d.ClaimOwner(ctx, dryRun); err != nil {
		return nil, err
	}
	if d.Hold.Lock == nil && d.Hold.MinVersion.Serial == 0 {
		d.Plan.Warn(warned...)
		return found, nil
	}
	if d.Store != nil {
		if err := d.CatchUp(ctx, dryRun); err != nil {
			d.stale = true
			d.Plan.Warn(fmt.Sprintf("The cluster is found by the marks on its resources, since %v.", err))
		}
	}
	return d.Survey(ctx, id)
}
