package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/spec"
)

const (
	dnsLabel      = "k8s-app=kube-dns"
	dnsDeployment = systemApps + "deployments/coredns"
	dnsConfigMap  = systemCore + "configmaps/coredns"
	dnsService    = systemCore + "services/kube-dns"
	// dnsReplicas is the number that kubeadm starts with.
	dnsReplicas = 2
)

// dnsHasReplicas scales CoreDNS up from 0, which kubeadm would keep. Any other number is the user's choice.
func dnsHasReplicas(ctx context.Context, api *API) (engine.Verdict, error) {
	if stopped, err := api.dnsIsScaledToZero(ctx); err != nil || !stopped {
		return engine.Done(""), err
	}
	return engine.Change(fmt.Sprintf("scale CoreDNS from 0 to %d replicas", dnsReplicas), func(ctx context.Context) error {
		patch := fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, dnsReplicas)
		_, err := api.AppsV1().Deployments(metav1.NamespaceSystem).Patch(ctx, "coredns", types.MergePatchType, patch, metav1.PatchOptions{})
		return classify(err)
	}), nil
}

func (a *API) dnsIsScaledToZero(ctx context.Context) (bool, error) {
	var dns appsv1.Deployment
	_, err := a.get(ctx, dnsDeployment, &dns)
	return dns.Spec.Replicas != nil && *dns.Spec.Replicas == 0, err
}

// pinnedDNS is CoreDNS's image if the file chooses its release, and else empty.
func pinnedDNS(cluster *spec.Cluster) string {
	pinned := cluster.Components.CoreDNS.Version != "" || setting[string](cluster.Kubeadm, "dns", "imageTag") != ""
	for image := range kubeadmImages(cluster) {
		if pinned && strings.Contains(image, "/coredns:") {
			return image
		}
	}
	return ""
}

func (a *API) dnsHasImage(ctx context.Context, image string) (engine.Verdict, error) {
	deployments := a.AppsV1().Deployments(metav1.NamespaceSystem)
	dns, err := deployments.Get(ctx, "coredns", metav1.GetOptions{})
	if err != nil || dns.Spec.Template.Spec.Containers[0].Image == image {
		return engine.Done(""), classify(err)
	}
	dns.Spec.Template.Spec.Containers[0].Image = image
	return engine.Change("give CoreDNS the image "+image, func(ctx context.Context) error {
		_, err := deployments.Update(ctx, dns, metav1.UpdateOptions{})
		return raced(err)
	}), nil
}

func dnsRolled(ctx context.Context, api *API) (engine.Verdict, error) {
	dns, err := api.AppsV1().Deployments(metav1.NamespaceSystem).Get(ctx, "coredns", metav1.GetOptions{})
	if err != nil {
		return engine.Verdict{}, classify(err)
	}
	if s := dns.Status; s.ObservedGeneration < dns.Generation || s.UpdatedReplicas < s.Replicas || s.AvailableReplicas < min(s.Replicas, 1) {
		return engine.Wait("the new CoreDNS"), nil
	}
	return engine.Done(""), nil
}

// evictedSparingDNS keeps CoreDNS's last working pod until another works. It does so with or
// without a PDB, and never stops the drain of a node that is the only place for CoreDNS.
func (a *API) evictedSparingDNS(ctx context.Context, n *corev1.Node, pods []corev1.Pod, force bool) (engine.Verdict, error) {
	last := slices.IndexFunc(pods, func(pod corev1.Pod) bool {
		return pod.Namespace == metav1.NamespaceSystem && pod.Labels["k8s-app"] == "kube-dns" && awaited(pod) == ""
	})
	if last < 0 || force {
		return a.evicted(ctx, pods, force)
	}
	all, err := a.pods(ctx, dnsLabel)
	if err != nil {
		return engine.Verdict{}, err
	}
	elsewhere := slices.DeleteFunc(slices.Clone(all), func(pod corev1.Pod) bool { return pod.Spec.NodeName == n.Name || pod.DeletionTimestamp != nil })
	switch {
	case slices.ContainsFunc(elsewhere, hasNoPlace):
		return a.evictedDespiteDNSBudget(ctx, pods, last)
	case len(all) == 1, slices.ContainsFunc(elsewhere, func(pod corev1.Pod) bool { return awaited(pod) == "" }):
		return a.evicted(ctx, pods, false)
	case len(pods) > 1:
		return a.evicted(ctx, slices.Delete(slices.Clone(pods), last, last+1), false)
	}
	return engine.Wait("CoreDNS to answer on another node, before %s goes", podNames(pods)), nil
}

func hasNoPlace(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
}
