package kubeapi

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

// drain moves the pods and volumes off one cordoned node. It keeps no progress of its own, so an interrupted drain resumes.
type drain struct {
	api  *Client
	node *corev1.Node
	// force deletes the pods whose eviction is refused.
	force bool
}

// cordonedByKcl is the annotation of a node that kcl may uncordon.
const cordonedByKcl = "kcl/cordoned"

// Drained is a check that a node takes no new pods, and that its pods and their
// volumes have left it. With force, it deletes the pods that have no controller,
// and those that a disruption budget holds.
func (a *Client) Drained(ctx context.Context, name string, force bool) (engine.Verdict, error) {
	n, err := a.Node(ctx, name)
	if err != nil || n == nil {
		return engine.Done("not in the cluster"), err
	}
	pods, err := a.podsOn(ctx, n)
	if err != nil {
		return engine.Verdict{}, err
	}
	if lost := slices.DeleteFunc(slices.Clone(pods.toEvict), hasController); len(lost) > 0 && !force {
		return engine.Verdict{}, failure.New(failure.Refused, "draining %s would lose %s, which no controller would make again", name, podNames(lost)).
			WithFix("Save what you need and delete it, or give it up with --force.")
	}
	d := drain{api: a, node: n, force: force}
	switch {
	case !n.Spec.Unschedulable:
		return engine.Change("cordon "+name, a.PatchNode(n, object{"annotations": object{cordonedByKcl: "true"}}, object{"unschedulable": true})), nil
	case len(pods.toEvict) > 0:
		return d.evictedSparingDNS(ctx, pods.toEvict)
	case len(pods.stopping) > 0:
		return engine.Wait("%s to stop%s", podNames(pods.stopping), heldBy(pods.stopping[0])), nil
	}
	return d.detached(ctx, pods.staying)
}

// Uncordoned is a check that undoes Drained's cordon, and nobody else's.
func (a *Client) Uncordoned(ctx context.Context, name string) (engine.Verdict, error) {
	n, err := a.Node(ctx, name)
	switch {
	case err != nil || n == nil:
		return engine.Done("not in the cluster"), err
	case n.Annotations[cordonedByKcl] != "":
		return engine.Change("uncordon "+name, a.PatchNode(n, object{"annotations": object{cordonedByKcl: nil}}, object{"unschedulable": nil})), nil
	case n.Spec.Unschedulable:
		return engine.Done("left cordoned, as it was found"), nil
	}
	return engine.Done(""), nil
}

// nodePods are the pods that matter to a drain.
type nodePods struct{ toEvict, stopping, staying []corev1.Pod }

func (a *Client) podsOn(ctx context.Context, n *corev1.Node) (pods nodePods, err error) {
	list, err := a.Core.Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", n.Name).String()})
	if err != nil {
		return pods, Classify(err)
	}
	for _, pod := range list.Items {
		switch {
		case hasEnded(pod):
		case belongsToNode(pod):
			pods.staying = append(pods.staying, pod)
		case pod.DeletionTimestamp == nil:
			pods.toEvict = append(pods.toEvict, pod)
		case mayStillStop(n, pod):
			pods.stopping = append(pods.stopping, pod)
		}
	}
	return pods, nil
}

func belongsToNode(pod corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOf(&pod)
	return mirror || owner != nil && owner.Kind == "DaemonSet"
}

func hasController(pod corev1.Pod) bool { return metav1.GetControllerOf(&pod) != nil }

// mayStillStop is false where no kubelet will confirm the pod's end: on a node
// that is silent, and past the pod's grace period on one that is broken.
func mayStillStop(n *corev1.Node, pod corev1.Pod) bool {
	broken := slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionFalse
	})
	return StatusOf(n).Ready || broken && pod.DeletionTimestamp.After(time.Now())
}

func heldBy(pod corev1.Pod) string {
	if len(pod.Finalizers) == 0 {
		return ""
	}
	return " (its finalizers: " + strings.Join(pod.Finalizers, ", ") + ")"
}
