package kube

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
)

const (
	// patience is for trouble that may pass, such as a registry that does not answer.
	patience = 90 * time.Second
	// crashes is the number of restarts that make a loop.
	crashes = 3
	// lastCall, before a step's deadline, is the time that is left to fetch evidence.
	lastCall = 10 * time.Second
)

// workload is a DaemonSet or a Deployment, with the pods of its present template.
type workload struct {
	name string
	uid  types.UID
	pods []corev1.Pod
	// awaited is empty once all of them are available.
	awaited string
}

func (a *API) workload(ctx context.Context, o *addons.Object) (workload, error) {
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
	found, err := a.get(ctx, systemApps+strings.ToLower(o.GetKind())+"s/"+o.GetName(), &live)
	if w.awaited, w.uid = w.name+" to exist", live.Metadata.UID; err != nil || !found {
		return w, err
	}
	pods, stranded, err := a.livePods(ctx, labels.FormatLabels(live.Spec.Selector.MatchLabels))
	w.pods = slices.DeleteFunc(pods, func(p corev1.Pod) bool {
		return p.DeletionTimestamp != nil || p.Annotations[addons.Checksum] != live.Spec.Template.Annotations[addons.Checksum]
	})
	// Each kind has its own names for these, and the other's are zero.
	s := live.Status
	wanted, updated, available := live.Spec.Replicas+s.DesiredNumberScheduled, s.UpdatedReplicas+s.UpdatedNumberScheduled, s.AvailableReplicas+s.NumberAvailable
	if o.GetKind() == "DaemonSet" {
		// It still wants a node that is down, if it tolerates that.
		wanted -= max(stranded-s.NumberMisscheduled, 0)
	}
	switch i := slices.IndexFunc(w.pods, func(p corev1.Pod) bool { return awaited(p) != "" }); {
	case len(w.pods) == 0 && stranded > 0:
		w.awaited = "the pod of " + w.name + " to leave a node that is down, which `kcl repair` mends"
	case i >= 0:
		w.awaited = awaited(w.pods[i])
	case s.ObservedGeneration < live.Metadata.Generation || len(w.pods) < max(wanted, 1) || updated < wanted || available < wanted:
		w.awaited = "the pods of " + w.name
	default:
		w.awaited = ""
	}
	return w, err
}

// livePods leaves out, and counts, the pods of nodes that no longer report. Waiting for those would never end.
func (a *API) livePods(ctx context.Context, label string) (live []corev1.Pod, stranded int, err error) {
	pods, err := a.pods(ctx, label)
	if err != nil || !slices.ContainsFunc(pods, func(p corev1.Pod) bool { return awaited(p) != "" }) {
		return pods, 0, err
	}
	nodes, err := a.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, 0, classify(err)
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

// trouble is what keeps a pod from starting.
type trouble struct {
	cause, fix string
	// certain is set if waiting will not help.
	certain bool
}

func troubleOf(pod corev1.Pod) (trouble, bool) {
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
			return trouble{
				cause: "the registry of the image " + c.Image + " limits how often the nodes' address may pull",
				fix:   "Run the same command again once the limit has been reset, or set mirrors.registry to a pull-through cache.",
			}, true
		case slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName"}, waiting.Reason):
			return trouble{
				cause:   "the image " + c.Image + " cannot be pulled",
				fix:     "Let the nodes reach its registry, or put it in the mirror (see `kcl mirror list`); " + versionField + " chooses the release. Then run the same command again.",
				certain: regexp.MustCompile(`(?i)not found|manifest unknown|invalid reference`).MatchString(waiting.Message),
			}, true
		case waiting.Reason == "CrashLoopBackOff" || c.State.Terminated != nil && c.RestartCount > 0:
			return trouble{
				cause:   fmt.Sprintf("its container %s, of the image %s, keeps exiting", c.Name, c.Image),
				fix:     crashFix + " Then run the same command again.",
				certain: c.RestartCount >= crashes,
			}, true
		case strings.HasSuffix(waiting.Reason, "Error"):
			return trouble{cause: fmt.Sprintf("its container %s, of the image %s, cannot be started: %s", c.Name, c.Image, waiting.Message)}, true
		}
	}
	return trouble{}, false
}

// rollout waits for the pods of one add-on.
type rollout struct {
	addon addons.Addon
	// old holds the pods from before this run, and is nil until they have been listed.
	old map[types.UID]bool
	// troubled says since when a pod has been seen in trouble.
	troubled map[types.UID]time.Time
	waited   bool
}

// noteOld must be checked before anything is applied.
func (r *rollout) noteOld(ctx context.Context, api *API) (engine.Verdict, error) {
	if r.old != nil {
		return engine.Done(""), nil
	}
	pods, err := api.pods(ctx, addons.Label+"="+string(r.addon))
	if err == nil {
		r.old, r.troubled = map[types.UID]bool{}, map[types.UID]time.Time{}
	}
	for _, pod := range pods {
		r.old[pod.UID] = true
	}
	return engine.Done(""), err
}

func (r *rollout) check(ctx context.Context, api *API, o *addons.Object) (engine.Verdict, error) {
	w, err := api.workload(ctx, o)
	if err != nil || w.awaited == "" {
		return engine.Done(""), err
	}
	for _, pod := range w.pods {
		t, inTrouble := troubleOf(pod)
		if !inTrouble {
			continue
		}
		if r.old[pod.UID] {
			// The cause may have been mended, and the kubelet would take minutes to try again.
			return engine.Change("replace the pod "+pod.Name+", which had failed to start", func(ctx context.Context) error {
				if err := api.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
					return classify(err)
				}
				return nil
			}), nil
		}
		if r.troubled[pod.UID].IsZero() {
			r.troubled[pod.UID] = time.Now()
		}
		if t.certain || time.Since(r.troubled[pod.UID]) > patience {
			return engine.Verdict{}, api.podFailure(ctx, pod, t)
		}
	}
	return r.await(ctx, api, w)
}

// await waits, and gives up just before the step's deadline, which would leave no evidence.
// The first look is a plan's, whose deadline is not the step's.
func (r *rollout) await(ctx context.Context, api *API, w workload) (engine.Verdict, error) {
	if deadline, ok := ctx.Deadline(); ok && r.waited && time.Until(deadline) < lastCall {
		return engine.Verdict{}, failure.New(failure.Failed, "timed out waiting for %s", w.awaited).WithEvidence(api.workloadEvidence(ctx, w))
	}
	r.waited = true
	return engine.Wait("%s", w.awaited), nil
}

func (a *API) podFailure(ctx context.Context, pod corev1.Pod, t trouble) error {
	return failure.New(failure.Failed, "pod %s on %s does not start: %s", pod.Name, pod.Spec.NodeName, t.cause).
		WithEvidence(a.podEvidence(ctx, pod)).WithFix("%s", t.fix)
}

// Runs returns nil if every pod of the add-on is available.
func (a *API) Runs(ctx context.Context, addon addons.Addon, cluster *spec.Cluster) error {
	objects, err := addon.Workloads(cluster)
	if err != nil {
		return err
	}
	for _, o := range objects {
		w, err := a.workload(ctx, o)
		if err != nil {
			return err
		}
		for _, pod := range w.pods {
			if t, inTrouble := troubleOf(pod); inTrouble {
				return a.podFailure(ctx, pod, trouble{cause: t.cause})
			}
		}
		if w.awaited != "" {
			return failure.New(failure.Failed, "%s is waiting for %s", addon, w.awaited).WithEvidence(a.workloadEvidence(ctx, w))
		}
	}
	return nil
}
