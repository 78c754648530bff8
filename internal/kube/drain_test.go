package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/engine"
)

const (
	nodePath   = "/api/v1/nodes/n"
	replicated = `, "ownerReferences": [{"kind": "ReplicaSet", "controller": true}]`
	daemon     = `, "ownerReferences": [{"kind": "DaemonSet", "controller": true}]`
)

func nodeThatIs(ready, nodeSpec string) string {
	return fmt.Sprintf(`{"metadata": {"name": "n"}, "spec": {%s}, "status": {"conditions": [{"type": "Ready", "status": %q}]}}`, nodeSpec, ready)
}

func (s *store) addPod(name, metadata, rest string) {
	s.objects["/api/v1/namespaces/app/pods/"+name] = fmt.Sprintf(`{"metadata": {"name": %q, "namespace": "app"%s}%s}`, name, metadata, rest)
}

func (s *store) drain(force bool) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) { return s.Drained(ctx, "n", force) }
}

func (s *store) uncordon(ctx context.Context) (engine.Verdict, error) { return s.Uncordoned(ctx, "n") }

func (s *store) remove(ctx context.Context) (engine.Verdict, error) { return s.NodeRemoved(ctx, "n") }

func overBudget() *apierrors.StatusError {
	err := apierrors.NewTooManyRequests("Cannot evict pod", 10)
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: "The disruption budget web needs 1 healthy pods"}}
	return err
}

func TestADrainMovesOnlyWhatCanMoveAndIsUndone(t *testing.T) {
	s := newStore(t, map[string]string{nodePath: nodeThatIs("True", "")})
	s.addPod("web", replicated, "")
	s.addPod("agent", daemon, "")
	s.addPod("static", `, "annotations": {"kubernetes.io/config.mirror": "x"}`, "")
	s.addPod("finished", "", `, "status": {"phase": "Succeeded"}`)
	s.expect(s.drain(false), "", "PATCH n", "POST web")
	s.expect(s.drain(false), "")
	s.expect(s.uncordon, "", "PATCH n")
	if left := s.objects[nodePath]; strings.Contains(left, "unschedulable") || strings.Contains(left, cordonedByKcl) {
		t.Errorf("the node is %s", left)
	}
	s.expect(s.remove, "", "DELETE n")
	s.expect(engine.Sequence(s.drain(false), s.uncordon, s.remove), "")
}

func TestSomeoneElsesCordonStays(t *testing.T) {
	s := newStore(t, map[string]string{nodePath: nodeThatIs("True", `"unschedulable": true`)})
	s.expect(engine.Sequence(s.drain(false), s.uncordon), "")
}

func TestABudgetHoldsADrainUnlessItIsForced(t *testing.T) {
	s := newStore(t, map[string]string{nodePath: nodeThatIs("True", "")})
	s.addPod("web-1", replicated, "")
	s.addPod("web-2", replicated, "")
	allowed := 1
	s.refuse = func(_ string, dryRun bool) *apierrors.StatusError {
		if allowed == 0 {
			return overBudget()
		}
		if !dryRun {
			allowed--
		}
		return nil
	}
	s.expect(s.drain(false), "pod app/web-2, which may not be evicted yet (The disruption budget web", "PATCH n", "POST web-1")
	s.expect(s.drain(true), "", "DELETE web-2")
}

func TestBudgetsThatOverlapAreNamedAsTheReason(t *testing.T) {
	s := newStore(t, map[string]string{nodePath: nodeThatIs("True", "")})
	s.addPod("web", replicated, "")
	s.refuse = func(string, bool) *apierrors.StatusError {
		return apierrors.NewInternalError(errors.New("more than one PodDisruptionBudget"))
	}
	s.expect(s.drain(false), "more than one PodDisruptionBudget", "PATCH n")
}

func TestAPodWithNoControllerStopsADrainBeforeItBegins(t *testing.T) {
	s := newStore(t, map[string]string{nodePath: nodeThatIs("True", "")})
	s.addPod("web", replicated, "")
	s.addPod("lone", "", "")
	s.expect(s.drain(false), "would lose pod app/lone")
	s.expect(s.drain(true), "", "PATCH n", "POST lone", "POST web")
}

