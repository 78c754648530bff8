package kubeaddons

import (
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/testkit/kubefake"
)

func TestADNSPodIsMovedOnlyIfAllShareANodeAndAnotherCanTakeIt(t *testing.T) {
	s := newStore(t, map[string]string{})
	spread := func() engine.Check { return s.check(dnsIsSpread(spec.Defaults())) }
	s.AddDNSPod("answers", "first", kubefake.PodReady)
	s.AddDNSPod("starts", "first", kubefake.PodStarting)
	for _, unfit := range []string{kubefake.Node("False", ""), kubefake.Node("True", `"unschedulable": true`), kubefake.Node("True", `"taints": [{"key": "a", "effect": "NoSchedule"}]`)} {
		s.JSON[kubefake.NodePath] = unfit
		s.Expect(spread(), "")
	}
	s.JSON[kubefake.NodePath] = kubefake.Node("True", `"taints": [{"key": "`+spec.ControlPlaneRole+`", "effect": "NoSchedule"}]`)
	s.Expect(spread(), "", "POST starts")
	s.AddDNSPod("moved", "n", kubefake.PodStarting)
	s.Expect(spread(), "")
}

func TestCoreDNSWaitsForASecondNodeThatCanRunIt(t *testing.T) {
	b := Installer{Cluster: spec.Defaults()}
	var ready []*engine.Step
	for i, taints := range []string{"", "gpu:NoSchedule", "", ""} {
		b.Machines = append(b.Machines, kube.Machine{Node: spec.Node{ControlPlane: i == 0, Custom: spec.Custom{Taints: strings.Fields(taints)}}})
		ready = append(ready, &engine.Step{})
	}
	if got := b.readyForDNS(ready); !slices.Equal(got, []*engine.Step{ready[0], ready[2]}) {
		t.Errorf("it waits for %v of %v", got, ready)
	}
	if b.Cluster.Reliability.SpreadDNS = false; b.readyForDNS(ready) != nil {
		t.Error("it waits though spreadDNS is off")
	}
}
