package kubeapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"example.com/kcl/internal/engine"
)

// CoreDNSPods is the label selector of CoreDNS's pods.
const CoreDNSPods = "k8s-app=kube-dns"

// SystemPods lists the pods in kube-system that have the label and have not ended.
func (a *Client) SystemPods(ctx context.Context, label string) ([]corev1.Pod, error) {
	list, err := a.Core.Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: label})
	if err != nil {
		return nil, Classify(err)
	}
	return slices.DeleteFunc(list.Items, hasEnded), nil
}

// listPodsOn lists a node's pods in a namespace, including those that have ended.
func (a *Client) listPodsOn(ctx context.Context, namespace, node string) ([]corev1.Pod, error) {
	list, err := a.Core.Pods(namespace).List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String()})
	if err != nil {
		return nil, Classify(err)
	}
	return list.Items, nil
}

// hasEnded is true of a pod that a shutdown or an eviction has stopped for good, whatever reason its kubelet was able to record.
// Its controller replaces it, but the object stays until it is garbage-collected.
func hasEnded(pod corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

// EndedDaemonsRemoved checks that no pod of a DaemonSet in kube-system has ended on the node, as a graceful shutdown leaves them.
// The DaemonSet's controller would replace such a pod only after a back-off, which doubles with each one up to 15 minutes.
func (a *Client) EndedDaemonsRemoved(ctx context.Context, node string) (engine.Verdict, error) {
	pods, err := a.listPodsOn(ctx, metav1.NamespaceSystem, node)
	if err != nil {
		return engine.Verdict{}, err
	}
	for _, pod := range pods {
		if hasEnded(pod) && isOfDaemonSet(pod) && pod.DeletionTimestamp == nil {
			return engine.Change("replace the pod "+pod.Name+", which has terminated", a.DeletePod(pod)), nil
		}
	}
	return engine.Done(""), nil
}

// PodsByReadiness names a node's pods, as NAMESPACE/NAME. It leaves out those that have ended or are being deleted.
func (a *Client) PodsByReadiness(ctx context.Context, node string) (ready, unready []string, err error) {
	pods, err := a.listPodsOn(ctx, metav1.NamespaceAll, node)
	for _, pod := range pods {
		switch name := pod.Namespace + "/" + pod.Name; {
		case hasEnded(pod) || pod.DeletionTimestamp != nil:
		case PodWaitReason(pod) == "":
			ready = append(ready, name)
		default:
			unready = append(unready, name)
		}
	}
	return ready, unready, err
}

// PodWaitReason says what a pod still needs, or "" if it is ready.
func PodWaitReason(pod corev1.Pod) string {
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

// Evict evicts a pod. It returns the reason if the eviction is refused for now, and "" otherwise.
func (a *Client) Evict(ctx context.Context, pod corev1.Pod, dryRun ...string) (string, error) {
	options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
	options.DryRun = dryRun
	// The typed client would sleep through a refusal's Retry-After, and lose its reason to the timeout.
	err := a.Core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").MaxRetries(0).
		Body(&policyv1.Eviction{
			TypeMeta:   metav1.TypeMeta{APIVersion: policyv1.SchemeGroupVersion.String(), Kind: "Eviction"},
			ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: options,
		}).Do(ctx).Error()
	if cause, found := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); found {
		return cause.Message, nil
	}
	var refusal *apierrors.StatusError
	switch {
	case err == nil || apierrors.IsNotFound(err):
		return "", nil
	case !errors.As(err, &refusal):
	// These come from a webhook, a namespace that is being deleted, a new pod of the same name, and PDBs that overlap.
	case apierrors.IsTooManyRequests(err), apierrors.IsForbidden(err), apierrors.IsConflict(err), strings.Contains(err.Error(), "PodDisruptionBudget"):
		return cmp.Or(refusal.Error(), "the API server refuses"), nil
	}
	return "", Classify(err)
}

// PodsOfKubelet asks a node's kubelet for the UIDs of the pods that it runs or is starting in kube-system, by name.
func (a *Client) PodsOfKubelet(ctx context.Context, node string) (map[string]types.UID, error) {
	var list corev1.PodList
	reply, err := a.Core.RESTClient().Get().Resource("nodes").Name(node).SubResource("proxy", "pods").MaxRetries(0).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(reply, &list)
	}
	uids := map[string]types.UID{}
	for _, pod := range list.Items {
		if pod.Namespace == metav1.NamespaceSystem {
			uids[pod.Name] = pod.UID
		}
	}
	return uids, Classify(err)
}

func podNames(pods []corev1.Pod) string {
	names := make([]string, len(pods))
	for i, pod := range pods {
		names[i] = pod.Namespace + "/" + pod.Name
	}
	return NameSome("pod", names)
}

// DeletePod returns a change that deletes this very pod, whatever its PDB allows.
func (a *Client) DeletePod(pod corev1.Pod) func(context.Context) error {
	return func(ctx context.Context) error {
		return ClassifyWrite(a.Core.Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID))))
	}
}