func TestADrainWaitsForPodsOnlyWhereTheyCanStop(t *testing.T) {
	const past, future = "2001", "2201"
	for _, c := range [][3]string{{"True", past, "pod app/web to stop"}, {"False", future, "to stop"}, {"False", past, ""}, {"Unknown", future, ""}} {
		s := newStore(t, map[string]string{nodePath: nodeThatIs(c[0], `"unschedulable": true`)})
		s.addPod("web", `, "deletionTimestamp": "`+c[1]+`-01-01T00:00:00Z"`, "")
		s.expect(s.drain(false), c[2])
	}
}

func TestADrainWaitsForVolumesButThoseOfPodsThatStay(t *testing.T) {
	const attachments = "/apis/storage.k8s.io/v1/volumeattachments/"
	s := newStore(t, map[string]string{
		nodePath: nodeThatIs("True", `"unschedulable": true`),
		"/api/v1/namespaces/app/persistentvolumeclaims/cache": `{"spec": {"volumeName": "agents"}}`,
	})
	s.addPod("agent", daemon, `, "spec": {"volumes": [{"persistentVolumeClaim": {"claimName": "cache"}}]}`)
	for volume, node := range map[string]string{"agents": "n", "data": "n", "elsewhere": "other"} {
		s.objects[attachments+volume] = fmt.Sprintf(`{"spec": {"nodeName": %q, "source": {"persistentVolumeName": %q}}, "status": {"attached": true}}`, node, volume)
	}
	s.expect(s.drain(false), "")
	s.objects["/api/v1/nodes/other"] = "{}"
	s.expect(s.drain(false), "volume data to detach")
	delete(s.objects, attachments+"data")
	s.expect(s.drain(false), "")
}

func TestADrainKeepsTheLastDNSPodUntilAnotherAnswers(t *testing.T) {
	s := newStore(t, map[string]string{nodePath: nodeThatIs("True", "")})
	dns := func(name, node, status string) corev1.Pod {
		text := fmt.Sprintf(`{"metadata": {"name": %q, "namespace": "kube-system", "labels": {"k8s-app": "kube-dns"}%s}, "spec": {"nodeName": %q}, "status": {%s}}`,
			name, replicated, node, status)
		s.objects["/api/v1/namespaces/kube-system/pods/"+name] = text
		var pod corev1.Pod
		if err := json.Unmarshal([]byte(text), &pod); err != nil {
			t.Fatal(err)
		}
		return pod
	}
	here := []corev1.Pod{dns("old", "n", ready)}
	evict := func(ctx context.Context) (engine.Verdict, error) {
		if _, left := s.objects["/api/v1/namespaces/kube-system/pods/old"]; !left {
			return engine.Done(""), nil
		}
		return s.evictedSparingDNS(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}, here, false)
	}
	dns("new", "other", starting)
	s.expect(evict, "CoreDNS to answer on another node")
	dns("new", "other", ready)
	s.expect(evict, "", "POST old")
}

func TestOnlyKclsOwnPDBGivesWayWhereDNSHasNoOtherPlace(t *testing.T) {
	const budget = "/apis/policy/v1/namespaces/kube-system/poddisruptionbudgets/dns"
	s := newStore(t, map[string]string{nodePath: nodeThatIs("True", `"unschedulable": true`)})
	s.refuse = func(string, bool) *apierrors.StatusError { return overBudget() }
	here := s.addDNSPod("old", "n", ready)
	s.addDNSPod("new", "", `"conditions": [{"type": "PodScheduled", "reason": "Unschedulable"}]`)
	evict := func(ctx context.Context) (engine.Verdict, error) {
		if s.objects[systemCore+"pods/old"] == "" {
			return engine.Done(""), nil
		}
		return s.evictedSparingDNS(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}, []corev1.Pod{here}, false)
	}
	const pdb = `{"metadata": {"name": "dns", "namespace": "kube-system", "labels": {%s}}, "spec": {"selector": {"matchLabels": {"k8s-app": "kube-dns"}}}}`
	s.objects[budget] = fmt.Sprintf(pdb, "")
	s.expect(evict, "may not be evicted yet")

	s.objects[budget] = fmt.Sprintf(pdb, `"kcl/addon": "dns-budget"`)
	if data, err := s.NodeData(t.Context(), "n"); err != nil || data.BlockingPDBs != nil {
		t.Errorf("the plan would warn of %+v, %v", data, err)
	}
	s.expect(evict, "", "DELETE old")
}
