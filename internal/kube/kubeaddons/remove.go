package kubeaddons

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube/kubeapi"
)

const (
	cinderDriver = "cinder.csi.openstack.org"
	// The ingress controller selects its Ingress objects by this annotation alone.
	ingressClassKey, ingressClass = "kubernetes.io/ingress.class", "openstack"
)

// removeAddon deletes an add-on's objects in reverse order, so that its pods go before their RBAC objects.
func (b Installer) removeAddon(addon addons.Addon) *engine.Step {
	return b.addStep(engine.Step{
		ID: "addon/remove-" + string(addon), Title: "Remove " + addon.Title(),
		Fix: "See `kubectl -n kube-system get all -l " + addon.Selector() + "`, then run the same command again.",
		Check: b.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
			return b.addonRemoved(ctx, api, addon)
		}),
	})
}

func (b Installer) addonRemoved(ctx context.Context, api *kubeapi.Client, addon addons.Addon) (engine.Verdict, error) {
	objects, err := addon.Objects(addons.Inputs{Cluster: b.Cluster})
	if err != nil {
		return engine.Verdict{}, err
	}
	if addon == addons.CinderCSI {
		if verdict, err := b.TestVolumeRemoved(ctx, api); err != nil || !verdict.IsDone() {
			return verdict, err
		}
	}
	for _, o := range slices.Backward(objects) {
		if verdict, err := deleted(ctx, api.Objects, addon, o); err != nil {
			return verdict, err
		} else if !verdict.IsDone() {
			return verdict, CheckUnused(ctx, api, addon)
		}
	}
	if addon == addons.CinderCSI {
		if verdict, err := oldClassesDeleted(ctx, api, nil); err != nil || !verdict.IsDone() {
			return verdict, err
		}
	}
	if addon == addons.NetworkPolicy {
		if verdict, err := policyRulesRemoved(ctx, api, b.Machines); err != nil || !verdict.IsDone() {
			return verdict, err
		}
	}
	return engine.Done("removed"), b.Record.Removed(addon)
}

// deleted checks that one of the add-on's objects is gone. It ignores an object of the same name that lacks the add-on's label.
func deleted(ctx context.Context, objects *kubeapi.Objects, addon addons.Addon, o *addons.Object) (engine.Verdict, error) {
	ref, served, err := objects.Locate(ctx, o)
	if err != nil || !served {
		return engine.Done(""), err
	}
	var live metav1.PartialObjectMetadata
	switch _, err := objects.Get(ctx, ref, &live); {
	case err != nil || live.Labels[addons.Label] != string(addon):
		return engine.Done(""), err
	case live.DeletionTimestamp != nil:
		return engine.Wait("%s to be deleted", addons.Name(o)), nil
	}
	remove := func(ctx context.Context) error {
		return objects.Delete(ctx, ref, *metav1.NewPreconditionDeleteOptions(string(live.UID)))
	}
	if addon.Entry().Loss == "" {
		return engine.Change("delete "+addons.Name(o), remove), nil
	}
	return engine.Destroy(addon.Title(), "delete "+addons.Name(o), remove), nil
}

// CheckUnused refuses while the cluster has something that only the add-on can serve, or clean up.
func CheckUnused(ctx context.Context, api *kubeapi.Client, addon addons.Addon) error {
	kind, find, first := "Ingress object", octaviaIngresses, "Delete them first, so that it removes their load balancers."
	if addon == addons.CinderCSI {
		kind, find, first = "PersistentVolume", cinderVolumes, "Move their data and delete them first."
	} else if addon != addons.Ingress {
		return nil
	}
	names, err := find(ctx, api)
	if err != nil || len(names) == 0 {
		return kubeapi.Classify(err)
	}
	return failure.New(failure.Refused, "%s is still needed by %s", addon.Title(), kubeapi.NameSome(kind, names)).WithFix("%s Or leave the add-on on.", first)
}

// TestClass is the name of the StorageClass that verify creates to test a volume.
const TestClass = "kcl-verify-volume"

// IsTestVolume reports whether a PersistentVolume was created for that test, and so holds no data of the user's.
func IsTestVolume(volume corev1.PersistentVolume) bool {
	return volume.Spec.StorageClassName == TestClass
}

func cinderVolumes(ctx context.Context, api *kubeapi.Client) (names []string, err error) {
	list, err := api.Core.PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, v := range list.Items {
		// Kubernetes hands volumes of the old in-tree Cinder type to the same driver.
		if (v.Spec.CSI != nil && v.Spec.CSI.Driver == cinderDriver || v.Spec.Cinder != nil) && !IsTestVolume(v) {
			names = append(names, v.Name)
		}
	}
	return names, nil
}

func octaviaIngresses(ctx context.Context, api *kubeapi.Client) (names []string, err error) {
	list, err := api.Networking.Ingresses(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, ingress := range list.Items {
		if ingress.Annotations[ingressClassKey] == ingressClass {
			names = append(names, ingress.Namespace+"/"+ingress.Name)
		}
	}
	return names, nil
}
