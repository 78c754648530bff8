// Package spec is the cluster file: its fields, defaults and checks.
package spec

import (
	"fmt"
	"net/netip"
)

// The values of enumerated fields.
const (
	APIVersion = "kcl/v1"
	Kind       = "Cluster"

	EngineKubernetes = "kubernetes"
	OSDebian         = "debian"
	BackendVXLAN     = "vxlan"

	IdentityAuto          = "auto"
	IdentityTrust         = "trust"
	IdentityAppCredential = "application-credential"
	IdentitySupplied      = "supplied"
	IdentityNone          = "none"
)

// Cluster is a cluster file with its defaults filled in. The JSON names are the
// file's keys. A `read` tag says how text is taken: "fold" ignores letter case,
// "version" drops a leading v, and "exact" keeps surrounding space.
type Cluster struct {
	APIVersion string `json:"apiVersion" read:"fold"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	Cloud      string `json:"cloud,omitempty"`
	Engine     string `json:"engine" read:"fold"`
	Version    string `json:"version" read:"version"`
	Machine

	ControlPlane ControlPlane `json:"controlPlane"`
	Workers      []Pool       `json:"workers"`
	Identity     Identity     `json:"identity"`
	Network      Network      `json:"network"`
	Access       Access       `json:"access"`
	Flannel      Flannel      `json:"flannel"`
	Addons       Addons       `json:"addons"`
	Files        []File       `json:"files,omitempty"`
	Mirrors      Mirrors      `json:"mirrors"`
	Components   Components   `json:"components"`

	Kubeadm    Settings `json:"kubeadm,omitempty"`
	Kubelet    Settings `json:"kubelet,omitempty"`
	KubeProxy  Settings `json:"kubeProxy,omitempty"`
	Containerd Settings `json:"containerd,omitempty"`
}

// Machine says what a server is made of.
type Machine struct {
	Image  string `json:"image,omitempty"`
	OS     string `json:"os,omitempty" read:"fold"`
	Flavor string `json:"flavor,omitempty"`
}

// ControlPlane is the pool that runs etcd and the API server.
type ControlPlane struct {
	Count int `json:"count"`
	Machine
}

// Pool is a group of like workers.
type Pool struct {
	Name  string `json:"name"`
	Count int    `json:"count"`
	Machine
}

// Identity chooses the cluster's own credential. Trustee, TrusteeAdmin and
// Credential name clouds.yaml entries.
type Identity struct {
	Mode          string `json:"mode" read:"fold"`
	Trustee       string `json:"trustee,omitempty"`
	TrusteeAdmin  string `json:"trusteeAdmin,omitempty"`
	TrusteeDomain string `json:"trusteeDomain,omitempty"`
	Credential    string `json:"credential,omitempty"`
}

// Network is the nodes' network.
type Network struct {
	External string       `json:"external,omitempty"`
	Subnet   netip.Prefix `json:"subnet"`
	Services netip.Prefix `json:"services"`
	DNS      []netip.Addr `json:"dns,omitempty"`
}

// Access limits who can reach SSH and the API.
type Access struct {
	AllowedCIDRs []netip.Prefix `json:"allowedCIDRs,omitempty"`
}

// Flannel is the pods' network.
type Flannel struct {
	Network    netip.Prefix `json:"network"`
	SubnetLen  int          `json:"subnetLen"`
	Backend    string       `json:"backend" read:"fold"`
	EtcdPrefix string       `json:"etcdPrefix"`
}

// Addons are nil where the file leaves the choice to kcl.
type Addons struct {
	CloudController *bool `json:"cloudController,omitempty"`
	CinderCSI       *bool `json:"cinderCSI,omitempty"`
}

// File is a user's file for every node.
type File struct {
	Path    string `json:"path"`
	Content string `json:"content" read:"exact"`
	Mode    string `json:"mode"`
}

// Mirrors redirect the nodes' downloads.
type Mirrors struct {
	Files    string `json:"files,omitempty"`
	Registry string `json:"registry,omitempty"`
	Packages string `json:"packages,omitempty"`
	// CA is PEM text.
	CA string `json:"ca,omitempty"`
}

// Components pin what the nodes download.
type Components struct {
	Containerd Release `json:"containerd"`
	Runc       Release `json:"runc"`
	CNI        Release `json:"cni"`
	Etcd       Release `json:"etcd"`
	Flannel    Release `json:"flannel"`
	Kubeadm    Source  `json:"kubeadm"`
	Kubelet    Source  `json:"kubelet"`
	Kubectl    Source  `json:"kubectl"`
	CoreDNS    Tag     `json:"coredns"`
	Pause      Tag     `json:"pause"`
	Verify     Image   `json:"verify"`
}

// Source overrides where a file comes from and what its hash must be.
type Source struct {
	URL    string `json:"url,omitempty"`
	SHA256 string `json:"sha256,omitempty" read:"fold"`
}

// Release is a downloaded component with a version of its own.
type Release struct {
	Version string `json:"version" read:"version"`
	Source
}

// Tag is the version of one of Kubernetes' own images.
type Tag struct {
	Version string `json:"version,omitempty" read:"version"`
}

// Image is a full image reference.
type Image struct {
	Image string `json:"image"`
}

// ControlPlanePool is the pool name of control-plane nodes.
const ControlPlanePool = "control-plane"

// Node is one machine that the file asks for.
type Node struct {
	// Name is node-N.
	Name string
	// Server is the name of the server, of the host and of the Kubernetes node.
	Server       string
	Pool         string
	ControlPlane bool
	Machine
}

// Nodes lists the machines, the control plane first.
func (c *Cluster) Nodes() []Node {
	var nodes []Node
	add := func(pool string, count int, m Machine) {
		for range count {
			name := fmt.Sprintf("node-%d", len(nodes))
			nodes = append(nodes, Node{
				Name: name, Server: c.Name + "-" + name, Pool: pool,
				ControlPlane: pool == ControlPlanePool, Machine: m.over(c.Machine),
			})
		}
	}
	add(ControlPlanePool, c.ControlPlane.Count, c.ControlPlane.Machine)
	for _, pool := range c.Workers {
		add(pool.Name, pool.Count, pool.Machine)
	}
	return nodes
}

func (m Machine) over(base Machine) Machine {
	if m.Image == "" {
		m.Image = base.Image
	}
	if m.OS == "" {
		m.OS = base.OS
	}
	if m.Flavor == "" {
		m.Flavor = base.Flavor
	}
	return m
}
