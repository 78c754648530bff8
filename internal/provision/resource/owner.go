package resource

import (
	"crypto/rand"
	"fmt"
	"maps"
	"regexp"
	"strings"

	"example.com/kcl/internal/state"
)

// The metadata keys that hold the owner tag of a server or a volume.
const (
	metadataCluster = "kcl-cluster"
	MetadataID      = "kcl-id"
	metadataNode    = "kcl-node"
	// metadataDisk names a data volume, and metadataSystem is set if that holds no users' data.
	metadataDisk   = "kcl-volume"
	metadataSystem = "kcl-system-volume"
	// MetadataServerType is set only on bare metal, so that a deletion without a state knows to wait longer.
	MetadataServerType = "kcl-server-type"
	// MetadataKeys names the keys of the owner tag in a message.
	MetadataKeys = MetadataID + ", " + metadataCluster + " or " + metadataNode
)

// The text that follows the owner tag of a server group, and of a floating IP that belongs to one node.
const (
	poolSeparator = " pool "
	nodeSeparator = " for node-"
)

// Owner is the cluster that a resource belongs to.
type Owner struct {
	Name string
	ID   string
}

// OwnerOf returns the owner of a cluster's resources.
func OwnerOf(c state.Cluster) Owner { return Owner{Name: c.Name, ID: c.ID} }

// NewID returns a random cluster ID.
func NewID() string {
	var id [8]byte
	rand.Read(id[:])
	return fmt.Sprintf("%x", id)
}

// Tag is the owner tag, which is the description of everything that the cluster owns. Existing clusters depend on this format.
func (o Owner) Tag() string { return "kcl cluster " + o.Name + " id " + o.ID }

// ParseOwnerTag is the inverse of Tag. It returns the zero Owner for any other description.
func ParseOwnerTag(description string) Owner {
	words := strings.Fields(description)
	if len(words) != 5 {
		return Owner{}
	}
	if owner := (Owner{Name: words[2], ID: words[4]}); owner.Tag() == description {
		return owner
	}
	return Owner{}
}

// neutronTagPrefix starts the Neutron or Octavia tag that stands in for an edited description. Existing clusters depend on this format.
const neutronTagPrefix = "kcl-owner="

// neutronTag is the owner tag as a Neutron or Octavia tag. Only a node's own floating IP names its node.
func (o Owner) neutronTag(node string) string {
	return strings.TrimSuffix(neutronTagPrefix+o.Name+":"+o.ID+":"+node, ":")
}

// ServerGroupTag is the name of a pool's server group in Nova, since a group has no other field for the owner tag.
// Nova cannot rename a server group, so the state need not record its ID.
func (o Owner) ServerGroupTag(pool string) string { return o.Tag() + poolSeparator + pool }

// Metadata is the owner tag of a node's server or volume.
func (o Owner) Metadata(node string) map[string]string {
	return map[string]string{metadataCluster: o.Name, MetadataID: o.ID, metadataNode: node}
}

// DiskMetadata is the owner tag of one of a node's data volumes. For no disk, it is that of the boot volume.
func (o Owner) DiskMetadata(node, disk string, system bool) map[string]string {
	metadata := o.Metadata(node)
	if disk != "" {
		metadata[metadataDisk] = disk
	}
	if system {
		metadata[metadataSystem] = "true"
	}
	return metadata
}

// AddedTo returns a volume's existing metadata plus the owner tag, because Cinder replaces all keys at once.
func AddedTo(metadata, ownerTag map[string]string) map[string]string {
	merged := maps.Collect(maps.All(metadata))
	maps.Copy(merged, ownerTag)
	return merged
}

func metadataOwner(metadata map[string]string) Owner {
	return Owner{Name: metadata[metadataCluster], ID: metadata[MetadataID]}
}

// UniqueName is for Keystone, where names must be unique, and for the add-ons, which put it in what they create. It contains no underscore.
func (o Owner) UniqueName() string { return "kcl-" + o.Name + "-" + o.ID }

// parseUniqueName reads a UniqueName. It returns the zero Owner for any other text.
func parseUniqueName(unique string) Owner {
	parts := regexp.MustCompile(`^kcl-([a-z0-9-]+)-([0-9a-f]{16})$`).FindStringSubmatch(unique)
	if parts == nil {
		return Owner{}
	}
	return Owner{Name: parts[1], ID: parts[2]}
}

// APIName is the name of the API's load balancer or shared port.
func (o Owner) APIName() string { return o.Name + "-api" }

// The roles of a cluster's security groups.
const (
	GroupNodes        = "nodes"
	GroupControlPlane = "control-plane"
)

// FirewallGroup is the role of the security group that holds a pool's firewall rules. For no pool, it is the prefix of all such roles.
func FirewallGroup(pool string) string { return "firewall-" + pool }

// IsFirewallGroup reports whether kcl gave that name to the security group of one of the owner's pools.
func (o Owner) IsFirewallGroup(name string) bool {
	return strings.HasPrefix(name, o.GroupName(FirewallGroup("")))
}

// GroupName is the name of the security group for a role.
func (o Owner) GroupName(role string) string { return o.Name + "-" + role }

// ServerGroupName is the name that kcl shows for a pool's server group.
func ServerGroupName(cluster, pool string) string { return cluster + "-" + pool }

// PortName is the name of a node's port. Number 0 is the primary NIC.
func PortName(base string, number int) string {
	if number == 0 {
		return base
	}
	return fmt.Sprintf("%s.%d", base, number)
}

// LockName starts the name of the port that is the cluster lock.
func LockName(cluster string) string { return cluster + "-lock" }

// AsideSuffix ends the name of a boot volume that a restore has kept.
const AsideSuffix = "-before-restore"
