package neutron

import (
	"encoding/json"

	"example.com/kcl/internal/sandbox/api/rest"
)

type network struct {
	standard
	Status       string   `json:"status"`
	AdminStateUp bool     `json:"admin_state_up"`
	MTU          int      `json:"mtu"`
	External     bool     `json:"router:external"`
	Shared       bool     `json:"shared"`
	PortSecurity bool     `json:"port_security_enabled"`
	Subnets      []string `json:"subnets"`
	// provider marks the network whose addresses are a part of the external CIDR.
	provider bool
}

type networkSettings struct {
	AdminStateUp *bool `json:"admin_state_up"`
	MTU          *int  `json:"mtu"`
	External     bool  `json:"router:external"`
	Shared       *bool `json:"shared"`
	PortSecurity *bool `json:"port_security_enabled"`
}

// networkService serves networks, and creates the external or provider network.
type networkService struct {
	state   *state
	subnets *subnetService
}

func (s *networkService) networkCollection() collection[*network] {
	return collection[*network]{
		name: "network", title: "Network", limit: s.state.limit("network", 100),
		create: s.createNetwork, update: s.updateNetwork, remove: s.removeNetwork,
		shared: func(n *network) bool { return n.External || n.Shared },
		refresh: func(n *network) {
			n.Subnets = rest.Map(s.state.subnetsOf(n.ID), func(sub *subnet) string { return sub.ID })
		},
	}
}

func (s *networkService) newNetwork(base standard) *network {
	return &network{
		standard: base, Status: "ACTIVE", AdminStateUp: true, MTU: s.state.config.MTU,
		PortSecurity: !s.state.config.NoPortSecurity && !s.state.config.PortSecurityOff,
	}
}

func (s *networkService) createNetwork(caller rest.Caller, base standard, raw json.RawMessage) (*network, error) {
	var in struct {
		creation
		networkSettings
	}
	if err := decode(raw, &in); err != nil {
		return nil, err
	}
	if s.state.config.Provider && !caller.Admin {
		return nil, disallowed("create_network")
	}
	n := s.newNetwork(base)
	if err := s.configureNetwork(caller, n, in.networkSettings); err != nil {
		return nil, err
	}
	return s.state.networks.store(n), nil
}

func (s *networkService) updateNetwork(caller rest.Caller, n *network, raw json.RawMessage) error {
	var in struct {
		labels
		networkSettings
	}
	if err := decode(raw, &in); err != nil {
		return err
	}
	return s.configureNetwork(caller, n, in.networkSettings)
}

func (s *networkService) configureNetwork(caller rest.Caller, n *network, in networkSettings) error {
	switch {
	case in.External && !n.External:
		// Not even an admin: the driver knows of one external network.
		return disallowed("create_network:router:external")
	case in.Shared != nil && *in.Shared && !caller.Admin:
		return disallowed("create_network:shared")
	case in.MTU != nil && (*in.MTU < 68 || *in.MTU > s.state.config.MTU):
		return invalid("Requested MTU is out of range, minimum is 68, maximum is %d", s.state.config.MTU)
	}
	assign(&n.AdminStateUp, in.AdminStateUp)
	assign(&n.MTU, in.MTU)
	assign(&n.Shared, in.Shared)
	assign(&n.PortSecurity, in.PortSecurity)
	return nil
}

func (s *networkService) removeNetwork(n *network) error {
	if _, used := s.state.ports.First(func(p *port) bool { return p.NetworkID == n.ID && p.DeviceOwner != ownerMetadata }); used {
		return conflict("NetworkInUse",
			"Unable to complete operation on network %s. There are one or more ports still in use on the network.", n.ID)
	}
	s.state.ports.DeleteWhere(func(p *port) bool { return p.NetworkID == n.ID })
	s.state.subnets.DeleteWhere(func(sub *subnet) bool { return sub.NetworkID == n.ID })
	s.state.networks.Delete(n.ID)
	return nil
}
