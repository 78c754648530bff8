package spec

// engine checks what depends on the choice between Kubernetes and Swarm.
func (v *validator) engine() {
	v.oneOf("engine", v.Engine, EngineKubernetes)
	v.kubernetesVersion()
	if v.ControlPlane.Count != 1 {
		v.report("controlPlane.count", "Write 1.", "this release makes one control-plane node, not %d", v.ControlPlane.Count)
	}
}
