package neutron

import "net/netip"

const (
	physicalMTU = 1500
	// reservedAddresses come first in the external CIDR: they are for the host's link, the mirrors and DNS.
	reservedAddresses = 9
)

// Halves splits a CIDR in two.
func Halves(whole netip.Prefix) (lower, upper netip.Prefix) {
	lower = netip.PrefixFrom(whole.Addr(), whole.Bits()+1)
	broadcast := hostsOf(lower).End.Next()
	return lower, netip.PrefixFrom(broadcast.Next(), lower.Bits())
}

func (s *networkService) addExternalNetwork() {
	public := s.newNetwork(newStandard(s.state.config.AdminProject, "public"))
	public.External, public.MTU = true, physicalMTU
	s.state.networks.store(public)
	sub := newSubnet(newStandard(s.state.config.AdminProject, "public"), public.ID, s.state.config.External.CIDR())
	own := hostsOf(s.state.config.Outside)
	for range reservedAddresses {
		own.Start = own.Start.Next()
	}
	sub.Gateway, sub.Pools, sub.DHCP = new(sub.hosts().Start), []pool{own}, false
	s.state.subnets.store(sub)
}

func (s *networkService) addProviderNetwork() {
	n := s.newNetwork(newStandard(s.state.config.AdminProject, "provider"))
	n.Shared, n.MTU, n.provider = true, physicalMTU, true
	s.state.networks.store(n)
	_, unreserved := Halves(s.state.config.Outside)
	sub := newSubnet(newStandard(s.state.config.AdminProject, "provider"), n.ID, unreserved)
	hosts := sub.hosts()
	sub.Gateway, sub.Pools = &hosts.Start, []pool{{Start: hosts.Start.Next(), End: hosts.End}}
	s.subnets.updateMetadataPort(s.state.subnets.store(sub))
}
