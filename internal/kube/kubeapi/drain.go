package kubeapi

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

// drain moves the pods and volumes off one cordoned node. It keeps no progress of its own, so an interrupted drain resumes.
type drain struct {
	api  *Client
	node *corev1.Node
	// force deletes the pods whose eviction is refused.
	force bool
	// reliesOnOtherDNS is set if a pod of CoreDNS may be evicted only while another one is ready.
	reliesOnOtherDNS bool
}

// cordonedByKcl is the annotation of a node that kcl has cordoned, and so may uncordon.
const cordonedByKcl = "kcl/cordoned"

// Drained checks that a node is cordoned, and that its pods and their volumes have left it. With force, it also removes
// the pods that have no controller, and those that a PodDisruptionBudget (PDB) protects.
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
		return engine.Verdict{}, failure.New(failure.Refused, "draining %s would lose %s, which no controller would create again", name, podNames(lost)).
			WithFix("Save what you need and delete it, or pass --force, which deletes it and its data.")
	}
	d := drain{api: a, node: n, force: force}
	switch {
	case !n.Spec.Unschedulable:
		return engine.Change("cordon "+name, a.PatchNode(n, object{"annotations": object{cordonedByKcl: "true"}}, object{"unschedulable": true})), nil
	case len(pods.toEvict) > 0:
		return d.evictedSparingDNS(ctx, pods.toEvict)
	case len(pods.stopping) > 0:
		return engine.Wait("%s to stop%s", podNames(pods.stopping), heldBy(pods.stopping[0])).AtLeastEvery(time.Second), nil
	}
	return d.detached(ctx, pods.staying)
}

// Uncordoned checks that Drained's cordon is undone. It leaves a cordon that somebody else has set.
func (a *Client) Uncordoned(ctx context.Context, name string) (engine.Verdict, error) {
	n, err := a.Node(ctx, name)
	switch {
	case err != nil || n == nil:
		return engine.Done("not in the cluster"), err
	case n.Annotations[cordonedByKcl] != "":
		return engine.Change("uncordon "+name, a.PatchNode(n, object{"annotations": object{cordonedByKcl: nil}}, object{"unschedulable": nil})), nil
	case n.Spec.Unschedulable:
		return engine.Done("left cordoned, as it was before"), nil
	}
	return engine.Done(""), nil
}

// Held checks that a node is cordoned as a person would cordon it, which no other operation undoes. With held false, it checks that nobody has cordoned it.
func (a *Client) Held(ctx context.Context, name string, held bool) (engine.Verdict, error) {
	n, err := a.Node(ctx, name)
	if err != nil || n == nil {
		return engine.Done("not in the cluster"), err
	}
	if n.Spec.Unschedulable == held && n.Annotations[cordonedByKcl] == "" {
		return engine.Done(""), nil
	}
	summary := "uncordon " + name
	if held {
		summary = "keep " + name + " cordoned"
	}
	return engine.Change(summary, a.PatchNode(n, object{"annotations": object{cordonedByKcl: nil}}, object{"unschedulable": held})), nil
}

// nodePods sorts a node's pods for a drain. Static pods and those of DaemonSets stay.
//
// The rules are those of `kubectl drain --ignore-daemonsets --delete-emptydir-data`; the plan names the emptyDir data.
// kubectl's filters are not used, because they are unexported, and the only way to them needs the full clientset and cli-runtime.
type nodePods struct {
	toEvict, stopping, staying []corev1.Pod
	// stranded are the pods that were told to stop on a node that will not confirm it.
	stranded []corev1.Pod
}

func (a *Client) podsOn(ctx context.Context, n *corev1.Node) (pods nodePods, err error) {
	all, err := a.listPodsOn(ctx, metav1.NamespaceAll, n.Name)
	if err != nil {
		return pods, err
	}
	for _, pod := range all {
		switch {
		case hasEnded(pod):
		case belongsToNode(pod):
			pods.staying = append(pods.staying, pod)
		case pod.DeletionTimestamp == nil:
			pods.toEvict = append(pods.toEvict, pod)
		case mayStillStop(n, pod):
			pods.stopping = append(pods.stopping, pod)
		default:
			pods.stranded = append(pods.stranded, pod)
		}
	}
	return pods, nil
}

func belongsToNode(pod corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror || isOfDaemonSet(pod)
}

func isOfDaemonSet(pod corev1.Pod) bool {
	owner := metav1.GetControllerOf(&pod)
	return owner != nil && owner.Kind == "DaemonSet"
}

