package kubeaddons

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/testkit/kubefake"
)

func (s *store) labelsAndTaints(workers int, n spec.Node, former spec.Custom) engine.Check {
	cluster := &spec.Cluster{Workers: []spec.Pool{{Count: workers}}}
	n.Server = "n"
	return func(ctx context.Context) (engine.Verdict, error) {
		verdict, err := kube.LabelsAndTaintsSet(cluster, n, former)(ctx, s.Client)
		if err != nil || !verdict.IsDone() || !n.ControlPlane {
			return verdict, err
		}
		return balancerLabelSet(ctx, s.Client, cluster, n)
	}
}

func (s *store) hasLabelsAndTaints(want string) {
	s.Helper()
	n, err := s.Node(s.Context(), "n")
	if err != nil {
		s.Fatal(err)
	}
	var taints []string
	for _, taint := range n.Spec.Taints {
		taints = append(taints, taint.ToString())
	}
	if slices.Sort(taints); fmt.Sprint(n.Labels, taints) != want {
		s.Errorf("got %v %v, want %s", n.Labels, taints, want)
	}
}

func TestLabelsAndTaintsFollowTheFileAndOthersStay(t *testing.T) {
	s := newStore(t, map[string]string{kubefake.NodePath: `{"metadata": {"name": "n", "labels": {"a": "1", "b": "1", "theirs": "1"}}, "spec": {"taints": [
		{"key": "a", "value": "1", "effect": "NoSchedule"}, {"key": "b", "effect": "NoSchedule"}, {"key": "b", "effect": "NoExecute"}]}}`})
	first := spec.Custom{Labels: map[string]string{"a": "1", "b": "1"}, Taints: []string{"a=1:NoSchedule", "b:NoSchedule"}}
	second := spec.Custom{Labels: map[string]string{"a": "2", "c": ""}, Taints: []string{"a=2:NoSchedule", "c:NoSchedule"}}
	// The node keeps no record yet, like those of the last release.
	s.Expect(s.labelsAndTaints(1, spec.Node{Custom: first}, first), "")
	s.Expect(s.labelsAndTaints(1, spec.Node{Custom: second}, first), "", "PATCH n")
	s.hasLabelsAndTaints("map[a:2 c: theirs:1] [a=2:NoSchedule b:NoExecute c:NoSchedule]")
	s.Expect(s.labelsAndTaints(1, spec.Node{Custom: second}, spec.Custom{}), "")
	s.Expect(s.labelsAndTaints(1, spec.Node{}, spec.Custom{Labels: map[string]string{"theirs": "1"}}), "", "PATCH n")
	s.hasLabelsAndTaints("map[theirs:1] [b:NoExecute]")
}

func TestTheControlPlaneTakesWorkOnlyWhileThereAreNoWorkers(t *testing.T) {
	const role = spec.ControlPlaneRole + ":NoSchedule"
	s, n := newStore(t, map[string]string{kubefake.NodePath: `{"metadata": {"name": "n"}}`}), spec.Node{ControlPlane: true}
	s.Expect(s.labelsAndTaints(0, n, spec.Custom{}), "")
	s.Expect(s.labelsAndTaints(2, n, spec.Custom{}), "", "PATCH n", "PATCH n")
	s.hasLabelsAndTaints("map[node.kubernetes.io/exclude-from-external-load-balancers:] [" + role + "]")
	s.Expect(s.labelsAndTaints(0, n, spec.Custom{}), "", "PATCH n", "PATCH n")
	s.hasLabelsAndTaints("map[] []")
	n.Taints = []string{role}
	s.Expect(s.labelsAndTaints(0, n, spec.Custom{}), "", "PATCH n")
	s.hasLabelsAndTaints("map[] [" + role + "]")
}
