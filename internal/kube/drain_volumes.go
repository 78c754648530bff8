package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/engine"
)

// detached waits until a drained node has let go of its volumes, but for those of the pods that stay.
func (a *API) detached(ctx context.Context, n *corev1.Node, staying []corev1.Pod) (engine.Verdict, error) {
	if !statusOf(n).Ready {
		return engine.Done("it is not Ready, so nothing confirms that its pods have stopped"), nil
	}
	volumes, err := a.attachedTo(ctx, n.Name)
	if err != nil || len(volumes) == 0 {
		return engine.Done(""), err
	}
	kept, err := a.volumesOf(ctx, staying)
	if volumes = slices.DeleteFunc(volumes, func(v string) bool { return kept[v] }); err != nil || len(volumes) == 0 {
		return engine.Done(""), err
	}
	nodes, err := a.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return engine.Verdict{}, classify(err)
	}
	// On the only node, the drain has also evicted the controller that detaches volumes.
	if len(nodes.Items) == 1 {
		return engine.Done("its volumes stay attached, as there is no other node"), nil
	}
	return engine.Wait("%s to detach", some("volume", volumes)), nil
}

func (a *API) attachedTo(ctx context.Context, node string) (volumes []string, err error) {
	list, err := a.StorageV1().VolumeAttachments().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, classify(err)
	}
	for _, attachment := range list.Items {
		if name := attachment.Spec.Source.PersistentVolumeName; name != nil && attachment.Spec.NodeName == node && attachment.Status.Attached {
			volumes = append(volumes, *name)
		}
	}
	return volumes, nil
}

func (a *API) volumesOf(ctx context.Context, pods []corev1.Pod) (map[string]bool, error) {
	volumes := map[string]bool{}
	for _, pod := range pods {
		for _, name := range claimsOf(pod) {
			claim, err := a.CoreV1().PersistentVolumeClaims(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
			if err == nil {
				volumes[claim.Spec.VolumeName] = true
			} else if !apierrors.IsNotFound(err) {
				return nil, classify(err)
			}
		}
	}
	return volumes, nil
}

func claimsOf(pod corev1.Pod) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		} else if volume.Ephemeral != nil {
			names = append(names, pod.Name+"-"+volume.Name)
		}
	}
	return names
}
