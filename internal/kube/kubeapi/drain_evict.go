package kubeapi

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

// evicted asks, by dry runs, which of the pods may go now.
func (d drain) evicted(ctx context.Context, pods []corev1.Pod) (engine.Verdict, error) {
	var (
		free, held []corev1.Pod
		reason     string
	)
	for _, pod := range pods {
		switch why, err := d.api.Evict(ctx, pod, metav1.DryRunAll); {
		case err != nil:
			return engine.Verdict{}, err
		case why == "":
			free = append(free, pod)
		default:
			held, reason = append(held, pod), cmp.Or(reason, why)
		}
	}
	switch {
	case len(free) > 0:
		return engine.Change("evict "+podNames(free), func(ctx context.Context) error { return d.evictAll(ctx, free) }), nil
	case d.force:
		return engine.Change("delete "+podNames(held[:1])+" by force ("+reason+")", d.deletePod(held[0])), nil
	}
	return engine.Wait("%s, which may not be evicted yet (%s)", podNames(held[:1]), reason), nil
}

// evictAll expects refusals: pods under one budget all pass a dry run, and the first uses the budget up.
func (d drain) evictAll(ctx context.Context, pods []corev1.Pod) error {
	var reasons []string
	for _, pod := range pods {
		why, err := d.api.Evict(ctx, pod)
		if err != nil {
			return err
		}
		reasons = append(reasons, why)
	}
	if !slices.Contains(reasons, "") {
		return failure.New(failure.Transient, "%s", reasons[0])
	}
	return nil
}

func (d drain) deletePod(pod corev1.Pod) func(context.Context) error {
	return func(ctx context.Context) error {
		return ClassifyWrite(d.api.Core.Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID))))
	}
}

// evictedSparingDNS keeps CoreDNS's last working pod until another works. It does so with or
// without a PDB, and never stops the drain of a node that is the only place for CoreDNS.
func (d drain) evictedSparingDNS(ctx context.Context, pods []corev1.Pod) (engine.Verdict, error) {
	last := slices.IndexFunc(pods, func(pod corev1.Pod) bool {
		return pod.Namespace == metav1.NamespaceSystem && pod.Labels["k8s-app"] == "kube-dns" && PodWaitReason(pod) == ""
	})
	if last < 0 || d.force {
		return d.evicted(ctx, pods)
	}
	all, err := d.api.SystemPods(ctx, CoreDNSPods)
	if err != nil {
		return engine.Verdict{}, err
	}
	elsewhere := slices.DeleteFunc(slices.Clone(all), func(pod corev1.Pod) bool { return pod.Spec.NodeName == d.node.Name || pod.DeletionTimestamp != nil })
	switch {
	case slices.ContainsFunc(elsewhere, isUnschedulable):
		return d.evictedDespiteCoreDNSPDB(ctx, pods, last)
	case len(all) == 1, slices.ContainsFunc(elsewhere, func(pod corev1.Pod) bool { return PodWaitReason(pod) == "" }):
		return d.evicted(ctx, pods)
	case len(pods) > 1:
		return d.evicted(ctx, slices.Delete(slices.Clone(pods), last, last+1))
	}
	return engine.Wait("CoreDNS to answer on another node, before %s goes", podNames(pods)), nil
}

func isUnschedulable(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
}

// evictedDespiteCoreDNSPDB is for a node that is the only place left for CoreDNS, where kcl's own PDB would never
// allow the eviction of the last pod. A PDB of the user's is still respected.
func (d drain) evictedDespiteCoreDNSPDB(ctx context.Context, pods []corev1.Pod, dns int) (engine.Verdict, error) {
	pdbs, err := d.api.Policy.PodDisruptionBudgets(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
	if err != nil {
		return engine.Verdict{}, Classify(err)
	}
	covering := slices.DeleteFunc(pdbs.Items, func(pdb policyv1.PodDisruptionBudget) bool { return !covers(pdb, pods[dns]) })
	if len(covering) != 1 || covering[0].Labels[addons.Label] != string(addons.CoreDNSPDB) {
		return d.evicted(ctx, pods)
	}
	return engine.Change("delete "+podNames(pods[dns:dns+1])+", for which no other node has room", d.deletePod(pods[dns])), nil
}
