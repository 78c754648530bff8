package kubeaddons

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube/kubeapi"
)

const (
	// startFailureTimeout is how long a start failure that may be transient is tolerated, such as a registry that does not answer.
	startFailureTimeout = 90 * time.Second
	// crashLoopRestarts is the number of restarts that count as a crash loop.
	crashLoopRestarts = 3
	// evidenceTime is the time before a step's deadline that is reserved for fetching events and logs.
	evidenceTime = 10 * time.Second
)

// rollout waits for the pods of one add-on.
type rollout struct {
	addon addons.Addon
	// old holds the pods from before this run, and is nil until they have been listed.
	old map[types.UID]bool
	// failingSince holds the time at which each pod was first seen to fail.
	failingSince map[types.UID]time.Time
	// retriedOn lists the nodes on which a pod that had started before kube-proxy was replaced.
	retriedOn []string
	waited    bool
}

// recordOldPods notes which pods exist. It must run before anything is applied.
func (r *rollout) recordOldPods(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
	if r.old != nil {
		return engine.Done(""), nil
	}
	pods, err := api.SystemPods(ctx, r.addon.Selector())
	if err == nil {
		r.old, r.failingSince = map[types.UID]bool{}, map[types.UID]time.Time{}
	}
	for _, pod := range pods {
		r.old[pod.UID] = true
	}
	return engine.Done(""), err
}

// check waits until the pods of one of the add-on's workloads are available.
func (r *rollout) check(ctx context.Context, api *kubeapi.Client, o *addons.Object) (engine.Verdict, error) {
	w, err := readWorkload(ctx, api, o)
	if err != nil || w.awaited == "" {
		return engine.Done(""), err
	}
	for _, pod := range w.pods {
		t, failing := startFailureOf(pod)
		if !failing {
			continue
		}
		if r.old[pod.UID] {
			// The cause may have been fixed, and the kubelet would take minutes to try again.
			return engine.Change("replace the pod "+pod.Name+", which had failed to start", api.DeletePod(pod)), nil
		}
		if t.crashed && !pod.Spec.HostNetwork {
			switch proxy, err := proxyOn(ctx, api, pod.Spec.NodeName); {
			case err != nil:
				return engine.Verdict{}, err
			case proxy != nil && kubeapi.PodWaitReason(*proxy) != "":
				w.awaited = kubeapi.PodWaitReason(*proxy) + ", since " + pod.Name + " reaches the API through it"
				continue
			case proxy != nil && becameReadyAfter(*proxy, pod.CreationTimestamp.Time) && !slices.Contains(r.retriedOn, pod.Spec.NodeName):
				return engine.Change("replace the pod "+pod.Name+", which had started before kube-proxy", api.DeletePod(pod)).
					Then(func() { r.retriedOn = append(r.retriedOn, pod.Spec.NodeName) }), nil
			}
		}
		if r.failingSince[pod.UID].IsZero() {
			r.failingSince[pod.UID] = time.Now()
		}
		if t.certain || time.Since(r.failingSince[pod.UID]) > startFailureTimeout {
			return engine.Verdict{}, failure.New(failure.Failed, "pod %s on %s does not start: %s", pod.Name, pod.Spec.NodeName, t.cause).
				WithEvidence(evidence{api.Core}.ofPod(ctx, pod)).WithFix("%s", t.fix)
		}
	}
	return r.await(ctx, api, w)
}

// proxyOn returns the kube-proxy pod of a node, or nil. Until it is ready, the node's pods cannot reach the API's Service, and most exit.
func proxyOn(ctx context.Context, api *kubeapi.Client, node string) (*corev1.Pod, error) {
	pods, err := api.SystemPods(ctx, proxyLabel)
	if i := slices.IndexFunc(pods, func(p corev1.Pod) bool { return node != "" && p.Spec.NodeName == node }); i >= 0 {
		return &pods[i], nil
	}
	return nil, err
}

