package kubeaddons

import (
	"context"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/spec"
)

// ConfigPublished checks that the cluster-wide settings, kube-proxy and CoreDNS are those of a
// control-plane node's config. Every API server must have its version by then.
func ConfigPublished(m kube.Machine, cluster *spec.Cluster) engine.Check {
	run := func(name string, flags ...string) engine.Check {
		return engine.Do("run kubeadm's phase "+name, func(ctx context.Context) error { return kube.RunPhase(ctx, m, name, flags...) })
	}
	dns := run("addon coredns")
	// kubeadm migrates the Corefile, and stops at a release that it does not know.
	if image := kubeadm.PinnedCoreDNSImage(cluster); image != "" {
		dns = m.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
			return dnsHasImage(ctx, api, image)
		})
	}
	return engine.Sequence(
		run("upload-config all"), run("bootstrap-token", "--skip-token-print"), run("addon kube-proxy"),
		m.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
			return proxyRolledOut(ctx, api, cluster.KubeProxy)
		}),
		dns, m.API.Check(dnsRolledOut),
	)
}
