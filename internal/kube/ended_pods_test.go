package kube

import (
	"testing"
)

func TestEndedPodsAreNoFaultOnceTheyAreReplaced(t *testing.T) {
	s := newStore(t, map[string]string{
		dnsDeployment: `{"spec": {"replicas": 1}}`, dnsConfigMap: "{}", dnsService: "{}",
		systemCore + "pods/new":     `{"spec": {"nodeName": "n"}, "status": {` + ready + `}}`,
		systemCore + "pods/stopped": `{"status": {"phase": "Succeeded", "reason": "Terminated"}}`,
		systemCore + "pods/refused": `{"status": {"phase": "Failed", "reason": "NodeShutdown"}}`,
		systemCore + "pods/silent":  `{"status": {"phase": "Succeeded"}}`,
		systemCore + "pods/evicted": `{"status": {"phase": "Failed", "reason": "Evicted"}}`,
	})
	if w := s.ObserveCoreDNS(t.Context()); w.Waiting != "" || len(w.ReadyOn) != 1 {
		t.Errorf("got %+v", w)
	}
	delete(s.objects, systemCore+"pods/new")
	if w := s.ObserveCoreDNS(t.Context()); len(w.ReadyOn) != 0 {
		t.Errorf("got %+v", w)
	}
}
