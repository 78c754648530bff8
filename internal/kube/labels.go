package kube

import (
	"slices"

	"example.com/kcl/internal/spec"
)

const poolLabel = "kcl/pool"

// kubeletLabels are those that a node has from its first moment.
func kubeletLabels(host Host) string { return poolLabel + "=" + host.Pool }

func registerTaints(registration object, cluster *spec.Cluster, host Host) {
	if host.ControlPlane && !slices.ContainsFunc(cluster.Workers, func(p spec.Pool) bool { return p.Count > 0 }) {
		// With no workers, pods have nowhere else to run.
		registration["taints"] = []any{}
	}
}
