// Package state keeps on disk what the cloud cannot hold: a cluster's resolved file, its node inventory, its keys and its run logs.
package state

import (
	"encoding/base64"
	"net/netip"
	"strings"
	"time"

	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
)

// Cluster is the record of one cluster.
type Cluster struct {
	Format  int       `json:"format"`
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
	Cloud   Binding   `json:"cloud"`

	// Spec is the cluster file merged with Defaults. Those are frozen at the first run, and only an upgrade moves their versions on.
	Spec      *spec.Cluster `json:"spec"`
	Defaults  *spec.Cluster `json:"defaults"`
	Choices   Choices       `json:"choices"`
	Inventory *Inventory    `json:"roster,omitempty"`
	// PreviousAccess is the previous access section. It is kept until the new one has been seen to let the operator in.
	PreviousAccess *spec.Access `json:"formerAccess,omitempty"`
	// PreviousFiles is kept until the control plane has been seen to run with the new files.
	PreviousFiles *UserFiles `json:"formerFiles,omitempty"`
	// SpecDir is the directory that the file's relative paths start from.
	SpecDir string `json:"folder,omitempty"`
	// Milestones holds the milestones that the cluster has reached.
	Milestones map[Milestone]bool `json:"used,omitempty"`

	Credential Credential          `json:"credential"`
	Agent      Agent               `json:"agent,omitzero"`
	Rotation   Rotation            `json:"rotation,omitzero"`
	SSHKey     pki.SSHKey          `json:"sshKey"`
	Keys       map[string]pki.Pair `json:"keys,omitempty"`
	Encryption Encryption          `json:"encryption,omitzero"`
	FloatingIP netip.Addr          `json:"floatingIP,omitzero"`
	// VirtualIP is the address of the load balancer, or the one that keepalived moves.
	VirtualIP netip.Addr `json:"virtualIP,omitzero"`
	// NodeIPs holds, by name, the floating IPs of workers, and of control-plane nodes after the first.
	NodeIPs map[string]netip.Addr `json:"nodeIPs,omitempty"`
	// SubnetID is that of the first node.
	SubnetID string `json:"subnetID,omitempty"`
	// Resources holds the IDs of the cloud resources that belong to no single node, by kind and then by role.
	Resources map[string]map[string]string `json:"resources,omitempty"`
	// CloudCA is the cacert of the clouds.yaml entry, as PEM.
	CloudCA       string `json:"cloudCA,omitempty"`
	ProxyPassword string `json:"proxyPassword,omitempty"`

	// RegistryLogins holds the logins of the cluster file's registries, by host.
	RegistryLogins map[string]RegistryLogin `json:"registryLogins,omitempty"`
	// Installed lists what addons.charts and addons.manifests have created, and `kcl apply` removes once it has left the file.
	Installed Installed `json:"installed,omitzero"`
	// EtcdClusterID is set once etcd has formed. From then on it holds data.
	EtcdClusterID string  `json:"etcdClusterID,omitempty"`
	Restore       Restore `json:"restore,omitzero"`
	// Hashes holds, by URL, the hash of each download that has no published checksum.
	Hashes map[string]string `json:"hashes,omitempty"`
	// VerifiedServers is a digest of the servers that last passed verify. It is empty while the cluster is due to be verified.
	VerifiedServers string `json:"verified,omitempty"`

	// Local holds the local files that the cluster file names, by their path on a node and their path on this machine.
	Local map[string]LocalFile `json:"local,omitempty"`
	// Withheld lists the fields whose text contains a known secret, and so is kept out of user-data.
	Withheld []string `json:"withheld,omitempty"`
}

// RegistryLogin is a login to a registry of container images.
type RegistryLogin struct {
	User     string `json:"user"`
	Password string `json:"password"`
}

// Encoded returns the login as HTTP's basic authentication and Docker's config have it.
func (l RegistryLogin) Encoded() string {
	return base64.StdEncoding.EncodeToString([]byte(l.User + ":" + l.Password))
}

// Installed lists Helm releases and Kubernetes objects, each in the order of their creation.
type Installed struct {
	Releases []Release `json:"releases,omitempty"`
	Objects  []Object  `json:"objects,omitempty"`
}

// Release identifies a Helm release.
type Release struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (r Release) String() string { return "Helm release " + r.Namespace + "/" + r.Name }