func becameReadyAfter(pod corev1.Pod, moment time.Time) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.LastTransitionTime.After(moment)
	})
}

// await waits, and fails just before the step's deadline, while there is still time to fetch evidence.
// The first call comes from the plan, whose deadline is not the step's.
func (r *rollout) await(ctx context.Context, api *kubeapi.Client, w workload) (engine.Verdict, error) {
	if deadline, ok := ctx.Deadline(); ok && r.waited && time.Until(deadline) < evidenceTime {
		return engine.Verdict{}, failure.New(failure.Failed, "timed out waiting for %s", w.awaited).WithEvidence(evidence{api.Core}.ofWorkload(ctx, w))
	}
	r.waited = true
	return engine.Wait("%s", w.awaited), nil
}

// workload is a DaemonSet or a Deployment, with the pods of its present template.
type workload struct {
	name string
	uid  types.UID
	pods []corev1.Pod
	// awaited says what the workload still needs. It is empty once all of its pods are available.
	awaited string
}

// readWorkload reads the live state of one of an add-on's workloads.
func readWorkload(ctx context.Context, api *kubeapi.Client, o *addons.Object) (workload, error) {
	w := workload{name: addons.Name(o)}
	var live struct {
		Metadata metav1.ObjectMeta
		Spec     struct {
			Replicas int
			Selector metav1.LabelSelector
			Template corev1.PodTemplateSpec
		}
		Status struct {
			ObservedGeneration                                                                  int64
			UpdatedReplicas, AvailableReplicas                                                  int
			DesiredNumberScheduled, UpdatedNumberScheduled, NumberAvailable, NumberMisscheduled int
		}
	}
	found, err := api.Objects.Get(ctx, kubeapi.Kind(o.GetKind()+".v1.apps").InSystem(o.GetName()), &live)
	if w.awaited, w.uid = w.name+" to exist", live.Metadata.UID; err != nil || !found {
		return w, err
	}
	pods, stranded, err := livePods(ctx, api, labels.FormatLabels(live.Spec.Selector.MatchLabels))
	if err == nil && o.GetKind() == "Deployment" {
		pods, err = withoutOrphans(ctx, api, pods)
	}
	w.pods = slices.DeleteFunc(pods, func(p corev1.Pod) bool {
		return p.DeletionTimestamp != nil || p.Annotations[addons.Checksum] != live.Spec.Template.Annotations[addons.Checksum]
	})
	// Deployments and DaemonSets have different names for these counts. The other kind's fields are zero.
	s := live.Status
	wanted, updated, available := live.Spec.Replicas+s.DesiredNumberScheduled, s.UpdatedReplicas+s.UpdatedNumberScheduled, s.AvailableReplicas+s.NumberAvailable
	if o.GetKind() == "DaemonSet" {
		// A DaemonSet still wants a pod on a node that is down, if the pod tolerates that.
		wanted -= max(stranded-s.NumberMisscheduled, 0)
	}
	switch i := slices.IndexFunc(w.pods, func(p corev1.Pod) bool { return kubeapi.PodWaitReason(p) != "" }); {
	case len(w.pods) == 0 && stranded > 0:
		w.awaited = "the pod of " + w.name + " to leave a node that is down, which `kcl repair` fixes"
	case i >= 0:
		w.awaited = kubeapi.PodWaitReason(w.pods[i])
	case s.ObservedGeneration < live.Metadata.Generation || len(w.pods) < max(wanted, 1) || updated < wanted || available < wanted:
		w.awaited = "the pods of " + w.name
	default:
		w.awaited = ""
	}
	return w, err
}

