package clusterfile

import (
	"testing"

	"example.com/kcl/internal/spec"
)

const minimalSwarm = minimal + "engine: swarm\n"

func TestEachSwarmMistakeGivesOneProblemAtItsField(t *testing.T) {
	for text, field := range map[string]string{
		"version: 1.34.3":                                     "version",
		"addons: {cinderCSI: true}":                           "addons",
		"kubelet: {maxPods: 20}":                              "kubelet",
		"kubeadm: {etcd: {}}":                                 "kubeadm",
		"kubeProxy: {mode: ipvs}":                             "kubeProxy",
		"containerd: {oom_score: 1}":                          "containerd",
		"components: {runc: {version: 1.2.0}}":                "components.runc",
		"taints: ['a=b:NoSchedule']":                          "taints",
		"workers: [{name: a, taints: ['a=b:NoSchedule']}]":    "workers[0].taints",
		"controlPlane: {count: 2}":                            "controlPlane.count",
		"network: {services: 10.96.0.0/24}":                   "network.services",
		"mirrors: {registry: 'https://example.org/v2/cache'}": "mirrors.registry",
		"components: {docker: {version: 19.03.15}}":           "components.docker.version",
		"components: {docker: {url: 'http://example.org/d'}}": "components.docker.url",
	} {
		if found := problems(t, minimalSwarm+text); len(found) != 1 || found[0].Field != field || found[0].Line != 5 {
			t.Errorf("%s: %v", text, found)
		}
	}
	if found := problems(t, minimal+"components: {docker: {version: 28.0.4}}"); len(found) != 1 || found[0].Field != "components.docker" {
		t.Errorf("Docker's version in a file for Kubernetes: %v", found)
	}
}

func TestSiteDefaultsServeBothEngines(t *testing.T) {
	site := document(t, "clouds.yaml", "version: 1.33.1\naddons: {cinderCSI: true}\nkubelet: {maxPods: 20}\n"+
		"workers: [{name: a, taints: ['a=b:NoSchedule']}]\ncomponents: {docker: {version: 28.0.4}}")
	r := resolve(t, minimalSwarm, site)
	if _, version := r.Release(); version != "28.0.4" || r.Kubelet != nil || r.Nodes()[1].Taints != nil || len(r.Warnings) > 0 {
		t.Errorf("the swarm is %+v, with the warnings %v", r.Cluster, r.Warnings)
	}
	if r.Defaults.Workers[0].Taints == nil {
		t.Error("the defaults were changed")
	}
	if r := resolve(t, minimal, site); r.Version != "1.33.1" || r.Components.Docker != (spec.Release{}) {
		t.Errorf("the Kubernetes cluster is %+v", r.Cluster)
	}
}

func TestKubernetesNeedsNoDefaultForDocker(t *testing.T) {
	frozen := spec.Defaults()
	frozen.Components.Docker = spec.Release{}
	if _, err := Resolve(frozen, nil, document(t, "c.yaml", minimal)); err != nil {
		t.Error(err)
	}
}