func hasController(pod corev1.Pod) bool { return metav1.GetControllerOf(&pod) != nil }

// mayStillStop is false if no kubelet will confirm that the pod has stopped: when the node no longer
// reports, or when it is NotReady and the pod's grace period is over.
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

// evicted finds out by dry runs which of the pods may be evicted now, and evicts those.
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
		return engine.Change("delete "+podNames(held[:1])+" by force ("+reason+")", d.api.DeletePod(held[0])), nil
	}
	return engine.Wait("%s, which may not be evicted yet (%s)", podNames(held[:1]), reason), nil
}

// evictAll tolerates refusals, because all pods under one PDB pass a dry run, and the first eviction may then use up the PDB.
func (d drain) evictAll(ctx context.Context, pods []corev1.Pod) error {
	var reasons []string
	for _, pod := range pods {
		why, err := d.evict(ctx, pod)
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

// evict looks at CoreDNS again just before it evicts one of its pods, because the node with the other pod may be draining too.
func (d drain) evict(ctx context.Context, pod corev1.Pod) (refusal string, err error) {
	if !d.reliesOnOtherDNS || !isReadyDNS(pod) {
		return d.api.Evict(ctx, pod)
	}
	if !d.api.evictingDNS.TryLock() {
		return "another pod of CoreDNS is being evicted", nil
	}
	defer d.api.evictingDNS.Unlock()
	all, err := d.api.SystemPods(ctx, CoreDNSPods)
	if err != nil || !slices.ContainsFunc(d.elsewhere(all), isReadyDNS) {
		return "no other pod of CoreDNS is ready", err
	}
	return d.api.Evict(ctx, pod)
}

func isReadyDNS(pod corev1.Pod) bool {
	return pod.Namespace == metav1.NamespaceSystem && pod.Labels["k8s-app"] == "kube-dns" && PodWaitReason(pod) == ""
}

// elsewhere returns the pods that are on other nodes or on none, and have not been told to stop.
func (d drain) elsewhere(pods []corev1.Pod) []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return pod.Spec.NodeName == d.node.Name || pod.DeletionTimestamp != nil })
}

// evictedSparingDNS keeps CoreDNS's last ready pod until another is ready, with or without a PDB. It
// never blocks the drain of the only node that can run CoreDNS.
func (d drain) evictedSparingDNS(ctx context.Context, pods []corev1.Pod) (engine.Verdict, error) {
	last := slices.IndexFunc(pods, isReadyDNS)
	if last < 0 || d.force {
		return d.evicted(ctx, pods)
	}
	all, err := d.api.SystemPods(ctx, CoreDNSPods)
	if err != nil {
		return engine.Verdict{}, err
	}
	switch elsewhere := d.elsewhere(all); {
	case slices.ContainsFunc(elsewhere, isUnschedulable):
		return d.evictedDespiteCoreDNSPDB(ctx, pods, last)
	case len(all) == 1, slices.ContainsFunc(elsewhere, isReadyDNS):
		d.reliesOnOtherDNS = len(all) > 1
		return d.evicted(ctx, pods)
	case len(pods) > 1:
		return d.evicted(ctx, slices.Delete(slices.Clone(pods), last, last+1))
	}
	return engine.Wait("CoreDNS to answer on another node, before %s is evicted", podNames(pods)), nil
}

func isUnschedulable(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
}

// evictedDespiteCoreDNSPDB drains the only node that can run CoreDNS, where kcl's own PDB would never
// allow the eviction of the last pod. A user's PDB is still respected.
func (d drain) evictedDespiteCoreDNSPDB(ctx context.Context, pods []corev1.Pod, dns int) (engine.Verdict, error) {
	pdbs, err := d.api.Policy.PodDisruptionBudgets(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
	if err != nil {
		return engine.Verdict{}, Classify(err)
	}
	covering := slices.DeleteFunc(pdbs.Items, func(pdb policyv1.PodDisruptionBudget) bool { return !covers(pdb, pods[dns]) })
	if len(covering) != 1 || covering[0].Labels[addons.Label] != string(addons.CoreDNSPDB) {
		return d.evicted(ctx, pods)
	}
	return engine.Change("delete "+podNames(pods[dns:dns+1])+", for which no other node has room", d.api.DeletePod(pods[dns])), nil
}

// detached waits until a drained node's volumes are detached, except for those of the pods that stay.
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
		return engine.Done("its volumes stay attached, because there is no other node"), nil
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
