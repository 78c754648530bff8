package kubeaddons

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/spec"
)

// ConfigPublished checks that the cluster-wide settings, kube-proxy and CoreDNS match the kubeadm config of a
// control-plane node. Every API server must already run the version in that config.
func ConfigPublished(m kube.Machine, cluster *spec.Cluster) engine.Check {
	run := func(name string, flags ...string) engine.Check {
		return engine.Do("run kubeadm's phase "+name, func(ctx context.Context) error { return kube.RunPhase(ctx, m, name, flags...) })
	}
	dns := run("addon coredns")
	// kubeadm migrates the Corefile, and fails for a CoreDNS release that it does not know.
	if image := kubeadm.PinnedCoreDNSImage(cluster); image != "" {
		dns = m.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
			return dnsHasImage(ctx, api, image)
		})
	}
	return engine.Sequence(
		run("upload-config all"), run("bootstrap-token", "--skip-token-print"), run("addon kube-proxy"),
		m.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
			return proxyRolledOut(ctx, api, kubeadm.KubeProxySettings(cluster))
		}),
		dns, m.API.Check(dnsRolledOut),
	)
}

// proxyBatches is the number of batches in which kube-proxy restarts in a large cluster. kubeadm restarts it one node at a time.
// A node's Services keep working meanwhile, since its rules stay in the kernel.
const proxyBatches = 10

// proxyRolledOut waits for kube-proxy's rolling update. It starts one for changed settings, which the pods read only when they start.
func proxyRolledOut(ctx context.Context, api *kubeapi.Client, settings spec.Settings) (engine.Verdict, error) {
	const annotation = "kcl/settings"
	sets := api.Apps.DaemonSets(metav1.NamespaceSystem)
	set, err := sets.Get(ctx, "kube-proxy", metav1.GetOptions{})
	if err != nil {
		return engine.Verdict{}, kubeapi.Classify(err)
	}
	patch := func(summary, format string, args ...any) (engine.Verdict, error) {
		return engine.Change(summary, func(ctx context.Context) error {
			_, err := sets.Patch(ctx, set.Name, types.MergePatchType, fmt.Appendf(nil, format, args...), metav1.PatchOptions{})
			return kubeapi.Classify(err)
		}), nil
	}
	if digest := spec.Digest(settings); len(settings) > 0 && set.Spec.Template.Annotations[annotation] != digest {
		return patch("restart kube-proxy", `{"spec": {"template": {"metadata": {"annotations": {%q: %q}}}}}`, annotation, digest)
	}
	s, pace := set.Status, set.Spec.UpdateStrategy.RollingUpdate
	if s.DesiredNumberScheduled > proxyBatches && pace != nil && pace.MaxUnavailable.String() == "1" {
		return patch("let a tenth of kube-proxy's pods restart at once", `{"spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": "%d%%"}}}}`, 100/proxyBatches)
	}
	if current := min(s.UpdatedNumberScheduled, s.NumberAvailable); s.ObservedGeneration < set.Generation || current < s.DesiredNumberScheduled {
		nodes, err := api.Nodes(ctx)
		for name, n := range nodes {
			// This node's pod blocks the rest of the rolling update, which Kubernetes resumes when the node is back or deleted.
			if !n.Ready {
				return engine.Done("kube-proxy follows once " + name + " is Ready"), nil
			}
		}
		if s.ObservedGeneration < set.Generation {
			return engine.Wait("the controller manager to start kube-proxy's rolling update"), err
		}
		return engine.Wait("the new kube-proxy on every node (%d of %d)", current, s.DesiredNumberScheduled), err
	}
	return engine.Done(""), nil
}

func dnsHasImage(ctx context.Context, api *kubeapi.Client, image string) (engine.Verdict, error) {
	deployments := api.Apps.Deployments(metav1.NamespaceSystem)
	dns, err := deployments.Get(ctx, "coredns", metav1.GetOptions{})
	if err != nil || dns.Spec.Template.Spec.Containers[0].Image == image {
		return engine.Done(""), kubeapi.Classify(err)
	}
	dns.Spec.Template.Spec.Containers[0].Image = image
	return engine.Change("give CoreDNS the image "+image, func(ctx context.Context) error {
		_, err := deployments.Update(ctx, dns, metav1.UpdateOptions{})
		return kubeapi.ClassifyWrite(err)
	}), nil
}

func dnsRolledOut(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
	dns, err := api.Apps.Deployments(metav1.NamespaceSystem).Get(ctx, "coredns", metav1.GetOptions{})
	if err != nil {
		return engine.Verdict{}, kubeapi.Classify(err)
	}
	if s := dns.Status; s.ObservedGeneration < dns.Generation || s.UpdatedReplicas < s.Replicas || s.AvailableReplicas < min(s.Replicas, 1) {
		return engine.Wait("the new CoreDNS"), nil
	}
	return engine.Done(""), nil
}
