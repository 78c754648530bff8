// Package state keeps on disk what the cloud cannot hold: a cluster's resolved
// file, its keys and its run logs.
package state

import (
	"net/netip"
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

	// Spec is the file laid over Defaults, which never change after the first run.
	Spec     *spec.Cluster `json:"spec"`
	Defaults *spec.Cluster `json:"defaults"`
	Choices  Choices       `json:"choices"`
	Roster   *Roster       `json:"roster,omitempty"`
	// FormerAccess is kept until the file's has been seen to let its operator in.
	FormerAccess *spec.Access `json:"formerAccess,omitempty"`
	// FormerFiles is kept until the control plane has been seen to run with the file's.
	FormerFiles *FormerFiles `json:"formerFiles,omitempty"`
	// QuickControllers and QuickDNS are unset in a cluster that is older than they, whose control plane so stays as it is.
	QuickControllers bool `json:"quickControllers,omitempty"`
	QuickDNS         bool `json:"quickDNS,omitempty"`
	// Folder is where the file's relative paths start.
	Folder string `json:"folder,omitempty"`
	// Milestones holds those that the cluster has reached.
	Milestones map[Milestone]bool `json:"used,omitempty"`

	Credential Credential          `json:"credential"`
	Rotation   Rotation            `json:"rotation,omitzero"`
	SSHKey     pki.SSHKey          `json:"sshKey"`
	Keys       map[string]pki.Pair `json:"keys,omitempty"`
	Encryption Encryption          `json:"encryption,omitzero"`
	FloatingIP netip.Addr          `json:"floatingIP,omitzero"`
	// VirtualIP is the address of the load balancer, or the one that keepalived moves.
	VirtualIP netip.Addr `json:"virtualIP,omitzero"`
	// NodeIPs holds, by name, the floating IPs of control-plane nodes after the first.
	NodeIPs map[string]netip.Addr `json:"nodeIPs,omitempty"`
	// SubnetID is that of the first node.
	SubnetID string `json:"subnetID,omitempty"`
	// Resources holds the IDs of the cloud resources that belong to no single node, by kind and then by role.
	Resources map[string]map[string]string `json:"resources,omitempty"`
	// CloudCA is the cacert of the clouds.yaml entry, as PEM.
	CloudCA       string `json:"cloudCA,omitempty"`
	ProxyPassword string `json:"proxyPassword,omitempty"`

	// EtcdClusterID is set once etcd has formed. From then on it holds data.
	EtcdClusterID string  `json:"etcdClusterID,omitempty"`
	Restore       Restore `json:"restore,omitzero"`
	// Hashes holds, by URL, the hash of each download that has no published one.
	Hashes map[string]string `json:"hashes,omitempty"`
	// Verified is a digest of the servers that last passed verify. It is empty while the cluster is due to be verified.
	Verified string `json:"verified,omitempty"`

	// Local holds the local files that the cluster file names, by their path on a node and here.
	Local map[string]LocalFile `json:"local,omitempty"`
	// Withheld lists the fields whose text holds a known secret, and so stays out of user-data.
	Withheld []string `json:"withheld,omitempty"`
}

// LocalFile is a file on the user's machine.
type LocalFile struct {
	SHA256 string `json:"sha256"`
	// Secret is the content of a secret file, unless that is large. It is kept so
	// that it can be taken out of logs.
	Secret []byte `json:"secret,omitempty"`
	// Content is nil unless this run has read the file.
	Content *string `json:"-"`
}

// Binding says where a cluster lives.
type Binding struct {
	AuthURL   string `json:"authURL"`
	ProjectID string `json:"projectID"`
	Region    string `json:"region"`
	// Entry and ProjectName are for people; they do not identify the place.
	Entry       string `json:"entry"`
	ProjectName string `json:"projectName"`
}

// Credential is the cluster's own login.
type Credential struct {
	// OwnerID is the user whose rights it carries.
	OwnerID   string `json:"ownerID,omitempty"`
	OwnerName string `json:"ownerName,omitempty"`
	// ID names the trust or the application credential.
	ID        string `json:"id,omitempty"`
	TrusteeID string `json:"trusteeID,omitempty"`
	// Secret is the application credential's, or the password of a trustee that
	// kcl made. It is saved before Keystone hears of it.
	Secret string `json:"secret,omitempty"`
	// NoAccessRules is set when the cloud turned out not to honour them.
	NoAccessRules bool `json:"noAccessRules,omitempty"`
	// Edition tells it from the cluster's other credentials. The first has none.
	Edition string `json:"edition,omitempty"`
	// Mode is set on one that is not in use, as the cluster's may have changed.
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
	// Rounds holds, by the name of a key, the rotation that last replaced it.
	Rounds map[string]string `json:"rounds,omitempty"`
	// Held is set if an earlier cluster file made the server wait for the user's bootstrap.
	Held bool `json:"held,omitempty"`
	// Withdrawn lists what an earlier cluster file put on the server, and this one does not.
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
