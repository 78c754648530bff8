package removal

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/discovery"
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

// Deletion plans the removal of a cluster that has been found.
type Deletion struct {
	*discovery.Finder
	// stale is set if the state here is out of date, and so cannot say where to look.
	stale bool
	// Reach leaves out the services that need not be asked, or may not be.
	Reach teardown.Options
	// holdings are those of every cluster of that name, by ID.
	holdings map[string]teardown.AddonResources
}

// DeleteOptions adjusts a delete.
type DeleteOptions struct {
	DryRun bool
	// DeleteVolumes also removes the data that the CSI driver stored.
	DeleteVolumes bool
	// IgnoreNotFound makes it no error that the project holds no such cluster.
	IgnoreNotFound bool
}

// NothingToDelete reports whether no cluster fits the selectors, and that is no mistake: one did, and has been deleted.
func NothingToDelete(d *Deletion, found map[string]resource.Resources, id string, opts DeleteOptions) bool {
	if d.StateIsMeant(id) || found[id] != nil || id == "" && len(found) > 0 {
		return false
	}
	earlier := d.EarlierDeletions()
	if len(d.Selected.Candidates) > 0 {
		// The cluster that the user knows is somewhere else, so only a deletion in this very place explains the command.
		return slices.ContainsFunc(earlier, func(past state.Deletion) bool { return past.Cloud.Same(d.Site.Binding) })
	}
	return opts.IgnoreNotFound || len(earlier) > 0 || id == "" && len(d.holdings) > 0
}

func Plan(ctx context.Context, d *Deletion, opts DeleteOptions) (err error) {
	if err := refuseProtected(ctx, d.Finder); err != nil {
		return err
	}
	d.Plan.AddFact("Cluster ID", d.Owner.ID)
	describeLoss(d, opts)
	if err := d.PlanTeardown(ctx); err != nil {
		return err
	}
	// On a full disk the run does without the state and its log.
	if d.Store != nil && !opts.DryRun && !d.Store.Writable() {
		d.Store = nil
	}
	d.Finish = d.ConfirmGone
	d.Plan.Steps, err = engine.Plan(ctx, d.Graph)
	return err
}

// describeLoss says what a delete destroys and what it keeps.
func describeLoss(d *Deletion, opts DeleteOptions) {
	if resource.Resources(d.Plan.Removes).Has(resource.KindServer, resource.KindVolume) {
		d.Plan.AddFact("Destroys", "every node's disk, with etcd's data, the snapshots on the nodes and local volumes")
	}
	switch {
	case len(d.Plan.Removes) == 0:
	case opts.DeleteVolumes:
		d.Plan.AddFact("Volumes", "PersistentVolumes in Cinder and their snapshots are destroyed too")
	default:
		d.Plan.AddFact("Volumes", "PersistentVolumes in Cinder are kept")
	}
	if d.Local != nil {
		d.Plan.AddFact("State", "the cluster's keys and secrets are erased from this machine")
	}
	if files := kubeconfig.FilesWith(kubeconfigPaths(d.Env, d.Local), kubeconfig.OwnerOf(d.Owner, d.Local)); len(files) > 0 {
		d.Plan.AddFact("Kubeconfig", "the entries that kcl added are removed from "+strings.Join(files, ", "))
	}
}

func (d *Deletion) PlanTeardown(ctx context.Context) error {
	identity, saved := siteIdentity(d.Site.Cloud.Entry.SiteDefaults), []state.Credential{}
	if d.Store != nil {
		identity, saved = d.Store.Cluster().FrozenIdentity(), d.Store.Cluster().Credentials()
		d.Plan.Warn(flannelLeftovers(d.Store.Cluster())...)
	} else {
		d.Plan.Warn("This cluster has no state here. It was found by the marks on its resources.")
	}
	credentials, err := d.Site.Credentials.Find(ctx, d.Owner, identity, saved)
	if err != nil {
		return err
	}
	d.Plan.Warn(credentials.OutOfReach...)
	d.Plan.Removes = append(d.Plan.Removes, credentials.Resources...)

	return teardown.Builder(d.Builder()).DeleteCluster(ctx, d.Reach, credentials)
}

