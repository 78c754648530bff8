package compute

import (
	"cmp"
	"net/netip"
)

// MirrorName is the one name that the sandbox's resolver knows. It stands for the ServiceAddress.
const MirrorName = "mirror.sandbox.test"

// External is the sandbox's external network, which holds every address that the host can reach. Its zero value is the default network.
type External struct{ prefix netip.Prefix }

// ExternalAt returns the external network with that CIDR, or the default one for a zero CIDR.
func ExternalAt(cidr netip.Prefix) External { return External{cidr} }

// CIDR returns the network's range.
func (e External) CIDR() netip.Prefix {
	return cmp.Or(e.prefix, netip.MustParsePrefix("203.0.113.0/24"))
}

// HostAddress is the host's own address on the network.
func (e External) HostAddress() netip.Addr { return e.CIDR().Addr().Next() }

// ServiceAddress is where the sandbox's own services answer.
func (e External) ServiceAddress() netip.Addr { return e.HostAddress().Next() }
