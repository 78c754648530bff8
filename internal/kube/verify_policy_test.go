package kube

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"example.com/kcl/internal/engine"
)

func TestOnlyAPolicyThatAllowsTheTestPodsTrafficKeepsVerifyFromDenyingIt(t *testing.T) {
	s := newStore(t, map[string]string{systemPolicies + verifyName: `{"metadata": {"name": "` + verifyName + `"}, "spec": {"egress": [{}]}}`})
	for policy, want := range map[string]string{
		`"podSelector": {}`: "", `"podSelector": {}, "ingress": [{}]`: "own",
		`"podSelector": {}, "egress": [{}]`: "own", `"podSelector": {"matchLabels": {"a": "b"}}, "egress": [{}]`: "",
	} {
		s.objects[systemPolicies+"own"] = `{"metadata": {"name": "own"}, "spec": {` + policy + `}}`
		if got, err := s.policyAllowingTestPods(t.Context()); got != want || err != nil {
			t.Errorf("%s: got %q, %v", policy, got, err)
		}
	}
}

func TestADenialThatAnInterruptedVerifyLeftIsLiftedOrRemoved(t *testing.T) {
	s := newStore(t, map[string]string{systemPolicies + verifyName: `{"metadata": {"name": "` + verifyName + `"}}`})
	s.expect(func(ctx context.Context) (engine.Verdict, error) { return s.hasTestPolicy(ctx, denyingPolicy(2)) }, "")
	if verdict, err := s.hasTestPolicy(t.Context(), allowingPolicy()); err != nil || verdict.IsDone() {
		t.Errorf("the test pods stay cut off: %v", err)
	}
	s.expect(s.TestPodsRemoved, "", "DELETE "+verifyName)
}

func TestPoliciesThatNothingEnforcesAreAFinding(t *testing.T) {
	s := newStore(t, map[string]string{})
	if err := s.HasNoUnenforcedPolicy(t.Context()); err != nil {
		t.Error(err)
	}
	s.objects["/networkpolicies/deny"] = `{"metadata": {"name": "deny", "namespace": "shop"}}`
	if got := fmt.Sprint(s.HasNoUnenforcedPolicy(t.Context())); !strings.Contains(got, "nothing enforces NetworkPolicy object shop/deny") {
		t.Errorf("got %s", got)
	}
	s.objects[systemApps+"daemonsets/kube-router"] = "{}"
	if err := s.HasNoUnenforcedPolicy(t.Context()); err != nil {
		t.Errorf("with the user's own controller: %v", err)
	}
}
