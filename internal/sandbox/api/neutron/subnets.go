package neutron

import (
	"encoding/json"
	"net/http"
	"net/netip"
	"slices"

	"example.com/kcl/internal/sandbox/api/rest"
)

const maxNameservers = 5

type subnet struct {
	standard
	NetworkID  string        `json:"network_id"`
	IPVersion  int           `json:"ip_version"`
	CIDR       netip.Prefix  `json:"cidr"`
	Gateway    *netip.Addr   `json:"gateway_ip"`
	Pools      []pool        `json:"allocation_pools"`
	DNS        []netip.Addr  `json:"dns_nameservers"`
	DHCP       bool          `json:"enable_dhcp"`
	HostRoutes []rest.Object `json:"host_routes"`
	// leaked holds the addresses that a failed bulk request took and never gave back.
	leaked []netip.Addr
}

type subnetSettings struct {
	DNS  *[]netip.Addr `json:"dns_nameservers"`
	DHCP *bool         `json:"enable_dhcp"`
}

type subnetInput struct {
	creation
	subnetSettings
	NetworkID string                `json:"network_id"`
	IPVersion int                   `json:"ip_version"`
	CIDR      netip.Prefix          `json:"cidr"`
	Gateway   optional[*netip.Addr] `json:"gateway_ip"`
	Pools     []pool                `json:"allocation_pools"`
}

// subnetService serves subnets and maintains their metadata ports.
type subnetService struct {
	state *state
	ports *portService
}

func (s *subnetService) subnetCollection() collection[*subnet] {
	return collection[*subnet]{
		name: "subnet", title: "Subnet", limit: s.state.limit("subnet", 100),
		create: s.createSubnet, update: s.updateSubnet, remove: s.removeSubnet,
		// A member sees the external network, but not its subnet.
		shared: func(sub *subnet) bool {
			n, ok := s.state.networks.Get(sub.NetworkID)
			return ok && n.Shared
		},
	}
}

func newSubnet(base standard, networkID string, cidr netip.Prefix) *subnet {
	return &subnet{
		standard: base, NetworkID: networkID, IPVersion: 4, CIDR: cidr.Masked(),
		DNS: []netip.Addr{}, DHCP: true, HostRoutes: []rest.Object{},
	}
}

func (s *state) subnetsOf(networkID string) []*subnet {
	return s.subnets.Where(func(sub *subnet) bool { return sub.NetworkID == networkID })
}

// networkToJoin returns the network of a new port or subnet. Zed's default policy lets
// a member add either to a shared network.
func (s *state) networkToJoin(caller rest.Caller, id, kind string) (*network, error) {
	n, err := s.networks.find(caller, id)
	if err == nil && !n.Shared && !caller.Owns(n.ProjectID) {
		err = refuse(http.StatusForbidden, "HTTPForbidden", "Tenant %s not allowed to create %s on this network", caller.ProjectID, kind)
	}
	return n, err
}

func (s *subnetService) createSubnet(caller rest.Caller, base standard, raw json.RawMessage) (*subnet, error) {
	var in subnetInput
	if err := decode(raw, &in); err != nil {
		return nil, err
	}
	if in.IPVersion != 4 || !in.CIDR.Addr().Is4() || in.CIDR.Bits() < 1 || in.CIDR.Bits() > 30 {
		return nil, invalid("the sandbox needs ip_version 4 and an IPv4 cidr from /1 to /30")
	}
	n, err := s.state.networkToJoin(caller, in.NetworkID, "subnet")
	if err != nil {
		return nil, err
	}
	for _, other := range s.state.subnetsOf(n.ID) {
		if other.CIDR.Overlaps(in.CIDR) {
			return nil, invalid("Requested subnet with cidr: %s for network: %s overlaps with another subnet", in.CIDR, n.ID)
		}
	}
	sub := newSubnet(base, n.ID, in.CIDR)
	sub.Gateway = new(sub.hosts().Start)
	if in.Gateway.given {
		sub.Gateway = in.Gateway.value
	}
	if err := sub.setPools(in.Pools); err != nil {
		return nil, err
	}
	if err := sub.configure(in.subnetSettings); err != nil {
		return nil, err
	}
	s.updateMetadataPort(s.state.subnets.store(sub))
	return sub, nil
}

func (s *subnetService) updateSubnet(_ rest.Caller, sub *subnet, raw json.RawMessage) error {
	var in struct {
		labels
		subnetSettings
	}
	if err := decode(raw, &in); err != nil {
		return err
	}
	if err := sub.configure(in.subnetSettings); err != nil {
		return err
	}
	s.updateMetadataPort(sub)
	return nil
}

// updateMetadataPort does as OVN, which takes an address in each subnet that has DHCP.
func (s *subnetService) updateMetadataPort(sub *subnet) {
	isIt := func(p *port) bool { return p.DeviceOwner == ownerMetadata && p.fixed().SubnetID == sub.ID }
	switch _, exists := s.state.ports.First(isIt); {
	case !sub.DHCP:
		s.state.ports.DeleteWhere(isIt)
	case s.state.config.OVN && !exists:
		// A full subnet goes without.
		_, _ = s.ports.addServicePort(sub.ProjectID, sub.NetworkID, fixedIP{SubnetID: sub.ID}, ownerMetadata, "ovnmeta-"+sub.NetworkID)
	}
}

func (sub *subnet) configure(in subnetSettings) error {
	if in.DNS != nil && len(*in.DNS) > maxNameservers {
		return invalid("The number of DNS nameservers exceeds the limit %d", maxNameservers)
	}
	if in.DNS != nil && slices.Contains(*in.DNS, netip.Addr{}) {
		return invalid("'' is not a valid nameserver")
	}
	assign(&sub.DNS, in.DNS)
	assign(&sub.DHCP, in.DHCP)
	return nil
}

func (s *subnetService) removeSubnet(sub *subnet) error {
	if _, used := s.state.ports.First(func(p *port) bool { return p.fixed().SubnetID == sub.ID && p.DeviceOwner != ownerMetadata }); used {
		return conflict("SubnetInUse",
			"Unable to complete operation on subnet %s: One or more ports have an IP allocation from this subnet.", sub.ID)
	}
	s.state.ports.DeleteWhere(func(p *port) bool { return p.fixed().SubnetID == sub.ID })
	s.state.subnets.Delete(sub.ID)
	return nil
}
