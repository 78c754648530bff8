package kube

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

const (
	policyPods = addons.Label + "=" + string(addons.NetworkPolicy)
	// nodesAtOnce bounds the SSH sessions of a check that asks every node.
	nodesAtOnce = 16
	// withPolicyRules prints the iptables commands whose tables have kube-router's chains. Saving loads no kernel module.
	withPolicyRules = `for tool in iptables-nft iptables-legacy; do if "$tool-save" 2>/dev/null | grep -qE '^:KUBE-(ROUTER|POD-FW|NWPLCY)-'; then echo "$tool"; fi; done`
)

// enforcesPolicies keeps pods from being drained onto a node that is still pulling the controller's image, where nothing would restrict them.
func (b Builder) enforcesPolicies(m Machine) *engine.Step {
	step := b.nodeStep(m, "network-policy", "NetworkPolicy controller", b.withAPI(policyControllerRunsOn(m.Server)))
	step.Timeout = slowTimeout
	step.Fix = "See `kubectl -n kube-system describe pods -l " + policyPods + "`, then run the same command again."
	return step
}

func policyControllerRunsOn(node string) func(context.Context, *API) (engine.Verdict, error) {
	return func(ctx context.Context, api *API) (engine.Verdict, error) {
		// An operation that turns the add-on on installs it only after the nodes have changed.
		if installed, err := api.exists(ctx, systemApps+"daemonsets/"+string(addons.NetworkPolicy)); err != nil || !installed {
			return engine.Done(""), err
		}
		pods, err := api.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: policyPods, FieldSelector: "spec.nodeName=" + node})
		if err != nil {
			return engine.Verdict{}, classify(err)
		}
		if len(pods.Items) == 0 {
			return engine.Wait("the controller's pod on this node"), nil
		}
		if reason := awaited(pods.Items[0]); reason != "" {
			return engine.Wait("%s", reason), nil
		}
		return engine.Done(""), nil
	}
}

// policyRulesRemoved checks that no node keeps the rules of kube-router, which leaves them behind when it stops.
func (b Builder) policyRulesRemoved(ctx context.Context, api *API) (engine.Verdict, error) {
	if pods, _, err := api.livePods(ctx, policyPods); err != nil || len(pods) > 0 {
		return engine.Wait("the controller's pods to stop, since they would write their rules again"), err
	}
	if own, err := api.runsOwnPolicyController(ctx); err != nil || own {
		return engine.Done(""), err
	}
	tools := make([][]string, len(b.Machines))
	err := b.onEachMachine(func(i int, m Machine) error {
		out, err := m.SSH.Sudo(ctx, "sh", "-c", withPolicyRules)
		tools[i] = strings.Fields(out)
		return err
	})
	if err != nil || len(slices.Concat(tools...)) == 0 {
		return engine.Done(""), err
	}
	return engine.Destroy(addons.NetworkPolicy.Title(), "remove the controller's iptables rules from the nodes", func(ctx context.Context) error {
		return b.onEachMachine(func(i int, m Machine) error {
			_, err := m.SSH.Sudo(ctx, append([]string{"sh", "-c", addons.RemovePolicyRules, "remove-policy-rules"}, tools[i]...)...)
			return err
		})
	}), nil
}

func (b Builder) onEachMachine(do func(int, Machine) error) error {
	var group errgroup.Group
	group.SetLimit(nodesAtOnce)
	for i, m := range b.Machines {
		group.Go(failure.Guarded(func() error { return do(i, m) }))
	}
	return group.Wait()
}

// runsOwnPolicyController reports whether the user runs a kube-router of their own, whose rules have the same names.
func (a *API) runsOwnPolicyController(ctx context.Context) (bool, error) {
	return a.get(ctx, systemApps+"daemonsets/kube-router", &appsv1.DaemonSet{})
}

// HasNoUnenforcedPolicy fails if a cluster without the NetworkPolicy add-on has policies.
func (a *API) HasNoUnenforcedPolicy(ctx context.Context) error {
	if own, err := a.runsOwnPolicyController(ctx); err != nil || own {
		return err
	}
	list, err := a.NetworkingV1().NetworkPolicies(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil || len(list.Items) == 0 {
		return classify(err)
	}
	var names []string
	for _, policy := range list.Items {
		names = append(names, policy.Namespace+"/"+policy.Name)
	}
	return failure.New(failure.Failed, "addons.networkPolicy is off, so nothing enforces %s", some("NetworkPolicy object", names)).
		WithFix("Set addons.networkPolicy to true in the cluster file, and run `kcl apply -f` with it. The policies then start to block traffic.")
}
