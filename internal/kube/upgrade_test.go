package kube

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

func TestWhatDependsOnTheRelease(t *testing.T) {
	for lines, want := range map[string]struct {
		proxyMode                   any
		refusesV1, ignoresPreflight bool
	}{
		"version: 1.34.3": {},
		"version: 1.34.3\nkubelet: {failCgroupV1: true}":  {refusesV1: true},
		"version: 1.34.3\nkubelet: {failCgroupV1: false}": {},
		"version: 1.35": {proxyMode: "iptables", refusesV1: true},
		"version: 1.99": {proxyMode: "iptables", refusesV1: true},
		"version: 1.37\nkubelet: {failCgroupV1: false}\nkubeProxy: {mode: nftables}": {proxyMode: "nftables", ignoresPreflight: true},
	} {
		cluster := clusterOfRelease(t, lines)
		mode, ignores := kubeProxyConfiguration(cluster)["mode"], slices.Contains(upgradeNodeCommand(cluster), "--ignore-preflight-errors=SystemVerification")
		if mode != want.proxyMode || RefusesCgroupV1(cluster) != want.refusesV1 || ignores != want.ignoresPreflight {
			t.Errorf("%q: mode %v, refuses cgroup v1 %t, ignores the preflight check %t", lines, mode, RefusesCgroupV1(cluster), ignores)
		}
	}
}

func apiServedBy(t *testing.T, handler http.HandlerFunc) *API {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := kubernetes.NewForConfig(&rest.Config{Host: server.URL, ContentConfig: rest.ContentConfig{ContentType: "application/json"}})
	if err != nil {
		t.Fatal(err)
	}
	return &API{Interface: client}
}

func TestKubeletClientIsBoundOnce(t *testing.T) {
	var created atomic.Int32
	api := apiServedBy(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Method == http.MethodPost && strings.Contains(string(body), `"kube-apiserver-kubelet-client"`) && strings.Contains(string(body), `"system:kubelet-api-admin"`) {
			created.Add(1)
		}
		if w.Header().Set("Content-Type", "application/json"); created.Load() == 0 {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, "{}")
	})
	for range 2 {
		if end := (&store{T: t}).converge(KubeletClientBound(Machine{API: func() (*API, error) { return api, nil }})); end != "" || created.Load() != 1 {
			t.Fatalf("%q after %d bindings", end, created.Load())
		}
	}
}

func TestDeprecatedAPIsAreReadFromTheMetrics(t *testing.T) {
	api := apiServedBy(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `# TYPE apiserver_requested_deprecated_apis gauge
apiserver_requested_deprecated_apis{group="",removed_release="",resource="endpoints",subresource="",version="v1"} 1
apiserver_requested_deprecated_apis{group="networking.k8s.io",removed_release="1.37",resource="servicecidrs",subresource="status",version="v1beta1"} 1
apiserver_request_total{group="",resource="pods",version="v1"} 7
`)
	})
	want := []DeprecatedAPI{{Name: "v1 endpoints"}, {Name: "networking.k8s.io/v1beta1 servicecidrs/status", RemovedIn: "1.37"}}
	if got, err := api.DeprecatedAPIs(t.Context()); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}
