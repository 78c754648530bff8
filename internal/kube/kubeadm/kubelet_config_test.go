package kubeadm

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"example.com/kcl/internal/spec"
)

func TestAKubeletIsGivenOnlyLabelsThatItMaySet(t *testing.T) {
	labels := map[string]string{}
	for key := range strings.FieldsSeq("a k8s.io mykubernetes.io/a node.kubernetes.io/a topology.kubernetes.io/zone node-role.kubernetes.io/a kubernetes.io/role x.k8s.io/a") {
		labels[key] = "v"
	}
	got := kubeletLabels(Host{Node: spec.Node{Pool: "p", Custom: spec.Custom{Labels: labels}}})
	if want := "kcl/pool=p,a=v,k8s.io=v,mykubernetes.io/a=v,node.kubernetes.io/a=v,topology.kubernetes.io/zone=v"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTaintsHoldFromRegistrationAndTheControlPlaneKeepsItsOwn(t *testing.T) {
	const role = spec.ControlPlaneRole
	for _, test := range []struct {
		controlPlane bool
		workers      int
		want         string
	}{
		{false, 1, "taints:\n- effect: NoExecute\n  key: a\n  value: b\n"},
		{true, 0, "kubeletExtraArgs:\n- name: register-with-taints\n  value: a=b:NoExecute\ntaints:\n- effect: NoExecute\n  key: a\n  value: b\n"},
		{true, 1, "kubeletExtraArgs:\n- name: register-with-taints\n  value: " + role + ":NoSchedule,a=b:NoExecute\n" +
			"taints:\n- effect: NoSchedule\n  key: " + role + "\n  value: \"\"\n- effect: NoExecute\n  key: a\n  value: b\n"},
	} {
		registration := object{}
		registerTaints(registration, &spec.Cluster{Workers: []spec.Pool{{Count: test.workers}}},
			Host{Node: spec.Node{ControlPlane: test.controlPlane, Custom: spec.Custom{Taints: []string{"a=b:NoExecute"}}}})
		if got, err := yaml.Marshal(registration); err != nil || string(got) != test.want {
			t.Errorf("got\n%s\nwant\n%s", got, test.want)
		}
	}
}
