package kubeaddons

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/spec"
)

// dnsReplicas is the number of CoreDNS pods that kubeadm starts with.
const dnsReplicas = 2

func dnsDeployment() kubeapi.Ref { return kubeapi.Deployment.InSystem("coredns") }
func dnsConfigMap() kubeapi.Ref  { return kubeapi.ConfigMap.InSystem("coredns") }
func dnsService() kubeapi.Ref    { return kubeapi.Service.InSystem("kube-dns") }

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

// kubeadm's Deployment already prefers separate nodes for CoreDNS's pods, but the scheduler never moves a pod.
// So kcl leaves the Deployment alone, and makes sure that the scheduler has a choice of nodes.

// readyForDNS returns the steps after which CoreDNS's pods can be scheduled on separate nodes.
func (b Installer) readyForDNS(ready []*engine.Step) (steps []*engine.Step) {
	if count := kube.ControlPlaneSize(b.Machines); count > 1 {
		return ready[:count]
	}
	for i, m := range b.Machines {
		blocked := slices.ContainsFunc(m.Taints, func(text string) bool { return addons.BlocksCoreDNS(spec.ParseTaint(text)) })
		if b.Cluster.Reliability.SpreadDNS && !blocked && len(steps) < dnsReplicas {
			steps = append(steps, ready[i])
		}
	}
	return steps
}

func (b Installer) spreadDNS() *engine.Step {
	return b.addStep(engine.Step{
		ID: "addon/coredns-spread", Title: "CoreDNS on separate nodes", Timeout: kube.ImagePullTimeout,
		Fix:   "See `kubectl -n kube-system get pods -o wide -l " + kubeapi.CoreDNSPods + "`, then run the same command again.",
		Check: b.API.Check(dnsIsSpread(b.Cluster)),
	})
}

// dnsIsSpread evicts one pod if all share a node. It does so only once, because a scheduler that puts the pod back has a reason.
// It moves none for the sake of a pool that can shrink to nothing, or each scale-up would show as drift.
func dnsIsSpread(cluster *spec.Cluster) kubeapi.CheckFunc {
	moved := false
	mayGo := func(n corev1.Node) bool {
		return slices.ContainsFunc(cluster.Workers, func(p spec.Pool) bool { return p.Name == n.Labels[spec.PoolLabel] && p.MinSize() == 0 })
	}
	return func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		pods, err := api.SystemPods(ctx, kubeapi.CoreDNSPods)
		pods = slices.DeleteFunc(pods, func(p corev1.Pod) bool { return p.DeletionTimestamp != nil })
		if err != nil || moved || len(pods) < 2 || slices.ContainsFunc(pods, func(p corev1.Pod) bool { return p.Spec.NodeName != pods[0].Spec.NodeName }) {
			return engine.Done(""), err
		}
		nodes, err := api.Core.Nodes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return engine.Verdict{}, kubeapi.Classify(err)
		}
		if !slices.ContainsFunc(nodes.Items, func(n corev1.Node) bool { return n.Name != pods[0].Spec.NodeName && canRunDNS(&n) && !mayGo(n) }) {
			return engine.Done("no other node can run it"), nil
		}
		// Prefer to evict a pod that is not ready, so that one which answers stays.
		pod := pods[max(0, slices.IndexFunc(pods, func(p corev1.Pod) bool { return kubeapi.PodWaitReason(p) != "" }))]
		return engine.Change("move "+pod.Name+" to another node", func(ctx context.Context) error {
			// If a PDB refuses the eviction, the pod stays where it is.
			_, err := api.Evict(ctx, pod)
			return err
		}).Then(func() { moved = true }), nil
	}
}

func canRunDNS(n *corev1.Node) bool {
	return kubeapi.StatusOf(n).Ready && !n.Spec.Unschedulable && !slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool {
		return addons.BlocksCoreDNS(spec.Taint{Key: t.Key, Effect: string(t.Effect)})
	})
}
