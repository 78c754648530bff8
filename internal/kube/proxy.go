package kube

import (
	"context"
	"errors"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/node"
)

const (
	proxyLabel     = "k8s-app=kube-proxy"
	proxyDaemonSet = systemApps + "daemonsets/kube-proxy"
	proxyConfigMap = systemCore + "configmaps/kube-proxy"
)

// reachesServices is done once kube-proxy has written a node's rules. A node is Ready
// before that, and a pod that a drain had moved to it would find no Service.
func (b Builder) reachesServices(m Machine) *engine.Step {
	own := "https://" + b.Cluster.Network.Services.Masked().Addr().Next().String() + "/livez"
	step := b.nodeStep(m, "services", "Services answer", func(ctx context.Context) (engine.Verdict, error) {
		_, err := m.SSH.Run(ctx, "curl", "--silent", "--insecure", "--noproxy", "*", "--max-time", "3", "--output", "/dev/null", own)
		if errors.As(err, new(*node.ExitError)) {
			return engine.Wait("kube-proxy to lead to the API's Service"), nil
		}
		return engine.Done(""), err
	})
	step.Fix = "See `kubectl -n kube-system get pods -o wide -l k8s-app=kube-proxy`, then run the same command again."
	return step
}
