package neutron

import (
	"encoding/json"
	"net/http"
	"net/netip"

	"example.com/kcl/internal/sandbox/api/rest"
)

type floatingIP struct {
	standard
	Status    string     `json:"status"`
	NetworkID string     `json:"floating_network_id"`
	Address   netip.Addr `json:"floating_ip_address"`
	PortID    nullable   `json:"port_id"`
	FixedIP   nullable   `json:"fixed_ip_address"`
	RouterID  nullable   `json:"router_id"`
}

type association struct {
	PortID  optional[string] `json:"port_id"`
	FixedIP string           `json:"fixed_ip_address"`
}

func (s *Service) floatingIPCollection() collection[*floatingIP] {
	return collection[*floatingIP]{
		name: "floatingip", title: "FloatingIP", limit: s.limit("floatingip", 50),
		create: s.createFloatingIP, update: s.updateFloatingIP, remove: s.removeFloatingIP,
		// Without a driver it stays DOWN, as on a cloud without agents.
		refresh: func(f *floatingIP) { f.Status = statusOf(f.PortID != "" && s.config.Driver != nil) },
	}
}

func (s *Service) createFloatingIP(caller rest.Caller, base standard, raw json.RawMessage) (*floatingIP, error) {
	var in struct {
		creation
		association
		NetworkID string     `json:"floating_network_id"`
		SubnetID  string     `json:"subnet_id"`
		Address   netip.Addr `json:"floating_ip_address"`
	}
	if err := decode(raw, &in); err != nil {
		return nil, err
	}
	if in.Name != nil {
		return nil, rest.BadRequest("Unrecognized attribute(s) 'name'")
	}
	if in.Address.IsValid() {
		// Not even an admin, who could otherwise take one of the sandbox's own addresses.
		return nil, disallowed("create_floatingip:floating_ip_address")
	}
	n, err := s.externalNetwork(caller, in.NetworkID)
	if err != nil {
		return nil, err
	}
	f := &floatingIP{standard: base, NetworkID: n.ID}
	if err := s.associate(caller, f, in.association); err != nil {
		return nil, err
	}
	p, err := s.addServicePort("", n.ID, fixedIP{SubnetID: in.SubnetID}, ownerFloatingIP, f.ID)
	if err != nil {
		return nil, err
	}
	f.Address = p.fixed().Address
	return s.floatingIPs.store(f), nil
}

func (s *Service) updateFloatingIP(caller rest.Caller, f *floatingIP, raw json.RawMessage) error {
	var in struct {
		association
		Description string `json:"description"`
	}
	if err := decode(raw, &in); err != nil {
		return err
	}
	return s.associate(caller, f, in.association)
}

func (s *Service) associate(caller rest.Caller, f *floatingIP, in association) error {
	if !in.PortID.given {
		return nil
	}
	if in.PortID.value == "" {
		f.detach()
		return nil
	}
	p, err := s.ports.find(caller, in.PortID.value)
	if err != nil {
		return err
	}
	fixed := p.fixed()
	if !fixed.Address.IsValid() || (in.FixedIP != "" && in.FixedIP != fixed.Address.String()) {
		return rest.BadRequest("Bad floatingip request: Port %s does not have fixed ip %s.", p.ID, in.FixedIP)
	}
	rt, ok := s.routerOf(fixed.SubnetID)
	if !ok || rt.Gateway == nil {
		return refuse(http.StatusNotFound, "ExternalGatewayForFloatingIPNotFound",
			"External network %s is not reachable from subnet %s.  Therefore, cannot associate Port %s with a Floating IP.",
			f.NetworkID, fixed.SubnetID, p.ID)
	}
	if other, ok := s.floatingIPOf(p); ok && other != f {
		return conflict("FloatingIPPortAlreadyAssociated",
			"Cannot associate floating IP %s with port %s using fixed IP %s, as that fixed IP already has a floating IP on external network %s.",
			f.ID, p.ID, fixed.Address, f.NetworkID)
	}
	f.PortID, f.FixedIP, f.RouterID = nullable(p.ID), nullable(fixed.Address.String()), nullable(rt.ID)
	return nil
}

func (f *floatingIP) detach() { f.PortID, f.FixedIP, f.RouterID = "", "", "" }

func (s *Service) floatingIPOf(p *port) (*floatingIP, bool) {
	return s.floatingIPs.First(func(f *floatingIP) bool { return string(f.PortID) == p.ID })
}

func (s *Service) removeFloatingIP(f *floatingIP) error {
	s.ports.DeleteWhere(func(p *port) bool { return p.DeviceOwner == ownerFloatingIP && p.DeviceID == f.ID })
	s.floatingIPs.Delete(f.ID)
	return nil
}
