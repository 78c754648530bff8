package kubeapi

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"example.com/kcl/internal/addons"
)

// NodeData is what the pods and volumes of a node stand to lose when it is drained or deleted.
type NodeData struct {
	// Volumes are the claimed PersistentVolumes whose data is on the node's own disk.
	Volumes []LocalVolume
	// HostPaths are lost with the node's disk, and EmptyDirs when their pods are evicted. Each has the form "path (pod namespace/name)".
	HostPaths, EmptyDirs []string
	// BlockingPDBs are the PodDisruptionBudgets that now allow no eviction of a pod on the node.
	BlockingPDBs []string
}

// LocalVolume is a PersistentVolume, and its claim as namespace/name.
type LocalVolume struct{ Name, Claim string }

// NodeData finds the data on the named node. It works without a Node object too, because volumes outlive that.
func (a *Client) NodeData(ctx context.Context, name string) (data NodeData, err error) {
	n, err := a.Node(ctx, name)
	if err != nil {
		return data, err
	} else if n == nil {
		n = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}}}
	}
	pods, err := a.podsOn(ctx, n)
	if err != nil {
		return data, err
	}
	volumes, err := a.Core.PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return data, Classify(err)
	}
	pdbs, err := a.Policy.PodDisruptionBudgets(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return data, Classify(err)
	}
	all := slices.Concat(pods.toEvict, pods.stopping, pods.stranded, pods.staying)
	for _, pv := range volumes.Items {
		if claim := pv.Spec.ClaimRef; claim != nil && pv.Status.Phase != corev1.VolumeAvailable && isLocalTo(pv, n, all) {
			data.Volumes = append(data.Volumes, LocalVolume{Name: pv.Name, Claim: claim.Namespace + "/" + claim.Name})
		}
	}
	// The pods of a node that is down are told to stop after a few minutes, and their data is still there.
	for _, pod := range slices.Concat(pods.toEvict, pods.stranded) {
		data.addPodVolumes(pod)
	}
	for _, pdb := range pdbs.Items {
		// A drain bypasses kcl's own PDB if that could never allow an eviction.
		if pdb.Labels[addons.Label] != string(addons.CoreDNSPDB) && pdb.Status.DisruptionsAllowed == 0 && slices.ContainsFunc(pods.toEvict, func(pod corev1.Pod) bool { return covers(pdb, pod) }) {
			data.BlockingPDBs = append(data.BlockingPDBs, pdb.Namespace+"/"+pdb.Name)
		}
	}
	return data, nil
}

func (d *NodeData) addPodVolumes(pod corev1.Pod) {
	for _, volume := range pod.Spec.Volumes {
		owner := " (pod " + pod.Namespace + "/" + pod.Name + ")"
		switch {
		case volume.EmptyDir != nil:
			d.EmptyDirs = append(d.EmptyDirs, volume.Name+owner)
		case volume.HostPath != nil && mountsWritable(pod, volume.Name):
			d.HostPaths = append(d.HostPaths, volume.HostPath.Path+owner)
		}
	}
}

func mountsWritable(pod corev1.Pod, volume string) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume && !m.ReadOnly })
	})
}

// isLocalTo is true of a local or hostPath volume that is tied to the node or used on it. It is also true of a volume
// of any other type that names the node, as those of CSI drivers for local disks do.
func isLocalTo(pv corev1.PersistentVolume, n *corev1.Node, pods []corev1.Pod) bool {
	onDisk := pv.Spec.Local != nil || pv.Spec.HostPath != nil
	if pv.Spec.NodeAffinity == nil || pv.Spec.NodeAffinity.Required == nil {
		return onDisk && slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return pod.Namespace == pv.Spec.ClaimRef.Namespace && slices.Contains(claimsOf(pod), pv.Spec.ClaimRef.Name)
		})
	}
	required := pv.Spec.NodeAffinity.Required
	// The API server has validated the selector, so it parses.
	if matches, _ := nodeaffinity.NewLazyErrorNodeSelector(required).Match(n); !matches {
		return false
	}
	return onDisk || slices.ContainsFunc(required.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(slices.Concat(term.MatchExpressions, term.MatchFields), func(r corev1.NodeSelectorRequirement) bool {
			return slices.Contains(r.Values, n.Name)
		})
	})
}

func covers(pdb policyv1.PodDisruptionBudget, pod corev1.Pod) bool {
	selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector)
	return err == nil && pdb.Namespace == pod.Namespace && selector.Matches(labels.Set(pod.Labels))
}
