package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/spec"
)

// kubeadm's Deployment already prefers separate nodes for CoreDNS's pods, but the scheduler never moves a pod.
// So kcl leaves the Deployment alone, and sees to it that the scheduler has a choice.

// readyForDNS returns the steps after which CoreDNS's pods can be scheduled on separate nodes.
func (b Builder) readyForDNS(ready []*engine.Step) (steps []*engine.Step) {
	if count := b.controlPlaneSize(); count > 1 {
		return ready[:count]
	}
	for i, m := range b.Machines {
		repels := slices.ContainsFunc(m.Taints, func(text string) bool { return addons.RepelsDNS(spec.ParseTaint(text)) })
		if b.Cluster.Reliability.SpreadDNS && !repels && len(steps) < dnsReplicas {
			steps = append(steps, ready[i])
		}
	}
	return steps
}

func (b Builder) spreadDNS() *engine.Step {
	return b.Graph.Add(engine.Step{
		ID: "addon/coredns-spread", Title: "CoreDNS on separate nodes", Phase: PhaseAddons, Timeout: slowTimeout,
		Fix:   "See `kubectl -n kube-system get pods -o wide -l " + dnsLabel + "`, then run the same command again.",
		Check: b.withAPI(dnsIsSpread()),
	})
}

// dnsIsSpread moves one pod if all share a node. It does so once: a scheduler that puts the pod back has a reason.
func dnsIsSpread() func(context.Context, *API) (engine.Verdict, error) {
	moved := false
	return func(ctx context.Context, api *API) (engine.Verdict, error) {
		pods, err := api.pods(ctx, dnsLabel)
		pods = slices.DeleteFunc(pods, func(p corev1.Pod) bool { return p.DeletionTimestamp != nil })
		if err != nil || moved || len(pods) < 2 || slices.ContainsFunc(pods, func(p corev1.Pod) bool { return p.Spec.NodeName != pods[0].Spec.NodeName }) {
			return engine.Done(""), err
		}
		nodes, err := api.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
		if err != nil {
			return engine.Verdict{}, classify(err)
		}
		if !slices.ContainsFunc(nodes.Items, func(n corev1.Node) bool { return n.Name != pods[0].Spec.NodeName && takesDNS(&n) }) {
			return engine.Done("no other node can run it"), nil
		}
		// A pod that is not ready goes first, so that one which answers stays.
		pod := pods[max(0, slices.IndexFunc(pods, func(p corev1.Pod) bool { return awaited(p) != "" }))]
		return engine.Change("move "+pod.Name+" to another node", func(ctx context.Context) error {
			// A PDB that refuses leaves the pod where it is.
			_, err := api.evict(ctx, pod)
			return err
		}).Then(func() { moved = true }), nil
	}
}

func takesDNS(n *corev1.Node) bool {
	return statusOf(n).Ready && !n.Spec.Unschedulable && !slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool {
		return addons.RepelsDNS(spec.Taint{Key: t.Key, Effect: string(t.Effect)})
	})
}

func (a *API) deletePod(pod corev1.Pod) func(context.Context) error {
	return func(ctx context.Context) error {
		return raced(a.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID))))
	}
}

// evictedDespiteDNSBudget is for a node that is the only place left for CoreDNS, where kcl's own PDB would never
// allow the eviction of the last pod. A PDB of the user's is still respected.
func (a *API) evictedDespiteDNSBudget(ctx context.Context, pods []corev1.Pod, dns int) (engine.Verdict, error) {
	budgets, err := a.PolicyV1().PodDisruptionBudgets(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
	if err != nil {
		return engine.Verdict{}, classify(err)
	}
	covering := slices.DeleteFunc(budgets.Items, func(pdb policyv1.PodDisruptionBudget) bool { return !covers(pdb, pods[dns]) })
	if len(covering) != 1 || covering[0].Labels[addons.Label] != string(addons.DNSBudget) {
		return a.evicted(ctx, pods, false)
	}
	return engine.Change("delete "+podNames(pods[dns:dns+1])+", for which no other node has room", a.deletePod(pods[dns])), nil
}
