package kubeaddons

import (
	"fmt"
	"strings"
	"testing"

	"example.com/kcl/internal/testkit/kubefake"
)

func TestANewNodeWaitsForItsPolicyController(t *testing.T) {
	s := newStore(t, map[string]string{})
	check := s.check(policyControllerRunsOn("n"))
	s.Expect(check, "")
	s.JSON[kubefake.SystemApps+"daemonsets/network-policy"] = "{}"
	s.Expect(check, "the controller's pod on this node")
	s.JSON[kubefake.SystemCore+"pods/a"] = `{"metadata": {"name": "network-policy-a"}, "status": {"phase": "Pending"}}`
	s.Expect(check, "network-policy-a")
	s.JSON[kubefake.SystemCore+"pods/a"] = `{"metadata": {"name": "network-policy-a"}, "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`
	s.Expect(check, "")
}

func TestPoliciesThatNothingEnforcesAreAFinding(t *testing.T) {
	s := newStore(t, map[string]string{})
	if err := CheckNoUnenforcedPolicy(t.Context(), s.Client); err != nil {
		t.Error(err)
	}
	s.JSON["/networkpolicies/deny"] = `{"metadata": {"name": "deny", "namespace": "shop"}}`
	if got := fmt.Sprint(CheckNoUnenforcedPolicy(t.Context(), s.Client)); !strings.Contains(got, "nothing enforces NetworkPolicy object shop/deny") {
		t.Errorf("got %s", got)
	}
	s.JSON[kubefake.SystemApps+"daemonsets/kube-router"] = "{}"
	if err := CheckNoUnenforcedPolicy(t.Context(), s.Client); err != nil {
		t.Errorf("with the user's own controller: %v", err)
	}
}
