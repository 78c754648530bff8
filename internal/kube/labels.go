package kube

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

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

// labelled gives a node the labels that its kubelet could not.
func labelled(m Machine) func(context.Context, *API) (engine.Verdict, error) {
	return func(ctx context.Context, api *API) (engine.Verdict, error) {
		if len(m.Labels) == 0 {
			return engine.Done(""), nil
		}
		found, err := api.node(ctx, m.Server)
		if err != nil || found == nil {
			return engine.Wait("the node to register"), err
		}
		missing := maps.Clone(m.Labels)
		maps.DeleteFunc(missing, func(key, _ string) bool {
			_, has := found.Labels[key]
			return has
		})
		if len(missing) == 0 {
			return engine.Done(""), nil
		}
		patch, err := json.Marshal(object{"metadata": object{"labels": missing}})
		return engine.Change("label the node with "+strings.Join(slices.Sorted(maps.Keys(missing)), ", "), func(ctx context.Context) error {
			_, err := api.CoreV1().Nodes().Patch(ctx, m.Server, types.MergePatchType, patch, metav1.PatchOptions{})
			return classify(err)
		}), err
	}
}

func hasNoWorkers(cluster *spec.Cluster) bool {
	return !slices.ContainsFunc(cluster.Workers, func(p spec.Pool) bool { return p.Count > 0 })
}

// balancerMembers takes off the label by which kubeadm keeps the control plane
// out of load balancers. With no workers they would have no members.
func (b Builder) balancerMembers() *engine.Step {
	const label = corev1.LabelNodeExcludeBalancers
	var parts []engine.Check
	for _, m := range b.Machines {
		if _, usersOwn := m.Labels[label]; usersOwn {
			continue
		}
		parts = append(parts, b.withAPI(func(ctx context.Context, api *API) (engine.Verdict, error) {
			found, err := api.node(ctx, m.Server)
			if err != nil || found == nil {
				return engine.Wait("%s to register", m.Server), err
			}
			if _, excluded := found.Labels[label]; !excluded {
				return engine.Done(""), nil
			}
			return engine.Change("let load balancers send traffic to "+m.Server, func(ctx context.Context) error {
				patch := `{"metadata": {"labels": {"` + label + `": null}}}`
				_, err := api.CoreV1().Nodes().Patch(ctx, m.Server, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
				return classify(err)
			}), nil
		}))
	}
	parts = append(parts, func(context.Context) (engine.Verdict, error) { return engine.Done("the control plane"), nil })
	return b.Graph.Add(engine.Step{ID: "addon/balancer-members", Title: "Load balancers' members", Phase: PhaseAddons, Check: engine.Sequence(parts...)})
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
