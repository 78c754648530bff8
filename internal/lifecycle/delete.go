package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kubeconfig"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/provision/teardown"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// DeleteOptions adjusts a delete.
type DeleteOptions struct {
	DryRun bool
	// DeleteVolumes also removes the data that the CSI driver stored.
	DeleteVolumes bool
	// IgnoreNotFound makes it no error that the project holds no such cluster.
	IgnoreNotFound bool
}

// Delete plans removing what the cloud shows to be the selected cluster's. It needs
// no state; if there is some, it is erased once everything is gone.
func Delete(ctx context.Context, env Env, opts DeleteOptions) (*Operation, error) {
	return byMarks(ctx, env, opDelete, opts.DryRun, func(d *deletion, id string) error {
		d.reach.DeleteData = opts.DeleteVolumes
		found, err := d.survey(ctx, id)
		if err != nil {
			return err
		}
		if d.nothingToDelete(found, id, opts) {
			d.store = nil
			d.noteKept(found)
			if opts.DryRun {
				return nil
			}
			return env.Home.ScrubArchive()
		}
		if err := d.identify(found, id); err != nil {
			return err
		}
		if d.owner.ID == "" {
			missing := d.noSuchCluster(ctx)
			return missing.WithFix("%s If the cluster may have been deleted already, pass --ignore-not-found.", missing.Fix)
		}
		if found, err = d.surveyLocked(ctx, found, id, opts.DryRun); err != nil {
			return err
		}
		d.noteKept(found)
		d.Plan.Removes = found[d.owner.ID]
		return d.plan(ctx, opts)
	})
}

// nothingToDelete reports whether no cluster fits the selectors, and that is no mistake: one did, and has been deleted.
func (d *deletion) nothingToDelete(found map[string]resource.Resources, id string, opts DeleteOptions) bool {
	if d.stateIsMeant(id) || found[id] != nil || id == "" && len(found) > 0 {
		return false
	}
	earlier := d.earlierDeletions()
	if len(d.selected.candidates) > 0 {
		// The cluster that the user knows is somewhere else, so only a deletion in this very place explains the command.
		return slices.ContainsFunc(earlier, func(past state.Deletion) bool { return past.Cloud.Same(d.site.binding) })
	}
	return opts.IgnoreNotFound || len(earlier) > 0 || id == "" && len(d.holdings) > 0
}

func (d *deletion) plan(ctx context.Context, opts DeleteOptions) (err error) {
	if err := d.refuseProtected(ctx); err != nil {
		return err
	}
	d.fact("Cluster ID", d.owner.ID)
	d.describeLoss(opts)
	if err := d.planTeardown(ctx); err != nil {
		return err
	}
	// On a full disk the run does without the state and its log.
	if d.store != nil && !opts.DryRun && !d.store.Writable() {
		d.store = nil
	}
	d.finish = d.confirmGone
	d.Plan.Steps, err = engine.Plan(ctx, d.graph)
	return err
}

// describeLoss says what a delete destroys and what it keeps.
func (d *deletion) describeLoss(opts DeleteOptions) {
	if resource.Resources(d.Plan.Removes).Has(resource.KindServer, resource.KindVolume) {
		d.fact("Destroys", "every node's disk, with etcd's data, the snapshots on the nodes and local volumes")
	}
	switch {
	case len(d.Plan.Removes) == 0:
	case opts.DeleteVolumes:
		d.fact("Volumes", "PersistentVolumes in Cinder and their snapshots are destroyed too")
	default:
		d.fact("Volumes", "PersistentVolumes in Cinder are kept")
	}
	if d.local != nil {
		d.fact("State", "the cluster's keys and secrets are erased from this machine")
	}
	if files := kubeconfig.FilesWith(kubeconfigPaths(d.env, d.local), kubeconfigOwner(d.owner, d.local)); len(files) > 0 {
		d.fact("Kubeconfig", "the entries that kcl added are removed from "+strings.Join(files, ", "))
	}
}

func (d *deletion) planTeardown(ctx context.Context) error {
	identity, saved := siteIdentity(d.site.session.Entry.SiteDefaults), []state.Credential{}
	if d.store != nil {
		identity, saved = frozenIdentity(d.store.Cluster()), d.store.Cluster().Credentials()
		d.warn(flannelLeftovers(d.store.Cluster())...)
	} else {
		d.warn("This cluster has no state here. It was found by the marks on its resources.")
	}
	credentials, err := d.site.credentials.Find(ctx, d.owner, identity, saved)
	if err != nil {
		return err
	}
	d.warn(credentials.OutOfReach...)
	d.Plan.Removes = append(d.Plan.Removes, credentials.Resources...)

	return teardown.Builder(d.builder()).DeleteCluster(ctx, d.reach, credentials)
}

func (d *deletion) builder() provision.Builder {
	return provision.Builder{Inventory: d.site.Inventory, Graph: d.graph, Owner: d.owner}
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

// confirmGone looks afresh, since a request of an earlier create may have taken
// effect after the plan was made.
func (d *deletion) confirmGone(ctx context.Context) error {
	d.site.Invalidate()
	found, err := d.look(ctx)
	if err != nil {
		return err
	}
	if left := found[d.owner.ID]; len(left) > 0 {
		return failure.New(failure.Failed, "the cloud still shows %s of cluster %s", left[0], d.owner.Name).WithFix("Run the same command again.")
	}
	d.Plan.Keeps = d.holdings[d.owner.ID].Keeps
	if d.local != nil && len(d.Plan.Removes) == 0 {
		d.remark("The state of cluster %s (ID %s) is removed from this machine.", d.owner.Name, d.owner.ID)
	}
	return d.env.forget(ctx, d.owner, d.site.binding, d.local, d.remark)
}

// forget removes a deleted cluster from this machine: its kubeconfig entries, and its state, which may be nil.
func (e Env) forget(ctx context.Context, owner resource.Owner, place state.Binding, store *state.Store, tell func(string, ...any)) error {
	unmergeKubeconfig(ctx, e, owner, store, tell)
	if err := e.Home.RecordDeletion(state.Deletion{ID: owner.ID, Name: owner.Name, Cloud: place, Time: e.now().UTC().Truncate(time.Second)}, store); err != nil {
		return fmt.Errorf("cluster %s is deleted, but kcl %w", owner.Name, err)
	}
	return nil
}

// Forget erases the state of the clusters in projects that no longer exist,
// and returns their names.
func Forget(env Env, projectIDs []string) (names []string, err error) {
	stores, _ := env.Home.List("") // What cannot be read cannot be shown to be among them.
	for _, store := range stores {
		if c := store.Cluster(); slices.Contains(projectIDs, c.Cloud.ProjectID) {
			if err := env.forget(context.Background(), ownerOf(c), c.Cloud, store, env.note); err != nil {
				return names, err
			}
			names = append(names, c.Name)
		}
	}
	return names, nil
}
