package kube

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/spec"
)

func (s *store) addDNSPod(name, node, status string) (pod corev1.Pod) {
	text := fmt.Sprintf(`{"metadata": {"name": %q, "namespace": "kube-system", "labels": {"k8s-app": "kube-dns"}%s}, "spec": {"nodeName": %q}, "status": {%s}}`,
		name, replicated, node, status)
	if s.objects[systemCore+"pods/"+name] = text; json.Unmarshal([]byte(text), &pod) != nil {
		s.Fatalf("%s is not a pod", text)
	}
	return pod
}

func (s *store) builder() Builder {
	return Builder{Cluster: spec.Defaults(), API: func() (*API, error) { return s.API, nil }}
}

func TestADNSPodIsMovedOnlyIfAllShareANodeAndAnotherCanTakeIt(t *testing.T) {
	s := newStore(t, map[string]string{})
	spread := func() engine.Check { return s.builder().withAPI(dnsIsSpread()) }
	s.addDNSPod("answers", "first", ready)
	s.addDNSPod("starts", "first", starting)
	for _, unfit := range []string{nodeThatIs("False", ""), nodeThatIs("True", `"unschedulable": true`), nodeThatIs("True", `"taints": [{"key": "a", "effect": "NoSchedule"}]`)} {
		s.objects[nodePath] = unfit
		s.expect(spread(), "")
	}
	s.objects[nodePath] = nodeThatIs("True", `"taints": [{"key": "`+spec.ControlPlaneRole+`", "effect": "NoSchedule"}]`)
	s.expect(spread(), "", "POST starts")
	s.addDNSPod("moved", "n", starting)
	s.expect(spread(), "")
}

func TestCoreDNSWaitsForASecondNodeThatCanRunIt(t *testing.T) {
	b := Builder{Cluster: spec.Defaults()}
	var ready []*engine.Step
	for i, taints := range []string{"", "gpu:NoSchedule", "", ""} {
		b.Machines = append(b.Machines, Machine{Node: spec.Node{ControlPlane: i == 0, Custom: spec.Custom{Taints: strings.Fields(taints)}}})
		ready = append(ready, &engine.Step{})
	}
	if got := b.readyForDNS(ready); !slices.Equal(got, []*engine.Step{ready[0], ready[2]}) {
		t.Errorf("it waits for %v of %v", got, ready)
	}
	if b.Cluster.Reliability.SpreadDNS = false; b.readyForDNS(ready) != nil {
		t.Error("it waits though spreadDNS is off")
	}
}
