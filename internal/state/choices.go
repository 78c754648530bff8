package state

import (
	"net/netip"

	"example.com/kcl/internal/cloudconf"
	"example.com/kcl/internal/spec"
)

// Choices are what preflight chose, or found out from the cloud.
type Choices struct {
	IdentityMode string `json:"identityMode"`
	// ExternalNetwork is empty for a cluster that has no floating IP.
	ExternalNetwork Named `json:"externalNetwork"`
	// Existing is nil for a cluster that has a network of its own.
	Existing   *Network  `json:"existing,omitempty"`
	Additional []Network `json:"additional,omitempty"`
	// NoSecurityGroups is set if the nodes' network does not support security groups.
	NoSecurityGroups bool `json:"unfiltered,omitempty"`
	// Images and Flavors are keyed by the text in the cluster file, and Pools by name.
	Images  map[string]Image  `json:"images"`
	Flavors map[string]Flavor `json:"flavors"`
	Pools   map[string]Pool   `json:"pools,omitempty"`
	// Address is the floating IP that api.address names, with the address as its name.
	Address Named `json:"address,omitzero"`
	// BorrowedIPs holds the ID of every floating IP that api.address has ever named. kcl must not take one for its own.
	BorrowedIPs []string `json:"borrowedIPs,omitempty"`
	// SecurityGroups holds the user's own groups, by the text in the cluster file.
	SecurityGroups map[string]Named `json:"securityGroups,omitempty"`
	// VolumeZones are Cinder's availability zones.
	VolumeZones []string `json:"volumeZones,omitempty"`
	// Endpoint is a value of api.endpoint. It is empty if the API is reached only at the first node.
	Endpoint string `json:"endpoint,omitempty"`
	// ScalingFromOne is set while a running cluster is being scaled up from one control-plane node. It is never saved.
	ScalingFromOne bool `json:"-"`
	// EndpointIsUnproven is set while the endpoint is a load balancer that has never worked. It is never saved.
	EndpointIsUnproven bool `json:"-"`
	// FormerDNS is the value that network.dns had before it was removed from the file.
	FormerDNS []netip.Addr `json:"formerDNS,omitempty"`
	// EndpointReason explains an endpoint that was not kcl's first choice.
	EndpointReason string `json:"endpointWhy,omitempty"`
	// BalancerProvider is empty if the project cannot have a load balancer.
	BalancerProvider string `json:"balancerProvider,omitempty"`
	Addons           Addons `json:"addons,omitzero"`
}

// Named is a cloud resource that kcl uses and does not own.
type Named struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// Network is an existing network that the cluster uses and does not own.
type Network struct {
	Named
	// SubnetID is empty if Neutron chooses among several subnets. The next field then holds the CIDRs of all of them.
	SubnetID string         `json:"subnetID,omitempty"`
	CIDRs    []netip.Prefix `json:"ranges"`
	// NoDHCP is set if a server on it can learn its address only from a config drive.
	NoDHCP bool `json:"noDHCP,omitempty"`
	// NoSecurityGroups is set if its ports do not support security groups.
	NoSecurityGroups bool `json:"unfiltered,omitempty"`
}

// Image is a Glance image and its properties. OS is empty if the image does not say.
type Image struct {
	Named
	OS   string `json:"os"`
	Arch string `json:"arch"`
	// MinRAM is in MB, and MinDisk in GB.
	MinRAM  int `json:"minRAM,omitempty"`
	MinDisk int `json:"minDisk,omitempty"`
}

// Flavor is a Nova flavor. RAM is in MB.
type Flavor struct {
	Named
	VCPUs int `json:"vcpus,omitempty"`
	RAM   int `json:"ram,omitempty"`
}

// Pool says how a pool's servers are created.
type Pool struct {
	// VolumeSize is in GB, and 0 for servers that boot from their flavor's disk.
	VolumeSize int   `json:"volumeSize,omitempty"`
	VolumeType Named `json:"volumeType,omitzero"`
	// RootDisk is in GB. It is recorded only for an autoscaled pool.
	RootDisk int `json:"rootDisk,omitempty"`
	// Spread is set if the servers are in a soft anti-affinity group.
	Spread bool `json:"spread,omitempty"`
	// Zones are those that kcl chose for a pool whose file names none.
	Zones []string `json:"zones,omitempty"`
	// SpareZones are tried if one of those has no host for the pool's flavor.
	SpareZones []string `json:"spareZones,omitempty"`
}

