package kubeapi

import (
	"context"
	"net/http"

	appsv1 "k8s.io/api/apps/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
)

// group is the connection to one version of an API group.
// kcl does not use client-go's generated clients, because each of them links every API group of Kubernetes into the binary.
type group struct {
	client     rest.Interface
	parameters runtime.ParameterCodec
}

// connectGroups sets the client's typed groups. Their scheme has only the kinds of those groups.
func (a *Client) connectGroups(config rest.Config, shared *http.Client) error {
	scheme := runtime.NewScheme()
	config.NegotiatedSerializer = rest.CodecFactoryForGeneratedClient(scheme, serializer.NewCodecFactory(scheme)).WithoutConversion()
	for _, g := range []struct {
		into     *group
		path     string
		version  schema.GroupVersion
		register func(*runtime.Scheme) error
	}{
		{&a.Core.group, "/api", corev1.SchemeGroupVersion, corev1.AddToScheme},
		{&a.Apps.group, "/apis", appsv1.SchemeGroupVersion, appsv1.AddToScheme},
		{&a.Certificates.group, "/apis", certificatesv1.SchemeGroupVersion, certificatesv1.AddToScheme},
		{&a.Coordination.group, "/apis", coordinationv1.SchemeGroupVersion, coordinationv1.AddToScheme},
		{&a.Networking.group, "/apis", networkingv1.SchemeGroupVersion, networkingv1.AddToScheme},
		{&a.Policy.group, "/apis", policyv1.SchemeGroupVersion, policyv1.AddToScheme},
		{&a.RBAC.group, "/apis", rbacv1.SchemeGroupVersion, rbacv1.AddToScheme},
		{&a.Storage.group, "/apis", storagev1.SchemeGroupVersion, storagev1.AddToScheme},
	} {
		if err := g.register(scheme); err != nil {
			return err
		}
		config.APIPath, config.GroupVersion = g.path, &g.version
		client, err := rest.RESTClientForConfigAndClient(&config, shared)
		if err != nil {
			return err
		}
		*g.into = group{client, runtime.NewParameterCodec(scheme)}
	}
	return nil
}

// RESTClient returns a client for the requests that the typed methods cannot make.
func (g group) RESTClient() rest.Interface { return g.client }

// Core is the client of the core API group.
type Core struct{ group }

// Pods is the client of the Pods in a namespace.
type Pods struct {
	Resource[*corev1.Pod, *corev1.PodList]
}

// Pods returns the client of the Pods in a namespace.
func (c Core) Pods(namespace string) Pods {
	return Pods{newResource[corev1.Pod, corev1.PodList](c.group, "pods", namespace)}
}

// GetLogs returns the request for a pod's log.
func (p Pods) GetLogs(name string, options *corev1.PodLogOptions) *rest.Request {
	return p.group.client.Get().Namespace(p.namespace).Resource(p.name).Name(name).SubResource("log").VersionedParams(options, p.group.parameters)
}

// ConfigMaps returns the client of the ConfigMaps in a namespace.
func (c Core) ConfigMaps(namespace string) Resource[*corev1.ConfigMap, *corev1.ConfigMapList] {
	return newResource[corev1.ConfigMap, corev1.ConfigMapList](c.group, "configmaps", namespace)
}

// Events returns the client of the Events in a namespace.
func (c Core) Events(namespace string) Resource[*corev1.Event, *corev1.EventList] {
	return newResource[corev1.Event, corev1.EventList](c.group, "events", namespace)
}

// Nodes returns the client of the Nodes.
func (c Core) Nodes() Resource[*corev1.Node, *corev1.NodeList] {
	return newResource[corev1.Node, corev1.NodeList](c.group, "nodes", "")
}

// PersistentVolumes returns the client of the PersistentVolumes.
func (c Core) PersistentVolumes() Resource[*corev1.PersistentVolume, *corev1.PersistentVolumeList] {
	return newResource[corev1.PersistentVolume, corev1.PersistentVolumeList](c.group, "persistentvolumes", "")
}

// PersistentVolumeClaims returns the client of the PersistentVolumeClaims in a namespace.
func (c Core) PersistentVolumeClaims(namespace string) Resource[*corev1.PersistentVolumeClaim, *corev1.PersistentVolumeClaimList] {
	return newResource[corev1.PersistentVolumeClaim, corev1.PersistentVolumeClaimList](c.group, "persistentvolumeclaims", namespace)
}

// Secrets returns the client of the Secrets in a namespace.
func (c Core) Secrets(namespace string) Resource[*corev1.Secret, *corev1.SecretList] {
	return newResource[corev1.Secret, corev1.SecretList](c.group, "secrets", namespace)
}

