package kubeaddons

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/spec"
)

// uninitialized is on a node from when it registers until the cloud controller has found its server.
const uninitialized = "node.cloudprovider.kubernetes.io/uninitialized"

func (b Installer) callingCloud() []addons.Addon {
	return slices.DeleteFunc(slices.Clone(b.Enabled), func(addon addons.Addon) bool { return !addon.CallsCloud() })
}

// BuildCloudConfig adds the steps that put the cloud's credential and authority in the
// add-ons' Secret, and wait until each add-on runs with them. It needs no machines.
func (b Installer) BuildCloudConfig() {
	config := b.cloudConfig(b.Graph.Add(engine.Step{ID: "addon/api", Title: "API server", Phase: kube.PhaseAddons, Check: b.API.Check(kubeapi.ServerReady),
		Fix: "See `kcl doctor`, then run the same command again."}))
	for _, addon := range b.callingCloud() {
		b.cloudAddon(addon, config)
	}
}

// cloudAddons also returns the step, if one is needed, after which other pods can be scheduled.
func (b Installer) cloudAddons(joinable, proxy *engine.Step, ready []*engine.Step) (steps, untainted []*engine.Step) {
	on := b.callingCloud()
	if len(on) == 0 {
		return nil, nil
	}
	config := b.cloudConfig(joinable)
	for _, addon := range on {
		step := b.cloudAddon(addon, config)
		if addon == addons.CloudController {
			steps = append(steps, step)
			step = b.nodesInitialized().After(step).After(ready...)
			untainted = []*engine.Step{step}
		} else {
			step.After(proxy).After(untainted...).After(ready...)
		}
		steps = append(steps, step)
	}
	if slices.ContainsFunc(on, func(a addons.Addon) bool { return a != addons.CinderCSI }) {
		steps = append(steps, b.balancerMembers().After(ready...))
	}
	return steps, untainted
}

func (b Installer) cloudAddon(addon addons.Addon, config engine.Out[addons.Inputs]) *engine.Step {
	step := b.addonStep(addon, "", addon.Title())
	inputs := engine.Input(step, config)
	step.Check = b.installed(&rollout{addon: addon}, func(context.Context) (addons.Inputs, error) { return inputs(), nil })
	return step
}

// nodesInitialized is a step of its own, so that its time starts when the slowest node is Ready.
func (b Installer) nodesInitialized() *engine.Step {
	pods := &rollout{addon: addons.CloudController}
	parts := []engine.Check{engine.Once(b.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		return b.initialized(ctx, api, pods)
	}))}
	for _, m := range b.Machines {
		// The controller has set the labels of zone and instance type, which the file may set too.
		if len(m.Labels) > 0 {
			parts = append(parts, engine.Once(b.API.Check(kube.LabelsAndTaintsSet(b.Cluster, m.Node, m.Former))))
		}
	}
	return b.Graph.Add(engine.Step{
		ID: "addon/nodes-initialized", Title: "Nodes initialized", Phase: kube.PhaseAddons, Timeout: engine.DefaultTimeout + time.Duration(len(parts))*time.Second,
		Fix:   "See `kubectl -n kube-system logs -l " + pods.addon.Selector() + "`, then run the same command again.",
		Check: engine.Sequence(parts...),
	})
}

// initialized waits for the cloud controller to clear the taint of every node.
func (b Installer) initialized(ctx context.Context, api *kubeapi.Client, pods *rollout) (engine.Verdict, error) {
	list, err := api.Core.Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return engine.Verdict{}, kubeapi.Classify(err)
	}
	tainted := map[string]bool{}
	for _, n := range list.Items {
		tainted[n.Name] = slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == uninitialized })
	}
	i := slices.IndexFunc(b.Machines, func(m kube.Machine) bool { return tainted[m.Server] })
	if i < 0 {
		return engine.Done(""), nil
	}
	controller, err := pods.addon.Workloads(b.Cluster)
	if err != nil {
		return engine.Verdict{}, err
	}
	w, err := readWorkload(ctx, api, controller[0])
	if err != nil {
		return engine.Verdict{}, err
	}
	w.awaited = "the cloud controller to clear the taint " + uninitialized + " of " + b.Machines[i].Server
	return pods.await(ctx, api, w)
}

// balancerMembers runs once the nodes are Ready, so that load balancers have members throughout.
func (b Installer) balancerMembers() *engine.Step {
	var parts []engine.Check
	for _, m := range b.Machines {
		if m.ControlPlane {
			parts = append(parts, b.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
				return balancerLabelSet(ctx, api, b.Cluster, m.Node)
			}))
		}
	}
	parts = append(parts, func(context.Context) (engine.Verdict, error) {
		if kubeadm.HasNoWorkers(b.Cluster) {
			return engine.Done("the control plane"), nil
		}
		return engine.Done("the workers"), nil
	})
	return b.Graph.Add(engine.Step{ID: "addon/balancer-members", Title: "Load balancers' members", Phase: kube.PhaseAddons, Check: engine.Sequence(parts...)})
}

// balancerLabelSet is a check that a control-plane node has the label by which kubeadm
// keeps it out of load balancers, unless they would then have no members.
func balancerLabelSet(ctx context.Context, api *kubeapi.Client, cluster *spec.Cluster, n spec.Node) (engine.Verdict, error) {
	const label = corev1.LabelNodeExcludeBalancers
	if _, usersOwn := n.Labels[label]; usersOwn {
		return engine.Done(""), nil
	}
	found, err := api.Node(ctx, n.Server)
	if err != nil || found == nil {
		return engine.Wait("%s to register", n.Server), err
	}
	switch _, excluded := found.Labels[label]; {
	case excluded && kubeadm.HasNoWorkers(cluster):
		return engine.Change("let load balancers send traffic to "+n.Server, api.PatchNode(found, map[string]any{"labels": map[string]any{label: nil}}, map[string]any{})), nil
	case !excluded && !kubeadm.HasNoWorkers(cluster):
		return engine.Change("keep load balancers' traffic off "+n.Server, api.PatchNode(found, map[string]any{"labels": map[string]any{label: ""}}, map[string]any{})), nil
	}
	return engine.Done(""), nil
}
