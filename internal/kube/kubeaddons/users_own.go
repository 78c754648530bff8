package kubeaddons

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/helm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Manifest is one entry of addons.manifests, with its objects.
type Manifest struct {
	Title   string
	Objects []*addons.Object
	// Unread is set if this machine lacks its file, so that its objects are not known.
	Unread bool
}

// FormerInstalls returns the releases and objects that kcl has created, and that the cluster file no longer has.
func FormerInstalls(installed state.Installed, charts []spec.Chart, manifests []Manifest) state.Installed {
	wanted := map[state.Object]bool{}
	for _, manifest := range manifests {
		if manifest.Unread {
			installed.Objects = nil
		}
		for _, o := range manifest.Objects {
			// Only the API server knows whether the kind has a namespace.
			wanted[objectID(o, "")], wanted[objectID(o, cmp.Or(o.GetNamespace(), metav1.NamespaceDefault))] = true, true
		}
	}
	return state.Installed{
		Objects: slices.DeleteFunc(slices.Clone(installed.Objects), func(o state.Object) bool { return wanted[o] }),
		Releases: slices.DeleteFunc(slices.Clone(installed.Releases), func(r state.Release) bool {
			return slices.ContainsFunc(charts, func(chart spec.Chart) bool { return helm.ReleaseOf(chart) == r })
		}),
	}
}

func objectID(o *addons.Object, namespace string) state.Object {
	return state.Object{Group: o.GroupVersionKind().Group, Kind: o.GetKind(), Namespace: namespace, Name: o.GetName()}
}

// usersOwn adds the steps of the user's charts and manifests, one after another. What has left the file goes first, in reverse
// order, so that a chart can take the place of a manifest. The charts precede the manifests, which may use their CRDs.
func (b Installer) usersOwn(after []*engine.Step) (steps []*engine.Step) {
	add := func(step engine.Step) {
		steps = append(steps, b.addStep(step).After(after...))
		after = steps[len(steps)-1:]
	}
	if len(b.Former.Objects) > 0 {
		var checks []engine.Check
		for _, o := range slices.Backward(b.Former.Objects) {
			checks = append(checks, engine.Once(b.API.Check(b.pruned(o))))
		}
		add(engine.Step{
			ID: "addon/prune", Title: "Objects removed from addons.manifests", Check: engine.Sequence(checks...), Timeout: objectsTimeout(len(checks)),
			Fix: "See `kubectl describe` for it. If its controller is gone, remove its finalizers. Then run the same command again.",
		})
	}
	for _, release := range slices.Backward(b.Former.Releases) {
		forgotten := func(context.Context) (engine.Verdict, error) {
			return engine.Done("removed"), b.Record.EditInstalled(func(i *state.Installed) { i.Releases = without(i.Releases, release) })
		}
		add(engine.Step{
			ID: "addon/remove-chart-" + release.Namespace + "." + release.Name, Title: "Remove " + release.String(), Timeout: helm.StepTimeout,
			Check: engine.Sequence(b.API.Check(b.Helm.Uninstalled(release)), forgotten),
		})
	}
	for _, chart := range b.Charts {
		release := helm.ReleaseOf(chart.Chart)
		record := func() error {
			return b.Record.EditInstalled(func(i *state.Installed) { i.Releases = with(i.Releases, release) })
		}
		add(engine.Step{
			ID: "addon/chart-" + release.Namespace + "." + release.Name, Title: release.String(), Timeout: helm.StepTimeout,
			Check: b.API.Check(b.Helm.Installed(chart, slices.Contains(b.Releases, release), record)),
		})
	}
	for i, manifest := range b.Manifests {
		var checks []engine.Check
		for _, o := range manifest.Objects {
			checks = append(checks, engine.Once(b.API.Check(b.appliedAndRecorded(o))))
		}
		add(engine.Step{
			ID: fmt.Sprintf("addon/manifest-%d", i), Title: manifest.Title, Check: engine.Sequence(checks...), Timeout: objectsTimeout(len(checks)),
			Fix: "Fix it in addons.manifests, then run the same command again.",
		})
	}
	return steps
}

func objectsTimeout(count int) time.Duration {
	return engine.DefaultTimeout + time.Duration(count)*time.Second
}

func with[T comparable](items []T, item T) []T {
	if slices.Contains(items, item) {
		return items
	}
	return append(slices.Clone(items), item)
}

func without[T comparable](items []T, item T) []T {
	return slices.DeleteFunc(slices.Clone(items), func(other T) bool { return other == item })
}

// appliedAndRecorded records an object just before kcl creates it. One that a manifest only adds fields to, such as the
// namespace kube-system or CoreDNS's ConfigMap, is not recorded, and so is never pruned.
func (b Installer) appliedAndRecorded(o *addons.Object) kubeapi.CheckFunc {
	return func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		verdict, err := api.Objects.Applied(ctx, kubeapi.ManifestManager, o)
		return verdict.Prepared(func(ctx context.Context) error {
			ref, _, err := api.Objects.Locate(ctx, o)
			if err != nil {
				return err
			}
			if exists, err := api.Objects.Exist(ctx, ref); err != nil || exists {
				return err
			}
			return b.Record.EditInstalled(func(i *state.Installed) { i.Objects = with(i.Objects, objectID(o, ref.Namespace)) })
		}), err
	}
}

// pruned checks that an object is gone. It leaves one that lacks the manifests' annotation, since someone else has created that since.
func (b Installer) pruned(o state.Object) kubeapi.CheckFunc {
	return func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		var live metav1.PartialObjectMetadata
		ref, served, err := api.Objects.LocateKind(ctx, schema.GroupKind{Group: o.Group, Kind: o.Kind}, o.Namespace, o.Name)
		if err == nil && served {
			_, err = api.Objects.Get(ctx, ref, &live)
		}
		switch {
		case err != nil:
			return engine.Verdict{}, err
		case live.Annotations[kubeapi.ManifestManager.Annotation()] == "":
			return engine.Done(""), b.Record.EditInstalled(func(i *state.Installed) { i.Objects = without(i.Objects, o) })
		case live.DeletionTimestamp != nil:
			return engine.Wait("%s to be deleted", o), nil
		}
		return engine.Destroy(o.String(), "delete "+o.String(), func(ctx context.Context) error {
			options := metav1.NewPreconditionDeleteOptions(string(live.UID))
			options.PropagationPolicy = new(metav1.DeletePropagationBackground)
			return api.Objects.Delete(ctx, ref, *options)
		}), nil
	}
}
