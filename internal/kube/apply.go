package kube

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/redact"
)

// manager owns the fields that it applies. There are two, so that a manifest of
// the user's can add to one of kcl's objects without either undoing the other.
type manager string

const (
	ownManager   manager = "kcl"
	usersManager manager = "kcl-manifests"
)

// annotation holds the digest of what the manager last applied.
func (m manager) annotation() string { return string(m) + "/digest" }

func digest(value any) string {
	data, _ := json.Marshal(value) // It was read from JSON, or is text.
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

// applied is a check that the objects, in order, have been applied as they are now.
func (b Builder) applied(m manager, objects ...*addons.Object) engine.Check {
	parts := make([]engine.Check, len(objects))
	for i, o := range objects {
		parts[i] = engine.Once(b.withAPI(func(ctx context.Context, api *API) (engine.Verdict, error) { return api.applied(ctx, m, o) }))
	}
	return engine.Sequence(parts...)
}

func (a *API) applied(ctx context.Context, m manager, o *addons.Object) (engine.Verdict, error) {
	at, err := a.locate(ctx, o)
	if err != nil || at == "" {
		return engine.Wait("the API server to know the kind %s of %s, whose CRD must come before it", o.GetKind(), o.GetAPIVersion()), err
	}
	var live metav1.PartialObjectMetadata
	found, err := a.get(ctx, at, &live)
	wanted, last := digest(o.Object), live.Annotations[m.annotation()]
	if err != nil || last == wanted {
		return engine.Done(""), err
	}
	return engine.Change("apply "+addons.Name(o), func(ctx context.Context) error {
		// Force takes over an object that was there before, and never undoes a later edit.
		return a.apply(ctx, m, at, o, wanted, found && last == "")
	}), nil
}

// get reports whether there is anything at an API path.
func (a *API) get(ctx context.Context, at string, into any) (bool, error) {
	result := a.CoreV1().RESTClient().Get().AbsPath(at).SetHeader("Accept", "application/json").Do(ctx)
	if err := result.Error(); apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, classify(err)
	}
	data, _ := result.Raw() // Its error has been seen.
	return true, json.Unmarshal(data, into)
}

// locate returns an object's API path, or "" if its kind is not served.
func (a *API) locate(ctx context.Context, o *addons.Object) (string, error) {
	base := "/api/" + o.GetAPIVersion()
	if strings.Contains(o.GetAPIVersion(), "/") {
		base = "/apis/" + o.GetAPIVersion()
	}
	var served metav1.APIResourceList
	_, err := a.get(ctx, base, &served)
	i := slices.IndexFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Kind == o.GetKind() && !strings.Contains(r.Name, "/") })
	if err != nil || i < 0 {
		return "", err
	}
	if served.APIResources[i].Namespaced {
		base = path.Join(base, "namespaces", cmp.Or(o.GetNamespace(), metav1.NamespaceDefault))
	}
	return path.Join(base, served.APIResources[i].Name, o.GetName()), nil
}

func (a *API) apply(ctx context.Context, m manager, at string, o *addons.Object, sum string, force bool) error {
	marked := o.DeepCopy()
	annotations, _, _ := unstructured.NestedNullCoercingStringMap(marked.Object, "metadata", "annotations") // Parse has checked them.
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[m.annotation()] = sum
	marked.SetAnnotations(annotations)
	body, err := marked.MarshalJSON()
	if err != nil {
		return err
	}
	err = a.CoreV1().RESTClient().Patch(types.ApplyYAMLPatchType).AbsPath(at).Body(body).SetHeader("Accept", "application/json").
		Param("fieldManager", string(m)).Param("fieldValidation", "Strict").Param("force", strconv.FormatBool(force)).Do(ctx).Error()
	switch {
	case err == nil:
		return nil
	case apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict):
		return failure.New(failure.Failed, "it was edited in the cluster, and kcl does not undo that: %w", err).
			WithFix("To let kcl overwrite the edit, run `kubectl annotate -n %s %s %s %s-`, then the same command again.",
				cmp.Or(o.GetNamespace(), metav1.NamespaceDefault), strings.ToLower(o.GetKind()), o.GetName(), m.annotation())
	case apierrors.IsConflict(err):
		return failure.New(failure.Transient, "%w", err)
	case m == usersManager || o.GetKind() == "Secret":
		return withoutValues(err, o)
	}
	return classify(err)
}

// withoutValues takes an object's values out of the API server's refusal, which may quote any.
func withoutValues(err error, o *addons.Object) error {
	class := failure.Describe(classify(err)).Class
	// The API server gives a fault of the object's schema as one of its own.
	if strings.Contains(err.Error(), "failed to create typed patch object") {
		class = failure.Failed
	}
	public := []string{o.GetAPIVersion(), o.GetKind(), o.GetName(), o.GetNamespace()}
	values := slices.DeleteFunc(scalars(o.Object), func(value string) bool { return slices.Contains(public, value) })
	return failure.New(class, "%s", redact.New(values...).Known(err.Error()))
}

func scalars(value any) (texts []string) {
	switch value := value.(type) {
	case map[string]any:
		for _, child := range value {
			texts = append(texts, scalars(child)...)
		}
	case []any:
		for _, child := range value {
			texts = append(texts, scalars(child)...)
		}
	case string, int64, float64:
		texts = []string{fmt.Sprint(value)}
	}
	return texts
}
