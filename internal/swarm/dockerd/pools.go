package dockerd

import (
	"encoding/binary"
	"net/netip"
)

// NetworkBits is the size of each network that Docker cuts from a pool.
const NetworkBits = 24

// AddressPools halves the services' range, which is known to be apart from the nodes'
// and from flannel's. Docker's own pools begin with kcl's default subnet.
func AddressPools(services netip.Prefix) (overlays, bridges netip.Prefix) {
	bits, upper := services.Bits()+1, services.Addr().As4()
	binary.BigEndian.PutUint32(upper[:], binary.BigEndian.Uint32(upper[:])|1<<(32-bits))
	return netip.PrefixFrom(services.Addr(), bits), netip.PrefixFrom(netip.AddrFrom4(upper), bits)
}
