package kube

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

const (
	cinderDriver = "cinder.csi.openstack.org"
	// The ingress controller goes by this annotation alone.
	ingressClassKey, ingressClass = "kubernetes.io/ingress.class", "openstack"
)

// removeAddon deletes an add-on's objects, its pods before the rights that they run with.
func (b Builder) removeAddon(addon addons.Addon) *engine.Step {
	return b.Graph.Add(engine.Step{
		ID: "addon/remove-" + string(addon), Title: "Remove " + addon.Title(), Phase: PhaseAddons,
		Fix:   "See `kubectl -n kube-system get all -l " + addons.Label + "=" + string(addon) + "`, then run the same command again.",
		Check: b.withAPI(func(ctx context.Context, api *API) (engine.Verdict, error) { return b.addonRemoved(ctx, api, addon) }),
	})
}

func (b Builder) addonRemoved(ctx context.Context, api *API, addon addons.Addon) (engine.Verdict, error) {
	objects, err := addon.Objects(addons.Inputs{Cluster: b.Cluster})
	if err != nil {
		return engine.Verdict{}, err
	}
	for _, o := range slices.Backward(objects) {
		if verdict, err := api.deleted(ctx, addon, o); err != nil {
			return verdict, err
		} else if !verdict.IsDone() {
			return verdict, api.Unused(ctx, addon)
		}
	}
	if addon == addons.NetworkPolicy {
		if verdict, err := b.policyRulesRemoved(ctx, api); err != nil || !verdict.IsDone() {
			return verdict, err
		}
	}
	return engine.Done("removed"), b.Addons.Record.Removed(addon)
}

// deleted leaves an object of that name alone unless it has the add-on's label.
func (a *API) deleted(ctx context.Context, addon addons.Addon, o *addons.Object) (engine.Verdict, error) {
	at, err := a.locate(ctx, o)
	if err != nil || at == "" {
		return engine.Done(""), err
	}
	var live metav1.PartialObjectMetadata
	switch _, err := a.get(ctx, at, &live); {
	case err != nil || live.Labels[addons.Label] != string(addon):
		return engine.Done(""), err
	case live.DeletionTimestamp != nil:
		return engine.Wait("%s to go", addons.Name(o)), nil
	}
	remove := func(ctx context.Context) error {
		return raced(a.CoreV1().RESTClient().Delete().AbsPath(at).Body(metav1.NewPreconditionDeleteOptions(string(live.UID))).Do(ctx).Error())
	}
	if addon.Entry().Loss == "" {
		return engine.Change("delete "+addons.Name(o), remove), nil
	}
	return engine.Destroy(addon.Title(), "delete "+addons.Name(o), remove), nil
}

// Unused refuses while the cluster has something that only the add-on can serve, or clean up.
func (a *API) Unused(ctx context.Context, addon addons.Addon) error {
	kind, find, first := "Ingress object", a.octaviaIngresses, "Delete them first, so that it removes their load balancers."
	if addon == addons.CinderCSI {
		kind, find, first = "PersistentVolume", a.cinderVolumes, "Move their data and delete them first."
	} else if addon != addons.Ingress {
		return nil
	}
	names, err := find(ctx)
	if err != nil || len(names) == 0 {
		return classify(err)
	}
	return failure.New(failure.Refused, "%s is still needed by %s", addon.Title(), some(kind, names)).WithFix("%s Or leave the add-on on.", first)
}

func (a *API) cinderVolumes(ctx context.Context) (names []string, err error) {
	list, err := a.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, v := range list.Items {
		// Kubernetes hands volumes of the old built-in kind to the same driver.
		if v.Spec.CSI != nil && v.Spec.CSI.Driver == cinderDriver || v.Spec.Cinder != nil {
			names = append(names, v.Name)
		}
	}
	return names, nil
}

func (a *API) octaviaIngresses(ctx context.Context) (names []string, err error) {
	list, err := a.NetworkingV1().Ingresses(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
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
