package kubeapi

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	certificatesclient "k8s.io/client-go/kubernetes/typed/certificates/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	networkingclient "k8s.io/client-go/kubernetes/typed/networking/v1"
	policyclient "k8s.io/client-go/kubernetes/typed/policy/v1"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	storageclient "k8s.io/client-go/kubernetes/typed/storage/v1"

	"example.com/kcl/internal/testkit/kubefake"
)

// resourceMethods is what Resource has in common with the generated clients.
type resourceMethods[T, L any] interface {
	Get(context.Context, string, metav1.GetOptions) (T, error)
	List(context.Context, metav1.ListOptions) (L, error)
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
	Patch(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

// callAll calls each method. The server refuses every request, and quotes it in the error.
func callAll[T typedObject, L any](ctx context.Context, client resourceMethods[T, L]) []error {
	o, get := client.Get(ctx, "a", metav1.GetOptions{ResourceVersion: "0"})
	o.SetName("a")
	_, list := client.List(ctx, metav1.ListOptions{LabelSelector: "a=b", Limit: 5})
	_, timedList := client.List(ctx, metav1.ListOptions{TimeoutSeconds: new(int64(3))})
	_, create := client.Create(ctx, o, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	_, update := client.Update(ctx, o, metav1.UpdateOptions{FieldManager: "kcl"})
	_, patch := client.Patch(ctx, "a", types.MergePatchType, []byte("{}"), metav1.PatchOptions{FieldManager: "kcl"}, "status")
	return []error{get, list, timedList, create, update, patch, client.Delete(ctx, "a", *metav1.NewPreconditionDeleteOptions("uid"))}
}

func sameRequests[T typedObject, L any](t *testing.T, ours, generated resourceMethods[T, L]) {
	t.Helper()
	want := callAll(t.Context(), generated)
	for i, got := range callAll(t.Context(), ours) {
		sameError(t, got, want[i])
	}
}

func sameError(t *testing.T, got, want error) {
	t.Helper()
	if got == nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestRequestsAreThoseOfTheGeneratedClients(t *testing.T) {
	config := kubefake.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		http.Error(w, fmt.Sprintf("%s %s %v %q", r.Method, r.URL, r.Header, body), http.StatusForbidden)
	})
	config.ContentType, config.Timeout, config.UserAgent = "", CallTimeout, "kcl"
	api, ctx := connect(t, config), t.Context()
	core, apps := coreclient.NewForConfigOrDie(config), appsclient.NewForConfigOrDie(config)
	networking, storage := networkingclient.NewForConfigOrDie(config), storageclient.NewForConfigOrDie(config)
	requests := certificatesclient.NewForConfigOrDie(config).CertificateSigningRequests()

	sameRequests(t, api.Core.Pods("n"), core.Pods("n"))
	sameRequests(t, api.Core.Pods(""), core.Pods(""))
	sameRequests(t, api.Core.ConfigMaps("n"), core.ConfigMaps("n"))
	sameRequests(t, api.Core.Events("n"), core.Events("n"))
	sameRequests(t, api.Core.Nodes(), core.Nodes())
	sameRequests(t, api.Core.PersistentVolumes(), core.PersistentVolumes())
	sameRequests(t, api.Core.PersistentVolumeClaims("n"), core.PersistentVolumeClaims("n"))
	sameRequests(t, api.Core.Secrets("n"), core.Secrets("n"))
	sameRequests(t, api.Core.Services("n"), core.Services("n"))
	sameRequests(t, api.Apps.DaemonSets("n"), apps.DaemonSets("n"))
	sameRequests(t, api.Apps.Deployments("n"), apps.Deployments("n"))
	sameRequests(t, api.Certificates.CertificateSigningRequests(), requests)
	sameRequests(t, api.Coordination.Leases("n"), coordinationclient.NewForConfigOrDie(config).Leases("n"))
	sameRequests(t, api.Networking.Ingresses("n"), networking.Ingresses("n"))
	sameRequests(t, api.Networking.NetworkPolicies("n"), networking.NetworkPolicies("n"))
	sameRequests(t, api.Policy.PodDisruptionBudgets("n"), policyclient.NewForConfigOrDie(config).PodDisruptionBudgets("n"))
	sameRequests(t, api.RBAC.ClusterRoleBindings(), rbacclient.NewForConfigOrDie(config).ClusterRoleBindings())
	sameRequests(t, api.Storage.StorageClasses(), storage.StorageClasses())
	sameRequests(t, api.Storage.VolumeAttachments(), storage.VolumeAttachments())

	request := &certificatesv1.CertificateSigningRequest{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	_, got := api.Certificates.CertificateSigningRequests().UpdateApproval(ctx, "a", request, metav1.UpdateOptions{})
	_, want := requests.UpdateApproval(ctx, "a", request, metav1.UpdateOptions{})
	sameError(t, got, want)

	options := &corev1.PodLogOptions{Container: "main", TailLines: new(int64(1))}
	sameError(t, api.Core.Pods("n").GetLogs("a", options).Do(ctx).Error(), core.Pods("n").GetLogs("a", options).Do(ctx).Error())
}