// livePods leaves out, and counts, the pods of nodes that no longer report. Waiting for those would never end.
func livePods(ctx context.Context, api *kubeapi.Client, label string) (live []corev1.Pod, stranded int, err error) {
	pods, err := api.SystemPods(ctx, label)
	if err != nil || !slices.ContainsFunc(pods, func(p corev1.Pod) bool { return kubeapi.PodWaitReason(p) != "" }) {
		return pods, 0, err
	}
	nodes, err := api.Core.Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, 0, kubeapi.Classify(err)
	}
	silent := map[string]bool{}
	for _, n := range nodes.Items {
		silent[n.Name] = slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
		})
	}
	live = slices.DeleteFunc(slices.Clone(pods), func(p corev1.Pod) bool { return silent[p.Spec.NodeName] })
	return live, len(pods) - len(live), nil
}

// withoutOrphans leaves out the pods whose Node has been deleted, as a restore does with the Nodes of servers that are gone.
// Such a pod looks ready until Kubernetes removes it, about a minute later, and only then is it replaced.
func withoutOrphans(ctx context.Context, api *kubeapi.Client, pods []corev1.Pod) (kept []corev1.Pod, err error) {
	for _, pod := range pods {
		if pod.Spec.NodeName != "" {
			if n, err := api.Node(ctx, pod.Spec.NodeName); err != nil {
				return nil, err
			} else if n == nil {
				continue
			}
		}
		kept = append(kept, pod)
	}
	return kept, nil
}

// startFailure is what keeps a pod from starting.
type startFailure struct {
	cause, fix string
	// certain is set if waiting will not help.
	certain bool
	// crashed is set if a container has run and exited.
	crashed bool
}

func startFailureOf(pod corev1.Pod) (startFailure, bool) {
	versionField, crashFix := "components.cloudProvider.version", "If it cannot reach or log in to the cloud, fix that, or correct cloud.conf with addons.cloudConfig."
	for _, e := range addons.Registry() {
		if pod.Labels[addons.Label] == string(e.Addon) && !e.CallsCloud {
			versionField, crashFix = e.VersionField, "Fix what its log shows, or set "+e.Field+" to false."
		}
	}
	for _, c := range pod.Status.ContainerStatuses {
		waiting := cmp.Or(c.State.Waiting, &corev1.ContainerStateWaiting{})
		switch {
		case strings.Contains(waiting.Message, "toomanyrequests"):
			return startFailure{
				cause: "the registry of the image " + c.Image + " limits how often the nodes' address may pull",
				fix:   "Run the same command again once the limit has been reset, or set mirrors.registry to a pull-through cache.",
			}, true
		case slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName"}, waiting.Reason):
			return startFailure{
				cause:   "the image " + c.Image + " cannot be pulled",
				fix:     "Let the nodes reach its registry, or put it in the mirror (see `kcl mirror list`); " + versionField + " chooses the release. Then run the same command again.",
				certain: regexp.MustCompile(`(?i)not found|manifest unknown|invalid reference`).MatchString(waiting.Message),
			}, true
		case waiting.Reason == "CrashLoopBackOff" || c.State.Terminated != nil && c.RestartCount > 0:
			return startFailure{
				cause:   fmt.Sprintf("its container %s, of the image %s, keeps exiting", c.Name, c.Image),
				fix:     crashFix + " Then run the same command again.",
				certain: c.RestartCount >= crashLoopRestarts,
				crashed: true,
			}, true
		case strings.HasSuffix(waiting.Reason, "Error"):
			return startFailure{cause: fmt.Sprintf("its container %s, of the image %s, cannot be started: %s", c.Name, c.Image, waiting.Message)}, true
		}
	}
	return startFailure{}, false
}

// problem says why a workload is not available. If one pod fails to start, culprit is the workload with only that pod.
func (w workload) problem(addon addons.Addon) (text string, culprit workload) {
	for _, pod := range w.pods {
		if t, failing := startFailureOf(pod); failing {
			return fmt.Sprintf("pod %s on %s does not start: %s", pod.Name, pod.Spec.NodeName, t.cause), workload{pods: []corev1.Pod{pod}}
		}
	}
	return fmt.Sprintf("%s is waiting for %s", addon, w.awaited), w
}