// Services returns the client of the Services in a namespace.
func (c Core) Services(namespace string) Resource[*corev1.Service, *corev1.ServiceList] {
	return newResource[corev1.Service, corev1.ServiceList](c.group, "services", namespace)
}

// Apps is the client of the API group apps.
type Apps struct{ group }

// DaemonSets returns the client of the DaemonSets in a namespace.
func (c Apps) DaemonSets(namespace string) Resource[*appsv1.DaemonSet, *appsv1.DaemonSetList] {
	return newResource[appsv1.DaemonSet, appsv1.DaemonSetList](c.group, "daemonsets", namespace)
}

// Deployments returns the client of the Deployments in a namespace.
func (c Apps) Deployments(namespace string) Resource[*appsv1.Deployment, *appsv1.DeploymentList] {
	return newResource[appsv1.Deployment, appsv1.DeploymentList](c.group, "deployments", namespace)
}

// Certificates is the client of the API group certificates.k8s.io.
type Certificates struct{ group }

// SigningRequests is the client of the CertificateSigningRequests.
type SigningRequests struct {
	Resource[*certificatesv1.CertificateSigningRequest, *certificatesv1.CertificateSigningRequestList]
}

// CertificateSigningRequests returns the client of the CertificateSigningRequests.
func (c Certificates) CertificateSigningRequests() SigningRequests {
	return SigningRequests{newResource[certificatesv1.CertificateSigningRequest, certificatesv1.CertificateSigningRequestList](c.group, "certificatesigningrequests", "")}
}

// UpdateApproval writes the conditions that approve or deny a request.
func (s SigningRequests) UpdateApproval(ctx context.Context, name string, request *certificatesv1.CertificateSigningRequest, options metav1.UpdateOptions) (*certificatesv1.CertificateSigningRequest, error) {
	return s.send(ctx, s.request(http.MethodPut, &options).Name(name).SubResource("approval").Body(request))
}

// Coordination is the client of the API group coordination.k8s.io.
type Coordination struct{ group }

// Leases returns the client of the Leases in a namespace.
func (c Coordination) Leases(namespace string) Resource[*coordinationv1.Lease, *coordinationv1.LeaseList] {
	return newResource[coordinationv1.Lease, coordinationv1.LeaseList](c.group, "leases", namespace)
}

// Networking is the client of the API group networking.k8s.io.
type Networking struct{ group }

// Ingresses returns the client of the Ingresses in a namespace.
func (c Networking) Ingresses(namespace string) Resource[*networkingv1.Ingress, *networkingv1.IngressList] {
	return newResource[networkingv1.Ingress, networkingv1.IngressList](c.group, "ingresses", namespace)
}

// NetworkPolicies returns the client of the NetworkPolicies in a namespace.
func (c Networking) NetworkPolicies(namespace string) Resource[*networkingv1.NetworkPolicy, *networkingv1.NetworkPolicyList] {
	return newResource[networkingv1.NetworkPolicy, networkingv1.NetworkPolicyList](c.group, "networkpolicies", namespace)
}

// Policy is the client of the API group policy.
type Policy struct{ group }

// PodDisruptionBudgets returns the client of the PodDisruptionBudgets in a namespace.
func (c Policy) PodDisruptionBudgets(namespace string) Resource[*policyv1.PodDisruptionBudget, *policyv1.PodDisruptionBudgetList] {
	return newResource[policyv1.PodDisruptionBudget, policyv1.PodDisruptionBudgetList](c.group, "poddisruptionbudgets", namespace)
}

// RBAC is the client of the API group rbac.authorization.k8s.io.
type RBAC struct{ group }

// ClusterRoleBindings returns the client of the ClusterRoleBindings.
func (c RBAC) ClusterRoleBindings() Resource[*rbacv1.ClusterRoleBinding, *rbacv1.ClusterRoleBindingList] {
	return newResource[rbacv1.ClusterRoleBinding, rbacv1.ClusterRoleBindingList](c.group, "clusterrolebindings", "")
}

// Storage is the client of the API group storage.k8s.io.
type Storage struct{ group }

// StorageClasses returns the client of the StorageClasses.
func (c Storage) StorageClasses() Resource[*storagev1.StorageClass, *storagev1.StorageClassList] {
	return newResource[storagev1.StorageClass, storagev1.StorageClassList](c.group, "storageclasses", "")
}

// VolumeAttachments returns the client of the VolumeAttachments.
func (c Storage) VolumeAttachments() Resource[*storagev1.VolumeAttachment, *storagev1.VolumeAttachmentList] {
	return newResource[storagev1.VolumeAttachment, storagev1.VolumeAttachmentList](c.group, "volumeattachments", "")
}
