package kubeapi

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/testkit/kubefake"
)

const coreResources = `{"resources": [{"name": "namespaces/status", "kind": "Namespace"}, {"name": "namespaces", "kind": "Namespace"},
	{"name": "configmaps", "kind": "ConfigMap", "namespaced": true}]}`

func parseObject(t *testing.T, manifest string) *addons.Object {
	t.Helper()
	objects, err := addons.Parse(manifest)
	if err != nil {
		t.Fatal(err)
	}
	return objects[0]
}

func applied(api *Client, o *addons.Object) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) { return api.Objects.Applied(ctx, ManifestManager, o) }
}

func applyRequest(name, force string) string {
	return "APPLY " + name + "?fieldManager=kcl-manifests&fieldValidation=Strict&force=" + force
}

func TestBuiltInKindsAreFoundWithoutDiscovery(t *testing.T) {
	const rbac = "/apis/rbac.authorization.k8s.io/v1/"
	var asked atomic.Value
	api := connect(t, kubefake.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		asked.Store(r.URL.Path)
		http.NotFound(w, r)
	}))
	for ref, want := range map[Ref]string{
		ConfigMap.InSystem("a"):            kubefake.SystemCore + "configmaps/a",
		Secret.InSystem("a"):               kubefake.SystemCore + "secrets/a",
		Service.InSystem("a"):              kubefake.SystemCore + "services/a",
		ServiceAccount.Ref("default", "a"): "/api/v1/namespaces/default/serviceaccounts/a",
		DaemonSet.InSystem("a"):            kubefake.SystemApps + "daemonsets/a",
		Deployment.InSystem("a"):           kubefake.SystemApps + "deployments/a",
		NetworkPolicy.InSystem("a"):        "/apis/networking.k8s.io/v1/namespaces/kube-system/networkpolicies/a",
		RoleBinding.InSystem("a:b"):        rbac + "namespaces/kube-system/rolebindings/a:b",
		ClusterRoleBinding.Ref("", "a:b"):  rbac + "clusterrolebindings/a:b",
		APIService.Ref("", "a"):            "/apis/apiregistration.k8s.io/v1/apiservices/a",
	} {
		if found, err := api.Objects.Exist(t.Context(), ref); found || err != nil || asked.Load() != want {
			t.Errorf("%s: found %t at %s with %v, want nothing at %s", ref.Kind, found, asked.Load(), err, want)
		}
	}
}

func TestAnObjectIsAppliedWhenItChangesAndForcedOnlyToTakeItOver(t *testing.T) {
	const at = "/api/v1/namespaces/default/configmaps/"
	s := newStore(t, map[string]string{"/api/v1": coreResources, at + "theirs": "{}"})
	configMap := func(name, value string) engine.Check {
		return applied(s.Client, parseObject(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: "+name+"}, data: {key: "+value+"}}"))
	}
	s.Expect(configMap("new", "a"), "", applyRequest("new", "false"))
	// The group version has been discovered, and is not asked for again.
	delete(s.JSON, "/api/v1")
	s.Expect(configMap("new", "a"), "")
	s.Expect(configMap("new", "b"), "", applyRequest("new", "false"))
	s.Expect(configMap("theirs", "a"), "", applyRequest("theirs", "true"))
	s.Expect(applied(s.Client, parseObject(t, "{apiVersion: v1, kind: Namespace, metadata: {name: shop, namespace: ignored}}")), "", applyRequest("shop", "false"))
	if !strings.Contains(s.JSON[at+"new"], `"key":"b"`) || s.JSON["/api/v1/namespaces/shop"] == "" {
		t.Errorf("the server has %q", s.JSON)
	}
}

func TestAKindIsFoundOnceItsCRDIsServed(t *testing.T) {
	const group, waiting = "/apis/example.test/v1", "to know the kind Mouse of example.test/v1"
	s := newStore(t, map[string]string{})
	mouse := applied(s.Client, parseObject(t, "{apiVersion: example.test/v1, kind: Mouse, metadata: {name: m, namespace: shop}}"))
	s.Expect(mouse, waiting)
	s.JSON[group] = `{"resources": [{"name": "cats", "kind": "Cat"}]}`
	s.Expect(mouse, waiting)
	s.JSON[group] = `{"resources": [{"name": "cats", "kind": "Cat"}, {"name": "mice", "kind": "Mouse", "namespaced": true}]}`
	s.Expect(mouse, "", applyRequest("m", "false"))
	if s.JSON[group+"/namespaces/shop/mice/m"] == "" {
		t.Errorf("the server has %q", s.JSON)
	}
}

func TestAnUnavailableAggregatedAPIAffectsOnlyItsOwnKinds(t *testing.T) {
	s := kubefake.New(t, map[string]string{"/api/v1": coreResources})
	api := connect(t, kubefake.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/apis") {
			http.Error(w, "service unavailable", http.StatusServiceUnavailable)
			return
		}
		s.ServeHTTP(w, r)
	}))
	s.Expect(applied(api, parseObject(t, "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}")), "", applyRequest("shop", "false"))
	metrics := parseObject(t, "{apiVersion: metrics.k8s.io/v1beta1, kind: PodMetrics, metadata: {name: a}}")
	if _, _, err := api.Objects.Locate(t.Context(), metrics); !failure.Is(err, failure.Transient) {
		t.Errorf("got %v", err)
	}
}

func TestARefusedApplyIsExplainedWithoutTheObjectsValues(t *testing.T) {
	o := parseObject(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {password: correct-horse}}")
	for want, refusal := range map[string]*apierrors.StatusError{
		"it was edited in the cluster":        apierrors.NewApplyConflict([]metav1.StatusCause{{Type: metav1.CauseTypeFieldManagerConflict}}, "conflict"),
		"failed to create typed patch object": apierrors.NewInternalError(errors.New("failed to create typed patch object: correct-horse")),
	} {
		api := connect(t, kubefake.Serve(t, func(w http.ResponseWriter, _ *http.Request) { kubefake.Refuse(w, refusal) }))
		err := api.Objects.Apply(t.Context(), ManifestManager, ConfigMap.Ref("default", "settings"), o, "digest", false)
		if !failure.Is(err, failure.Failed) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "correct-horse") {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
