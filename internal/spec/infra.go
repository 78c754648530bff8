package spec

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Infra holds what nodes have in the cloud in addition to their servers and ports.
type Infra struct {
	Firewall []FirewallRule `json:"firewall,omitempty" change:"live" until:"verified"`
	// SecurityGroups are the names or IDs of the user's own groups.
	SecurityGroups []string          `json:"securityGroups,omitempty" change:"live" until:"verified"`
	Volumes        []Volume          `json:"volumes,omitempty" change:"live" until:"verified"`
	Metadata       map[string]string `json:"metadata,omitempty" change:"live" until:"verified"`
	Tags           []string          `json:"tags,omitempty" change:"live" until:"verified"`
}

// over merges a pool's settings into the cluster's.
func (i Infra) over(base Infra) Infra {
	itself := func(text string) string { return text }
	return Infra{
		Firewall:       slices.Concat(base.Firewall, i.Firewall),
		SecurityGroups: override(base.SecurityGroups, i.SecurityGroups, itself),
		Volumes:        override(base.Volumes, i.Volumes, func(v Volume) string { return v.Name }),
		Metadata:       mergeLabels(base.Metadata, i.Metadata),
		Tags:           override(base.Tags, i.Tags, itself),
	}
}

// The protocols of a firewall rule.
const (
	ProtocolTCP  = "tcp"
	ProtocolUDP  = "udp"
	ProtocolSCTP = "sctp"
	ProtocolICMP = "icmp"
)

// FirewallRule admits traffic to nodes.
type FirewallRule struct {
	// Port is a number or a range such as 30000-32767. It is empty for ICMP.
	Port string `json:"port,omitempty"`
	// An empty Protocol means TCP.
	Protocol string  `json:"protocol,omitempty" read:"fold"`
	From     Sources `json:"from"`
}

// Sources are CIDRs. A cluster file may write a single one without a list.
type Sources []netip.Prefix

// IPProtocol returns the rule's protocol, or else the default.
func (r FirewallRule) IPProtocol() string { return cmp.Or(r.Protocol, ProtocolTCP) }

// Ports returns the first and the last port of the rule. Both are 0 if Port is neither a port nor a range.
func (r FirewallRule) Ports() (first, last int) {
	from, to, isRange := strings.Cut(r.Port, "-")
	if !isRange {
		to = from
	}
	low, lowErr := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
	high, highErr := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
	if lowErr != nil || highErr != nil || low == 0 || high < low {
		return 0, 0
	}
	return int(low), int(high)
}

func (r FirewallRule) String() string {
	var sources []string
	for _, source := range r.From {
		sources = append(sources, source.String())
	}
	return strings.TrimSpace(r.IPProtocol()+" "+r.Port) + " from " + strings.Join(sources, ", ")
}

// Volume is a data disk in Cinder, of which each node has its own.
type Volume struct {
	Name string `json:"name"`
	// Size is in GB.
	Size int    `json:"size"`
	Type string `json:"type,omitempty"`
	// Mount is empty for a raw disk.
	Mount string `json:"mount,omitempty"`
}

// EtcdDataDir is where a control-plane node keeps etcd's data.
const EtcdDataDir = "/var/lib/etcd"

// SystemMounts lists the directories of kcl's own components that a volume may hold.
func SystemMounts() []string {
	return []string{"/var/lib/containerd", "/var/lib/docker", EtcdDataDir, "/var/lib/kubelet"}
}

// IsSystem reports whether the volume holds the data of one of kcl's own components. Such a volume is like a part
// of the root disk: only a new node can get or lose one, and it is deleted with its node. Any other holds users' data.
func (v Volume) IsSystem() bool { return slices.Contains(SystemMounts(), v.Mount) }

// SystemLayout describes the system volumes in all but their sizes. It is empty if there are none.
func (i Infra) SystemLayout() string {
	var parts []string
	for _, v := range i.Volumes {
		if v.IsSystem() {
			parts = append(parts, v.Name+":"+v.Mount+":"+v.Type)
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, " ")
}

// VolumeTagsKey is the metadata key that holds a volume's tags, since Cinder has no tags.
const VolumeTagsKey = "tags"

// VolumeMetadata returns the user's metadata and tags, as the metadata of a volume.
func (i Infra) VolumeMetadata() map[string]string {
	metadata := maps.Collect(maps.All(i.Metadata))
	if len(i.Tags) > 0 {
		metadata[VolumeTagsKey] = strings.Join(i.Tags, ",")
	}
	return metadata
}
