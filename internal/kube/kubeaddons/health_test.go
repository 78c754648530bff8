package kubeaddons

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/testkit/kubefake"
)

func TestCoreDNSThatIsScaledToZeroIsFoundAndScaledUp(t *testing.T) {
	s := newStore(t, map[string]string{dnsDeploymentPath: `{"spec": {"replicas": 0}}`, dnsConfigMapPath: "{}", dnsServicePath: "{}"})
	if w := s.observer().CoreDNS(t.Context()); !strings.Contains(w.Defect, "scaled to 0") {
		t.Errorf("got %+v", w)
	}
	check := func(ctx context.Context) (engine.Verdict, error) { return dnsHasReplicas(ctx, s.Client) }
	s.Expect(check, "", "PATCH coredns")

	s.JSON[dnsDeploymentPath] = `{"spec": {"replicas": 1}}`
	s.Expect(check, "")
	s.JSON[kubefake.SystemCore+"pods/dns"] = `{"spec": {"nodeName": "n"}, "status": {` + kubefake.PodReady + `}}`
	if w := s.observer().CoreDNS(t.Context()); w.Defect != "" || !slices.Equal(w.ReadyOn, []string{"n"}) {
		t.Errorf("got %+v", w)
	}
	delete(s.JSON, dnsServicePath)
	if w := s.observer().CoreDNS(t.Context()); !strings.Contains(w.Defect, "Service kube-dns is missing") {
		t.Errorf("got %+v", w)
	}
}

func TestKubeProxyMustBeWantedOnEveryNode(t *testing.T) {
	s := newStore(t, map[string]string{proxyConfigMapPath: "{}"})
	if w := s.observer().KubeProxy(t.Context(), 2); !strings.Contains(w.Defect, "DaemonSet kube-proxy is missing") {
		t.Errorf("got %+v", w)
	}
	for pods, everywhere := range []bool{false, false, true} {
		s.JSON[proxyDaemonSetPath] = fmt.Sprintf(`{"status": {"desiredNumberScheduled": %d, "numberReady": %[1]d}}`, pods)
		if w := s.observer().KubeProxy(t.Context(), 2); w.Everywhere != everywhere || w.Err != nil {
			t.Errorf("with %d pods: %+v", pods, w)
		}
	}
}

func TestEndedPodsAreNoFaultOnceTheyAreReplaced(t *testing.T) {
	s := newStore(t, map[string]string{
		dnsDeploymentPath: `{"spec": {"replicas": 1}}`, dnsConfigMapPath: "{}", dnsServicePath: "{}",
		kubefake.SystemCore + "pods/new":     `{"spec": {"nodeName": "n"}, "status": {` + kubefake.PodReady + `}}`,
		kubefake.SystemCore + "pods/stopped": `{"status": {"phase": "Succeeded", "reason": "Terminated"}}`,
		kubefake.SystemCore + "pods/refused": `{"status": {"phase": "Failed", "reason": "NodeShutdown"}}`,
		kubefake.SystemCore + "pods/silent":  `{"status": {"phase": "Succeeded"}}`,
		kubefake.SystemCore + "pods/evicted": `{"status": {"phase": "Failed", "reason": "Evicted"}}`,
	})
	if w := s.observer().CoreDNS(t.Context()); w.Waiting != "" || len(w.ReadyOn) != 1 {
		t.Errorf("got %+v", w)
	}
	delete(s.JSON, kubefake.SystemCore+"pods/new")
	if w := s.observer().CoreDNS(t.Context()); len(w.ReadyOn) != 0 {
		t.Errorf("got %+v", w)
	}
}

func TestAnAddonThatDoesNotRunIsReportedWithThePodThatFails(t *testing.T) {
	const want = "pod the-pod on  does not start: the image the/image cannot be pulled"
	observer := Observer{API: cannedAPI(t, waiting("ErrImagePull", "not found", 0)), Cluster: spec.Defaults()}
	err := observer.CheckRunning(t.Context(), addons.CloudController)
	if fmt.Sprint(err) != want || !slices.Contains(failure.Describe(err).Evidence, "Events of pod the-pod:") {
		t.Errorf("got %+v", failure.Describe(err))
	}
	observer.API = cannedAPI(t, kubefake.PodReady)
	if err := observer.CheckRunning(t.Context(), addons.CloudController); err != nil {
		t.Error(err)
	}
}
