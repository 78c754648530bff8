package kubeaddons

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/testkit/kubefake"
)

func objectsOf(t *testing.T, addon addons.Addon) []*addons.Object {
	t.Helper()
	objects, err := addon.Objects(addons.Inputs{Cluster: spec.Defaults()})
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

func TestAnAddonTakesOverNothingOfTheUsers(t *testing.T) {
	const pdbs, own = "/apis/policy/v1/namespaces/kube-system/poddisruptionbudgets/", `, "labels": {"kcl/addon": "metrics-server"}`
	apiService := `{"kind": "APIService", "metadata": {"name": "v1beta1.metrics.k8s.io"%s}}`
	pdb := `{"metadata": {"name": "mine", "namespace": "kube-system"}, "spec": {"selector": {"matchLabels": {"k8s-app": %q}}}}`
	for _, c := range []struct {
		addon              addons.Addon
		path, object, want string
	}{
		{addons.MetricsServer, "/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.metrics.k8s.io", fmt.Sprintf(apiService, own), "<nil>"},
		{addons.MetricsServer, "/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.metrics.k8s.io", fmt.Sprintf(apiService, ""), "has APIService v1beta1.metrics.k8s.io"},
		{addons.CoreDNSPDB, pdbs + "mine", fmt.Sprintf(pdb, "other"), "<nil>"},
		{addons.CoreDNSPDB, pdbs + "mine", fmt.Sprintf(pdb, "kube-dns"), "has PodDisruptionBudget kube-system/mine"},
	} {
		s := newStore(t, map[string]string{
			"/apis/apiregistration.k8s.io/v1": `{"resources": [{"name": "apiservices", "kind": "APIService"}]}`,
			"/apis/policy/v1":                 `{"resources": [{"name": "poddisruptionbudgets", "kind": "PodDisruptionBudget", "namespaced": true}]}`,
			c.path:                            c.object,
		})
		if got := fmt.Sprint(checkNoConflict(t.Context(), s.Objects, c.addon, objectsOf(t, c.addon))); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", c.object, got, c.want)
		}
	}
}

func TestMetricsServerKeepsItsCertificate(t *testing.T) {
	s := newStore(t, map[string]string{})
	b := Installer{Cluster: spec.Defaults(), API: func() (*kubeapi.Client, error) { return s.Client, nil }}
	var err error
	if b.CA, err = pki.NewCA("ca"); err != nil {
		t.Fatal(err)
	}
	first, err := b.clusterInputs(t.Context(), addons.MetricsServer, objectsOf(t, addons.MetricsServer))
	if err != nil || !first.Certificate.LastsAsLongAs(b.CA) {
		t.Fatalf("the certificate expires before its CA: %v", err)
	}
	secret, _ := json.Marshal(corev1.Secret{Data: map[string][]byte{"tls.crt": []byte(first.Certificate.Cert), "tls.key": []byte(first.Certificate.Key)}})
	s.JSON[kubefake.SystemCore+"secrets/metrics-server-tls"] = string(secret)
	if second, err := b.clusterInputs(t.Context(), addons.MetricsServer, objectsOf(t, addons.MetricsServer)); err != nil || second.Certificate != first.Certificate {
		t.Errorf("a second run has another certificate: %v", err)
	}
}

func TestAnUnavailableMetricsAPIIsUnhealthyAndNeedsNoCloudConfig(t *testing.T) {
	const apiService = "/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.metrics.k8s.io"
	s := newStore(t, map[string]string{
		kubefake.SystemApps + "deployments/metrics-server": `{"spec": {"replicas": 1}, "status": {"updatedReplicas": 1, "availableReplicas": 1}}`,
		kubefake.SystemCore + "pods/metrics":               `{"status": {` + kubefake.PodReady + `}}`,
	})
	for status, want := range map[string]string{"False": "to be available (no route)", "True": ""} {
		s.JSON[apiService] = `{"status": {"conditions": [{"type": "Available", "status": "` + status + `", "message": "no route"}]}}`
		w := s.observer().Addons(t.Context(), []addons.Addon{addons.MetricsServer})
		if w.Err != nil || w.Defect != "" || (w.Waiting == "") != (want == "") || !strings.Contains(w.Waiting, want) {
			t.Errorf("with Available %s: %+v", status, w)
		}
	}
}

func TestAnAddonIsNotAwaitedOnANodeThatIsLeftOut(t *testing.T) {
	waits := func(context.Context) (engine.Verdict, error) { return engine.Wait("the add-on"), nil }
	// The node n exists and is left out, and the Node of "deleted" no longer exists.
	for node, want := range map[string]string{"n": "", "included": "the add-on", "deleted": "the add-on", "": "the add-on"} {
		s := newStore(t, map[string]string{
			kubefake.NodePath:                    kubefake.Node("True", ""),
			"/api/v1/nodes/included":             kubefake.Node("True", ""),
			kubefake.SystemCore + "pods/metrics": fmt.Sprintf(`{"spec": {"nodeName": %q}}`, node),
		})
		b := Installer{API: func() (*kubeapi.Client, error) { return s.Client, nil }, Machines: []kube.Machine{{Node: spec.Node{Server: "included"}}}}
		s.Expect(b.unlessLeftOut(addons.MetricsServer, waits), want)
	}
}
