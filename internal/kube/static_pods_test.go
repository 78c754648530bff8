package kube

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/testkit/kubefake"
)

func TestAnOutdatedMirrorPodIsDeletedOnce(t *testing.T) {
	const path = kubefake.SystemCore + "pods/kube-scheduler-n"
	withImage := func(image string) string {
		return fmt.Sprintf(`{"metadata": {"name": "kube-scheduler-n", "namespace": "kube-system"}, "spec": {"containers": [{"image": %q}]}, "status": {%s}}`, image, kubefake.PodReady)
	}
	s := newStore(t, map[string]string{path: withImage("old")})
	check := s.check(mirrorPodReady(kubeadm.Components()[2], "n", hasContainer(corev1.Container{Image: "new"}), func() string { return "none" }))
	s.Expect(check, "the kubelet to start the new kube-scheduler", "DELETE kube-scheduler-n")

	// A kubelet that has not read the new manifest yet mirrors the old pod again.
	s.JSON[path] = withImage("old")
	s.Expect(check, "the kubelet to start the new kube-scheduler")

	s.JSON[path] = withImage("new")
	s.Expect(check, "")
}

func TestComponentsAreProbedWhereTheFilePutsThem(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/readyz" {
			http.Error(w, "[+]ping ok\n[-]etcd failed: reason withheld", http.StatusInternalServerError)
		}
	}))
	defer server.Close()
	cluster := &spec.Cluster{Kubeadm: spec.Settings{"scheduler": object{"extraArgs": []any{object{"name": "secure-port", "value": "11259"}, object{"name": "bind-address", "value": "0.0.0.0"}}}}}
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		if address == "127.0.0.1:11259" {
			return nil, net.ErrClosed
		}
		return (&net.Dialer{}).DialContext(ctx, "tcp", server.Listener.Addr().String())
	}
	for i, want := range []string{"(failed checks: etcd)", "<nil>", "does not answer on port 11259"} {
		component := kubeadm.Components()[i]
		if got := fmt.Sprint(Probe(t.Context(), dial, component.HealthURL(cluster))); !strings.Contains(got, want) {
			t.Errorf("%s: want %q, got %q", component.Name, want, got)
		}
	}
}
