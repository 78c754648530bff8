package spec

import "net/netip"

// The backends of flannel.
const (
	BackendVXLAN  = "vxlan"
	BackendHostGW = "host-gw"
)

// Flannel is the pods' network.
type Flannel struct {
	Network    netip.Prefix `json:"network"`
	SubnetLen  int          `json:"subnetLen"`
	Backend    string       `json:"backend" read:"fold"`
	EtcdPrefix string       `json:"etcdPrefix"`
}
