package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"

	"example.com/kcl/internal/encryption"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/helm"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// AdoptFile checks the changes of a new cluster file, lists them in the plan, and puts the file in the state. Then it examines the nodes.
func (r Reconciler) AdoptFile(ctx context.Context, wanted preflight.Request, skip maintenance.SkipPolicy) error {
	t, record, file := r.Task, r.Task.Store.Cluster(), wanted.File
	wanted.Changing = true
	problems := rollout.SkewProblems(record.Nodes(), file)
	for _, field := range clusterfile.Changes(record.Spec, file.Cluster) {
		if rule := spec.RuleFor(field); rule.Policy == spec.Never {
			problems = append(problems, file.Problem(field, "this cannot change in an existing cluster, because "+rule.Reason, "Restore the previous value; `kcl config` prints it."))
		}
	}
	if len(problems) > 0 {
		return failure.New(failure.Refused, "%w", problems)
	}
	if err := encryption.RefuseOwnConfig(record, file.Cluster); err != nil {
		return err
	}
	if err := cmp.Or(refuseUnreadableSecrets(ctx, t.Cluster, record.Spec, file.Cluster), refuseSmallerQuota(ctx, t.Cluster, record.Spec, file.Cluster)); err != nil {
		return err
	}
	if err := refuseLockOut(ctx, t.Cluster, file); err != nil {
		return err
	}
	if err := t.Adopt(ctx, wanted, r.LaterFiles...); err != nil {
		return err
	}
	DescribeFileChanges(t, record)
	showLocalFileDiffs(ctx, t, record)
	describeNewAddress(t, record)
	if err := describeFormerInstalls(t); err != nil {
		return err
	}
	if err := preflight.DescribeLostProtections(ctx, t.Operation, t.Project, *record.Spec); err != nil {
		return err
	}
	if choices := t.Store.Cluster().Choices; choices.Endpoint != record.Choices.Endpoint {
		preflight.DescribeEndpoint(t.Operation, choices)
		if record.Choices.SharesAddress() {
			// The connections were routed through the load balancer that is now given up.
			t.Cluster.Reconnect()
		}
	}
	err := t.Store.Update(func(now *state.Cluster) {
		now.Defaults = file.Defaults
		if former := record.ControlPlaneFiles(); now.PreviousFiles == nil && spec.Digest(former) != spec.Digest(now.ControlPlaneFiles()) {
			now.PreviousFiles = &former
		}
	})
	if err == nil {
		_, err = t.Examine(ctx, skip)
	}
	return err
}

// describeNewAddress says what follows from another api.address.
func describeNewAddress(t *maintenance.Task, before state.Cluster) {
	if t.Store.Cluster().Choices.Address == before.Choices.Address {
		return
	}
	t.Plan.Warn("The cluster's address changes from " + before.FloatingIP.String() + ". Fetch its kubeconfig or Docker settings again afterwards.")
	if before.Choices.Address.ID == "" {
		t.Plan.MarkDestructive(provision.AddressSubject, "the cluster's own floating IP "+before.FloatingIP.String()+" is released")
	}
}

// describeFormerInstalls lists the Helm releases and the objects that have left the file.
func describeFormerInstalls(t *maintenance.Task) (err error) {
	former := t.Preflight.FormerInstalls(t.Store.Cluster())
	for _, o := range former.Objects {
		text := "deleted, because it is no longer in addons.manifests"
		if o.Kind == "Namespace" || o.Kind == "CustomResourceDefinition" {
			text += "; every object that belongs to it is deleted too"
		}
		t.Plan.AddChanges(plan.Change{Sign: plan.Removes, Subject: o.String(), Text: text, Destructive: true})
	}
	for _, release := range former.Releases {
		t.Plan.AddChanges(plan.Change{Sign: plan.Removes, Subject: release.String(), Text: "uninstalled, with its objects, because it is no longer in addons.charts", Destructive: true})
		_, err = helm.Find()
	}
	return err
}

// refuseUnreadableSecrets keeps a file from dropping the user's EncryptionConfiguration while Secrets depend on it.
func refuseUnreadableSecrets(ctx context.Context, cluster *existing.Cluster, saved, file *spec.Cluster) error {
	if !kubeadm.HasOwnEncryption(saved) || kubeadm.HasOwnEncryption(file) {
		return nil
	}
	client, err := cluster.Clients.Etcd.Client()
	if err != nil {
		return err
	}
	encrypted, err := parallel.Within(ctx, engine.DefaultTimeout, func(ctx context.Context) ([]string, error) { return kube.StaleSecrets(ctx, client, saved, "") })
	if err != nil {
		return failure.New(failure.Failed, "find out whether Secrets need your %s: %w", kubeadm.EncryptionFlag, err).WithFix("See `kcl doctor`, then run the same command again.")
	}
	if len(encrypted) == 0 {
		return nil
	}
	return failure.New(failure.Refused, "Secrets such as %s are encrypted with the keys of your %s, and could not be read without it; nothing was changed", encrypted[0], kubeadm.EncryptionFlag).
		WithFix("First make `identity` the first provider in that file and apply it, and run `kubectl get secrets -A -o json | kubectl replace -f -`. Then remove the flag.")
}

// Upgrades names a new version, image or flavor. An empty field stays as it is.
type Upgrades struct {
	Version, Image, Flavor string
	// Pool limits Image and Flavor to one pool.
	Pool string
}

// File returns the stored cluster file with the new image and flavor.
func (to Upgrades) File(t *maintenance.Task) (*clusterfile.Resolved, error) {
	if to.Pool != "" {
		if err := rollout.KnownPool(t.Store.Cluster().Spec, to.Pool); err != nil {
			return nil, err
		}
	}
	return t.Revise(func(file *spec.Cluster) { clusterfile.SetImageAndFlavor(file, to.Pool, to.Image, to.Flavor) })
}

// ResolveAgain makes the preflight look up the image and the flavor again, since a cloud may give a newer image the name of an older one.
// A name that another pool uses too keeps its ID, or that pool would be replaced as well.
func (to Upgrades) ResolveAgain(t *maintenance.Task) error {
	for _, pool := range t.Store.Cluster().Spec.Pools() {
		if to.Pool == "" || pool.Name == to.Pool || pool.MaxSize() == 0 {
			continue
		}
		for name, wanted := range map[string]*string{pool.Image: &to.Image, pool.Flavor: &to.Flavor} {
			if name == *wanted {
				t.Plan.Warn(fmt.Sprintf("%s is not looked up again, because pool %s uses it too. For a newer one with that name, give its ID.", name, pool.Name))
				*wanted = ""
			}
		}
	}
	return t.Store.Update(func(record *state.Cluster) {
		choices := &record.Choices
		choices.Images, choices.Flavors = maps.Clone(choices.Images), maps.Clone(choices.Flavors)
		delete(choices.Images, to.Image)
		delete(choices.Flavors, to.Flavor)
	})
}

// PickNodes finds nodes by either of their names. It skips one that has been removed, so that a command can be run again.
func PickNodes(t *maintenance.Task, names []string) ([]string, error) {
	var present []string
	for _, name := range names {
		if short := strings.TrimPrefix(name, t.Plan.Cluster+"-"); t.Store.Cluster().Nodes().WasRemoved(short) {
			t.Plan.Warn(short + " has already been removed.")
		} else {
			present = append(present, name)
		}
	}
	picked, err := inventory.FindAll(t.Nodes(), present)
	return inventory.Names(picked), err
}
