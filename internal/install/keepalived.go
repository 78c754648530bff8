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
	// KeepalivedUnit holds the shared address.
	KeepalivedUnit = "kcl-keepalived.service"
	// VRRP is the number of its IP protocol.
	VRRP = "112"

	keepalivedPackage = "keepalived"
)

// Keepalived is one of the nodes that take turns to hold an address.
type Keepalived struct {
	Address, Shared netip.Addr
	Peers           []netip.Addr
	// Check is a command that fails while the node is unfit to.
	Check string
}

// Bootstrap returns its files and unit. It talks to its peers by unicast, as many clouds carry no multicast.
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
