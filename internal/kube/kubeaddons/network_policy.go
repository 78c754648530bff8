package kubeaddons

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeapi"
)

const (
	// nodesAtOnce bounds the SSH sessions of a check that asks every node.
	nodesAtOnce = 16
	// withPolicyRules prints the iptables commands whose tables have kube-router's chains. iptables-save loads no kernel module.
	withPolicyRules = `for tool in iptables-nft iptables-legacy; do if "$tool-save" 2>/dev/null | grep -qE '^:KUBE-(ROUTER|POD-FW|NWPLCY)-'; then echo "$tool"; fi; done`
)

// enforcesPolicies keeps pods from being drained onto a node that is still pulling the controller's image, where nothing would restrict them.
func (b Installer) enforcesPolicies(m kube.Machine) *engine.Step {
	step := m.Step(b.Graph, "network-policy", "NetworkPolicy controller", b.API.Check(policyControllerRunsOn(m.Server)))
	step.Timeout = kube.ImagePullTimeout
	step.Fix = "See `kubectl -n kube-system describe pods -l " + addons.NetworkPolicy.Selector() + "`, then run the same command again."
	return step
}

func policyControllerRunsOn(node string) kubeapi.CheckFunc {
	return func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		// An operation that enables the add-on installs it only after the nodes have changed.
		if installed, err := api.Objects.Exist(ctx, kubeapi.DaemonSet.InSystem(string(addons.NetworkPolicy))); err != nil || !installed {
			return engine.Done(""), err
		}
		pods, err := api.Core.Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: addons.NetworkPolicy.Selector(), FieldSelector: "spec.nodeName=" + node})
		if err != nil {
			return engine.Verdict{}, kubeapi.Classify(err)
		}
		if len(pods.Items) == 0 {
			return engine.Wait("the controller's pod on this node"), nil
		}
		if reason := kubeapi.PodWaitReason(pods.Items[0]); reason != "" {
			return engine.Wait("%s", reason), nil
		}
		return engine.Done(""), nil
	}
}

// policyRulesRemoved checks that no node keeps the rules of kube-router, which leaves them behind when it stops.
func policyRulesRemoved(ctx context.Context, api *kubeapi.Client, machines []kube.Machine) (engine.Verdict, error) {
	if pods, _, err := livePods(ctx, api, addons.NetworkPolicy.Selector()); err != nil || len(pods) > 0 {
		return engine.Wait("the controller's pods to stop, since they would write their rules again"), err
	}
	if own, err := runsOwnPolicyController(ctx, api.Objects); err != nil || own {
		return engine.Done(""), err
	}
	tools := make([][]string, len(machines))
	var find errgroup.Group
	find.SetLimit(nodesAtOnce)
	for i, m := range machines {
		find.Go(failure.Guarded(func() error {
			out, err := m.SSH.Sudo(ctx, "sh", "-c", withPolicyRules)
			tools[i] = strings.Fields(out)
			return err
		}))
	}
	if err := find.Wait(); err != nil || len(slices.Concat(tools...)) == 0 {
		return engine.Done(""), err
	}
	return engine.Destroy(addons.NetworkPolicy.Title(), "remove the controller's iptables rules from the nodes", func(ctx context.Context) error {
		var remove errgroup.Group
		remove.SetLimit(nodesAtOnce)
		for i, m := range machines {
			remove.Go(failure.Guarded(func() error {
				_, err := m.SSH.Sudo(ctx, append([]string{"sh", "-c", addons.RemovePolicyRules, "remove-policy-rules"}, tools[i]...)...)
				return err
			}))
		}
		return remove.Wait()
	}), nil
}

// runsOwnPolicyController reports whether the user runs a kube-router of their own, whose rules have the same names.
func runsOwnPolicyController(ctx context.Context, objects *kubeapi.Objects) (bool, error) {
	return objects.Exist(ctx, kubeapi.DaemonSet.InSystem("kube-router"))
}

// CheckNoUnenforcedPolicy fails if a cluster without the NetworkPolicy add-on has policies.
func CheckNoUnenforcedPolicy(ctx context.Context, api *kubeapi.Client) error {
	if own, err := runsOwnPolicyController(ctx, api.Objects); err != nil || own {
		return err
	}
	list, err := api.Networking.NetworkPolicies(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil || len(list.Items) == 0 {
		return kubeapi.Classify(err)
	}
	var names []string
	for _, policy := range list.Items {
		names = append(names, policy.Namespace+"/"+policy.Name)
	}
	return failure.New(failure.Failed, "addons.networkPolicy is off, so nothing enforces %s", kubeapi.NameSome("NetworkPolicy object", names)).
		WithFix("Set addons.networkPolicy to true in the cluster file, and run `kcl apply -f` with it. The policies then start to block traffic.")
}
