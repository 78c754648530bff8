//go:build linux

package content

import (
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/sandbox/content/cache"
	"example.com/kcl/internal/sandbox/content/gobuild"
	"example.com/kcl/internal/sandbox/content/kubernetes"
)

// kubernetesWithPause holds a release whose kubeadm asks for the given pause image.
func kubernetesWithPause(version, tag string) *cache.Part {
	files := placeholders("kubelet kubectl kube-apiserver kube-controller-manager kube-scheduler kube-proxy")
	files["kubeadm"] = "#!/bin/sh\necho registry.k8s.io/etcd:3.6.5-0\necho registry.k8s.io/pause:" + tag + "\n"
	return holding(kubernetes.Binaries(version), files)
}

func TestFullContent(t *testing.T) {
	dir, version := filledCache(t), releases.Default().Patch
	kube := kubernetesWithPause(version, "3.10.2")
	tools := placeholders("ipset/sbin/ipset")
	tools["packages.json"] = `[{"Control": "Package: ipset\n"}]`
	must(t, cache.Store(dir).Build(t.Context(), nil, kubernetesWithPause("1.33.4", "3.10"),
		holding(gobuild.Crictl(version, kube), placeholders("crictl")),
		holding(gobuild.KubeRouter(version, kube), placeholders("kube-router")),
		holding(gobuild.MetricsServer(), placeholders("metrics-server")),
		holding(kubeRouterPackages(), tools)))
	m := startMirror(t, Options{Cache: dir, Full: true, Kubernetes: []string{"1.33.4", "1.34.3"}})

	for _, served := range []string{version, "1.33.4", "1.34.3"} {
		m.get(t, "/files/dl.k8s.io/release/v"+served+"/bin/linux/"+arch+"/kubelet")
		m.get(t, "/v2/kube-apiserver/manifests/v"+served+"?ns=registry.k8s.io")
	}
	for _, tag := range []string{"3.10", "3.10.1", "3.10.2"} {
		m.get(t, "/v2/pause/manifests/"+tag+"?ns=registry.k8s.io")
	}
	m.checkImages(t, map[string]string{
		"cloudnativelabs/kube-router:v2.1.0":   "usr/local/bin/kube-router sbin/ipset usr/sbin/iptables-save",
		"metrics-server/metrics-server:v0.8.1": "metrics-server",
	})

	file := github("kubernetes-sigs/cri-tools", "v1.37.0/crictl-v1.37.0-linux-"+arch+".tar.gz")
	archive := m.get(t, file)
	if got, want := m.get(t, file+".sha256"), fmt.Sprintf("%x\n", sha256.Sum256([]byte(archive))); got != want {
		t.Errorf("the checksum file holds %q, want %q", got, want)
	}
	unzipped, err := gzip.NewReader(strings.NewReader(archive))
	must(t, err)
	if got := members(t, unzipped); !slices.Equal(got, []string{"crictl"}) {
		t.Errorf("crictl's archive holds %s", got)
	}

	type object = map[string]any
	defaults := m.SiteDefaults()
	components := defaults["components"].(object)
	got := []any{defaults["version"], defaults["addons"], components["crictl"], components["kubeRouter"], components["metricsServer"]}
	want := []any{version, object{"cloudController": false, "cinderCSI": false}, object{"version": "1.37.0"}, object{"version": "2.1.0"}, object{"version": "0.8.1"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
