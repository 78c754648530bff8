package kubeapi

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"

	"example.com/kcl/internal/addons"
)

// Resource names a built-in resource in kubectl's form, RESOURCE.VERSION.GROUP. Its objects are found without API discovery.
type Resource string

// These are the resources whose objects kcl knows by name.
const (
	ConfigMaps          Resource = "configmaps.v1."
	Secrets             Resource = "secrets.v1."
	Services            Resource = "services.v1."
	ServiceAccounts     Resource = "serviceaccounts.v1."
	DaemonSets          Resource = "daemonsets.v1.apps"
	Deployments         Resource = "deployments.v1.apps"
	NetworkPolicies     Resource = "networkpolicies.v1.networking.k8s.io"
	RoleBindings        Resource = "rolebindings.v1.rbac.authorization.k8s.io"
	ClusterRoleBindings Resource = "clusterrolebindings.v1.rbac.authorization.k8s.io"
	APIServices         Resource = "apiservices.v1.apiregistration.k8s.io"
)

// Ref identifies one object.
type Ref struct {
	resource        schema.GroupVersionResource
	namespace, name string
}

// Ref identifies an object of the resource. The namespace is empty for a cluster-scoped resource.
func (r Resource) Ref(namespace, name string) Ref {
	resource, _ := schema.ParseResourceArg(string(r))
	return Ref{*resource, namespace, name}
}

// InSystem identifies an object of the resource in kube-system.
func (r Resource) InSystem(name string) Ref { return r.Ref(metav1.NamespaceSystem, name) }

// Objects reads and writes objects of any kind, through client-go's dynamic client.
type Objects struct {
	dynamic   dynamic.Interface
	discovery rest.Interface
	// mappers holds a meta.RESTMapper for each schema.GroupVersion that has been discovered.
	mappers sync.Map
}

func (c *Objects) resource(ref Ref) dynamic.ResourceInterface {
	return c.dynamic.Resource(ref.resource).Namespace(ref.namespace)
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
	ref := Ref{resource: mapping.Resource, name: o.GetName()}
	if mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		ref.namespace = cmp.Or(o.GetNamespace(), metav1.NamespaceDefault)
	}
	return ref, true, nil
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
	mapper := restmapper.NewDiscoveryRESTMapper([]*restmapper.APIGroupResources{{
		Group:              metav1.APIGroup{Name: kind.Group, Versions: []metav1.GroupVersionForDiscovery{{Version: kind.Version}}},
		VersionedResources: map[string][]metav1.APIResource{kind.Version: list.APIResources},
	}})
	c.mappers.Store(kind.GroupVersion(), mapper)
	return mapper.RESTMapping(kind.GroupKind(), kind.Version)
}

// Get decodes an object's JSON into a value, and reports whether the object exists.
func (c *Objects) Get(ctx context.Context, ref Ref, into any) (bool, error) {
	live, err := c.resource(ref).Get(ctx, ref.name, metav1.GetOptions{})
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
	return ClassifyWrite(c.resource(ref).Delete(ctx, ref.name, options))
}