// siteIdentity says where to look for the trustee of a cluster that has no state.
func siteIdentity(site []clusterfile.Document) spec.Identity {
	identity := spec.Identity{Mode: spec.IdentityAuto}
	for _, doc := range site {
		identity.TrusteeAdmin = cmp.Or(doc.Peek("identity.trusteeAdmin"), identity.TrusteeAdmin)
		identity.TrusteeDomain = cmp.Or(doc.Peek("identity.trusteeDomain"), identity.TrusteeDomain)
	}
	return identity
}

// ConfirmGone looks afresh, since a request of an earlier create may have taken
// effect after the plan was made.
func (d *Deletion) ConfirmGone(ctx context.Context) error {
	d.Site.Invalidate()
	found, err := d.look(ctx)
	if err != nil {
		return err
	}
	if left := found[d.Owner.ID]; len(left) > 0 {
		return failure.New(failure.Failed, "the cloud still shows %s of cluster %s", left[0], d.Owner.Name).WithFix("Run the same command again.")
	}
	d.Plan.Keeps = d.holdings[d.Owner.ID].Keeps
	if d.Local != nil && len(d.Plan.Removes) == 0 {
		d.Remarkf("The state of cluster %s (ID %s) is removed from this machine.", d.Owner.Name, d.Owner.ID)
	}
	return ForgetCluster(ctx, d.Env, d.Owner, d.Site.Binding, d.Local, d.Remarkf)
}

// ForgetCluster removes a deleted cluster from this machine: its kubeconfig entries, and its state, which may be nil.
func ForgetCluster(ctx context.Context, e session.Env, owner resource.Owner, place state.Binding, store *state.Store, tell func(string, ...any)) error {
	unmergeKubeconfig(ctx, e, owner, store, tell)
	if err := e.Home.RecordDeletion(state.Deletion{ID: owner.ID, Name: owner.Name, Cloud: place, Time: e.Time().UTC().Truncate(time.Second)}, store); err != nil {
		return fmt.Errorf("cluster %s is deleted, but kcl %w", owner.Name, err)
	}
	return nil
}

func refuseProtected(ctx context.Context, d *discovery.Finder) error {
	protected, err := d.Site.Protected(ctx, d.Owner.Name)
	if err != nil || !slices.Contains(protected, d.Owner.ID) {
		return err
	}
	return failure.New(failure.Refused, "cluster %s is protected from deletion; nothing was removed", d.Owner.Name).
		WithFix("Set deletionProtection: false in its file and run `kcl apply`, or run `kcl unprotect %s --id %s`.", d.Owner.Name, d.Owner.ID)
}

// flannelLeftovers says what a delete leaves in an outside etcd. flannel's keys
// carry no mark, and others may have come to rely on the config.
func flannelLeftovers(c state.Cluster) []string {
	f := c.Spec.Flannel
	if !f.HasExternalEtcd() || !c.Reached(state.FlannelPrefixClaimed) && !c.Reached(state.FlannelSeeded) {
		return nil
	}
	return []string{fmt.Sprintf("kcl removes nothing from the outside etcd at %s: %s stays, and the leases under %s/ run out within 24 hours. "+
		"If nothing else uses them, `etcdctl del --prefix %s/` removes both.",
		strings.Join(f.EtcdEndpoints, ","), netcfg.ConfigKey(f.EtcdPrefix), netcfg.LeasesKey(f.EtcdPrefix), f.EtcdPrefix)}
}

// Withdraw removes what a first create has made, and then its state.
func Withdraw(ctx context.Context, create *operation.Operation, project *session.Project, timeoutFactor int) error {
	record := create.Store.Cluster()
	d := &Deletion{Finder: &discovery.Finder{Operation: operation.New(create.Env, plan.Delete, record.Name, false), Site: project, Owner: resource.OwnerOf(record), Local: create.Store}}
	d.Store = create.Store
	d.Site.Invalidate()
	found, err := d.Survey(ctx, record.ID)
	if err == nil {
		d.Plan.Removes = found[record.ID]
		err = d.PlanTeardown(ctx)
	}
	if err == nil {
		err = engine.Run(ctx, d.Graph, engine.Options{TimeoutFactor: timeoutFactor})
	}
	if err == nil {
		err = d.ConfirmGone(ctx)
	}
	return err
}
