package spec

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
)

// Software is the part of a cluster file that a running node cannot take without restarting
// its programs. Each node has its own copy, so that nodes change one after another.
type Software struct {
	Version    string            `json:"version"`
	Components Components        `json:"components"`
	Mirrors    Mirrors           `json:"mirrors,omitzero"`
	Proxy      Proxy             `json:"proxy,omitzero"`
	NTP        []string          `json:"ntp,omitempty"`
	Kubelet    Settings          `json:"kubelet,omitempty"`
	Containerd Settings          `json:"containerd,omitempty"`
	Kubeadm    Settings          `json:"kubeadm,omitempty"`
	KubeProxy  Settings          `json:"kubeProxy,omitempty"`
	ExtraArgs  map[string]string `json:"extraArgs,omitempty"`
}

// Software returns that part of the file.
func (c *Cluster) Software() Software {
	components := c.Components
	// These two run as pods.
	components.Verify, components.CloudProvider = Image{}, Tag{}
	return Software{
		Version: c.Version, Components: components, Mirrors: c.Mirrors, Proxy: c.Proxy, NTP: c.Network.NTP,
		Kubelet: c.Kubelet, Containerd: c.Containerd, Kubeadm: c.Kubeadm, KubeProxy: c.KubeProxy, ExtraArgs: c.API.ExtraArgs,
	}
}

// Running returns the file as a node with that software has it.
func (c *Cluster) Running(s Software) *Cluster {
	file := c.clone()
	s.Components.Verify, s.Components.CloudProvider = c.Components.Verify, c.Components.CloudProvider
	file.Version, file.Components, file.Mirrors, file.Proxy, file.Network.NTP = s.Version, s.Components, s.Mirrors, s.Proxy, s.NTP
	file.Kubelet, file.Containerd, file.Kubeadm, file.KubeProxy, file.API.ExtraArgs = s.Kubelet, s.Containerd, s.Kubeadm, s.KubeProxy, s.ExtraArgs
	return file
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
	return s
}

// Digest is a short name for a part of a cluster file.
func Digest(part any) string {
	data, _ := json.Marshal(part) // Every part has been read from YAML or JSON.
	return fmt.Sprintf("%.6x", sha256.Sum256(data))
}
