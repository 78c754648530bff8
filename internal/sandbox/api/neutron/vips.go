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

// VIPPort says how the port that is made for a VIP is marked.
type VIPPort struct{ ProjectID, Name, DeviceID, DeviceOwner string }

func (p *port) vip() VIP {
	return VIP{PortID: p.ID, SubnetID: p.fixed().SubnetID, NetworkID: p.NetworkID, Address: p.fixed().Address}
}

// AllocateVIP completes a wish, with a new port unless it names one. Connect must follow.
// Its own refusals are in Octavia's words, for Octavia passes them on.
func (s *Service) AllocateVIP(caller rest.Caller, wish VIP, marks VIPPort) (VIP, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if wish.PortID != "" {
		return s.adoptVIP(caller, wish)
	}
	networkID, err := s.networkOfVIP(caller, wish)
	if err != nil {
		return VIP{}, err
	}
	if err := s.ports.checkQuota(marks.ProjectID, 1); err != nil {
		return VIP{}, err
	}
	p, err := s.addPort(caller, newStandard(marks.ProjectID, marks.Name), portInput{
		NetworkID: networkID, FixedIPs: &[]fixedIP{{SubnetID: wish.SubnetID, Address: wish.Address}},
		portSettings: portSettings{AdminStateUp: new(false), DeviceID: &marks.DeviceID, DeviceOwner: &marks.DeviceOwner, Groups: &[]string{}},
	})
	if err != nil {
		return VIP{}, err
	}
	return p.vip(), nil
}

func (s *Service) adoptVIP(caller rest.Caller, wish VIP) (VIP, error) {
	p, err := s.ports.find(caller, wish.PortID)
	switch {
	case err != nil:
		return VIP{}, rest.BadRequest("Port %s not found.", wish.PortID)
	case p.DeviceID != "":
		return VIP{}, rest.BadRequest("Validation failure: Port %s is already used by device %s ", p.ID, p.DeviceID)
	case len(p.FixedIPs) == 0 || (wish.SubnetID != "" && wish.SubnetID != p.fixed().SubnetID):
		return VIP{}, rest.BadRequest("Validation failure: No VIP address found on the specified VIP port within the specified subnet.")
	case wish.Address.IsValid() && wish.Address != p.fixed().Address:
		return VIP{}, rest.BadRequest("Validation failure: Specified VIP address not found on the specified VIP port.")
	}
	return p.vip(), nil
}

func (s *Service) networkOfVIP(caller rest.Caller, wish VIP) (string, error) {
	if wish.SubnetID != "" {
		sub, err := s.subnets.find(caller, wish.SubnetID)
		if err != nil || (wish.NetworkID != "" && wish.NetworkID != sub.NetworkID) {
			return "", rest.BadRequest("Subnet %s not found.", wish.SubnetID)
		}
		return sub.NetworkID, nil
	}
	if _, err := s.networks.find(caller, wish.NetworkID); err != nil {
		return "", rest.BadRequest("Network %s not found.", wish.NetworkID)
	}
	if len(s.subnetsOf(wish.NetworkID)) == 0 {
		return "", rest.BadRequest("Validation failure: Supplied network does not contain a subnet.")
	}
	return wish.NetworkID, nil
}

// ReleaseVIP deletes a port that AllocateVIP made, if it is still there. Connect must follow.
func (s *Service) ReleaseVIP(portID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p, ok := s.ports.Get(portID); ok {
		s.deletePort(p)
	}
}

// SubnetRange returns the addresses of a subnet that the caller may see.
func (s *Service) SubnetRange(caller rest.Caller, id string) (netip.Prefix, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sub, err := s.subnets.find(caller, id)
	if err != nil {
		return netip.Prefix{}, false
	}
	return sub.CIDR, true
}
