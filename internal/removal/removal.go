// Package removal deletes a cluster's cloud resources, and then removes the cluster from this machine. It serves
// `kcl delete`, and a create that has to undo its work.
package removal

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kubeconfig"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/provision/teardown"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// Deletion adds the deletion of a cluster to an operation.
type Deletion struct {
	op      *operation.Operation
	project *session.Project
	// options leaves out the services that need not be asked, or that refuse to answer.
	options teardown.Options
	// addons holds what the add-ons of each cluster of that name have created, by cluster ID.
	addons map[string]teardown.AddonResources
}

// New returns the deletion of the operation's cluster. With deleteVolumes it includes the PersistentVolumes in Cinder.
func New(op *operation.Operation, project *session.Project, deleteVolumes bool) *Deletion {
	return &Deletion{op: op, project: project, options: teardown.Options{DeleteData: deleteVolumes}}
}

// UndoCreate deletes what a first create has made, and then its state.
func UndoCreate(ctx context.Context, create *operation.Operation, project *session.Project, timeoutFactor int) error {
	owner := resource.OwnerOf(create.Store.Cluster())
	op := operation.New(create.Env, plan.Delete, owner.Name, false)
	d := New(op, project, false)
	project.Invalidate()
	found, err := d.List(ctx, create.Store, owner.ID)
	if err != nil {
		return err
	}
	op.Plan.Removes = found[owner.ID]
	if err := d.AddSteps(ctx, owner, create.Store); err != nil {
		return err
	}
	return op.Run(ctx, engine.Options{TimeoutFactor: timeoutFactor})
}

// ScopeOf covers the optional services in which kcl itself has created something for a cluster.
func ScopeOf(c state.Cluster) resource.Scope {
	return resource.Scope{BootVolumes: c.HasVolumes(), Balancers: c.Reached(state.LoadBalancerRequested)}
}

// List returns the resources of the clusters with the operation's name, by cluster ID. id is the selected one, or empty.
// store says which services the cluster uses. If it is nil, List tries Cinder and Octavia, and also Keystone, which may
// have the credentials of a cluster that has nothing else left.
func (d *Deletion) List(ctx context.Context, store *state.Store, id string) (map[string]resource.Resources, error) {
	if store != nil {
		d.scopeByState(ctx, store.Cluster())
		return d.listInScope(ctx)
	}
	d.options.BootVolumes = d.canList("boot volumes", d.project.Volumes.Refusal(ctx))
	d.options.Data = d.canList("data volumes", d.project.MayListData(ctx))
	d.options.Balancers = d.canList("load balancers", d.project.MaySkipBalancers(ctx))
	d.options.Secrets = d.options.Balancers && d.canListSecrets(ctx)
	found, err := d.listInScope(ctx)
	if err != nil || len(found) > 0 && id == "" {
		return found, err
	}
	others, err := d.project.Credentials.FindOrphans(ctx, d.op.Plan.Cluster, defaultIdentity(d.project.Cloud.Entry.SiteDefaults))
	// A cluster that has only resources that are kept counts only when it is selected by its ID.
	if _, hasAddonResources := d.addons[id]; hasAddonResources {
		others = append(others, id)
	}
	for _, other := range others {
		if found[other] == nil {
			found[other] = resource.Resources{}
		}
	}
	return found, err
}

// scopeByState requires the services that kcl has used, and tries those that an add-on may have used.
func (d *Deletion) scopeByState(ctx context.Context, c state.Cluster) {
	d.options.Scope = ScopeOf(c)
	var addons state.Addons
	if c.Reached(state.AddonApplied) {
		addons = c.Choices.Addons
	}
	if !d.options.Balancers && (addons.CloudController || addons.Ingress) {
		d.options.Balancers = d.canList("load balancers", d.project.MaySkipBalancers(ctx))
	}
	d.options.Secrets = addons.Ingress && d.canListSecrets(ctx)
	if c.Reached(state.DataVolumeRequested) {
		d.options.Data = true
	} else if addons.CinderCSI || addons.CinderCSIRan || d.options.DeleteData {
		d.options.Data = d.canList("data volumes", d.project.MayListData(ctx))
	}
}

