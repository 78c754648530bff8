package kubeapi

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/engine"
)

// detached waits until a drained node has let go of its volumes, but for those of the pods that stay.
func (d drain) detached(ctx context.Context, staying []corev1.Pod) (engine.Verdict, error) {
	if !StatusOf(d.node).Ready {
		return engine.Done("it is not Ready, so nothing confirms that its pods have stopped"), nil
	}
	volumes, err := d.attachedVolumes(ctx)
	if err != nil || len(volumes) == 0 {
		return engine.Done(""), err
	}
	kept, err := d.volumesOf(ctx, staying)
	if volumes = slices.DeleteFunc(volumes, func(v string) bool { return kept[v] }); err != nil || len(volumes) == 0 {
		return engine.Done(""), err
	}
	nodes, err := d.api.Core.Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return engine.Verdict{}, Classify(err)
	}
	// On the only node, the drain has also evicted the controller that detaches volumes.
	if len(nodes.Items) == 1 {
		return engine.Done("its volumes stay attached, as there is no other node"), nil
	}
	return engine.Wait("%s to detach", NameSome("volume", volumes)), nil
}

func (d drain) attachedVolumes(ctx context.Context) (volumes []string, err error) {
	list, err := d.api.Storage.VolumeAttachments().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, Classify(err)
	}
	for _, attachment := range list.Items {
		if name := attachment.Spec.Source.PersistentVolumeName; name != nil && attachment.Spec.NodeName == d.node.Name && attachment.Status.Attached {
			volumes = append(volumes, *name)
		}
	}
	return volumes, nil
}

func (d drain) volumesOf(ctx context.Context, pods []corev1.Pod) (map[string]bool, error) {
	volumes := map[string]bool{}
	for _, pod := range pods {
		for _, name := range claimsOf(pod) {
			claim, err := d.api.Core.PersistentVolumeClaims(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
			if err == nil {
				volumes[claim.Spec.VolumeName] = true
			} else if !apierrors.IsNotFound(err) {
				return nil, Classify(err)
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
