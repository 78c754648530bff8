package operation

import (
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/provision"
)

const (
	phasePreflight engine.Phase = "preflight"
	PhaseFlannel   engine.Phase = "flannel"
)

// Phases lists the phases of a create, in order.
func Phases() []engine.Phase {
	return []engine.Phase{
		phasePreflight, provision.PhaseTrust, provision.PhaseNetwork, provision.PhaseServers,
		PhaseFlannel, kube.PhaseCluster, kube.PhaseAddons, kube.PhaseVerify,
	}
}

const PhaseSettle engine.Phase = "settle"

// Reconciles reports whether a phase puts right what it finds, so that only its steps can tell what it will do.
func Reconciles(phase engine.Phase) bool {
	return phase == provision.PhaseNetwork || phase == PhaseSettle
}
