// Package spec is the cluster file: its fields, defaults and checks.
package spec

import "net/netip"

// The values of enumerated fields.
const (
	APIVersion = "kcl/v1"
	Kind       = "Cluster"

	EngineKubernetes = "kubernetes"
	EngineSwarm      = "swarm"

	OSDebian       = "debian"
	OSUbuntu       = "ubuntu"
	OSRocky        = "rocky"
	OSFlatcar      = "flatcar"
	OSFedoraCoreOS = "fedora-coreos"

	ServerVirtual   = "virtual"
	ServerBareMetal = "baremetal"

	IdentityAuto          = "auto"
	IdentityTrust         = "trust"
	IdentityAppCredential = "application-credential"
	IdentitySupplied      = "supplied"
	IdentityNone          = "none"

	AntiAffinityAuto = "auto"
	AntiAffinitySoft = "soft"
	AntiAffinityNone = "none"
)

// Systems lists the values of os.
func Systems() []string { return []string{OSUbuntu, OSDebian, OSRocky, OSFlatcar, OSFedoraCoreOS} }

// ProxyPasswordVariable holds the password of proxy.user.
const ProxyPasswordVariable = "KCL_PROXY_PASSWORD"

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
	// AntiAffinity is empty, which means none, in a cluster that is older than the key.
	AntiAffinity string `json:"antiAffinity,omitempty" read:"fold"`
	// DeletionProtection is recorded in the cloud, where delete looks for it.
	DeletionProtection bool `json:"deletionProtection,omitempty"`

	ControlPlane ControlPlane `json:"controlPlane"`
	Workers      []Pool       `json:"workers"`
	Identity     Identity     `json:"identity"`
	Network      Network      `json:"network"`
	Access       Access       `json:"access"`
	API          API          `json:"api,omitzero"`
	LoadBalancer LoadBalancer `json:"loadBalancer,omitzero"`
	Flannel      Flannel      `json:"flannel"`
	Addons       Addons       `json:"addons"`
	Security     Security     `json:"security,omitzero"`
	Reliability  Reliability  `json:"reliability,omitzero"`
	Backup       Backup       `json:"backup,omitzero"`
	Custom
	Mirrors    Mirrors    `json:"mirrors"`
	Proxy      Proxy      `json:"proxy,omitzero"`
	Components Components `json:"components"`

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
	// ServerType is empty for a virtual machine too.
	ServerType string `json:"serverType,omitempty" read:"fold"`
	// Zones are availability zones, which a pool's nodes take in turn. A pool with an empty list inherits none.
	Zones      []string   `json:"zones,omitzero"`
	BootVolume BootVolume `json:"bootVolume,omitzero"`
}

// BootVolume is a root disk in Cinder. A node has one if Size, in GB, or Type is
// set, or its flavor has no disk.
type BootVolume struct {
	Size int    `json:"size,omitempty"`
	Type string `json:"type,omitempty"`
	Zone string `json:"zone,omitempty"`
}

// ControlPlane is the pool that runs etcd and the API server.
type ControlPlane struct {
	Count int `json:"count"`
	Machine
	Custom
}

// Pool is a group of like workers.
type Pool struct {
	Name  string `json:"name"`
	Count int    `json:"count"`
	Machine
	Custom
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
	External string `json:"external,omitempty"`
	// Existing is a network to use in place of making one. Each of Additional
	// gives every node a further NIC.
	Existing   string   `json:"existing,omitempty"`
	Additional []string `json:"additional,omitempty"`
	// FloatingIP is nil where the file leaves the choice to kcl.
	FloatingIP *bool        `json:"floatingIP,omitempty"`
	Subnet     netip.Prefix `json:"subnet"`
	Services   netip.Prefix `json:"services"`
	DNS        []netip.Addr `json:"dns,omitempty"`
	NTP        []string     `json:"ntp,omitempty"`
}

// Access says who can reach SSH and the API, and by what way.
type Access struct {
	AllowedCIDRs []netip.Prefix `json:"allowedCIDRs,omitempty"`
	// SSHKeys are lines of an authorized_keys file.
	SSHKeys []string `json:"sshKeys,omitempty"`
	Bastion Bastion  `json:"bastion,omitzero"`
}

// Bastion is an SSH server of the user's, through which kcl reaches the cluster.
type Bastion struct {
	Host         string `json:"host,omitempty"`
	Port         int    `json:"port,omitempty"`
	User         string `json:"user,omitempty"`
	IdentityFile string `json:"identityFile,omitempty"`
	HostKey      string `json:"hostKey,omitempty"`
}

// Proxy is the HTTP proxy for the nodes' downloads.
type Proxy struct {
	URL     string   `json:"url,omitempty"`
	User    string   `json:"user,omitempty"`
	NoProxy []string `json:"noProxy,omitempty"`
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
	// Docker is empty in a cluster that is older than the key.
	Docker Release `json:"docker,omitzero"`
	Age    Release `json:"age,omitzero"`
	// Crictl is empty in a cluster that is older than the key, whose nodes then have none.
	Crictl  Release `json:"crictl,omitzero"`
	Kubeadm Source  `json:"kubeadm"`
	Kubelet Source  `json:"kubelet"`
	Kubectl Source  `json:"kubectl"`
	CoreDNS Tag     `json:"coredns"`
	Pause   Tag     `json:"pause"`
	Verify  Image   `json:"verify"`
	// CloudProvider is the release of the cloud controller, Cinder CSI and the ingress controller.
	CloudProvider Tag `json:"cloudProvider,omitzero"`
	KubeRouter    Tag `json:"kubeRouter,omitzero"`
	MetricsServer Tag `json:"metricsServer,omitzero"`
}

// Sources returns, by key, each component that is a file.
func (c Components) Sources() map[string]Source {
	return map[string]Source{
		"containerd": c.Containerd.Source, "runc": c.Runc.Source, "cni": c.CNI.Source, "etcd": c.Etcd.Source, "flannel": c.Flannel.Source,
		"docker": c.Docker.Source, "age": c.Age.Source, "crictl": c.Crictl.Source, "kubeadm": c.Kubeadm, "kubelet": c.Kubelet, "kubectl": c.Kubectl,
	}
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
