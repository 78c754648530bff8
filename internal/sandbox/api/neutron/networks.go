package neutron

import (
	"encoding/json"
	"net/netip"

	"example.com/kcl/internal/sandbox/api/rest"
)

// tenantMTU is what VXLAN leaves of a 1500-byte frame.
const tenantMTU = 1450

type network struct {
	standard
	Status       string   `json:"status"`
	AdminStateUp bool     `json:"admin_state_up"`
	MTU          int      `json:"mtu"`
	External     bool     `json:"router:external"`
	Shared       bool     `json:"shared"`
	PortSecurity bool     `json:"port_security_enabled"`
	Subnets      []string `json:"subnets"`
}

type networkSettings struct {
	AdminStateUp *bool `json:"admin_state_up"`
	MTU          *int  `json:"mtu"`
	External     bool  `json:"router:external"`
	Shared       *bool `json:"shared"`
	PortSecurity *bool `json:"port_security_enabled"`
}

func (s *Service) networkCollection() collection[*network] {
	return collection[*network]{
		name: "network", title: "Network", limit: s.limit("network", 100),
		create: s.createNetwork, update: updateNetwork, remove: s.removeNetwork,
		shared: func(n *network) bool { return n.External || n.Shared },
		refresh: func(n *network) {
			n.Subnets = rest.Map(s.subnetsOf(n.ID), func(sub *subnet) string { return sub.ID })
		},
	}
}

func newNetwork(base standard) *network {
	return &network{standard: base, Status: "ACTIVE", AdminStateUp: true, MTU: tenantMTU, PortSecurity: true}
}

// addExternalNetwork keeps the first nine addresses for the host's link, the mirrors and DNS.
func (s *Service) addExternalNetwork() {
	public := newNetwork(newStandard(s.config.AdminProject, "public"))
	public.External, public.MTU = true, 1500
	s.networks.store(public)
	sub := newSubnet(newStandard(s.config.AdminProject, "public"), public.ID, netip.MustParsePrefix("203.0.113.0/24"))
	sub.Gateway = new(netip.MustParseAddr("203.0.113.1"))
	sub.Pools = []pool{{Start: netip.MustParseAddr("203.0.113.10"), End: netip.MustParseAddr("203.0.113.254")}}
	sub.DHCP = false
	s.subnets.store(sub)
}

func (s *Service) createNetwork(caller rest.Caller, base standard, raw json.RawMessage) (*network, error) {
	var in struct {
		creation
		networkSettings
	}
	if err := decode(raw, &in); err != nil {
		return nil, err
	}
	n := newNetwork(base)
	if err := n.configure(caller, in.networkSettings); err != nil {
		return nil, err
	}
	return s.networks.store(n), nil
}

func updateNetwork(caller rest.Caller, n *network, raw json.RawMessage) error {
	var in struct {
		labels
		networkSettings
	}
	if err := decode(raw, &in); err != nil {
		return err
	}
	return n.configure(caller, in.networkSettings)
}

func (n *network) configure(caller rest.Caller, in networkSettings) error {
	switch {
	case in.External && !n.External:
		// Not even an admin: the driver knows of one external network.
		return disallowed("create_network:router:external")
	case in.Shared != nil && *in.Shared && !caller.Admin:
		return disallowed("create_network:shared")
	case in.MTU != nil && (*in.MTU < 68 || *in.MTU > tenantMTU):
		return invalid("Requested MTU is out of range, minimum is 68, maximum is %d", tenantMTU)
	}
	assign(&n.AdminStateUp, in.AdminStateUp)
	assign(&n.MTU, in.MTU)
	assign(&n.Shared, in.Shared)
	assign(&n.PortSecurity, in.PortSecurity)
	return nil
}

func (s *Service) removeNetwork(n *network) error {
	if _, used := s.ports.First(func(p *port) bool { return p.NetworkID == n.ID }); used {
		return conflict("NetworkInUse",
			"Unable to complete operation on network %s. There are one or more ports still in use on the network.", n.ID)
	}
	s.subnets.DeleteWhere(func(sub *subnet) bool { return sub.NetworkID == n.ID })
	s.networks.Delete(n.ID)
	return nil
}
