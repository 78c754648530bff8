package kube

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/spec"
)

// kubeletLabels are those that a node has from its first moment.
func kubeletLabels(host Host) string {
	labels := []string{spec.PoolLabel + "=" + host.Pool}
	for _, key := range slices.Sorted(maps.Keys(host.Labels)) {
		if kubeletMaySet(key) {
			labels = append(labels, key+"="+host.Labels[key])
		}
	}
	return strings.Join(labels, ",")
}

// kubeletMaySet is false of most of Kubernetes' own labels. A kubelet that is given one does not start.
func kubeletMaySet(key string) bool {
	domain, _, qualified := strings.Cut(key, "/")
	under := func(parent string) bool { return qualified && strings.HasSuffix("."+domain, "."+parent) }
	return !under("kubernetes.io") && !under("k8s.io") || under("node.kubernetes.io") || under("kubelet.kubernetes.io") ||
		key == "topology.kubernetes.io/zone" || key == "topology.kubernetes.io/region"
}

func hasNoWorkers(cluster *spec.Cluster) bool {
	return !slices.ContainsFunc(cluster.Workers, func(p spec.Pool) bool { return p.Count > 0 })
}

// balancerMembers runs once the nodes are Ready, so that load balancers have members throughout.
func (b Builder) balancerMembers() *engine.Step {
	var parts []engine.Check
	for _, m := range b.Machines {
		if m.ControlPlane {
			parts = append(parts, b.withAPI(func(ctx context.Context, api *API) (engine.Verdict, error) {
				return api.Balanced(ctx, b.Cluster, m.Node)
			}))
		}
	}
	parts = append(parts, func(context.Context) (engine.Verdict, error) {
		if hasNoWorkers(b.Cluster) {
			return engine.Done("the control plane"), nil
		}
		return engine.Done("the workers"), nil
	})
	return b.Graph.Add(engine.Step{ID: "addon/balancer-members", Title: "Load balancers' members", Phase: PhaseAddons, Check: engine.Sequence(parts...)})
}

// Balanced is a check that a control-plane node has the label by which kubeadm
// keeps it out of load balancers, unless they would then have no members.
func (a *API) Balanced(ctx context.Context, cluster *spec.Cluster, n spec.Node) (engine.Verdict, error) {
	const label = corev1.LabelNodeExcludeBalancers
	if _, usersOwn := n.Labels[label]; usersOwn {
		return engine.Done(""), nil
	}
	found, err := a.node(ctx, n.Server)
	if err != nil || found == nil {
		return engine.Wait("%s to register", n.Server), err
	}
	switch _, excluded := found.Labels[label]; {
	case excluded && hasNoWorkers(cluster):
		return engine.Change("let load balancers send traffic to "+n.Server, a.patchNode(found, object{"labels": object{label: nil}}, object{})), nil
	case !excluded && !hasNoWorkers(cluster):
		return engine.Change("keep load balancers' traffic off "+n.Server, a.patchNode(found, object{"labels": object{label: ""}}, object{})), nil
	}
	return engine.Done(""), nil
}

// registerTaints makes a node's taints hold from the moment that it registers.
func registerTaints(registration object, cluster *spec.Cluster, host Host) {
	// With no workers, pods have nowhere to run but on the control plane.
	alone := hasNoWorkers(cluster)
	if len(host.Taints) == 0 {
		if host.ControlPlane && alone {
			registration["taints"] = []any{}
		}
		return
	}
	texts := host.Taints
	isRole := func(text string) bool {
		t := spec.ParseTaint(text)
		return t.Key == spec.ControlPlaneRole && t.Effect == "NoSchedule"
	}
	if host.ControlPlane && !alone && !slices.ContainsFunc(texts, isRole) {
		// A list takes the place of kubeadm's own taint.
		texts = append([]string{spec.ControlPlaneRole + ":NoSchedule"}, texts...)
	}
	var taints []any
	for _, text := range texts {
		t := spec.ParseTaint(text)
		taints = append(taints, object{"key": t.Key, "value": t.Value, "effect": t.Effect})
	}
	registration["taints"] = taints
	if host.ControlPlane {
		// kubeadm passes only a worker's taints to its kubelet, and adds these later.
		arguments, _ := registration["kubeletExtraArgs"].([]any)
		registration["kubeletExtraArgs"] = append(arguments, argument("register-with-taints", strings.Join(texts, ",")))
	}
}
