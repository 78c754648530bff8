package spec

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
)

const (
	oldestDocker = "20.10.0"
	// narrowestSwarmRange leaves eight /24 for overlays, and eight for each node's bridges.
	narrowestSwarmRange = 20
)

// Swarm reports whether the engine is Docker Swarm.
func (c *Cluster) Swarm() bool { return c.Engine == EngineSwarm }

// Release names the engine and its version, as people know them.
func (c *Cluster) Release() (name, version string) {
	if c.Swarm() {
		return "Docker Swarm", c.Components.Docker.Version
	}
	return "Kubernetes", c.Version
}

// engine checks what depends on the choice between Kubernetes and Swarm.
func (v *validator) engine() {
	v.oneOf("engine", v.Engine, EngineKubernetes, EngineSwarm)
	switch v.Engine {
	case EngineSwarm:
		v.swarm()
	case EngineKubernetes:
		v.kubernetesVersion()
		v.foreign("components.docker", "Remove it, or write `engine: swarm`.")
		if v.ControlPlane.Count != 1 {
			v.report("controlPlane.count", "Write 1.", "this release makes one control-plane node, not %d", v.ControlPlane.Count)
		}
	}
}

func (v *validator) swarm() {
	if count := v.ControlPlane.Count; count != 1 && count != 3 {
		v.report("controlPlane.count", "Write 1 or 3.", "this release makes one Swarm manager or three, not %d", count)
	}
	if bits := v.Network.Services.Bits(); bits < 12 || bits > narrowestSwarmRange {
		v.report("network.services", fmt.Sprintf("Use a range from /12 to /%d.", narrowestSwarmRange),
			"kcl cannot cut Docker's networks from %s", v.Network.Services)
	}
	if mirror, err := url.Parse(v.Mirrors.Registry); err == nil && mirror.Host != "" && strings.Trim(mirror.Path, "/") != "" {
		v.report("mirrors.registry", "Use a registry at the root of its host.", "Docker cannot name an image in a registry that is under a path")
	}
	v.docker()
	v.dropKubernetes()
}

// docker holds the download to HTTPS, because no checksum is published for it.
func (v *validator) docker() {
	docker := v.Components.Docker
	v.release("components.docker", docker, oldestDocker)
	field, address := "components.docker.url", docker.URL
	if address == "" {
		field, address = "mirrors.files", v.Mirrors.Files
	}
	if strings.HasPrefix(strings.ToLower(address), "http:") && docker.SHA256 == "" {
		v.report(field, "Use https, or set components.docker.sha256.", "Docker publishes no checksum, so plain HTTP would leave it unverified")
	}
}

// dropKubernetes refuses Kubernetes' fields in the user's file, and forgets
// those of the defaults, which serve clusters of both engines.
func (v *validator) dropKubernetes() {
	const remove = "Remove it."
	v.foreign("version", "Remove it; components.docker.version chooses Docker's.")
	for _, field := range []string{"addons", "kubeadm", "kubelet", "kubeProxy", "containerd"} {
		v.foreign(field, remove)
	}
	for _, name := range []string{"containerd", "runc", "cni", "kubeadm", "kubelet", "kubectl", "coredns", "pause"} {
		v.foreign("components."+name, remove)
	}
	v.Version, v.Addons = "", Addons{}
	v.Kubeadm, v.Kubelet, v.KubeProxy, v.Containerd = nil, nil, nil, nil

	const useLabels = "Use labels, and give services a constraint."
	v.foreign("taints", useLabels)
	v.foreign("controlPlane.taints", useLabels)
	v.Taints, v.ControlPlane.Taints = nil, nil
	v.Workers = slices.Clone(v.Workers) // The defaults may share it.
	for i := range v.Workers {
		if v.Workers[i].Taints != nil {
			v.foreign(fmt.Sprintf("workers[%d].taints", i), useLabels)
		}
		v.Workers[i].Taints = nil
	}
}

// foreign reports a field of the other engine, if the user's own file sets it.
// That file is the last layer, so it is the one that placed the root.
func (v *validator) foreign(field, fix string) {
	if at, written := v.positions[field]; written && at.File == v.positions[""].File {
		name, _ := v.Release()
		v.report(field, fix, "this means nothing to %s", name)
	}
}