// SharesAddress reports whether one address leads to any healthy control-plane node.
func (c Choices) SharesAddress() bool {
	return c.Endpoint == spec.EndpointOctavia || c.Endpoint == spec.EndpointKeepalived
}

// FrozenIdentity returns the cluster file's identity, with the mode that was chosen for it.
func (c Cluster) FrozenIdentity() spec.Identity {
	identity := c.Spec.Identity
	identity.Mode = c.Choices.IdentityMode
	return identity
}

// HasServiceBalancers reports whether the cloud controller gives Services of type LoadBalancer a load balancer.
func (c Cluster) HasServiceBalancers() bool {
	if settings := c.Spec.Addons.CloudConfig[cloudconf.LoadBalancer]; settings.Get("enabled") != "" {
		return c.Choices.Addons.CloudController && settings.IsTrue("enabled")
	}
	return c.Choices.Addons.CloudController && c.Choices.BalancerProvider != ""
}

// Addons says which add-ons preflight turned on, and what it chose for them.
type Addons struct {
	CloudController bool `json:"cloudController,omitempty"`
	CinderCSI       bool `json:"cinderCSI,omitempty"`
	Ingress         bool `json:"ingress,omitempty"`
	// Enabled names the other add-ons that are on, which need no cloud. Leaving names those that were turned off and may still have objects.
	Enabled []string `json:"enabled,omitempty"`
	Leaving []string `json:"leaving,omitempty"`
	// CinderCSIRan and IngressRan are set once that add-on has started.
	CinderCSIRan bool `json:"cinderCSIRan,omitempty"`
	IngressRan   bool `json:"ingressRan,omitempty"`
	// CinderCSIRemoval and IngressRemoval are empty while that add-on is on.
	CinderCSIRemoval Removal `json:"cinderCSIRemoval,omitempty"`
	IngressRemoval   Removal `json:"ingressRemoval,omitempty"`
	// VolumeTestDue is set until verify has written to a volume of the present StorageClasses.
	VolumeTestDue bool `json:"volumeTestDue,omitempty"`
	// CredentialTestDue is set until the credential has been tried on a service that an add-on has begun to use.
	CredentialTestDue bool `json:"credentialTestDue,omitempty"`
	// VolumeNodeZones, if set, are the only zones in which a node can attach a volume.
	VolumeNodeZones []string `json:"volumeNodeZones,omitempty"`
	// CinderCSIUndecided is set while its default is undecided, because Cinder did not answer.
	CinderCSIUndecided bool `json:"cinderCSIOpen,omitempty"`
	// VolumeZone is the zone of all volumes, if Cinder lacks the nodes' zones.
	VolumeZone string `json:"volumeZone,omitempty"`
	// Keystone is frozen once the create has finished, since another operator's clouds.yaml may differ.
	Keystone Keystone `json:"keystone,omitzero"`
	// CA is the cloud's CA certificate, as PEM. Unlike the nodes' copy, it follows clouds.yaml.
	CA string `json:"ca,omitempty"`
	// ConfigDigest is the digest of the Secret with cloud.conf, as kcl last wrote it.
	ConfigDigest string `json:"configDigest,omitempty"`
}

// Removal says how far the removal of an add-on has come.
type Removal string

// The stages of a Removal.
const (
	Removing Removal = "removing"
	Removed  Removal = "removed"
)

// Any reports whether an add-on that calls the cloud is on.
func (a Addons) Any() bool { return a.CloudController || a.CinderCSI || a.Ingress }

// Keystone says how the add-ons reach Keystone.
type Keystone struct {
	AuthURL   string `json:"authURL"`
	Interface string `json:"interface"`
	Insecure  bool   `json:"insecure,omitempty"`
}
