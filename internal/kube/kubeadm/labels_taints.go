package kubeadm

import (
	"maps"
	"slices"
	"strings"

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

// HasNoWorkers reports whether the control plane must run the user's pods too.
func HasNoWorkers(cluster *spec.Cluster) bool {
	return !slices.ContainsFunc(cluster.Workers, func(p spec.Pool) bool { return p.Count > 0 })
}

// registerTaints makes a node's taints hold from the moment that it registers.
func registerTaints(registration object, cluster *spec.Cluster, host Host) {
	// With no workers, pods have nowhere to run but on the control plane.
	alone := HasNoWorkers(cluster)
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
