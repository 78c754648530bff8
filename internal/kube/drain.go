package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

// cordonedByKcl is the annotation of a node that kcl may uncordon.
const cordonedByKcl = "kcl/cordoned"

// Drained is a check that a node takes no new pods, and that its pods and their
// volumes have left it. With force, it deletes the pods that have no controller,
// and those that a disruption budget holds.
func (a *API) Drained(ctx context.Context, name string, force bool) (engine.Verdict, error) {
	n, err := a.node(ctx, name)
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
	switch {
	case !n.Spec.Unschedulable:
		return engine.Change("cordon "+name, a.patchNode(n, object{"annotations": object{cordonedByKcl: "true"}}, object{"unschedulable": true})), nil
	case len(pods.toEvict) > 0:
		return a.evictedSparingDNS(ctx, n, pods.toEvict, force)
	case len(pods.stopping) > 0:
		return engine.Wait("%s to stop%s", podNames(pods.stopping), heldBy(pods.stopping[0])), nil
	}
	return a.detached(ctx, n, pods.staying)
}

// Uncordoned is a check that undoes Drained's cordon, and nobody else's.
func (a *API) Uncordoned(ctx context.Context, name string) (engine.Verdict, error) {
	n, err := a.node(ctx, name)
	switch {
	case err != nil || n == nil:
		return engine.Done("not in the cluster"), err
	case n.Annotations[cordonedByKcl] != "":
		return engine.Change("uncordon "+name, a.patchNode(n, object{"annotations": object{cordonedByKcl: nil}}, object{"unschedulable": nil})), nil
	case n.Spec.Unschedulable:
		return engine.Done("left cordoned, as it was found"), nil
	}
	return engine.Done(""), nil
}

// NodeRemoved is a check that the cluster has no Node of that name.
func (a *API) NodeRemoved(ctx context.Context, name string) (engine.Verdict, error) {
	n, err := a.node(ctx, name)
	switch {
	case err != nil || n == nil:
		return engine.Done("removed"), err
	case n.DeletionTimestamp != nil:
		return engine.Wait("the Node to go (its finalizers: %s)", strings.Join(n.Finalizers, ", ")), nil
	}
	return engine.Change("remove the Node "+name, func(ctx context.Context) error {
		return raced(a.CoreV1().Nodes().Delete(ctx, name, *metav1.NewPreconditionDeleteOptions(string(n.UID))))
	}), nil
}

// patchNode changes a Node only if it is still as it was read.
func (a *API) patchNode(n *corev1.Node, metadata, nodeSpec object) func(context.Context) error {
	return func(ctx context.Context) error {
		metadata["resourceVersion"] = n.ResourceVersion
		patch, err := json.Marshal(object{"metadata": metadata, "spec": nodeSpec})
		if err == nil {
			_, err = a.CoreV1().Nodes().Patch(ctx, n.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		}
		return raced(err)
	}
}

// raced is classify for a write to something that may have changed or gone since it was read.
func raced(err error) error {
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case apierrors.IsConflict(err):
		return failure.New(failure.Transient, "%w", err)
	}
	return classify(err)
}

// nodePods are the pods that matter to a drain.
type nodePods struct{ toEvict, stopping, staying []corev1.Pod }

func (a *API) podsOn(ctx context.Context, n *corev1.Node) (pods nodePods, err error) {
	list, err := a.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", n.Name).String()})
	if err != nil {
		return pods, classify(err)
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
	return statusOf(n).Ready || broken && pod.DeletionTimestamp.After(time.Now())
}

func heldBy(pod corev1.Pod) string {
	if len(pod.Finalizers) == 0 {
		return ""
	}
	return " (its finalizers: " + strings.Join(pod.Finalizers, ", ") + ")"
}

func podNames(pods []corev1.Pod) string {
	names := make([]string, len(pods))
	for i, pod := range pods {
		names[i] = pod.Namespace + "/" + pod.Name
	}
	return some("pod", names)
}

// some names the first few things of a kind, and counts the rest.
func some(kind string, names []string) string {
	const shown = 3
	switch {
	case len(names) == 1:
		return kind + " " + names[0]
	case len(names) <= shown:
		return kind + "s " + strings.Join(names, ", ")
	}
	return fmt.Sprintf("%ss %s and %d more", kind, strings.Join(names[:shown], ", "), len(names)-shown)
}
