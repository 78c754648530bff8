package kubeapi

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/redact"
)

// Kind names a built-in kind in kubectl's form, KIND.VERSION.GROUP. Its objects are found without API discovery.
type Kind string

// These are the kinds whose objects kcl knows by name.
const (
	ConfigMap             Kind = "ConfigMap.v1."
	Pod                   Kind = "Pod.v1."
	PersistentVolumeClaim Kind = "PersistentVolumeClaim.v1."
	StorageClass          Kind = "StorageClass.v1.storage.k8s.io"
	Secret                Kind = "Secret.v1."
	Service               Kind = "Service.v1."
	ServiceAccount        Kind = "ServiceAccount.v1."
	DaemonSet             Kind = "DaemonSet.v1.apps"
	Deployment            Kind = "Deployment.v1.apps"
	NetworkPolicy         Kind = "NetworkPolicy.v1.networking.k8s.io"
	RoleBinding           Kind = "RoleBinding.v1.rbac.authorization.k8s.io"
	ClusterRoleBinding    Kind = "ClusterRoleBinding.v1.rbac.authorization.k8s.io"
	APIService            Kind = "APIService.v1.apiregistration.k8s.io"
)

// Ref identifies one object.
type Ref struct {
	Kind, Namespace, Name string
	resource              schema.GroupVersionResource
}

// Ref identifies an object of the kind. The namespace is empty for a cluster-scoped kind.
func (k Kind) Ref(namespace, name string) Ref {
	kind, _ := schema.ParseKindArg(string(k))
	resource, _ := meta.UnsafeGuessKindToResource(*kind) // The guess is right for each of the constants.
	return Ref{kind.Kind, namespace, name, resource}
}

// InSystem identifies an object of the kind in kube-system.
func (k Kind) InSystem(name string) Ref { return k.Ref(metav1.NamespaceSystem, name) }

// Objects reads and writes objects of any kind, through client-go's dynamic client.
type Objects struct {
	dynamic   dynamic.Interface
	discovery rest.Interface
	// mappers holds a meta.RESTMapper for each schema.GroupVersion that has been discovered.
	mappers sync.Map
}

func (c *Objects) resource(ref Ref) dynamic.ResourceInterface {
	return c.dynamic.Resource(ref.resource).Namespace(ref.Namespace)
}

// Locate finds the resource of a manifest's object. served is false if the API server does not know the object's kind.
// A kind that is not in the cache is looked up again each time, because its CRD may have been applied since.
func (c *Objects) Locate(ctx context.Context, o *addons.Object) (_ Ref, served bool, err error) {
	kind := o.GroupVersionKind()
	var mapping *meta.RESTMapping
	if cached, found := c.mappers.Load(kind.GroupVersion()); found {
		mapping, _ = cached.(meta.RESTMapper).RESTMapping(kind.GroupKind(), kind.Version)
	}
	if mapping == nil {
		if mapping, err = c.discover(ctx, kind); apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
			return Ref{}, false, nil
		} else if err != nil {
			return Ref{}, false, Classify(err)
		}
	}
	ref := Ref{resource: mapping.Resource, Kind: kind.Kind, Name: o.GetName()}
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		ref.Namespace = cmp.Or(o.GetNamespace(), metav1.NamespaceDefault)
	}
	return ref, true, nil
}

// LocateKind is Locate for an object of which no version is known. It takes the first version of the group that has the kind.
func (c *Objects) LocateKind(ctx context.Context, kind schema.GroupKind, namespace, name string) (_ Ref, served bool, err error) {
	group := metav1.APIGroup{Versions: []metav1.GroupVersionForDiscovery{{Version: "v1"}}}
	if kind.Group != "" {
		err = c.discovery.Get().AbsPath("/apis", kind.Group).SetHeader("Accept", "application/json").Do(ctx).Into(&group)
	}
	if apierrors.IsNotFound(err) {
		return Ref{}, false, nil
	} else if err != nil {
		return Ref{}, false, Classify(err)
	}
	var o addons.Object
	o.SetNamespace(namespace)
	o.SetName(name)
	for _, version := range group.Versions {
		o.SetGroupVersionKind(kind.WithVersion(version.Version))
		if ref, served, err := c.Locate(ctx, &o); err != nil || served {
			return ref, served, err
		}
	}
	return Ref{}, false, nil
}

// discover asks for one group version only. client-go's deferred mapper would ask for all of them after every miss,
// could not be cancelled, and would report the kinds of an unavailable aggregated API as unknown.
func (c *Objects) discover(ctx context.Context, kind schema.GroupVersionKind) (*meta.RESTMapping, error) {
	root := "/apis"
	if kind.Group == "" {
		root = "/api"
	}
	var list metav1.APIResourceList
	if err := c.discovery.Get().AbsPath(root, kind.Group, kind.Version).SetHeader("Accept", "application/json").Do(ctx).Into(&list); err != nil {
		return nil, err
	}
	version := kind.GroupVersion()
	mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{version})
	for _, resource := range list.APIResources {
		if strings.Contains(resource.Name, "/") {
			continue // A subresource, such as deployments/status, has the kind of its parent.
		}
		scope := meta.RESTScopeRoot
		if resource.Namespaced {
			scope = meta.RESTScopeNamespace
		}
		// A manifest with a lower-case kind gets the API server's own answer, instead of a wait for a CRD.
		for _, name := range []string{strings.ToLower(resource.Kind), resource.Kind} {
			mapper.AddSpecific(version.WithKind(name), version.WithResource(resource.Name), version.WithResource(resource.SingularName), scope)
		}
	}
	c.mappers.Store(kind.GroupVersion(), mapper)
	return mapper.RESTMapping(kind.GroupKind(), kind.Version)
}

// Get decodes an object's JSON into a value, and reports whether the object exists.
func (c *Objects) Get(ctx context.Context, ref Ref, into any) (bool, error) {
	live, err := c.resource(ref).Get(ctx, ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	} else if err != nil {
		return false, Classify(err)
	}
	data, _ := live.MarshalJSON() // It was read from JSON.
	return true, json.Unmarshal(data, into)
}

// Exist reports whether all of the objects exist.
func (c *Objects) Exist(ctx context.Context, refs ...Ref) (bool, error) {
	for _, ref := range refs {
		if found, err := c.Get(ctx, ref, &struct{}{}); err != nil || !found {
			return false, err
		}
	}
	return true, nil
}

// ListSiblings lists all objects that have the resource and the namespace of ref.
func (c *Objects) ListSiblings(ctx context.Context, ref Ref) ([]addons.Object, error) {
	list, err := c.resource(ref).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, Classify(err)
	}
	return list.Items, nil
}

// Delete deletes an object. It is no error if the object is already gone.
func (c *Objects) Delete(ctx context.Context, ref Ref, options metav1.DeleteOptions) error {
	return ClassifyWrite(c.resource(ref).Delete(ctx, ref.Name, options))
}

// FieldManager is a field manager of server-side apply. There are two, so that a user's manifest can
// add fields to one of kcl's objects without either undoing the other.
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
		// Force is used only to take over an object that kcl has not applied before, so it never undoes a later edit.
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
	_, err = c.resource(ref).Patch(ctx, ref.Name, types.ApplyYAMLPatchType, body, options)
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

// withoutValues redacts an object's values from the API server's error, which may quote any of them.
func withoutValues(err error, o *addons.Object) error {
	class := failure.Describe(Classify(err)).Class
	// The API server reports an object that violates its schema as an internal error, which would count as transient.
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
