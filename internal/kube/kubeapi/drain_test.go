package kubeapi

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/testkit/kubefake"
)

func (s *store) addPod(name, metadata, rest string) {
	s.JSON["/api/v1/namespaces/app/pods/"+name] = fmt.Sprintf(`{"metadata": {"name": %q, "namespace": "app"%s}%s}`, name, metadata, rest)
}

func (s *store) drain(force bool) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) { return s.Drained(ctx, "n", force) }
}

func (s *store) uncordon(ctx context.Context) (engine.Verdict, error) { return s.Uncordoned(ctx, "n") }

func (s *store) remove(ctx context.Context) (engine.Verdict, error) { return s.NodeRemoved(ctx, "n") }

func refusedByPDB() *apierrors.StatusError {
	err := apierrors.NewTooManyRequests("Cannot evict pod", 10)
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: "The disruption budget web needs 1 healthy pods"}}
	return err
}

func TestADrainMovesOnlyWhatCanMoveAndIsUndone(t *testing.T) {
	s := newStore(t, map[string]string{kubefake.NodePath: kubefake.Node("True", "")})
	s.addPod("web", kubefake.OwnedByReplicaSet, "")
	s.addPod("agent", kubefake.OwnedByDaemonSet, "")
	s.addPod("static", `, "annotations": {"kubernetes.io/config.mirror": "x"}`, "")
	s.addPod("finished", "", `, "status": {"phase": "Succeeded"}`)
	s.Expect(s.drain(false), "", "PATCH n", "POST web")
	s.Expect(s.drain(false), "")
	s.Expect(s.uncordon, "", "PATCH n")
	if left := s.JSON[kubefake.NodePath]; strings.Contains(left, "unschedulable") || strings.Contains(left, cordonedByKcl) {
		t.Errorf("the node is %s", left)
	}
	s.Expect(s.remove, "", "DELETE n")
	s.Expect(engine.Sequence(s.drain(false), s.uncordon, s.remove), "")
}

func TestSomeoneElsesCordonStays(t *testing.T) {
	s := newStore(t, map[string]string{kubefake.NodePath: kubefake.Node("True", `"unschedulable": true`)})
	s.Expect(engine.Sequence(s.drain(false), s.uncordon), "")
}

func TestAPDBHoldsADrainUnlessItIsForced(t *testing.T) {
	s := newStore(t, map[string]string{kubefake.NodePath: kubefake.Node("True", "")})
	s.addPod("web-1", kubefake.OwnedByReplicaSet, "")
	s.addPod("web-2", kubefake.OwnedByReplicaSet, "")
	allowed := 1
	s.RefuseEviction = func(_ string, dryRun bool) *apierrors.StatusError {
		if allowed == 0 {
			return refusedByPDB()
		}
		if !dryRun {
			allowed--
		}
		return nil
	}
	s.Expect(s.drain(false), "pod app/web-2, which may not be evicted yet (The disruption budget web", "PATCH n", "POST web-1")
	s.Expect(s.drain(true), "", "DELETE web-2")
}

func TestPDBsThatOverlapAreNamedAsTheReason(t *testing.T) {
	s := newStore(t, map[string]string{kubefake.NodePath: kubefake.Node("True", "")})
	s.addPod("web", kubefake.OwnedByReplicaSet, "")
	s.RefuseEviction = func(string, bool) *apierrors.StatusError {
		return apierrors.NewInternalError(errors.New("more than one PodDisruptionBudget"))
	}
	s.Expect(s.drain(false), "more than one PodDisruptionBudget", "PATCH n")
}

func TestAPodWithNoControllerStopsADrainBeforeItBegins(t *testing.T) {
	s := newStore(t, map[string]string{kubefake.NodePath: kubefake.Node("True", "")})
	s.addPod("web", kubefake.OwnedByReplicaSet, "")
	s.addPod("lone", "", "")
	s.Expect(s.drain(false), "would lose pod app/lone")
	s.Expect(s.drain(true), "", "PATCH n", "POST lone", "POST web")
}

func TestADrainWaitsForPodsOnlyWhereTheyCanStop(t *testing.T) {
	const past, future = "2001", "2201"
	for _, c := range [][3]string{{"True", past, "pod app/web to stop"}, {"False", future, "to stop"}, {"False", past, ""}, {"Unknown", future, ""}} {
		s := newStore(t, map[string]string{kubefake.NodePath: kubefake.Node(c[0], `"unschedulable": true`)})
		s.addPod("web", `, "deletionTimestamp": "`+c[1]+`-01-01T00:00:00Z"`, "")
		s.Expect(s.drain(false), c[2])
	}
}

