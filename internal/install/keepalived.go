package install

import (
	_ "embed"
	"net/netip"
	"strings"

	"example.com/kcl/internal/bootstrap"
)

var (
	//go:embed assets/kcl-keepalived.service
	keepalivedUnit string
	//go:embed assets/kcl-keepalived.sh
	keepalivedScript string
)

const (
	// KeepalivedUnit runs keepalived, which holds the virtual IP (VIP).
	KeepalivedUnit = "kcl-keepalived.service"
	// VRRP is the IP protocol number of VRRP.
	VRRP = "112"

	keepalivedPackage = "keepalived"
)

// Keepalived is the configuration of one of the nodes that can hold the VIP.
type Keepalived struct {
	Address, Shared netip.Addr
	Peers           []netip.Addr
	// Check is a command that fails while the node must not hold the VIP.
	Check string
}

// Bootstrap returns keepalived's files and unit. It uses unicast, because many clouds do not carry multicast.
func (k Keepalived) Bootstrap() bootstrap.Config {
	var peers []string
	for _, peer := range k.Peers {
		peers = append(peers, peer.String())
	}
	return bootstrap.Config{
		Files: []bootstrap.File{
			bootstrap.Script("kcl-keepalived", keepalivedScript).Restarts(KeepalivedUnit),
			bootstrap.Env("/etc/kcl/keepalived.env", map[string]string{
				"KCL_ADDRESS": k.Address.String(), "KCL_SHARED_ADDRESS": k.Shared.String(), "KCL_PEERS": strings.Join(peers, " "), "KCL_CHECK": k.Check,
			}).Restarts(KeepalivedUnit),
		},
		Units: []bootstrap.Unit{{Name: KeepalivedUnit, Content: keepalivedUnit, Enable: true}},
	}
}
