package kubeaddons

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/kubeapi"
)

// dnsReplicas is the number of CoreDNS pods that kubeadm starts with.
const dnsReplicas = 2

func dnsDeployment() kubeapi.Ref { return kubeapi.Deployments.InSystem("coredns") }
func dnsConfigMap() kubeapi.Ref  { return kubeapi.ConfigMaps.InSystem("coredns") }
func dnsService() kubeapi.Ref    { return kubeapi.Services.InSystem("kube-dns") }

// dnsHasReplicas scales CoreDNS up from 0, which kubeadm would keep. Any other number is the user's choice.
func dnsHasReplicas(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
	if stopped, err := dnsIsScaledToZero(ctx, api.Objects); err != nil || !stopped {
		return engine.Done(""), err
	}
	return engine.Change(fmt.Sprintf("scale CoreDNS from 0 to %d replicas", dnsReplicas), func(ctx context.Context) error {
		patch := fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, dnsReplicas)
		_, err := api.Apps.Deployments(metav1.NamespaceSystem).Patch(ctx, "coredns", types.MergePatchType, patch, metav1.PatchOptions{})
		return kubeapi.Classify(err)
	}), nil
}

func dnsIsScaledToZero(ctx context.Context, objects *kubeapi.Objects) (bool, error) {
	var dns appsv1.Deployment
	_, err := objects.Get(ctx, dnsDeployment(), &dns)
	return dns.Spec.Replicas != nil && *dns.Spec.Replicas == 0, err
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
