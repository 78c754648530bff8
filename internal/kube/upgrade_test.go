//go:build unix

package kube

import (
	"io"
	"net/http"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/testkit/kubefake"
)

func TestPodInfraFlagIsRemovedWhereverItStands(t *testing.T) {
	const flag = podInfraFlag + "=registry.k8s.io/pause:3.10.1"
	for flags, want := range map[string]string{"--a=1 " + flag + " --z=2": "--a=1 --z=2", "--a=1 " + flag: "--a=1", flag + " --z=2": " --z=2"} {
		sed := exec.CommandContext(t.Context(), "sed", dropPodInfraFlag)
		sed.Stdin = strings.NewReader(`KUBELET_KUBEADM_ARGS="` + flags + "\"\n")
		if out, err := sed.Output(); err != nil || string(out) != `KUBELET_KUBEADM_ARGS="`+want+"\"\n" {
			t.Errorf("%s: got %q, %v", flags, out, err)
		}
	}
}

func TestKubeletClientIsBoundOnce(t *testing.T) {
	var created atomic.Int32
	api := connect(t, kubefake.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Method == http.MethodPost && strings.Contains(string(body), `"kube-apiserver-kubelet-client"`) && strings.Contains(string(body), `"system:kubelet-api-admin"`) {
			created.Add(1)
		}
		if w.Header().Set("Content-Type", "application/json"); created.Load() == 0 {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, `{"kind": "ClusterRoleBinding", "apiVersion": "rbac.authorization.k8s.io/v1"}`)
	}))
	for range 2 {
		if end := kubefake.Converge(t, KubeletClientBound(Machine{API: func() (*kubeapi.Client, error) { return api, nil }})); end != "" || created.Load() != 1 {
			t.Fatalf("%q after %d bindings", end, created.Load())
		}
	}
}
