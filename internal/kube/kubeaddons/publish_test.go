package kubeaddons

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/kubeapi"
)

func TestKubeProxyRestartsInBatchesOnlyInALargeCluster(t *testing.T) {
	const set = `{"metadata": {"name": "kube-proxy", "generation": 2}, "spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": 1}}},
		"status": {"observedGeneration": %d, "desiredNumberScheduled": %d, "updatedNumberScheduled": %d, "numberAvailable": %[2]d}}`
	rolledOut := func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		return proxyRolledOut(ctx, api, nil)
	}

	s := newStore(t, map[string]string{proxyDaemonSetPath: fmt.Sprintf(set, 1, 10, 10)})
	s.Expect(s.check(rolledOut), "the controller manager to start")
	s.JSON[proxyDaemonSetPath] = fmt.Sprintf(set, 2, 11, 4)
	s.Expect(s.check(rolledOut), "on every node (4 of 11)", "PATCH kube-proxy")
	if !strings.Contains(s.JSON[proxyDaemonSetPath], `"10%"`) {
		t.Errorf("the DaemonSet is %s", s.JSON[proxyDaemonSetPath])
	}
}
