package kubeaddons

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/testkit/kubefake"
)

func waiting(reason, message string, restarts int) string {
	return fmt.Sprintf(`"containerStatuses": [{"name": "main", "image": "the/image", "restartCount": %d, "lastState": {"terminated": {}},
		"state": {"waiting": {"reason": %q, "message": %q}}}]`, restarts, reason, message)
}

// cannedAPI has a DaemonSet with one pod in the given status, and a node that is still tainted.
func cannedAPI(t *testing.T, status string) *kubeapi.Client {
	replies := map[string]string{
		"cloud-controller": `{"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"uid": "set"}, "spec": {"selector": {"matchLabels": {"a": "b"}}},
			"status": {"desiredNumberScheduled": 1, "updatedNumberScheduled": 1, "numberAvailable": 1}}`,
		"pods":   `{"items": [{"metadata": {"name": "the-pod", "namespace": "kube-system", "uid": "pod"}, "status": {` + status + `}}]}`,
		"nodes":  `{"items": [{"metadata": {"name": "demo-node-0"}, "spec": {"taints": [{"key": "` + uninitialized + `"}]}}]}`,
		"events": `{"items": [{"reason": "BackOff", "message": "an event"}]}`,
		"log":    "its last words\n",
	}
	return connect(t, kubefake.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, replies[r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:]])
	}))
}

func TestAddonThatDoesNotStartFailsWithItsEventsAndLog(t *testing.T) {
	controller := &addons.Object{Object: map[string]any{"kind": "DaemonSet", "metadata": map[string]any{"name": "cloud-controller"}}}
	for _, c := range []struct {
		name, status string
		// soon is the failure long before the deadline, and late the one at it.
		soon, late string
	}{
		{"missing image", waiting("ErrImagePull", "the/image: not found", 0), "the/image cannot be pulled", "cannot be pulled"},
		{"registry is down", waiting("ErrImagePull", "connection refused", 0), "", "connection refused"},
		{"one crash", waiting("CrashLoopBackOff", "", 1), "", "timed out"},
		{"crash loop", waiting("CrashLoopBackOff", "", crashLoopRestarts), "the/image, keeps exiting", "keeps exiting"},
		{"never ready", kubefake.PodStarting, "", "the-pod to be ready"},
		{"taint stays", kubefake.PodReady, "", "clear the taint"},
	} {
		api := cannedAPI(t, c.status)
		b := Installer{Cluster: spec.Defaults(), Machines: []kube.Machine{{Node: spec.Node{Server: "demo-node-0"}}}}
		pods := &rollout{addon: addons.CloudController}
		if _, err := pods.recordOldPods(t.Context(), api); err != nil {
			t.Fatal(err)
		}
		check := engine.Sequence(
			func(ctx context.Context) (engine.Verdict, error) { return pods.check(ctx, api, controller) },
			func(ctx context.Context) (engine.Verdict, error) { return b.initialized(ctx, api, pods) },
		)
		if verdict, err := check(t.Context()); err != nil || verdict.IsDone() {
			t.Errorf("%s: a pod from an earlier run gave %v, %v", c.name, verdict, err)
		}
		clear(pods.old)
		nearlyOver, cancel := context.WithTimeout(t.Context(), evidenceTime)
		for i, ctx := range []context.Context{t.Context(), nearlyOver} {
			want := []string{c.soon, c.late}[i]
			verdict, err := check(ctx)
			evidence := strings.Join(failure.Describe(err).Evidence, "\n")
			explained := strings.Contains(evidence, "BackOff: an event") && strings.Contains(evidence, "(the/image):\n  its last words")
			if verdict.IsDone() || (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || !explained) {
				t.Errorf("%s: want %q, got %v with %q", c.name, want, err, evidence)
			}
		}
		cancel()
	}
}

