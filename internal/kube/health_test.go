package kube

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
)

func TestCoreDNSThatIsScaledToZeroIsFoundAndScaledUp(t *testing.T) {
	s := newStore(t, map[string]string{dnsDeployment: `{"spec": {"replicas": 0}}`, dnsConfigMap: "{}", dnsService: "{}"})
	if w := s.ObserveCoreDNS(t.Context()); !strings.Contains(w.Defect, "scaled to 0") {
		t.Errorf("got %+v", w)
	}
	check := func(ctx context.Context) (engine.Verdict, error) { return dnsHasReplicas(ctx, s.API) }
	s.expect(check, "", "PATCH coredns")

	s.objects[dnsDeployment] = `{"spec": {"replicas": 1}}`
	s.expect(check, "")
	s.objects[systemCore+"pods/dns"] = `{"spec": {"nodeName": "n"}, "status": {` + ready + `}}`
	if w := s.ObserveCoreDNS(t.Context()); w.Defect != "" || !slices.Equal(w.ReadyOn, []string{"n"}) {
		t.Errorf("got %+v", w)
	}
	delete(s.objects, dnsService)
	if w := s.ObserveCoreDNS(t.Context()); !strings.Contains(w.Defect, "Service kube-dns is missing") {
		t.Errorf("got %+v", w)
	}
}

func TestKubeProxyMustBeWantedOnEveryNode(t *testing.T) {
	s := newStore(t, map[string]string{proxyConfigMap: "{}"})
	if w := s.ObserveKubeProxy(t.Context(), 2); !strings.Contains(w.Defect, "DaemonSet kube-proxy is missing") {
		t.Errorf("got %+v", w)
	}
	for pods, everywhere := range []bool{false, false, true} {
		s.objects[proxyDaemonSet] = fmt.Sprintf(`{"status": {"desiredNumberScheduled": %d, "numberReady": %[1]d}}`, pods)
		if w := s.ObserveKubeProxy(t.Context(), 2); w.Everywhere != everywhere || w.Err != nil {
			t.Errorf("with %d pods: %+v", pods, w)
		}
	}
}

func TestComponentsAreProbedWhereTheFilePutsThem(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/readyz" {
			http.Error(w, "[+]ping ok\n[-]etcd failed: reason withheld", http.StatusInternalServerError)
		}
	}))
	defer server.Close()
	cluster := &spec.Cluster{Kubeadm: spec.Settings{"scheduler": object{"extraArgs": []any{argument("secure-port", "11259"), argument("bind-address", "0.0.0.0")}}}}
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		if address == "127.0.0.1:11259" {
			return nil, net.ErrClosed
		}
		return (&net.Dialer{}).DialContext(ctx, "tcp", server.Listener.Addr().String())
	}
	for i, want := range []string{"(failed checks: etcd)", "<nil>", "does not answer on port 11259"} {
		component := Components(cluster)[i]
		if got := fmt.Sprint(component.Probe(t.Context(), dial)); !strings.Contains(got, want) {
			t.Errorf("%s: want %q, got %q", component.Name, want, got)
		}
	}
}

func TestAWriteThatAFullEtcdRefusesAdvisesRepair(t *testing.T) {
	err := classify(apierrors.NewInternalError(errors.New("etcdserver: mvcc: database space exceeded")))
	if failure.Is(err, failure.Transient) || !strings.Contains(failure.Describe(err).Fix, "`kcl repair`") {
		t.Errorf("got %+v", failure.Describe(err))
	}
}
