package kube

import "testing"

func TestANewNodeWaitsForItsPolicyController(t *testing.T) {
	s := newStore(t, map[string]string{})
	check := s.builder().withAPI(policyControllerRunsOn("n"))
	s.expect(check, "")
	s.objects[systemApps+"daemonsets/network-policy"] = "{}"
	s.expect(check, "the controller's pod on this node")
	s.objects[systemCore+"pods/a"] = `{"metadata": {"name": "network-policy-a"}, "status": {"phase": "Pending"}}`
	s.expect(check, "network-policy-a")
	s.objects[systemCore+"pods/a"] = `{"metadata": {"name": "network-policy-a"}, "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`
	s.expect(check, "")
}
