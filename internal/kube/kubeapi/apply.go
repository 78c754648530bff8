package kubeapi

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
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

// FieldManager owns the fields that it applies. There are two, so that a manifest of
// the user's can add to one of kcl's objects without either undoing the other.
type FieldManager string

// KclManager applies kcl's own objects, and ManifestManager those of addons.manifests.
const (
	KclManager      FieldManager = "kcl"
	ManifestManager FieldManager = "kcl-manifests"
)

// Annotation is the key of the annotation that holds the digest of what the manager last applied.
func (m FieldManager) Annotation() string { return string(m) + "/digest" }

// Digest is the SHA-256 of a value's JSON.
func Digest(value any) string {
	data, _ := json.Marshal(value) // It was read from JSON, or is text.
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

// Applied checks that the manager has applied the object as it is now.
func (c *Objects) Applied(ctx context.Context, m FieldManager, o *addons.Object) (engine.Verdict, error) {
	ref, served, err := c.Locate(ctx, o)
	if err != nil || !served {
		return engine.Wait("the API server to know the kind %s of %s, whose CRD must come before it", o.GetKind(), o.GetAPIVersion()), err
	}
	var live metav1.PartialObjectMetadata
	found, err := c.Get(ctx, ref, &live)
	wanted, last := Digest(o.Object), live.Annotations[m.Annotation()]
	if err != nil || last == wanted {
		return engine.Done(""), err
	}
	return engine.Change("apply "+addons.Name(o), func(ctx context.Context) error {
		// Force takes over an object that was there before, and never undoes a later edit.
		return c.Apply(ctx, m, ref, o, wanted, found && last == "")
	}), nil
}

// Apply writes an object with server-side apply, and records the digest in the manager's annotation.
func (c *Objects) Apply(ctx context.Context, m FieldManager, ref Ref, o *addons.Object, digest string, force bool) error {
	annotated := o.DeepCopy()
	annotations, _, _ := unstructured.NestedNullCoercingStringMap(annotated.Object, "metadata", "annotations") // Parse has checked them.
	if annotations == nil {
		annotations = map[string]string{}
	}
	annotations[m.Annotation()] = digest
	annotated.SetAnnotations(annotations)
	body, err := annotated.MarshalJSON()
	if err != nil {
		return err
	}
	// The dynamic client's own Apply cannot ask for strict field validation.
	options := metav1.PatchOptions{FieldManager: string(m), FieldValidation: metav1.FieldValidationStrict, Force: &force}
	_, err = c.resource(ref).Patch(ctx, ref.name, types.ApplyYAMLPatchType, body, options)
	switch {
	case err == nil:
		return nil
	case apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict):
		return failure.New(failure.Failed, "it was edited in the cluster, and kcl does not undo that: %w", err).
			WithFix("To let kcl overwrite the edit, run `kubectl annotate -n %s %s %s %s-`, then the same command again.",
				cmp.Or(o.GetNamespace(), metav1.NamespaceDefault), strings.ToLower(o.GetKind()), o.GetName(), m.Annotation())
	case apierrors.IsConflict(err):
		return failure.New(failure.Transient, "%w", err)
	case m == ManifestManager || o.GetKind() == "Secret":
		return withoutValues(err, o)
	}
	return Classify(err)
}

// withoutValues takes an object's values out of the API server's refusal, which may quote any.
func withoutValues(err error, o *addons.Object) error {
	class := failure.Describe(Classify(err)).Class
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
