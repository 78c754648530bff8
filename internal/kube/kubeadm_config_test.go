package kube

import (
	"strings"
	"testing"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

func TestControllersAreQuickOnlyInANewClusterWhoseFileLeavesThatOpen(t *testing.T) {
	own := spec.Settings{"controllerManager": object{"extraArgs": []any{argument("kube-api-burst", "1000")}}}
	for _, c := range []struct {
		quick      bool
		settings   spec.Settings
		qps, burst int
	}{{true, nil, 1, 1}, {false, nil, 0, 0}, {true, own, 0, 1}} {
		cluster := spec.Defaults()
		cluster.Kubeadm = c.settings
		text, err := kubeadmInit(cluster, Host{QuickControllers: c.quick}, nil, state.Encryption{})
		if err != nil || strings.Count(text, "kube-api-qps") != c.qps || strings.Count(text, "kube-api-burst") != c.burst {
			t.Errorf("%+v gave %v:\n%s", c, err, text)
		}
	}
}
