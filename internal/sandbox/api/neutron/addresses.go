package neutron

import (
	"encoding/binary"
	"net/http"
	"net/netip"
	"slices"

	"example.com/kcl/internal/sandbox/api/rest"
)

// pool is a range of addresses, both ends included.
type pool struct {
	Start netip.Addr `json:"start"`
	End   netip.Addr `json:"end"`
}

func (p pool) contains(addr netip.Addr) bool {
	return p.Start.Compare(addr) <= 0 && addr.Compare(p.End) <= 0
}

func (p pool) size() int {
	return int(binary.BigEndian.Uint32(p.End.AsSlice())-binary.BigEndian.Uint32(p.Start.AsSlice())) + 1
}

// fixedIP is a port's address. In a request, either half may be missing.
type fixedIP struct {
	SubnetID string     `json:"subnet_id"`
	Address  netip.Addr `json:"ip_address"`
}

// hosts returns the subnet's CIDR without its network and broadcast addresses.
func (sub *subnet) hosts() pool { return hostsOf(sub.CIDR) }

func hostsOf(cidr netip.Prefix) pool {
	last := cidr.Addr().As4()
	binary.BigEndian.PutUint32(last[:], binary.BigEndian.Uint32(last[:])|^uint32(0)>>cidr.Bits())
	return pool{Start: cidr.Addr().Next(), End: netip.AddrFrom4(last).Prev()}
}

// setPools checks the pools against the gateway. Without any, it takes every other address.
func (sub *subnet) setPools(pools []pool) error {
	hosts := sub.hosts()
	if sub.Gateway != nil && !hosts.contains(*sub.Gateway) {
		return invalid("Gateway is not valid on subnet")
	}
	if len(pools) == 0 {
		pools = []pool{hosts}
		if sub.Gateway != nil {
			around := []pool{{hosts.Start, sub.Gateway.Prev()}, {sub.Gateway.Next(), hosts.End}}
			pools = slices.DeleteFunc(around, func(p pool) bool { return p.End.Less(p.Start) })
		}
	}
	for _, p := range pools {
		if !hosts.contains(p.Start) || !hosts.contains(p.End) || p.End.Less(p.Start) {
			return refuse(http.StatusBadRequest, "OutOfBoundsAllocationPool",
				"The allocation pool %s-%s spans beyond the subnet cidr %s.", p.Start, p.End, sub.CIDR)
		}
		if sub.Gateway != nil && p.contains(*sub.Gateway) {
			return conflict("GatewayConflictWithAllocationPools",
				"Gateway ip %s conflicts with allocation pool %s-%s.", sub.Gateway, p.Start, p.End)
		}
	}
	sub.Pools = pools
	return nil
}

// addressService allocates IP addresses and reports how many are available.
type addressService struct{ state *state }

// allocate completes a request for an address on a network. The address is in use once a port holds it.
func (s *addressService) allocate(networkID string, wanted fixedIP) (fixedIP, error) {
	candidates := slices.DeleteFunc(s.state.subnetsOf(networkID), func(sub *subnet) bool {
		return (wanted.SubnetID != "" && wanted.SubnetID != sub.ID) || (wanted.Address.IsValid() && !sub.hosts().contains(wanted.Address))
	})
	switch {
	case len(candidates) == 0 && wanted.Address.IsValid():
		return fixedIP{}, refuse(http.StatusBadRequest, "InvalidIpForNetwork",
			"IP address %s is not a valid IP for any of the subnets on the specified network.", wanted.Address)
	case len(candidates) == 0:
		return fixedIP{}, rest.BadRequest("Network %s has no such subnet: '%s'.", networkID, wanted.SubnetID)
	case wanted.Address.IsValid():
		wanted.SubnetID = candidates[0].ID
		if s.taken(candidates[0])[wanted.Address] {
			return fixedIP{}, conflict("IpAddressAlreadyAllocated",
				"IP address %s already allocated in subnet %s", wanted.Address, wanted.SubnetID)
		}
		return wanted, nil
	}
	for _, sub := range candidates {
		if addr, ok := s.lowestFree(sub); ok {
			return fixedIP{SubnetID: sub.ID, Address: addr}, nil
		}
	}
	return fixedIP{}, conflict("IpAddressGenerationFailure", "No more IP addresses available on network %s.", networkID)
}

func (s *addressService) taken(sub *subnet) map[netip.Addr]bool {
	taken := map[netip.Addr]bool{}
	for _, addr := range sub.leaked {
		taken[addr] = true
	}
	for _, p := range s.state.ports.Where(func(p *port) bool { return p.fixed().SubnetID == sub.ID }) {
		taken[p.fixed().Address] = true
	}
	return taken
}

func (s *addressService) lowestFree(sub *subnet) (netip.Addr, bool) {
	taken := s.taken(sub)
	for _, p := range sub.Pools {
		for addr := p.Start; p.contains(addr); addr = addr.Next() {
			if !taken[addr] {
				return addr, true
			}
		}
	}
	return netip.Addr{}, false
}

// parseCIDR reads a CIDR, or a single address as the CIDR that holds only it.
func parseCIDR(text string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return netip.Prefix{}, invalid("'%s' is not a valid IP address or CIDR", text)
	}
	return prefix.Masked(), nil
}
