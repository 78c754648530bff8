package clusterfile

import (
	"strings"
	"testing"
)

func TestChangesNameTheFieldsAsTheFileWritesThem(t *testing.T) {
	for _, c := range []struct{ old, updated, want string }{
		{"", "api: {endpoint: nodes}\nnetwork: {dns: [192.0.2.1, 192.0.2.2]}", "api.endpoint network.dns"},
		{"", "kubelet: {maxPods: 5}\nlabels: {a.test/b: c}", "kubelet.maxPods labels"},
		{"files: [{path: /a.conf, content: a, secret: true}]", "files: [{path: /a.conf, content: b, secret: true}]", "files"},
		{"preBootstrap: [a, b]", "preBootstrap: [b, a]", "preBootstrap"},
		{"workers: [{name: a}]", "workers: [{name: b, labels: {c: d}}, {name: a, flavor: f, taints: ['a:NoSchedule']}]", "workers workers[1].taints"},
		{"containerd: {plugins: {a: {token: one}}}", "containerd: {plugins: {a: {token: two}}}", "containerd.plugins.a.token"},
	} {
		if got := strings.Join(Changes(resolve(t, minimal+c.old).Cluster, resolve(t, minimal+c.updated).Cluster), " "); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
