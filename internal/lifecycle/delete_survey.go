package lifecycle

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

func hasVolumes(c state.Cluster) bool { return c.Used["volume"] }

// scopeOf covers what kcl itself has made for a cluster.
func scopeOf(c state.Cluster) resource.Scope {
	return resource.Scope{BootVolumes: hasVolumes(c), Balancers: c.Used["load-balancer"]}
}

// survey returns what there is to remove, by cluster ID. It looks further when no state says
// what the cluster has: in Cinder and Octavia and, for one of which the region holds nothing, in Keystone.
func (d *deletion) survey(ctx context.Context, id string) (map[string]resource.Resources, error) {
	certain := d.stateIsMeant(id) && !d.stale
	if certain {
		d.scopeByState(ctx, d.store.Cluster())
	} else {
		d.reach.BootVolumes = d.reaches("boot volumes", d.site.Volumes.Refusal(ctx))
		d.reach.Data = d.reaches("data volumes", d.site.MayListData(ctx))
		d.reach.Balancers = d.reaches("load balancers", d.site.MaySkipBalancers(ctx))
	}
	found, err := d.look(ctx)
	if err != nil || certain || len(found) > 0 && id == "" {
		return found, err
	}
	others, err := d.site.credentials.FindOrphans(ctx, d.Plan.Cluster, siteIdentity(d.site.session.Entry.SiteDefaults))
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
func (d *deletion) scopeByState(ctx context.Context, c state.Cluster) {
	d.reach.Scope = scopeOf(c)
	var addons state.Addons
	if c.Used["addon"] {
		addons = c.Choices.Addons
	}
	if !d.reach.Balancers && (addons.CloudController || addons.Ingress) {
		d.reach.Balancers = d.reaches("load balancers", d.site.MaySkipBalancers(ctx))
	}
	if addons.CinderCSI || addons.CinderCSIRan || d.reach.DeleteData {
		d.reach.Data = d.reaches("data volumes", d.site.MayListData(ctx))
	}
}

// reaches warns of a service's lasting refusal, if there is one.
func (d *deletion) reaches(what string, refusal error) bool {
	if refusal != nil {
		d.warn(fmt.Sprintf("If the cluster has %s, they remain: %v.", what, refusal))
	}
	return refusal == nil
}

// look joins what kcl made to what the add-ons made, and notes what is kept.
func (d *deletion) look(ctx context.Context) (map[string]resource.Resources, error) {
	found, err := d.site.ListOwned(ctx, d.Plan.Cluster, d.reach.Scope)
	if err == nil {
		d.holdings, err = teardown.ListAddonResources(ctx, d.site.Inventory, d.Plan.Cluster, d.reach)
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

// noteKept lists what the cluster keeps or, if there is no cluster, what all of its name have left.
func (d *deletion) noteKept(found map[string]resource.Resources) {
	for _, id := range slices.Sorted(maps.Keys(d.holdings)) {
		held := d.holdings[id]
		hasData := held.Removes.Has(resource.KindDataVolume, resource.KindSnapshot) ||
			slices.ContainsFunc(held.Keeps, func(k teardown.Kept) bool { return k.OnRequest })
		switch {
		case d.owner.ID == "" || d.owner.ID == id:
			d.Plan.Keeps = append(d.Plan.Keeps, held.Keeps...)
		case hasData && !found[id].Has(resource.KindServer, resource.KindPort):
			d.warn(fmt.Sprintf("An earlier cluster named %s left volumes, which stay. `kcl delete %[1]s --id %s --delete-volumes` removes them.", d.Plan.Cluster, id))
		}
	}
	d.reach.Promised = d.Plan.Keeps
}

// claimOwner takes the lock of the cluster that was found by its marks.
func (d *deletion) claimOwner(ctx context.Context, dryRun bool) error {
	return d.claim(ctx, d.site, d.owner, d.store != nil && d.store.Cluster().Verified != "", dryRun)
}

// surveyLocked takes the lock, and then looks again. Stale state is no reason to keep a cluster.
func (d *deletion) surveyLocked(ctx context.Context, found map[string]resource.Resources, id string, dryRun bool) (map[string]resource.Resources, error) {
	if len(found[d.owner.ID]) == 0 {
		return found, nil
	}
	warned := d.Plan.Warnings
	d.Plan.Warnings = nil
	if err := d.claimOwner(ctx, dryRun); err != nil {
		return nil, err
	}
	if d.custody.lease == nil && d.custody.floor.Serial == 0 {
		d.warn(warned...)
		return found, nil
	}
	if d.store != nil {
		if err := d.catchUp(ctx, dryRun); err != nil {
			d.stale = true
			d.warn(fmt.Sprintf("The cluster is found by the marks on its resources, since %v.", err))
		}
	}
	return d.survey(ctx, id)
}
