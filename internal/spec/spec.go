// Package spec declares the keys of the cluster file, their defaults, and when each may change.
// Package clusterfile reads and validates the file.
package spec

import (
	"iter"
	"net/netip"
	"reflect"

	"example.com/kcl/internal/cloudconf"
)

// The values of enumerated fields.
const (
	APIVersion = "kcl/v1"
	Kind       = "Cluster"

	EngineKubernetes = "kubernetes"
	EngineSwarm      = "swarm"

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

// ProxyPasswordVariable holds the password of proxy.user.
const ProxyPasswordVariable = "KCL_PROXY_PASSWORD"

// Cluster is a cluster file with its defaults filled in. The JSON names are the file's keys. The other tags are:
//
//   - read: how text is normalized. "fold" ignores letter case, "version" also drops a leading v, and "exact" does not trim space.
//   - engine: the only orchestrator that has the key.
//   - change, because: the key's Policy, and the reason if that is Never.
//   - until: the key's FreezePoint.
//
// Every key needs change and until, either of its own or from its section. Copies of a Cluster share its lists, maps and pointers,
// so code replaces those and never writes through them.
type Cluster struct {
	APIVersion string `json:"apiVersion" read:"fold" change:"never" until:"start" because:"it identifies the format of the file"`
	Kind       string `json:"kind" change:"never" until:"start" because:"it identifies the format of the file"`
	Name       string `json:"name" change:"never" until:"start" because:"the file would describe another cluster"`
	Cloud      string `json:"cloud,omitempty" change:"live" until:"unlimited"`
	Engine     string `json:"engine" read:"fold" change:"never" until:"start" because:"one engine cannot take over what the other runs"`
	Version    string `json:"version" read:"version" engine:"kubernetes" change:"rolling" until:"orchestrator"`
	Machine
	AntiAffinity string `json:"antiAffinity,omitempty" read:"fold" change:"never" until:"server-group" because:"a server cannot join or leave a server group"`
	// DeletionProtection is recorded in the cloud, where delete looks for it.
	DeletionProtection bool `json:"deletionProtection,omitempty" change:"live" until:"unlimited"`

	ControlPlane ControlPlane `json:"controlPlane"`
	Workers      []Pool       `json:"workers" change:"live" until:"server"`
	AutoRepair   bool         `json:"autoRepair,omitempty" engine:"kubernetes" change:"live" until:"verified"`
	Agent        Agent        `json:"agent,omitzero" engine:"kubernetes" change:"live" until:"verified"`
	Identity     Identity     `json:"identity" change:"never" until:"credential" because:"the add-ons hold the credential, which \x60kcl rotate credential\x60 replaces"`
	Network      Network      `json:"network" because:"the nodes' ports, routes and certificates are derived from it"`
	Access       Access       `json:"access"`
	API          API          `json:"api,omitzero"`
	LoadBalancer LoadBalancer `json:"loadBalancer,omitzero" change:"live" until:"preflight"`
	Flannel      Flannel      `json:"flannel" because:"every pod has an address from it"`
	Addons       Addons       `json:"addons" engine:"kubernetes" change:"live" until:"preflight"`
	Security     Security     `json:"security,omitzero"`
	Reliability  Reliability  `json:"reliability,omitzero"`
	Backup       Backup       `json:"backup,omitzero" engine:"kubernetes" change:"live" until:"verified"`
	Custom
	Mirrors    Mirrors    `json:"mirrors" change:"rolling" until:"verified"`
	Proxy      Proxy      `json:"proxy,omitzero" change:"rolling" until:"verified"`
	Registries []Registry `json:"registries,omitempty" change:"live" until:"verified"`
	Components Components `json:"components"`
	// Monitoring lets pods scrape the metrics of etcd, the scheduler, the controller manager and kube-proxy.
	Monitoring bool `json:"monitoring,omitempty" engine:"kubernetes" change:"rolling-control-plane" until:"verified"`

	Kubeadm    Settings `json:"kubeadm,omitempty" engine:"kubernetes" change:"rolling-control-plane" until:"verified"`
	Kubelet    Settings `json:"kubelet,omitempty" engine:"kubernetes" change:"rolling" until:"verified"`
	KubeProxy  Settings `json:"kubeProxy,omitempty" engine:"kubernetes" change:"rolling-control-plane" until:"verified"`
	Containerd Settings `json:"containerd,omitempty" engine:"kubernetes" change:"rolling" until:"verified"`
}

// Machine holds the properties of a node's server.
type Machine struct {
	Image  string `json:"image,omitempty" change:"replace" until:"server"`
	OS     string `json:"os,omitempty" read:"fold" change:"replace" until:"server"`
	Arch   string `json:"arch,omitempty" read:"fold" change:"replace" until:"server"`
	Flavor string `json:"flavor,omitempty" change:"replace" until:"server"`
	// An empty ServerType means a virtual machine.
	ServerType string `json:"serverType,omitempty" read:"fold" change:"replace" until:"server"`
	// Zones are the availability zones that a pool's nodes are spread over, round-robin. A pool with an empty list inherits none.
	Zones      []string   `json:"zones,omitzero" change:"replace" until:"server"`
	BootVolume BootVolume `json:"bootVolume,omitzero" change:"replace" until:"server"`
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
	Count int `json:"count" change:"live" until:"server"`
	Machine
	Custom
	PoolSettings
}

// Pool is a group of identical workers.
type Pool struct {
	Name  string `json:"name" change:"replace" until:"server"`
	Count int    `json:"count" change:"live" until:"server"`
	// With Autoscale, a saved file's Count is the size that the pool has now.
	Autoscale Autoscale `json:"autoscale,omitzero" engine:"kubernetes" change:"live" until:"verified"`
	// MaxSurge is read by SurgeOf. If it is empty, the pool has DefaultSurge.
	MaxSurge string `json:"maxSurge,omitempty" change:"live" until:"unlimited"`
	// FloatingIPs gives each node a floating IP of its own.
	FloatingIPs bool `json:"floatingIPs,omitempty" change:"live" until:"verified"`
	Machine
	Custom
	PoolSettings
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
	External string `json:"external,omitempty" change:"never" until:"gateway"`
	// Existing is a network to use instead of creating one. Each network in Additional gives every node another NIC.
	Existing   string   `json:"existing,omitempty" change:"never" until:"network"`
	Additional []string `json:"additional,omitempty" change:"never" until:"network"`
	// FloatingIP is nil if the file leaves the choice to kcl.
	FloatingIP *bool        `json:"floatingIP,omitempty" change:"never" until:"public-address"`
	Subnet     netip.Prefix `json:"subnet" change:"never" until:"addresses"`
	Services   netip.Prefix `json:"services" change:"never" until:"orchestrator"`
	DNS        []netip.Addr `json:"dns,omitempty" change:"rolling" until:"verified"`
	NTP        []string     `json:"ntp,omitempty" change:"rolling" until:"verified"`
}

// Access says who can reach SSH and the API, and how.
type Access struct {
	AllowedCIDRs []netip.Prefix `json:"allowedCIDRs,omitempty" change:"live" until:"verified"`
	// SSHKeys are lines of an authorized_keys file.
	SSHKeys []string `json:"sshKeys,omitempty" change:"live" until:"verified"`
	Bastion Bastion  `json:"bastion,omitzero" change:"live" until:"unlimited"`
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

// Addons holds what runs in a cluster in addition to Kubernetes' own components.
type Addons struct {
	// CloudController and CinderCSI are nil where the file leaves the choice to kcl.
	CloudController *bool `json:"cloudController,omitempty"`
	CinderCSI       *bool `json:"cinderCSI,omitempty"`
	NetworkPolicy   bool  `json:"networkPolicy,omitempty"`
	MetricsServer   bool  `json:"metricsServer,omitempty"`
	// ClusterAutoscaler is nil where the file leaves the choice to kcl.
	ClusterAutoscaler *bool `json:"clusterAutoscaler,omitempty"`
	// StorageClasses adds to the built-in class, or changes it.
	StorageClasses []StorageClass `json:"storageClasses,omitempty"`
	// Ingress is empty for none.
	Ingress string `json:"ingress,omitempty" read:"fold"`
	// CloudConfig overrides settings of the cloud.conf that kcl generates.
	CloudConfig cloudconf.File `json:"cloudConfig,omitempty"`
	Charts      []Chart        `json:"charts,omitempty"`
	Manifests   []Manifest     `json:"manifests,omitempty"`
}

// Components pin what the nodes download.
type Components struct {
	Containerd Release `json:"containerd" engine:"kubernetes" change:"rolling" until:"verified"`
	Runc       Release `json:"runc" engine:"kubernetes" change:"rolling" until:"verified"`
	CNI        Release `json:"cni" engine:"kubernetes" change:"rolling" until:"verified"`
	Etcd       Release `json:"etcd" change:"rolling" until:"verified" until.version:"etcd-data"`
	Flannel    Release `json:"flannel" change:"rolling" until:"verified"`
	// Docker is empty in a cluster that was created before the key existed.
	Docker Release `json:"docker,omitzero" engine:"swarm" change:"rolling" until:"verified"`
	Age    Release `json:"age,omitzero" change:"rolling" until:"verified"`
	// Crictl is empty in a cluster that was created before the key existed. Its nodes do not have crictl.
	Crictl  Release `json:"crictl,omitzero" engine:"kubernetes" change:"rolling" until:"verified"`
	Kubeadm Source  `json:"kubeadm" engine:"kubernetes" change:"rolling" until:"verified"`
	Kubelet Source  `json:"kubelet" engine:"kubernetes" change:"rolling" until:"verified"`
	Kubectl Source  `json:"kubectl" engine:"kubernetes" change:"rolling-control-plane" until:"verified"`
	CoreDNS Tag     `json:"coredns" engine:"kubernetes" change:"rolling-control-plane" until:"verified"`
	Pause   Tag     `json:"pause" engine:"kubernetes" change:"rolling" until:"verified"`
	Verify  Image   `json:"verify" change:"live" until:"verified"`
	// CloudProvider is the release of the cloud controller, Cinder CSI and the ingress controller.
	CloudProvider Tag `json:"cloudProvider,omitzero" engine:"kubernetes" change:"live" until:"preflight"`
	KubeRouter    Tag `json:"kubeRouter,omitzero" engine:"kubernetes" change:"live" until:"verified"`
	MetricsServer Tag `json:"metricsServer,omitzero" engine:"kubernetes" change:"live" until:"verified"`

	ClusterAutoscaler Tag `json:"clusterAutoscaler,omitzero" engine:"kubernetes" change:"live" until:"verified"`
	// Kcl is the path or the URL of the binary that the agent runs. If it is empty, kcl sends its own executable.
	Kcl string `json:"kcl,omitempty" engine:"kubernetes" change:"live" until:"unlimited"`
}

// Sources returns each component that is downloaded as a file, by its key.
func (c Components) Sources() map[string]Source {
	return map[string]Source{
		"containerd": c.Containerd.Source, "runc": c.Runc.Source, "cni": c.CNI.Source, "etcd": c.Etcd.Source, "flannel": c.Flannel.Source,
		"docker": c.Docker.Source, "age": c.Age.Source, "crictl": c.Crictl.Source, "kubeadm": c.Kubeadm, "kubelet": c.Kubelet, "kubectl": c.Kubectl,
	}
}

// Tags yields each component that is the tag of an image, with its key.
func (c *Components) Tags() iter.Seq2[string, *Tag] {
	return func(yield func(string, *Tag) bool) {
		for field, value := range reflect.ValueOf(c).Elem().Fields() {
			if tag, ok := value.Addr().Interface().(*Tag); ok && !yield(KeyOf(field), tag) {
				return
			}
		}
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

// Swarm reports whether the orchestrator is Docker Swarm.
func (c *Cluster) Swarm() bool { return c.Engine == EngineSwarm }

// Release returns the display name and the version of the orchestrator.
func (c *Cluster) Release() (name, version string) {
	if c.Swarm() {
		return "Docker Swarm", c.Components.Docker.Version
	}
	return "Kubernetes", c.Version
}
