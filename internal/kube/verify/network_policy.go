package verify

import (
	"context"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/kubeapi"
)

// testPodsAllowed lets the test pods talk even where the user's policies deny traffic in kube-system.
func (v Builder) testPodsAllowed(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
	if !v.NetworkPolicy {
		return engine.Done(""), nil
	}
	return hasTestPolicy(ctx, api.Networking, allowingPolicy())
}

// denial repeats the request that succeeded in the Service probe, now under a NetworkPolicy that denies it.
func (v Builder) denial(pods engine.Out[testPods]) *engine.Step {
	step := v.probe(pods, "network-policy", "NetworkPolicy", "a connection that a NetworkPolicy denies to fail",
		"See `kubectl -n kube-system logs -l "+addons.NetworkPolicy.Selector()+"`.",
		func(p testPods, i int) []string { return []string{"denied", p.peer(i)} })
	denied := step.Check
	step.Check = v.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		if v.Record.Passed() {
			return denied(ctx)
		}
		if name, err := policyAllowingTestPods(ctx, api.Networking); err != nil || name != "" {
			return engine.Done("skipped: the NetworkPolicy kube-system/" + name + " allows the test pods' traffic, and no policy can override that"), err
		}
		if verdict, err := hasTestPolicy(ctx, api.Networking, denyingPolicy(len(v.Machines))); err != nil || !verdict.IsDone() {
			return verdict, err
		}
		return denied(ctx)
	})
	return step
}

// policyAllowingTestPods names a user's NetworkPolicy that allows any of the test pods' traffic, or returns "".
func policyAllowingTestPods(ctx context.Context, client kubeapi.Networking) (string, error) {
	list, err := client.NetworkPolicies(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
	if err != nil {
		return "", kubeapi.Classify(err)
	}
	for _, policy := range list.Items {
		selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector)
		if err == nil && policy.Name != verifyName && len(policy.Spec.Ingress)+len(policy.Spec.Egress) > 0 && selector.Matches(labels.Set(verifyMeta().Labels)) {
			return policy.Name, nil
		}
	}
	return "", nil
}

func testPolicy(types ...networkingv1.PolicyType) networkingv1.NetworkPolicySpec {
	return networkingv1.NetworkPolicySpec{PodSelector: metav1.LabelSelector{MatchLabels: verifyMeta().Labels}, PolicyTypes: types}
}

func allowingPolicy() networkingv1.NetworkPolicySpec {
	policy := testPolicy(networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress)
	policy.Ingress, policy.Egress = []networkingv1.NetworkPolicyIngressRule{{}}, []networkingv1.NetworkPolicyEgressRule{{}}
	return policy
}

// denyingPolicy denies egress alone, which a pod's own node enforces, so that each node proves its own controller.
// On one node the Service leads the pod back to itself, which kube-router blocks only if ingress is denied too.
func denyingPolicy(nodes int) networkingv1.NetworkPolicySpec {
	if nodes == 1 {
		return testPolicy(networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress)
	}
	return testPolicy(networkingv1.PolicyTypeEgress)
}

// hasTestPolicy checks that the test pods have that policy.
func hasTestPolicy(ctx context.Context, client kubeapi.Networking, policy networkingv1.NetworkPolicySpec) (engine.Verdict, error) {
	wanted, summary := &networkingv1.NetworkPolicy{ObjectMeta: verifyMeta(), Spec: policy}, "deny the test pods' traffic with a NetworkPolicy"
	if len(policy.Egress) > 0 {
		summary = "allow the test pods' traffic with a NetworkPolicy"
	}
	policies := client.NetworkPolicies(metav1.NamespaceSystem)
	live, err := policies.Get(ctx, verifyName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return engine.Change(summary, func(ctx context.Context) error {
			_, err := policies.Create(ctx, wanted, metav1.CreateOptions{})
			return kubeapi.Classify(err)
		}), nil
	case err != nil || len(live.Spec.Egress) == len(wanted.Spec.Egress):
		return engine.Done(""), kubeapi.Classify(err)
	}
	live.Spec = wanted.Spec
	return engine.Change(summary, func(ctx context.Context) error {
		_, err := policies.Update(ctx, live, metav1.UpdateOptions{})
		return kubeapi.ClassifyWrite(err)
	}), nil
}
