package neutron

import (
	"net/netip"
	"slices"

	"example.com/kcl/internal/sandbox/api/rest"
)

// NICRequest is one entry of a new server's networks: a port, or a network to make one on.
type NICRequest struct {
	PortID    string     `json:"port"`
	NetworkID string     `json:"uuid"`
	Address   netip.Addr `json:"fixed_ip"`
}

// Binding asks for the NICs of a new server.
type Binding struct {
	ServerID, Zone string
	// NICs, when nil, means the one network that the caller can use, if any.
	NICs []NICRequest
	// Groups, by name or ID, apply only to the ports that are made for the server.
	Groups []string
	// BareMetal gives each port the MAC of a real NIC, which no security group can filter.
	BareMetal bool
}

// NIC is a port as Nova shows it.
type NIC struct {
	PortID, NetworkID, NetworkName, SubnetID, MAC string
	// FloatingIP is the zero value when the port has none.
	Address, FloatingIP netip.Addr
	GroupNames          []string
}

// Bind gives a server all of its ports, in order, or none. Connect must follow before it starts.
func (s *Service) Bind(caller rest.Caller, b Binding) (portIDs []string, err error) {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	if b.NICs == nil {
		if b.NICs, err = s.nics.soleNetwork(caller); err != nil {
			return nil, err
		}
	}
	groups, err := s.nics.resolveGroups(caller, b.Groups)
	if err != nil {
		return nil, err
	}
	for _, nic := range b.NICs {
		p, err := s.nics.portFor(caller, nic, groups)
		if err != nil {
			s.nics.release(b.ServerID)
			return nil, err
		}
		s.nics.bind(p, b)
		portIDs = append(portIDs, p.ID)
	}
	return portIDs, nil
}

// nicService binds ports to Nova's servers. Its caller holds the lock.
type nicService struct {
	state *state
	ports *portService
}

func (s *nicService) bind(p *port, b Binding) {
	p.DeviceID, p.DeviceOwner = b.ServerID, "compute:"+b.Zone
	if p.physical = b.BareMetal; p.physical {
		p.MAC = s.ports.freeMAC(hardwarePrefix)
	}
	p.touch()
}

// Attach gives an existing server one more port. Connect must follow.
func (s *Service) Attach(caller rest.Caller, b Binding, portID string) error {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	p, err := s.nics.portFor(caller, NICRequest{PortID: portID}, nil)
	if err == nil {
		s.nics.bind(p, b)
	}
	return err
}

// Detach is Release for one port.
func (s *Service) Detach(serverID, portID string) {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	if p, ok := s.state.ports.Get(portID); ok && p.DeviceID == serverID {
		s.nics.unbind(p)
	}
}

func (s *nicService) soleNetwork(caller rest.Caller) ([]NICRequest, error) {
	usable := s.state.networks.Where(func(n *network) bool { return !n.External && (n.Shared || n.ProjectID == caller.ProjectID) })
	if len(usable) > 1 {
		return nil, rest.Conflict("Multiple possible networks found, use a Network ID to be more specific.")
	}
	return rest.Map(usable, func(n *network) NICRequest { return NICRequest{NetworkID: n.ID} }), nil
}

// resolveGroups returns nil, which means the default group, when none is named.
func (s *nicService) resolveGroups(caller rest.Caller, names []string) (*[]string, error) {
	if slices.Equal(names, []string{defaultGroupName}) {
		return nil, nil // Nova leaves that one to Neutron, so that it does no harm where there is no port security.
	}
	var ids []string
	for _, name := range names {
		found := s.state.groups.Where(func(g *group) bool { return g.ProjectID == caller.ProjectID && (g.ID == name || g.Name == name) })
		if len(found) == 0 {
			return nil, rest.BadRequest("Security group %s not found.", name)
		}
		if len(found) > 1 {
			return nil, rest.Conflict("Multiple security groups found matching '%s'. Use an ID to be more specific.", name)
		}
		ids = append(ids, found[0].ID)
	}
	if ids == nil {
		return nil, nil
	}
	return &ids, nil
}

func (s *nicService) portFor(caller rest.Caller, nic NICRequest, groups *[]string) (*port, error) {
	if nic.PortID != "" {
		p, err := s.ports.freePort(caller, nic.PortID)
		if err == nil && len(p.FixedIPs) == 0 {
			err = rest.BadRequest("Port %s requires a FixedIP in order to be used.", p.ID)
		}
		return p, err
	}
	if err := s.state.ports.checkQuota(caller.ProjectID, 1); err != nil {
		return nil, rest.Forbidden("Maximum number of ports exceeded")
	}
	in := portInput{NetworkID: nic.NetworkID, FixedIPs: &[]fixedIP{{Address: nic.Address}}, portSettings: portSettings{Groups: groups}}
	p, err := s.ports.addPort(caller, newStandard(caller.ProjectID, ""), in)
	if err != nil {
		return nil, err
	}
	p.transient = true
	return p, nil
}

func (s *portService) freePort(caller rest.Caller, id string) (*port, error) {
	p, err := s.state.ports.find(caller, id)
	if err == nil && p.DeviceID != "" {
		err = conflict("PortInUse", "Port %s is still in use.", id)
	}
	return p, err
}

// Release frees a server's ports, and deletes those that were made for it. Connect must follow.
func (s *Service) Release(serverID string) {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	s.nics.release(serverID)
}

func (s *nicService) release(serverID string) {
	for _, p := range s.state.ports.Where(func(p *port) bool { return p.DeviceID == serverID }) {
		s.unbind(p)
	}
}

func (s *nicService) unbind(p *port) {
	p.DeviceID, p.DeviceOwner, p.physical = "", "", false
	p.touch()
	if p.transient {
		s.ports.deletePort(p)
	}
}

// NICs describes those of the given ports that still exist and belong to the server.
func (s *Service) NICs(serverID string, portIDs []string) []NIC {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	var nics []NIC
	for _, id := range portIDs {
		if p, ok := s.state.ports.Get(id); ok && p.DeviceID == serverID {
			nics = append(nics, s.nics.describeNIC(p))
		}
	}
	return nics
}

func (s *nicService) describeNIC(p *port) NIC {
	n, _ := s.state.networks.Get(p.NetworkID)
	groups := s.state.groups.Where(func(g *group) bool { return slices.Contains(p.Groups, g.ID) })
	nic := NIC{
		PortID: p.ID, NetworkID: n.ID, NetworkName: n.Name, SubnetID: p.fixed().SubnetID, MAC: p.MAC,
		Address: p.fixed().Address, GroupNames: rest.Map(groups, func(g *group) string { return g.Name }),
	}
	if f, ok := s.state.floatingIPOf(p); ok {
		nic.FloatingIP = f.Address
	}
	return nic
}
