package kubeaddons

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube/kubeapi"
)

const (
	// patience is for trouble that may pass, such as a registry that does not answer.
	startFailureTimeout = 90 * time.Second
	// crashes is the number of restarts that make a loop.
	crashLoopRestarts = 3
	// evidenceTime, before a step's deadline, is the time that is left to fetch evidence.
	evidenceTime = 10 * time.Second
)

// rollout waits for the pods of one add-on.
type rollout struct {
	addon addons.Addon
	// old holds the pods from before this run, and is nil until they have been listed.
	old map[types.UID]bool
	// troubled says since when a pod has been seen in trouble.
	failingSince map[types.UID]time.Time
	waited       bool
}

// recordOldPods must be checked before anything is applied.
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

// running checks that the pods of one of the add-on's workloads are available.
func (r *rollout) running(o *addons.Object) kubeapi.CheckFunc {
	return func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) { return r.check(ctx, api, o) }
}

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
			// The cause may have been mended, and the kubelet would take minutes to try again.
			return engine.Change("replace the pod "+pod.Name+", which had failed to start", func(ctx context.Context) error {
				return kubeapi.ClassifyWrite(api.Core.Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{}))
			}), nil
		}
		if r.failingSince[pod.UID].IsZero() {
			r.failingSince[pod.UID] = time.Now()
		}
		if t.certain || time.Since(r.failingSince[pod.UID]) > startFailureTimeout {
			return engine.Verdict{}, evidence{api.Core}.podFailure(ctx, pod, t)
		}
	}
	return r.await(ctx, api, w)
}

// await waits, and gives up just before the step's deadline, which would leave no evidence.
// The first look is a plan's, whose deadline is not the step's.
func (r *rollout) await(ctx context.Context, api *kubeapi.Client, w workload) (engine.Verdict, error) {
	if deadline, ok := ctx.Deadline(); ok && r.waited && time.Until(deadline) < evidenceTime {
		return engine.Verdict{}, failure.New(failure.Failed, "timed out waiting for %s", w.awaited).WithEvidence(evidence{api.Core}.ofWorkload(ctx, w))
	}
	r.waited = true
	return engine.Wait("%s", w.awaited), nil
}

func (e evidence) podFailure(ctx context.Context, pod corev1.Pod, t startFailure) error {
	return failure.New(failure.Failed, "pod %s on %s does not start: %s", pod.Name, pod.Spec.NodeName, t.cause).
		WithEvidence(e.ofPod(ctx, pod)).WithFix("%s", t.fix)
}
