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

// floatingIPService serves floating IPs and associates them with ports.
type floatingIPService struct {
	state *state
	ports *portService
}

func (s *floatingIPService) floatingIPCollection() collection[*floatingIP] {
	return collection[*floatingIP]{
		name: "floatingip", title: "FloatingIP", limit: s.state.limit("floatingip", 50),
		create: s.createFloatingIP, update: s.updateFloatingIP, remove: s.removeFloatingIP,
		// Without a driver it stays DOWN, as on a cloud without agents.
		refresh: func(f *floatingIP) { f.Status = statusOf(f.PortID != "" && s.state.config.Driver != nil) },
	}
}

func (s *floatingIPService) createFloatingIP(caller rest.Caller, base standard, raw json.RawMessage) (*floatingIP, error) {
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
	n, err := s.state.externalNetwork(caller, in.NetworkID)
	if err != nil {
		return nil, err
	}
	f := &floatingIP{standard: base, NetworkID: n.ID}
	if err := s.associate(caller, f, in.association); err != nil {
		return nil, err
	}
	p, err := s.ports.addServicePort("", n.ID, fixedIP{SubnetID: in.SubnetID}, ownerFloatingIP, f.ID)
	if err != nil {
		return nil, err
	}
	f.Address = p.fixed().Address
	return s.state.floatingIPs.store(f), nil
}

func (s *floatingIPService) updateFloatingIP(caller rest.Caller, f *floatingIP, raw json.RawMessage) error {
	var in struct {
		association
		Description string `json:"description"`
	}
	if err := decode(raw, &in); err != nil {
		return err
	}
	return s.associate(caller, f, in.association)
}

func (s *floatingIPService) associate(caller rest.Caller, f *floatingIP, in association) error {
	if !in.PortID.given {
		return nil
	}
	if in.PortID.value == "" {
		f.detach()
		return nil
	}
	p, err := s.state.ports.find(caller, in.PortID.value)
	if err != nil {
		return err
	}
	fixed := p.fixed()
	if !fixed.Address.IsValid() || (in.FixedIP != "" && in.FixedIP != fixed.Address.String()) {
		return rest.BadRequest("Bad floatingip request: Port %s does not have fixed ip %s.", p.ID, in.FixedIP)
	}
	rt, ok := s.state.routerOf(fixed.SubnetID)
	if !ok || rt.Gateway == nil {
		return refuse(http.StatusNotFound, "ExternalGatewayForFloatingIPNotFound",
			"External network %s is not reachable from subnet %s.  Therefore, cannot associate Port %s with a Floating IP.",
			f.NetworkID, fixed.SubnetID, p.ID)
	}
	if other, ok := s.state.floatingIPOf(p); ok && other != f {
		return conflict("FloatingIPPortAlreadyAssociated",
			"Cannot associate floating IP %s with port %s using fixed IP %s, as that fixed IP already has a floating IP on external network %s.",
			f.ID, p.ID, fixed.Address, f.NetworkID)
	}
	f.PortID, f.FixedIP, f.RouterID = nullable(p.ID), nullable(fixed.Address.String()), nullable(rt.ID)
	return nil
}

func (f *floatingIP) detach() { f.PortID, f.FixedIP, f.RouterID = "", "", "" }

func (s *state) floatingIPOf(p *port) (*floatingIP, bool) {
	return s.floatingIPs.First(func(f *floatingIP) bool { return string(f.PortID) == p.ID })
}

func (s *floatingIPService) removeFloatingIP(f *floatingIP) error {
	s.state.ports.DeleteWhere(func(p *port) bool { return p.DeviceOwner == ownerFloatingIP && p.DeviceID == f.ID })
	s.state.floatingIPs.Delete(f.ID)
	return nil
}