func TestADrainWaitsForVolumesButThoseOfPodsThatStay(t *testing.T) {
	const attachments = "/apis/storage.k8s.io/v1/volumeattachments/"
	s := newStore(t, map[string]string{
		kubefake.NodePath: kubefake.Node("True", `"unschedulable": true`),
		"/api/v1/namespaces/app/persistentvolumeclaims/cache": `{"spec": {"volumeName": "agents"}}`,
	})
	s.addPod("agent", kubefake.OwnedByDaemonSet, `, "spec": {"volumes": [{"persistentVolumeClaim": {"claimName": "cache"}}]}`)
	for volume, node := range map[string]string{"agents": "n", "data": "n", "elsewhere": "other"} {
		s.JSON[attachments+volume] = fmt.Sprintf(`{"spec": {"nodeName": %q, "source": {"persistentVolumeName": %q}}, "status": {"attached": true}}`, node, volume)
	}
	s.Expect(s.drain(false), "")
	s.JSON["/api/v1/nodes/other"] = "{}"
	s.Expect(s.drain(false), "volume data to detach")
	delete(s.JSON, attachments+"data")
	s.Expect(s.drain(false), "")
}

func TestADrainKeepsTheLastDNSPodUntilAnotherAnswers(t *testing.T) {
	s := newStore(t, map[string]string{kubefake.NodePath: kubefake.Node("True", "")})
	here := []corev1.Pod{s.AddDNSPod("old", "n", kubefake.PodReady)}
	evict := func(ctx context.Context) (engine.Verdict, error) {
		if _, left := s.JSON["/api/v1/namespaces/kube-system/pods/old"]; !left {
			return engine.Done(""), nil
		}
		return drain{api: s.Client, node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}}.evictedSparingDNS(ctx, here)
	}
	s.AddDNSPod("new", "other", kubefake.PodStarting)
	s.Expect(evict, "CoreDNS to answer on another node")
	s.AddDNSPod("new", "other", kubefake.PodReady)
	s.Expect(evict, "", "POST old")
}

func TestOnlyKclsOwnPDBGivesWayWhereDNSHasNoOtherPlace(t *testing.T) {
	const budget = "/apis/policy/v1/namespaces/kube-system/poddisruptionbudgets/dns"
	s := newStore(t, map[string]string{kubefake.NodePath: kubefake.Node("True", `"unschedulable": true`)})
	s.RefuseEviction = func(string, bool) *apierrors.StatusError { return refusedByPDB() }
	here := s.AddDNSPod("old", "n", kubefake.PodReady)
	s.AddDNSPod("new", "", `"conditions": [{"type": "PodScheduled", "reason": "Unschedulable"}]`)
	evict := func(ctx context.Context) (engine.Verdict, error) {
		if s.JSON[kubefake.SystemCore+"pods/old"] == "" {
			return engine.Done(""), nil
		}
		return drain{api: s.Client, node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}}.evictedSparingDNS(ctx, []corev1.Pod{here})
	}
	const pdb = `{"metadata": {"name": "dns", "namespace": "kube-system", "labels": {%s}}, "spec": {"selector": {"matchLabels": {"k8s-app": "kube-dns"}}}}`
	s.JSON[budget] = fmt.Sprintf(pdb, "")
	s.Expect(evict, "may not be evicted yet")

	s.JSON[budget] = fmt.Sprintf(pdb, `"kcl/addon": "dns-budget"`)
	if data, err := s.NodeData(t.Context(), "n"); err != nil || data.BlockingPDBs != nil {
		t.Errorf("the plan would warn of %+v, %v", data, err)
	}
	s.Expect(evict, "", "DELETE old")
}

func TestTwoDrainsDoNotEvictBothDNSPods(t *testing.T) {
	s := newStore(t, map[string]string{})
	decide := func(node string, pod corev1.Pod) engine.Verdict {
		verdict, err := drain{api: s.Client, node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}}.evictedSparingDNS(t.Context(), []corev1.Pod{pod})
		if err != nil {
			t.Fatal(err)
		}
		return verdict
	}
	first, second := s.AddDNSPod("first", "a", kubefake.PodReady), s.AddDNSPod("second", "b", kubefake.PodReady)
	s.AddDNSPod("third", "c", kubefake.PodStarting)
	// Each drain decides while the other's pod is still ready.
	for _, verdict := range []engine.Verdict{decide("a", first), decide("b", second)} {
		graph, verdicts := &engine.Graph{}, []engine.Verdict{verdict, engine.Done("")}
		graph.Add(engine.Step{ID: "drain", Check: func(context.Context) (next engine.Verdict, _ error) {
			next, verdicts = verdicts[0], verdicts[1:]
			return next, nil
		}})
		if err := engine.Run(t.Context(), graph, engine.Options{}); err != nil {
			t.Fatal(err)
		}
	}
	if s.JSON[kubefake.SystemCore+"pods/first"] != "" || s.JSON[kubefake.SystemCore+"pods/second"] == "" {
		t.Errorf("only the first pod had to be evicted, and the cluster has %q", s.JSON)
	}
}
