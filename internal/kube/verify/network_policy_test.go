package verify

import (
	"context"
	"testing"

	"example.com/kcl/internal/engine"
)

const systemPolicies = "/apis/networking.k8s.io/v1/namespaces/kube-system/networkpolicies/"

func TestOnlyAPolicyThatAllowsTheTestPodsTrafficKeepsVerifyFromDenyingIt(t *testing.T) {
	s := newStore(t, map[string]string{systemPolicies + verifyName: `{"metadata": {"name": "` + verifyName + `"}, "spec": {"egress": [{}]}}`})
	for policy, want := range map[string]string{
		`"podSelector": {}`: "", `"podSelector": {}, "ingress": [{}]`: "own",
		`"podSelector": {}, "egress": [{}]`: "own", `"podSelector": {"matchLabels": {"a": "b"}}, "egress": [{}]`: "",
	} {
		s.JSON[systemPolicies+"own"] = `{"metadata": {"name": "own"}, "spec": {` + policy + `}}`
		if got, err := policyAllowingTestPods(t.Context(), s.Networking); got != want || err != nil {
			t.Errorf("%s: got %q, %v", policy, got, err)
		}
	}
}

func TestADenialThatAnInterruptedVerifyLeftIsLiftedOrRemoved(t *testing.T) {
	s := newStore(t, map[string]string{systemPolicies + verifyName: `{"metadata": {"name": "` + verifyName + `"}}`})
	s.Expect(func(ctx context.Context) (engine.Verdict, error) {
		return hasTestPolicy(ctx, s.Networking, denyingPolicy(2))
	}, "")
	if verdict, err := hasTestPolicy(t.Context(), s.Networking, allowingPolicy()); err != nil || verdict.IsDone() {
		t.Errorf("the test pods stay cut off: %v", err)
	}
	s.Expect(s.check(TestPodsRemoved), "", "DELETE "+verifyName)
}
