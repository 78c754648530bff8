package kubeaddons

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/spec"
)

// checkNoForeignClass refuses to take over a StorageClass that the user made, which kcl would delete once it leaves the file.
func checkNoForeignClass(ctx context.Context, api *kubeapi.Client, wanted []*addons.Object) error {
	existing, err := api.Objects.ListSiblings(ctx, kubeapi.StorageClass.Ref("", ""))
	for _, live := range existing {
		isNamesake := func(o *addons.Object) bool { return addons.IsStorageClass(o) && o.GetName() == live.GetName() }
		if live.GetLabels()[addons.Label] != string(addons.CinderCSI) && slices.ContainsFunc(wanted, isNamesake) {
			return failure.New(failure.Refused, "the cluster has %s, which is not kcl's", addons.Name(&live)).
				WithFix("Give the class another name in addons.storageClasses. Or delete yours, which leaves its volumes as they are, and run the same command again.")
		}
	}
	return err
}

// oldClassesDeleted deletes each of kcl's StorageClasses that is no longer wanted, or whose settings have changed, which
// Kubernetes does not allow in place. Existing volumes keep their settings, and do not need their class.
func oldClassesDeleted(ctx context.Context, api *kubeapi.Client, wanted []*addons.Object) (engine.Verdict, error) {
	existing, err := api.Objects.ListSiblings(ctx, kubeapi.StorageClass.Ref("", ""))
	for _, live := range existing {
		if live.GetLabels()[addons.Label] != string(addons.CinderCSI) {
			continue
		}
		summary := "delete " + addons.Name(&live)
		if i := slices.IndexFunc(wanted, func(o *addons.Object) bool { return addons.IsStorageClass(o) && o.GetName() == live.GetName() }); i >= 0 {
			// An edit in the cluster stays for as long as the file does not change.
			if live.GetAnnotations()[kubeapi.KclManager.Annotation()] == kubeapi.Digest(wanted[i].Object) || sameSettings(&live, wanted[i]) {
				continue
			}
			summary += ", to create it with other settings"
		}
		return engine.Change(summary, func(ctx context.Context) error {
			return api.Objects.Delete(ctx, kubeapi.StorageClass.Ref("", live.GetName()), *metav1.NewPreconditionDeleteOptions(string(live.GetUID())))
		}), nil
	}
	return engine.Done(""), err
}

// sameSettings compares the fields of two StorageClasses that cannot change.
func sameSettings(a, b *addons.Object) bool {
	policy := func(o *addons.Object) any { return cmp.Or[any](o.Object["reclaimPolicy"], spec.ReclaimDelete) }
	return policy(a) == policy(b) && reflect.DeepEqual(a.Object["parameters"], b.Object["parameters"])
}
