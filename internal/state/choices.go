package state

import (
	"net/netip"
	"slices"

	"example.com/kcl/internal/spec"
)

// Choices are the answers that preflight got from the cloud.
type Choices struct {
	IdentityMode string `json:"identityMode"`
	// ExternalNetwork is empty for a cluster that has no floating IP.
	ExternalNetwork Named `json:"externalNetwork"`
	// Existing is nil for a cluster that has a network of its own.
	Existing   *Network  `json:"existing,omitempty"`
	Additional []Network `json:"additional,omitempty"`
	// Unfiltered is set where the nodes' network cannot have security groups.
	Unfiltered bool `json:"unfiltered,omitempty"`
	// Images and Flavors are keyed by the text in the cluster file, and Pools by name.
	Images  map[string]Image  `json:"images"`
	Flavors map[string]Flavor `json:"flavors"`
	Pools   map[string]Pool   `json:"pools,omitempty"`
	// VolumeZones are Cinder's availability zones.
	VolumeZones []string `json:"volumeZones,omitempty"`
	// Endpoint is a value of api.endpoint. It is empty where the first node is the only way in.
	Endpoint string `json:"endpoint,omitempty"`
	// Lone is set, in memory alone, while a running cluster that has one control-plane node is asked for more.
	Lone bool `json:"-"`
	// EndpointWhy explains one that was not kcl's first choice.
	EndpointWhy string `json:"endpointWhy,omitempty"`
	// BalancerProvider is empty where the project can have no load balancer.
	BalancerProvider string `json:"balancerProvider,omitempty"`
	Addons           Addons `json:"addons,omitzero"`
}

// Named is a cloud resource that kcl uses and does not own.
type Named struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// Network is one that the cluster borrows.
type Network struct {
	Named
	// SubnetID is empty where Neutron chooses among several, whose Ranges these are.
	SubnetID string         `json:"subnetID,omitempty"`
	Ranges   []netip.Prefix `json:"ranges"`
	// NoDHCP is set if a server on it can learn its address only from a config drive.
	NoDHCP bool `json:"noDHCP,omitempty"`
	// Unfiltered is set if its ports take no security groups.
	Unfiltered bool `json:"unfiltered,omitempty"`
}

// Image is a Glance image and what is in it. OS is empty if it does not say.
type Image struct {
	Named
	OS   string `json:"os"`
	Arch string `json:"arch"`
	// MinRAM is in MB, and MinDisk in GB.
	MinRAM  int `json:"minRAM,omitempty"`
	MinDisk int `json:"minDisk,omitempty"`
}

// Flavor is a size of server. RAM is in MB.
type Flavor struct {
	Named
	VCPUs int `json:"vcpus,omitempty"`
	RAM   int `json:"ram,omitempty"`
}

// Pool says how a pool's servers are made.
type Pool struct {
	// VolumeSize is in GB, and 0 for servers that boot from their flavor's disk.
	VolumeSize int   `json:"volumeSize,omitempty"`
	VolumeType Named `json:"volumeType,omitzero"`
	// Spread is set if they are in a soft anti-affinity group.
	Spread bool `json:"spread,omitempty"`
	// Zones are those that kcl chose for a pool whose file names none.
	Zones []string `json:"zones,omitempty"`
}

// Address is where the cluster is reached from outside: its floating IP or, if it
// has none, its virtual IP or its first node. It is the zero value until that exists.
func (s *Store) Address() netip.Addr {
	switch c := s.Cluster(); {
	case c.Choices.ExternalNetwork.ID != "":
		return c.FloatingIP
	case c.Choices.SharesAddress():
		return c.VirtualIP
	}
	members := s.Cluster().Nodes().Members
	first := slices.IndexFunc(members, func(m Member) bool { return m.ControlPlane() && m.Stage != Leaving })
	return s.Node(members[first].Name).Address
}

// SharesAddress reports whether one address leads to any control-plane node that is fit.
func (c Choices) SharesAddress() bool {
	return c.Endpoint == spec.EndpointOctavia || c.Endpoint == spec.EndpointKeepalived
}

// FrozenIdentity is the cluster file's identity, with the mode that was chosen for it.
func (c Cluster) FrozenIdentity() spec.Identity {
	identity := c.Spec.Identity
	identity.Mode = c.Choices.IdentityMode
	return identity
}