// canListSecrets takes any failure for a refusal, since few clusters have secrets, and many clouds give project members no role in Barbican.
func (d *Deletion) canListSecrets(ctx context.Context) bool {
	_, err := d.project.Secrets.All(ctx)
	return d.canList("TLS keys of Ingresses in Barbican", err)
}

// canList reports whether a service gave no permanent refusal, and warns if it did.
func (d *Deletion) canList(what string, refusal error) bool {
	if refusal != nil {
		d.op.Plan.Warn(fmt.Sprintf("If the cluster has %s, they remain: %v.", what, refusal))
	}
	return refusal == nil
}

// listInScope lists what kcl and the add-ons have created.
func (d *Deletion) listInScope(ctx context.Context) (map[string]resource.Resources, error) {
	name := d.op.Plan.Cluster
	found, err := d.project.ListOwned(ctx, name, d.options.Scope)
	if err == nil {
		d.addons, err = teardown.ListAddonResources(ctx, d.project.Inventory, name, d.options)
	}
	if failure.Is(err, failure.Transient) {
		return nil, failure.New(failure.Transient, "could not list all resources of cluster %s: %w", name, err).
			WithFix("Run the same command again when that service answers. kcl deletes nothing while a service that may hold parts of the cluster is down.")
	}
	if err != nil {
		return nil, err
	}
	// The nodes' volumes with users' data are among the add-ons' resources, where they are kept or deleted as PersistentVolumes are.
	for id := range found {
		if found[id] = slices.DeleteFunc(found[id], func(r resource.Resource) bool { return r.Kind == resource.KindDataVolume }); len(found[id]) == 0 {
			delete(found, id)
		}
	}
	for id, addon := range d.addons {
		if len(addon.Removes) > 0 {
			found[id] = append(found[id], addon.Removes...)
		}
	}
	return found, nil
}

// FoundAddonResources reports whether List saw any resource of an add-on, be it one to delete or one to keep.
func (d *Deletion) FoundAddonResources() bool { return len(d.addons) > 0 }

// NoteKept puts in the plan what the cluster with that ID keeps. With no ID, it lists what all clusters of that name have left.
func (d *Deletion) NoteKept(found map[string]resource.Resources, clusterID string) {
	p := &d.op.Plan
	for _, id := range slices.Sorted(maps.Keys(d.addons)) {
		addon := d.addons[id]
		hasData := addon.Removes.Has(resource.KindDataVolume, resource.KindSnapshot) ||
			slices.ContainsFunc(addon.Keeps, func(k teardown.Kept) bool { return k.OnRequest })
		switch {
		case clusterID == "" || clusterID == id:
			p.Keeps = append(p.Keeps, addon.Keeps...)
		case hasData && !found[id].Has(resource.KindServer, resource.KindPort):
			p.Warn(fmt.Sprintf("An earlier cluster named %s left volumes, which are kept. `kcl delete %[1]s --id %s --delete-volumes` removes them.", p.Cluster, id))
		}
	}
	d.options.Promised = p.Keeps
}

// AddSteps adds the steps that delete the cluster's resources and credentials. After them, the operation removes the
// cluster from this machine. The store may be nil.
func (d *Deletion) AddSteps(ctx context.Context, owner resource.Owner, store *state.Store) error {
	p := &d.op.Plan
	identity, saved := defaultIdentity(d.project.Cloud.Entry.SiteDefaults), []state.Credential{}
	if store != nil {
		record := store.Cluster()
		identity, saved = record.FrozenIdentity(), record.Credentials()
		p.Warn(flannelLeftovers(record)...)
	} else {
		p.Warn("This cluster has no state on this machine. It was found by the owner tags on its resources.")
	}
	credentials, err := d.project.Credentials.Find(ctx, owner, identity, saved)
	if err != nil {
		return err
	}
	p.Warn(credentials.OutOfReach...)
	p.Removes = append(p.Removes, credentials.Resources...)
	d.op.Finish = func(ctx context.Context) error { return d.finish(ctx, owner, store) }
	return teardown.Builder{Inventory: d.project.Inventory, Graph: d.op.Graph, Owner: owner}.DeleteCluster(ctx, d.options, credentials)
}