func TestAPodThatCrashesBeforeKubeProxyIsReadyGetsAnotherTry(t *testing.T) {
	const ready = `"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "2026-01-01T00:0%d:00Z"}]`
	server := &addons.Object{Object: map[string]any{"kind": "DaemonSet", "metadata": map[string]any{"name": "server"}}}
	for _, c := range []struct {
		proxy, want string
		retriedOn   []string
	}{
		{kubefake.PodStarting, "since the-pod reaches the API through it", nil},
		{fmt.Sprintf(ready, 2), "which had started before kube-proxy", nil},
		{fmt.Sprintf(ready, 2), "keeps exiting", []string{"n"}},
		{fmt.Sprintf(ready, 0), "keeps exiting", nil},
	} {
		api := connect(t, kubefake.Serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			const pod = `{"items": [{"metadata": {"name": %q, "creationTimestamp": "2026-01-01T00:01:00Z"}, "spec": {"nodeName": "n"}, "status": {%s}}]}`
			switch {
			case r.URL.Query().Get("labelSelector") == proxyLabel:
				fmt.Fprintf(w, pod, "kube-proxy", c.proxy)
			case strings.HasSuffix(r.URL.Path, "/pods"):
				fmt.Fprintf(w, pod, "the-pod", waiting("CrashLoopBackOff", "", crashLoopRestarts))
			case strings.HasSuffix(r.URL.Path, "/server"):
				fmt.Fprint(w, `{"apiVersion": "apps/v1", "kind": "DaemonSet", "spec": {"selector": {"matchLabels": {"a": "b"}}}}`)
			default:
				fmt.Fprint(w, `{}`)
			}
		}))
		pods := &rollout{addon: addons.MetricsServer, failingSince: map[types.UID]time.Time{}, retriedOn: c.retriedOn}
		verdict, err := pods.check(t.Context(), api, server)
		if got := fmt.Sprint(verdict, err); !strings.Contains(got, c.want) || (err != nil) != (c.want == "keeps exiting") {
			t.Errorf("with kube-proxy at %s: want %q, got %s", c.proxy, c.want, got)
		}
	}
}

func TestAnAddonDoesNotWaitForANodeThatIsDown(t *testing.T) {
	const pods = "/api/v1/namespaces/kube-system/pods/"
	set := &addons.Object{Object: map[string]any{"kind": "DaemonSet", "metadata": map[string]any{"name": "agent"}}}
	for state, want := range map[string]string{"Unknown": "", "True": "pod stuck to be ready"} {
		s := newStore(t, map[string]string{
			kubefake.SystemApps + "daemonsets/agent": `{"status": {"desiredNumberScheduled": 2, "updatedNumberScheduled": 2, "numberAvailable": 1}}`,
			kubefake.NodePath:                        kubefake.Node(state, ""),
			pods + "stuck":                           `{"metadata": {"name": "stuck"}, "spec": {"nodeName": "n"}}`,
			pods + "sound":                           `{"metadata": {"name": "sound"}, "spec": {"nodeName": "other"}, "status": {` + kubefake.PodReady + `}}`,
		})
		s.Expect(func(ctx context.Context) (engine.Verdict, error) { return (&rollout{}).check(ctx, s.Client, set) }, want)
	}
}

func TestAPodOfADeletedNodeDoesNotMakeAnAddonAvailable(t *testing.T) {
	deployment := &addons.Object{Object: map[string]any{"kind": "Deployment", "metadata": map[string]any{"name": "metrics"}}}
	s := newStore(t, map[string]string{
		kubefake.SystemApps + "deployments/metrics": `{"spec": {"replicas": 1}, "status": {"updatedReplicas": 1, "availableReplicas": 1}}`,
		kubefake.SystemCore + "pods/metrics":        `{"spec": {"nodeName": "n"}, "status": {` + kubefake.PodReady + `}}`,
		kubefake.NodePath:                           kubefake.Node("True", ""),
	})
	check := func(ctx context.Context) (engine.Verdict, error) {
		return (&rollout{}).check(ctx, s.Client, deployment)
	}
	s.Expect(check, "")
	delete(s.JSON, kubefake.NodePath)
	s.Expect(check, "the pods of Deployment metrics")
}
