package neutron

import (
	"net/netip"

	"example.com/kcl/internal/sandbox/api/rest"
)

// VIP is a load balancer's address. In a request, a port, a subnet or a network is enough.
type VIP struct {
	PortID    string     `json:"vip_port_id"`
	SubnetID  string     `json:"vip_subnet_id"`
	NetworkID string     `json:"vip_network_id"`
	Address   netip.Addr `json:"vip_address"`
}

// VIPPort says how the port that is made for a VIP is tagged.
type VIPPort struct{ ProjectID, Name, DeviceID, DeviceOwner string }

func (p *port) vip() VIP {
	return VIP{PortID: p.ID, SubnetID: p.fixed().SubnetID, NetworkID: p.NetworkID, Address: p.fixed().Address}
}

// AllocateVIP completes a request for a VIP, with a new port unless it names one. Connect must follow.
// Its own errors use the wording of Octavia, which passes them on.
func (s *Service) AllocateVIP(caller rest.Caller, wanted VIP, owner VIPPort) (VIP, error) {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	if wanted.PortID != "" {
		return s.adoptVIP(caller, wanted)
	}
	networkID, err := s.networkOfVIP(caller, wanted)
	if err != nil {
		return VIP{}, err
	}
	if err := s.state.ports.checkQuota(owner.ProjectID, 1); err != nil {
		return VIP{}, err
	}
	p, err := s.ports.addPort(caller, newStandard(owner.ProjectID, owner.Name), portInput{
		NetworkID: networkID, FixedIPs: &[]fixedIP{{SubnetID: wanted.SubnetID, Address: wanted.Address}},
		portSettings: portSettings{AdminStateUp: new(false), DeviceID: &owner.DeviceID, DeviceOwner: &owner.DeviceOwner, Groups: &[]string{}},
	})
	if err != nil {
		return VIP{}, err
	}
	return p.vip(), nil
}

func (s *Service) adoptVIP(caller rest.Caller, wanted VIP) (VIP, error) {
	p, err := s.state.ports.find(caller, wanted.PortID)
	switch {
	case err != nil:
		return VIP{}, rest.BadRequest("Port %s not found.", wanted.PortID)
	case p.DeviceID != "":
		return VIP{}, rest.BadRequest("Validation failure: Port %s is already used by device %s ", p.ID, p.DeviceID)
	case len(p.FixedIPs) == 0 || (wanted.SubnetID != "" && wanted.SubnetID != p.fixed().SubnetID):
		return VIP{}, rest.BadRequest("Validation failure: No VIP address found on the specified VIP port within the specified subnet.")
	case wanted.Address.IsValid() && wanted.Address != p.fixed().Address:
		return VIP{}, rest.BadRequest("Validation failure: Specified VIP address not found on the specified VIP port.")
	}
	return p.vip(), nil
}

func (s *Service) networkOfVIP(caller rest.Caller, wanted VIP) (string, error) {
	if wanted.SubnetID != "" {
		sub, err := s.state.subnets.find(caller, wanted.SubnetID)
		if err != nil || (wanted.NetworkID != "" && wanted.NetworkID != sub.NetworkID) {
			return "", rest.BadRequest("Subnet %s not found.", wanted.SubnetID)
		}
		return sub.NetworkID, nil
	}
	if _, err := s.state.networks.find(caller, wanted.NetworkID); err != nil {
		return "", rest.BadRequest("Network %s not found.", wanted.NetworkID)
	}
	if len(s.state.subnetsOf(wanted.NetworkID)) == 0 {
		return "", rest.BadRequest("Validation failure: Supplied network does not contain a subnet.")
	}
	return wanted.NetworkID, nil
}

// ReleaseVIP deletes a port that AllocateVIP made, if it is still there. Connect must follow.
func (s *Service) ReleaseVIP(portID string) {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	if p, ok := s.state.ports.Get(portID); ok {
		s.ports.deletePort(p)
	}
}

// SubnetCIDR returns the addresses of a subnet that the caller may see.
func (s *Service) SubnetCIDR(caller rest.Caller, id string) (netip.Prefix, bool) {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	sub, err := s.state.subnets.find(caller, id)
	if err != nil {
		return netip.Prefix{}, false
	}
	return sub.CIDR, true
}
