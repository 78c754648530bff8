package state

// Addons are those that preflight turned on, and what was settled for them.
type Addons struct {
	CloudController bool `json:"cloudController,omitempty"`
	CinderCSI       bool `json:"cinderCSI,omitempty"`
	Ingress         bool `json:"ingress,omitempty"`
	// Enabled names the other add-ons that are on, which need no cloud. Leaving names those that were turned off and may still have objects.
	Enabled []string `json:"enabled,omitempty"`
	Leaving []string `json:"leaving,omitempty"`
	// Offered is false for a cluster from a release that had no add-ons.
	Offered bool `json:"offered,omitempty"`
	// CinderCSIRan and IngressRan are set once that add-on has started.
	CinderCSIRan bool `json:"cinderCSIRan,omitempty"`
	IngressRan   bool `json:"ingressRan,omitempty"`
	// CinderCSIRemoval and IngressRemoval are empty while that add-on is on.
	CinderCSIRemoval Removal `json:"cinderCSIRemoval,omitempty"`
	IngressRemoval   Removal `json:"ingressRemoval,omitempty"`
	// CinderCSIOpen is set while its default waits for Cinder to answer.
	CinderCSIOpen bool `json:"cinderCSIOpen,omitempty"`
	// VolumeZone is the zone of all volumes, where Cinder lacks those of the nodes.
	VolumeZone string `json:"volumeZone,omitempty"`
	// Keystone is frozen once the cluster is verified, as another member's clouds.yaml may differ.
	Keystone Keystone `json:"keystone,omitzero"`
	// CA is the cloud's authority, as PEM. Unlike the nodes' copy, it follows clouds.yaml.
	CA string `json:"ca,omitempty"`
	// ConfigDigest is that of the Secret with cloud.conf, as kcl last wrote it.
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

// Keystone is the add-ons' way to the cloud.
type Keystone struct {
	AuthURL   string `json:"authURL"`
	Interface string `json:"interface"`
	Insecure  bool   `json:"insecure,omitempty"`
}
