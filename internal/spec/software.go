package spec

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// Software is the part of a cluster file that a running node cannot take without restarting
// its programs. Each node has its own copy, so that nodes change one after another.
type Software struct {
	Version     string            `json:"version"`
	Components  Components        `json:"components"`
	Mirrors     Mirrors           `json:"mirrors,omitzero"`
	Proxy       Proxy             `json:"proxy,omitzero"`
	NTP         []string          `json:"ntp,omitempty"`
	Kubelet     Settings          `json:"kubelet,omitempty"`
	Containerd  Settings          `json:"containerd,omitempty"`
	Kubeadm     Settings          `json:"kubeadm,omitempty"`
	KubeProxy   Settings          `json:"kubeProxy,omitempty"`
	ExtraArgs   map[string]string `json:"extraArgs,omitempty"`
	Security    Security          `json:"security,omitzero"`
	Reliability Reliability       `json:"reliability,omitzero"`
}

// Software returns that part of the file.
func (c *Cluster) Software() Software {
	return Software{
		Version: c.Version, Components: c.Components.withAddonsOf(Components{}), Mirrors: c.Mirrors, Proxy: c.Proxy, NTP: c.Network.NTP,
		Kubelet: c.Kubelet, Containerd: c.Containerd, Kubeadm: c.Kubeadm, KubeProxy: c.KubeProxy, ExtraArgs: c.API.ExtraArgs,
		Security: c.Security, Reliability: c.Reliability.withSpreadDNSOf(Reliability{}),
	}
}

// Running returns the file as a node with that software has it.
func (c *Cluster) Running(s Software) *Cluster {
	file := c.clone()
	s.Components = s.Components.withAddonsOf(c.Components)
	file.Security, file.Reliability = s.Security, s.Reliability.withSpreadDNSOf(c.Reliability)
	file.Version, file.Components, file.Mirrors, file.Proxy, file.Network.NTP = s.Version, s.Components, s.Mirrors, s.Proxy, s.NTP
	file.Kubelet, file.Containerd, file.Kubeadm, file.KubeProxy, file.API.ExtraArgs = s.Kubelet, s.Containerd, s.Kubeadm, s.KubeProxy, s.ExtraArgs
	return file
}

// withAddonsOf takes from other the components that run as pods, and so belong to no node.
func (c Components) withAddonsOf(other Components) Components {
	c.Verify, c.CloudProvider, c.KubeRouter, c.MetricsServer = other.Verify, other.CloudProvider, other.KubeRouter, other.MetricsServer
	return c
}

// withSpreadDNSOf takes from other the one setting that no node reads.
func (r Reliability) withSpreadDNSOf(other Reliability) Reliability {
	r.SpreadDNS = other.SpreadDNS
	return r
}

// Same reports whether a node of that role would notice no difference.
func (s Software) Same(other Software, controlPlane bool) bool {
	if !controlPlane {
		s, other = s.ofWorkers(), other.ofWorkers()
	}
	return Digest(s) == Digest(other)
}

func (s Software) ofWorkers() Software {
	s.Kubeadm, s.KubeProxy, s.ExtraArgs = nil, nil, nil
	s.Components.CoreDNS, s.Components.Kubectl = Tag{}, Source{}
	s.Security, s.Reliability = s.Security.ofWorkers(), s.Reliability.ofWorkers()
	return s
}

// Digest is a short name for a part of a cluster file.
func Digest(part any) string {
	data, _ := json.Marshal(part) // Every part has been read from YAML or JSON.
	return fmt.Sprintf("%.6x", sha256.Sum256(data))
}

// Downgrades lists the components of which the software has a newer release than the file.
func (s Software) Downgrades(file *Cluster) (older []Difference) {
	has, wants := s.Components, file.Components
	releases := []Difference{
		{Field: "components.etcd.version", Old: has.Etcd.Version, New: wants.Etcd.Version},
		{Field: "components.flannel.version", Old: has.Flannel.Version, New: wants.Flannel.Version},
	}
	if file.Swarm() {
		releases = append(releases, Difference{Field: "components.docker.version", Old: has.Docker.Version, New: wants.Docker.Version})
	} else {
		releases = append(releases,
			Difference{Field: "version", Old: s.Version, New: file.Version},
			Difference{Field: "components.containerd.version", Old: has.Containerd.Version, New: wants.Containerd.Version},
			Difference{Field: "components.runc.version", Old: has.Runc.Version, New: wants.Runc.Version},
			Difference{Field: "components.cni.version", Old: has.CNI.Version, New: wants.CNI.Version},
		)
	}
	return slices.DeleteFunc(releases, func(d Difference) bool { return d.New == "" || compareVersions(d.New, d.Old) >= 0 })
}

// WithSoftwareOf returns the file with the versions and node settings of another.
func (c *Cluster) WithSoftwareOf(other *Cluster) *Cluster {
	file := c.Running(other.Software())
	file.Components = other.Components
	return file
}

// RolledBack returns the software that a node goes back to after a failed update: the last good Kubernetes and settings.
// The other components keep their releases, since an older etcd or containerd may not read what a newer one has written.
func (s Software) RolledBack(good Software) Software {
	has := s.Components
	if has.Containerd != good.Components.Containerd {
		good.Containerd = s.Containerd
	}
	good.Components.Containerd, good.Components.Runc, good.Components.CNI = has.Containerd, has.Runc, has.CNI
	good.Components.Etcd, good.Components.Flannel = has.Etcd, has.Flannel
	return good
}

// WithAPIServerOf returns the software with the settings that another gives the API server.
func (s Software) WithAPIServerOf(other Software) Software {
	kubeadm := maps.Collect(maps.All(other.Kubeadm))
	for _, component := range []string{"controllerManager", "scheduler"} {
		if delete(kubeadm, component); s.Kubeadm[component] != nil {
			kubeadm[component] = s.Kubeadm[component]
		}
	}
	s.ExtraArgs, s.Kubeadm, s.Security = other.ExtraArgs, kubeadm, other.Security
	return s
}
