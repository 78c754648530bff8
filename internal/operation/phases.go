package operation

import (
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/provision"
)

// The phases that no lower package owns. In PhaseSettle, an operation reconciles the whole cluster with its state.
const (
	phasePreflight engine.Phase = "preflight"
	phaseState     engine.Phase = "state"
	PhaseFlannel   engine.Phase = "flannel"
	PhaseSettle    engine.Phase = "settle"
)

// Phases lists the phases of a create, in order.
func Phases() []engine.Phase {
	return []engine.Phase{
		phasePreflight, provision.PhaseTrust, provision.PhaseNetwork, provision.PhaseServers,
		PhaseFlannel, kube.PhaseCluster, kube.PhaseAddons, kube.PhaseVerify,
	}
}

// Reconciles reports whether a phase fixes whatever drift it finds, so that only its steps can tell what it will do.
func Reconciles(phase engine.Phase) bool {
	return phase == provision.PhaseNetwork || phase == PhaseSettle
}
