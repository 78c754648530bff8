package clusterfile

import (
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"example.com/kcl/internal/spec"
)

const (
	oldestDocker = "20.10.0"
	// narrowestSwarmRange leaves eight /24 for overlays, and eight for each node's bridges.
	narrowestSwarmRange = 20
)

// engine checks what depends on the choice between Kubernetes and Swarm.
func (v *validator) engine() {
	v.oneOf("engine", v.Engine, "Cluster.engine")
	switch v.Engine {
	case spec.EngineSwarm:
		v.swarm()
	case spec.EngineKubernetes:
		v.kubernetesVersion()
		drop(v, "components.docker", &v.Components.Docker, "Remove it, or write `engine: swarm`.")
		drop(v, "reliability.rotateLogs", &v.Reliability.RotateLogs, "Remove it; the kubelet rotates the logs of its containers.")
		if count := v.ControlPlane.Count; count != 1 && count != 3 && count != 5 {
			v.report("controlPlane.count", "Write 1, 3 or 5.", "kcl makes a control plane of one, three or five nodes, not %d", count)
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
	if v.API.Endpoint == spec.EndpointOctavia {
		drop(v, "api.endpoint", &v.API.Endpoint, "Use keepalived or nodes: one docker command makes several calls, which must reach the same manager.")
	}
	v.docker()
	v.dropKubernetes()
	v.dropKubernetesFeatures()
}

// docker holds the download to HTTPS, because no checksum is published for it.
func (v *validator) docker() {
	docker := v.Components.Docker
	v.release("components.docker", docker, oldestDocker)
	v.httpsUnlessPinned("docker", "Docker", docker.Source)
}

func (v *validator) dropKubernetes() {
	const remove, useLabels = "Remove it.", "Use labels, and give services a constraint."
	drop(v, "version", &v.Version, "Remove it; components.docker.version chooses Docker's.")
	drop(v, "addons", &v.Addons, remove)
	drop(v, "kubeadm", &v.Kubeadm, remove)
	drop(v, "kubelet", &v.Kubelet, remove)
	drop(v, "kubeProxy", &v.KubeProxy, remove)
	drop(v, "containerd", &v.Containerd, remove)
	c := &v.Components
	for name, pin := range map[string]*spec.Release{"containerd": &c.Containerd, "runc": &c.Runc, "cni": &c.CNI} {
		drop(v, "components."+name, pin, "Remove it; Docker's release holds all that it needs.")
	}
	for name, source := range map[string]*spec.Source{"kubeadm": &c.Kubeadm, "kubelet": &c.Kubelet, "kubectl": &c.Kubectl} {
		drop(v, "components."+name, source, remove)
	}
	drop(v, "components.coredns", &c.CoreDNS, remove)
	drop(v, "components.cloudProvider", &c.CloudProvider, remove)
	drop(v, "components.kubeRouter", &c.KubeRouter, remove)
	drop(v, "components.metricsServer", &c.MetricsServer, remove)
	drop(v, "components.crictl", &c.Crictl, remove)
	drop(v, "api.extraArgs", &v.API.ExtraArgs, remove)
	drop(v, "components.pause", &c.Pause, remove)

	drop(v, "taints", &v.Taints, useLabels)
	drop(v, "controlPlane.taints", &v.ControlPlane.Taints, useLabels)
	v.Workers = slices.Clone(v.Workers) // The defaults may share it.
	for i := range v.Workers {
		drop(v, fmt.Sprintf("workers[%d].taints", i), &v.Workers[i].Taints, useLabels)
	}
}

// drop forgets a field of the other engine, since defaults serve clusters of
// both. In the user's own file, which is the last to place the root, it is a mistake.
func drop[T any](v *validator, field string, value *T, fix string) {
	if at, written := v.positions[field]; written && at.File == v.positions[""].File && !reflect.ValueOf(*value).IsZero() {
		name, _ := v.Release()
		v.report(field, fix, "this means nothing to %s", name)
	}
	*value = *new(T)
}

// dropKubernetesFeatures leaves a swarm the features that apply to it.
func (v *validator) dropKubernetesFeatures() {
	const remove = "Remove it."
	drop(v, "security.podSecurity", &v.Security.PodSecurity, remove)
	for field, value := range map[string]*bool{
		"security.encryptSecrets": &v.Security.EncryptSecrets, "security.audit": &v.Security.Audit,
		"security.restrictAnonymous": &v.Security.RestrictAnonymous, "security.verifyKubelets": &v.Security.VerifyKubelets,
		"reliability.reserveResources": &v.Reliability.ReserveResources, "reliability.gracefulShutdown": &v.Reliability.GracefulShutdown,
		"reliability.spreadDNS": &v.Reliability.SpreadDNS,
	} {
		drop(v, field, value, remove)
	}
}
