package resource

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servergroups"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"
)

// Label is what a cache needs to know about an item: its identity, its owner and its role.
type Label struct {
	ID, Name string
	// Role is the name that kcl gave the item. For an item that is not tracked, it is assumed to be the present name.
	Role    string
	Node    string
	Owner   Owner
	Created time.Time
	// Disk is the name that the cluster file gives a node's data volume. System is set if that holds no users' data.
	Disk   string
	System bool
	// Size is what the item uses of its kind's second quota: a volume's GB, or the rules that kcl has put in a security group.
	Size int
	// InUse items are kept in preference to their duplicates.
	InUse bool
	// Tracked items are known by their IDs in the state. tagLost is set if such an item no longer has the right owner tag.
	Tracked, tagLost bool
}

// Selector chooses items by their labels.
type Selector func(Label) bool

// WithID selects one item.
func WithID(id string) Selector { return func(l Label) bool { return l.ID == id } }

// OwnedBy selects one cluster's items.
func OwnedBy(owner Owner) Selector { return func(l Label) bool { return l.Owner == owner } }

// OfNode selects a node's items except its data volumes or, for no node, the items of the cluster as a whole.
func OfNode(owner Owner, node string) Selector { return OfDisk(owner, node, "") }

// OfDisk selects one of a node's data volumes.
func OfDisk(owner Owner, node, disk string) Selector {
	return func(l Label) bool { return l.Node == node && l.Disk == disk && l.Owner == owner }
}

// HoldsUserData reports whether the item is a data volume that a cluster's deletion keeps, unless it is asked not to.
func (l Label) HoldsUserData() bool { return l.Disk != "" && !l.System }

// InRole selects a cluster's items to which kcl gave that name.
func InRole(owner Owner, role string) Selector {
	return func(l Label) bool { return l.Role == role && l.Owner == owner }
}

// LockOf selects a cluster's lock and the bids for it.
func LockOf(owner Owner) Selector {
	return func(l Label) bool { return l.Owner == owner && l.Role == LockName(owner.Name) }
}

func labelled[T any](items []T, read func(T) Label) []Label {
	labels := make([]Label, len(items))
	for i, item := range items {
		labels[i] = read(item)
	}
	return labels
}

// keepOrder puts first what is known by its ID, then what is in use, and then what is older.
func keepOrder(a, b Label) int {
	return cmp.Or(TrueFirst(a.Tracked, b.Tracked), TrueFirst(a.InUse, b.InUse), a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID))
}

// NeutronLabel reads the owner tag of a Neutron or Octavia resource from its tags, or else from its description.
func NeutronLabel(id, name, description string, tags []string, created time.Time) Label {
	l := Label{ID: id, Name: name, Role: name, Created: created}
	if at := slices.IndexFunc(tags, func(tag string) bool { return strings.HasPrefix(tag, neutronTagPrefix) }); at >= 0 {
		if parts := append(strings.Split(strings.TrimPrefix(tags[at], neutronTagPrefix), ":"), "", ""); parts[0] != "" && parts[1] != "" {
			l.Owner, l.Node = Owner{Name: parts[0], ID: parts[1]}, parts[2]
			return l
		}
	}
	l.Owner = ParseOwnerTag(description)
	return l
}

func serverLabel(s servers.Server) Label {
	owner, node := metadataOwner(s.Metadata), s.Metadata[metadataNode]
	return Label{ID: s.ID, Name: s.Name, Role: owner.Name + "-" + node, Node: node, Owner: owner, Created: s.Created}
}

func serverGroupLabel(g servergroups.ServerGroup) Label {
	l := Label{ID: g.ID, Name: g.Name, InUse: len(g.Members) > 0}
	if at := strings.LastIndex(g.Name, poolSeparator); at > 0 {
		if l.Owner = ParseOwnerTag(g.Name[:at]); l.Owner.ID != "" {
			l.Name = ServerGroupName(l.Owner.Name, g.Name[at+len(poolSeparator):])
		}
	}
	l.Role = l.Name
	return l
}

// volumeLabel gives a copy no owner. A clone or a restored backup may inherit the metadata, and kcl never creates a volume in those ways.
func volumeLabel(v volumes.Volume) Label {
	l := Label{ID: v.ID, Name: v.Name, Role: v.Name, Node: v.Metadata[metadataNode], Created: v.CreatedAt, InUse: IsAttached(v), Size: v.Size}
	if l.Disk, l.System = v.Metadata[metadataDisk], v.Metadata[metadataSystem] != ""; !isCopy(v) {
		l.Owner = metadataOwner(v.Metadata)
	}
	return l
}

func balancerLabel(b loadbalancers.LoadBalancer) Label {
	return NeutronLabel(b.ID, b.Name, b.Description, b.Tags, b.CreatedAt)
}

func floatingIPLabel(f floatingips.FloatingIP) Label {
	tag, number, _ := strings.Cut(f.Description, nodeSeparator)
	l := NeutronLabel(f.ID, f.FloatingIP, tag, f.Tags, f.CreatedAt)
	if l.InUse = f.PortID != ""; l.Node == "" && number != "" && l.Owner == ParseOwnerTag(tag) {
		l.Node = "node-" + number
	}
	return l
}

func portLabel(p ports.Port) Label {
	l := NeutronLabel(p.ID, p.Name, p.Description, p.Tags, p.CreatedAt)
	if l.InUse = p.DeviceID != ""; l.Owner.ID == "" {
		return l
	}
	// The rest of the lock's name is the lock's record. No other port of a cluster is disabled and has no address.
	lock := LockName(l.Owner.Name)
	if first, _, _ := strings.Cut(p.Name, " "); first == lock || len(p.FixedIPs) == 0 && !p.AdminStateUp && !l.InUse {
		l.Name, l.Role = lock, lock
	} else if rest, named := strings.CutPrefix(p.Name, l.Owner.Name+"-node-"); named {
		number, _, _ := strings.Cut(rest, ".")
		l.Node = "node-" + number
	}
	return l
}

func groupLabel(g groups.SecGroup) Label {
	l := NeutronLabel(g.ID, g.Name, g.Description, g.Tags, g.CreatedAt)
	if l.Owner.ID != "" {
		l.Role = groupRole(l.Owner, g)
	}
	for _, rule := range g.Rules {
		if IsKclRule(rule) {
			l.Size++
		}
	}
	return l
}

// groupRole tells a cluster's groups apart by their rules, which cannot be edited. Only the nodes' group
// allows ICMP, and only the control plane's allows SSH from a CIDR. A group with neither rule goes by its name.
func groupRole(owner Owner, g groups.SecGroup) string {
	const sshPort = 22
	for _, rule := range g.Rules {
		switch {
		case rule.Description == RulePrefix+FirewallPurpose:
		case IsKclRule(rule) && ProtocolName(rule) == "icmp":
			return owner.GroupName(GroupNodes)
		case IsKclRule(rule) && rule.PortRangeMin == sshPort && rule.RemoteGroupID == "":
			return owner.GroupName(GroupControlPlane)
		}
	}
	return g.Name
}

func routerLabel(r routers.Router) Label {
	return NeutronLabel(r.ID, r.Name, r.Description, r.Tags, r.CreatedAt)
}

func subnetLabel(s subnets.Subnet) Label {
	return NeutronLabel(s.ID, s.Name, s.Description, s.Tags, s.CreatedAt)
}

func networkLabel(n networks.Network) Label {
	l := NeutronLabel(n.ID, n.Name, n.Description, n.Tags, n.CreatedAt)
	l.InUse = len(n.Subnets) > 0
	return l
}