// Object identifies a Kubernetes object, whichever version of its API group serves it.
type Object struct {
	Group string `json:"group,omitempty"`
	Kind  string `json:"kind"`
	// Namespace is empty for a kind that has none.
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func (o Object) String() string {
	return o.Kind + " " + strings.TrimPrefix(o.Namespace+"/"+o.Name, "/")
}

// LocalFile is a file on the user's machine.
type LocalFile struct {
	SHA256 string `json:"sha256"`
	// Secret is the content of a secret file, unless that is large. It is kept so that logs can be redacted.
	Secret []byte `json:"secret,omitempty"`
	// Kept is the content of a file that the agent needs in order to add workers.
	Kept []byte `json:"kept,omitzero"`
	// Content is nil unless this run has read the file.
	Content *string `json:"-"`
}

// Text returns the file's content, if this run has read it or the state keeps it.
func (f LocalFile) Text() (text string, known bool) {
	if f.Content != nil {
		return *f.Content, true
	}
	return string(f.Kept), f.Kept != nil
}

// Binding identifies the cloud, project and region of a cluster.
type Binding struct {
	AuthURL   string `json:"authURL"`
	ProjectID string `json:"projectID"`
	Region    string `json:"region"`
	// Entry and ProjectName are for display. They do not identify the project.
	Entry       string `json:"entry"`
	ProjectName string `json:"projectName"`
}

// Credential is the cluster's own Keystone credential.
type Credential struct {
	// OwnerID is the user whose roles it delegates.
	OwnerID   string `json:"ownerID,omitempty"`
	OwnerName string `json:"ownerName,omitempty"`
	// ID names the trust or the application credential.
	ID        string `json:"id,omitempty"`
	TrusteeID string `json:"trusteeID,omitempty"`
	// Secret is the application credential's, or the password of a trustee that
	// kcl created. It is saved before it is sent to Keystone.
	Secret string `json:"secret,omitempty"`
	// NoAccessRules is set if the cloud turned out not to support access rules.
	NoAccessRules bool `json:"noAccessRules,omitempty"`
	// Edition distinguishes it from the cluster's other credentials. The first has none.
	Edition string `json:"edition,omitempty"`
	// Mode is set on a credential that is not in use, since the cluster's identity mode may have changed.
	Mode string `json:"mode,omitempty"`
}

// Node is the record of one node.
type Node struct {
	ServerID string     `json:"serverID,omitempty"`
	Address  netip.Addr `json:"address,omitzero"`
	// Resources must be kept when the record is reset for a new server.
	Resources NodeResources `json:"resources,omitzero"`
	// NewNIC is set from when the node's port is attached again until its services have been restarted for that.
	NewNIC bool `json:"newNIC,omitempty"`
	// OneTimeKey is the host key in the server's user-data. It is forgotten once
	// the node has proved that it holds HostKey.
	OneTimeKey pki.SSHKey          `json:"oneTimeKey,omitzero"`
	HostKey    pki.SSHKey          `json:"hostKey,omitzero"`
	Keys       map[string]pki.Pair `json:"keys,omitempty"`
	// NextHostKey becomes HostKey once the node has proved that it holds it.
	NextHostKey pki.SSHKey `json:"nextHostKey,omitzero"`
	// Rounds holds, by the name of a key, the ID of the rotation that last replaced it.
	Rounds map[string]string `json:"rounds,omitempty"`
	// WaitsForBootstrap is set if an earlier cluster file made the server wait for the user's bootstrap.
	WaitsForBootstrap bool `json:"held,omitempty"`
	// Withdrawn lists the files that an earlier cluster file put on the server, and that the current one lacks.
	Withdrawn []SentFile `json:"withdrawn,omitempty"`
}

// SentFile is one version of a file on a node.
type SentFile struct {
	Path   string `json:"path"`
	SHA256 string `json:"sha256"`
}

// AcceptedHostKeys lists the public keys that the node may present.
func (n Node) AcceptedHostKeys() []string {
	var keys []string
	for _, key := range []string{n.HostKey.Public, n.OneTimeKey.Public, n.NextHostKey.Public} {
		if key != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

// NodeResources identifies the cloud resources that a node has besides its server. They outlive the server.
type NodeResources struct {
	// Ports holds the node's ports by NIC number. NIC 0 carries the cluster's own traffic.
	Ports        map[int]Port `json:"ports,omitempty"`
	VolumeID     string       `json:"volumeID,omitempty"`
	FloatingIPID string       `json:"floatingIPID,omitempty"`
	// Volumes holds the node's data volumes, by their names in the cluster file.
	Volumes map[string]DataVolume `json:"volumes,omitempty"`
	// Groups holds, by NIC number, the security groups that firewall and securityGroups have put on a port. Metadata and Tags
	// hold the keys and tags that the cluster file has put on the server and its volumes. kcl removes only these.
	Groups   map[int][]string `json:"groups,omitempty"`
	Metadata []string         `json:"metadata,omitempty"`
	Tags     []string         `json:"tags,omitempty"`
}

// DataVolume is a volume that has been attached to a node.
type DataVolume struct {
	ID string `json:"id"`
	// Size is in GB.
	Size int `json:"size"`
	// System is set if the volume holds no users' data, and Raw if kcl does not mount it.
	System bool `json:"system,omitempty"`
	Raw    bool `json:"raw,omitempty"`
}

// Port holds what is needed to find a port, or to create it again so that the node notices no difference.
type Port struct {
	ID      string     `json:"id"`
	Address netip.Addr `json:"address,omitzero"`
	// MAC is what the node's network configuration matches the NIC by. It is empty for bare metal, which has its own.
	MAC string `json:"mac,omitempty"`
}

// UserFiles are the user's files and units that the control plane is last known to have run with.
type UserFiles struct {
	// All are those of every node, and ControlPlane those of the control-plane pool alone.
	All          spec.Custom          `json:"all"`
	ControlPlane spec.Custom          `json:"controlPlane"`
	Local        map[string]LocalFile `json:"local,omitempty"`
}

// ControlPlaneFiles returns the files and units that the cluster file now gives the control plane.
func (c Cluster) ControlPlaneFiles() UserFiles {
	return UserFiles{
		All:          spec.Custom{Files: c.Spec.Files, Units: c.Spec.Units},
		ControlPlane: spec.Custom{Files: c.Spec.ControlPlane.Files, Units: c.Spec.ControlPlane.Units},
		Local:        c.Local,
	}
}
