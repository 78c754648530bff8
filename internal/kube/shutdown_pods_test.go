package kube

import (
	"strings"
	"testing"
)

func TestPodsThatAShutdownEndedAreNoFault(t *testing.T) {
	s := newStore(t, map[string]string{
		dnsDeployment: `{"spec": {"replicas": 1}}`, dnsConfigMap: "{}", dnsService: "{}",
		systemCore + "pods/new":     `{"spec": {"nodeName": "n"}, "status": {` + ready + `}}`,
		systemCore + "pods/stopped": `{"status": {"phase": "Succeeded", "reason": "Terminated"}}`,
		systemCore + "pods/refused": `{"status": {"phase": "Failed", "reason": "NodeShutdown"}}`,
	})
	if w := s.ObserveCoreDNS(t.Context()); w.Waiting != "" || len(w.ReadyOn) != 1 {
		t.Errorf("got %+v", w)
	}
	s.objects[systemCore+"pods/evicted"] = `{"metadata": {"name": "evicted"}, "status": {"phase": "Failed", "reason": "Evicted"}}`
	if w := s.ObserveCoreDNS(t.Context()); !strings.Contains(w.Waiting, "evicted") {
		t.Errorf("got %+v", w)
	}
}
