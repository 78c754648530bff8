package neutron

import (
	"encoding/json"
	"net/http"
	"strings"

	"example.com/kcl/internal/sandbox/api/rest"
)

type router struct {
	standard
	Status       string        `json:"status"`
	AdminStateUp bool          `json:"admin_state_up"`
	Gateway      *gateway      `json:"external_gateway_info"`
	Routes       []rest.Object `json:"routes"`
}

type gateway struct {
	NetworkID string    `json:"network_id"`
	SNAT      *bool     `json:"enable_snat"`
	FixedIPs  []fixedIP `json:"external_fixed_ips"`
}

type routerSettings struct {
	AdminStateUp *bool             `json:"admin_state_up"`
	Gateway      optional[gateway] `json:"external_gateway_info"`
}

// routerService serves routers, with their gateways and interfaces.
type routerService struct {
	state *state
	ports *portService
}

func (s *routerService) routerCollection() collection[*router] {
	return collection[*router]{
		name: "router", title: "Router", limit: s.state.limit("router", 10),
		create: s.createRouter, update: s.updateRouter, remove: s.removeRouter,
	}
}

func (s *routerService) createRouter(caller rest.Caller, base standard, raw json.RawMessage) (*router, error) {
	var in struct {
		creation
		routerSettings
	}
	if err := decode(raw, &in); err != nil {
		return nil, err
	}
	rt := &router{standard: base, Status: "ACTIVE", AdminStateUp: true, Routes: []rest.Object{}}
	if err := s.configureRouter(caller, rt, in.routerSettings); err != nil {
		return nil, err
	}
	return s.state.routers.store(rt), nil
}

func (s *routerService) updateRouter(caller rest.Caller, rt *router, raw json.RawMessage) error {
	var in struct {
		labels
		routerSettings
	}
	if err := decode(raw, &in); err != nil {
		return err
	}
	return s.configureRouter(caller, rt, in.routerSettings)
}

func (s *routerService) configureRouter(caller rest.Caller, rt *router, in routerSettings) error {
	if in.Gateway.given {
		if err := s.setGateway(caller, rt, in.Gateway.value); err != nil {
			return err
		}
	}
	assign(&rt.AdminStateUp, in.AdminStateUp)
	return nil
}

func (s *routerService) setGateway(caller rest.Caller, rt *router, wanted gateway) error {
	switch {
	case wanted.NetworkID == "":
		return s.clearGateway(rt)
	case wanted.SNAT != nil:
		return disallowed("create_router:external_gateway_info:enable_snat")
	case len(wanted.FixedIPs) > 0:
		return disallowed("create_router:external_gateway_info:external_fixed_ips")
	}
	n, err := s.state.externalNetwork(caller, wanted.NetworkID)
	if err != nil || rt.Gateway != nil {
		return err
	}
	p, err := s.ports.addServicePort("", n.ID, fixedIP{}, ownerGateway, rt.ID)
	if err != nil {
		return err
	}
	rt.Gateway = &gateway{NetworkID: n.ID, SNAT: new(true), FixedIPs: p.FixedIPs}
	return nil
}

func (s *state) externalNetwork(caller rest.Caller, id string) (*network, error) {
	n, err := s.networks.find(caller, id)
	if err == nil && !n.External {
		err = refuse(http.StatusBadRequest, "BadRequest", "Network %s is not a valid external network.", id)
	}
	return n, err
}

func (s *routerService) clearGateway(rt *router) error {
	if _, used := s.state.floatingIPs.First(func(f *floatingIP) bool { return string(f.RouterID) == rt.ID }); used {
		return conflict("RouterExternalGatewayInUseByFloatingIp",
			"Gateway cannot be updated for router %s, since a gateway to external network is required by one or more floating IPs.", rt.ID)
	}
	s.state.ports.DeleteWhere(func(p *port) bool { return p.DeviceOwner == ownerGateway && p.DeviceID == rt.ID })
	rt.Gateway = nil
	return nil
}

func (s *routerService) removeRouter(rt *router) error {
	if ids := rest.Map(s.state.interfacesOf(rt), func(p *port) string { return p.ID }); len(ids) > 0 {
		return conflict("RouterInUse", "Router %s has ports still attached: %s", rt.ID, strings.Join(ids, ", "))
	}
	if err := s.clearGateway(rt); err != nil {
		return err
	}
	s.state.routers.Delete(rt.ID)
	return nil
}

func (s *state) interfacesOf(rt *router) []*port {
	return s.ports.Where(func(p *port) bool { return p.DeviceOwner == ownerInterface && p.DeviceID == rt.ID })
}

// routerOf returns the router that holds a subnet's gateway address.
func (s *state) routerOf(subnetID string) (*router, bool) {
	sub, ok := s.subnets.Get(subnetID)
	if !ok || sub.Gateway == nil {
		return nil, false
	}
	p, ok := s.ports.First(func(p *port) bool {
		return p.DeviceOwner == ownerInterface && p.fixed() == fixedIP{sub.ID, *sub.Gateway}
	})
	if !ok {
		return nil, false
	}
	return s.routers.Get(p.DeviceID)
}
