package kubeapi

import (
	"context"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
)

// typedObject is a pointer to a kind, such as *corev1.Pod.
type typedObject interface {
	runtime.Object
	metav1.Object
}

// Resource reads and writes the objects of kind T, whose list is L. Its methods are those of client-go's generated clients.
// It does not use client-go's gentype package, which links a fake client and the OpenAPI libraries into the binary.
type Resource[T typedObject, L runtime.Object] struct {
	group           group
	name, namespace string
	newObject       func() T
	newList         func() L
}

func newResource[T, L any, PT interface {
	*T
	typedObject
}, PL interface {
	*L
	runtime.Object
}](g group, name, namespace string) Resource[PT, PL] {
	return Resource[PT, PL]{g, name, namespace, func() PT { return new(T) }, func() PL { return new(L) }}
}

func (r Resource[T, L]) request(method string, options runtime.Object) *rest.Request {
	return r.scope(r.group.client.Verb(method)).VersionedParams(options, r.group.parameters)
}

func (r Resource[T, L]) scope(request *rest.Request) *rest.Request {
	return request.UseProtobufAsDefault().NamespaceIfScoped(r.namespace, r.namespace != "").Resource(r.name)
}

// send decodes the reply. After an error, the object is empty rather than nil.
func (r Resource[T, L]) send(ctx context.Context, request *rest.Request) (T, error) {
	reply := r.newObject()
	return reply, request.Do(ctx).Into(reply)
}

// Get reads an object.
func (r Resource[T, L]) Get(ctx context.Context, name string, options metav1.GetOptions) (T, error) {
	return r.send(ctx, r.request(http.MethodGet, &options).Name(name))
}

// List lists the objects of the namespace, or of all namespaces if the namespace is empty.
func (r Resource[T, L]) List(ctx context.Context, options metav1.ListOptions) (L, error) {
	list, timeout := r.newList(), time.Duration(ptr.Deref(options.TimeoutSeconds, 0))*time.Second
	return list, r.request(http.MethodGet, &options).Timeout(timeout).Do(ctx).Into(list)
}

// Create creates an object, and returns it as it was stored.
func (r Resource[T, L]) Create(ctx context.Context, o T, options metav1.CreateOptions) (T, error) {
	return r.send(ctx, r.request(http.MethodPost, &options).Body(o))
}

// Update replaces an object, and returns it as it was stored.
func (r Resource[T, L]) Update(ctx context.Context, o T, options metav1.UpdateOptions) (T, error) {
	return r.send(ctx, r.request(http.MethodPut, &options).Name(o.GetName()).Body(o))
}

// Patch changes an object or one of its subresources, and returns the object as it was stored.
func (r Resource[T, L]) Patch(ctx context.Context, name string, format types.PatchType, patch []byte, options metav1.PatchOptions, subresources ...string) (T, error) {
	return r.send(ctx, r.scope(r.group.client.Patch(format)).VersionedParams(&options, r.group.parameters).Name(name).SubResource(subresources...).Body(patch))
}

// Delete deletes an object.
func (r Resource[T, L]) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	return r.scope(r.group.client.Delete()).Name(name).Body(&options).Do(ctx).Error()
}