// defaultIdentity reads from the site defaults where to look for the trustee of a cluster that has no state.
func defaultIdentity(siteDefaults []clusterfile.Document) spec.Identity {
	identity := spec.Identity{Mode: spec.IdentityAuto}
	for _, doc := range siteDefaults {
		identity.TrusteeAdmin = cmp.Or(doc.Peek("identity.trusteeAdmin"), identity.TrusteeAdmin)
		identity.TrusteeDomain = cmp.Or(doc.Peek("identity.trusteeDomain"), identity.TrusteeDomain)
	}
	return identity
}

// flannelLeftovers says what a delete leaves in an external etcd. flannel's keys have no owner tag, and other hosts may
// rely on the network config.
func flannelLeftovers(c state.Cluster) []string {
	f := c.Spec.Flannel
	if !f.HasExternalEtcd() || !c.Reached(state.FlannelPrefixClaimed) && !c.Reached(state.FlannelSeeded) {
		return nil
	}
	return []string{fmt.Sprintf("kcl removes nothing from the external etcd at %s: %s stays, and the leases under %s/ expire within 24 hours. "+
		"If nothing else uses them, `etcdctl del --prefix %s/` removes both.",
		strings.Join(f.EtcdEndpoints, ","), netcfg.ConfigKey(f.EtcdPrefix), netcfg.LeasesKey(f.EtcdPrefix), f.EtcdPrefix)}
}

// finish lists the resources again, because a request of an earlier create may have taken effect after the plan was made.
func (d *Deletion) finish(ctx context.Context, owner resource.Owner, store *state.Store) error {
	d.project.Invalidate()
	found, err := d.listInScope(ctx)
	if err != nil {
		return err
	}
	leftovers := d.project.Leftovers.Notes()
	if left := slices.DeleteFunc(found[owner.ID], func(r resource.Resource) bool { return leftovers[r.ID] != "" }); len(left) > 0 {
		return failure.New(failure.Failed, "the cloud still shows %s of cluster %s", left[0], owner.Name).WithFix("Run the same command again.")
	}
	for _, note := range slices.Sorted(maps.Values(leftovers)) {
		d.op.Remarkf("%s", note)
	}
	d.op.Plan.Keeps = d.addons[owner.ID].Keeps
	if store != nil && len(d.op.Plan.Removes) == 0 {
		d.op.Remarkf("The state of cluster %s (ID %s) is removed from this machine.", owner.Name, owner.ID)
	}
	return EraseLocalState(ctx, d.op.Env, owner, d.project.Binding, store, d.op.Remarkf)
}

// EraseLocalState removes a deleted cluster from this machine: its kubeconfig entries, and its state, which may be nil. A
// kubeconfig that cannot be changed is only a warning.
func EraseLocalState(ctx context.Context, env session.Env, owner resource.Owner, binding state.Binding, store *state.Store, notef func(string, ...any)) error {
	for _, removed := range kubeconfig.Remove(ctx, kubeconfig.MergedPaths(env.Getenv, store), kubeconfig.OwnerOf(owner, store)) {
		if removed.Err != nil {
			notef("Warning: the entries of cluster %s are still in %s: %v. Remove them with `kubectl config`.", owner.Name, removed.File, removed.Err)
			continue
		}
		notef("Removed the entries of cluster %s from %s.", owner.Name, removed.File)
		if len(removed.Dangling) > 0 {
			notef("Your own contexts there that used them are kept: %s.", strings.Join(removed.Dangling, ", "))
		}
	}
	if err := env.Home.RecordDeletion(state.Deletion{ID: owner.ID, Name: owner.Name, Cloud: binding, Time: env.Time().UTC().Truncate(time.Second)}, store); err != nil {
		return fmt.Errorf("cluster %s is deleted, but kcl %w", owner.Name, err)
	}
	return nil
}
