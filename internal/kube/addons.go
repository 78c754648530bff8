package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/engine"
)

// Addons is what a cluster gets beside kube-proxy and CoreDNS.
type Addons struct{}

// addons takes the step at which each machine is Ready.
func (b Builder) addons(m Machine, joinable *engine.Step, ready []*engine.Step) []*engine.Step {
	add := func(name, title string, installed func(context.Context) (bool, error), label string) *engine.Step {
		return b.Graph.Add(engine.Step{
			ID: "addon/" + name, Title: title, Phase: PhaseAddons, Timeout: slowTimeout,
			Fix:   "See `kubectl -n kube-system describe pods -l " + label + "`, then run the same command again.",
			Check: engine.Sequence(engine.Once(phase(m, "addon "+name, installed)), b.withAPI(onePodReady(label))),
		}).After(joinable)
	}
	// With one node Ready, both of CoreDNS's pods would land on it.
	var spread []*engine.Step
	if count := b.Cluster.ControlPlane.Count; count > 1 {
		spread = ready[:count]
	}
	return []*engine.Step{
		add("kube-proxy", "kube-proxy",
			b.hasObjects(systemApps+"daemonsets/kube-proxy", rbac+"namespaces/kube-system/rolebindings/kube-proxy"), "k8s-app=kube-proxy"),
		add("coredns", "CoreDNS",
			b.hasObjects(systemApps+"deployments/coredns", systemCore+"services/kube-dns"), "k8s-app=kube-dns").After(spread...),
	}
}

// onePodReady is enough here: verify then tries the add-on from every node.
func onePodReady(label string) func(context.Context, *API) (engine.Verdict, error) {
	return func(ctx context.Context, api *API) (engine.Verdict, error) {
		pods, err := api.pods(ctx, label)
		reason := "a pod to be made"
		for _, pod := range pods {
			if reason = awaited(pod); reason == "" {
				return engine.Done(""), nil
			}
		}
		return engine.Wait("%s", reason), err
	}
}

// pods lists the pods in kube-system that have the label.
func (a *API) pods(ctx context.Context, label string) ([]corev1.Pod, error) {
	list, err := a.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: label})
	if err != nil {
		return nil, classify(err)
	}
	return list.Items, nil
}

// awaited says what a pod still needs, or "" if it is ready.
func awaited(pod corev1.Pod) string {
	why := string(pod.Status.Phase)
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil {
			return ""
		}
		if condition.Type == corev1.PodScheduled && condition.Message != "" {
			why = condition.Message
		}
	}
	for _, container := range pod.Status.ContainerStatuses {
		if w := container.State.Waiting; w != nil {
			if why = w.Reason; w.Message != "" {
				why += ": " + w.Message
			}
		}
	}
	return fmt.Sprintf("pod %s to be ready (%s)", pod.Name, why)
}
