package neutron

import (
	"net/http"
	"slices"

	"example.com/kcl/internal/sandbox/api/rest"
)

// interfaceInput names a router's interface by its subnet or by its port.
type interfaceInput struct {
	SubnetID string `json:"subnet_id"`
	PortID   string `json:"port_id"`
}

func badRouterRequest(format string, args ...any) error {
	return refuse(http.StatusBadRequest, "BadRequest", "Bad router request: "+format+".", args...)
}

func (s *routerService) interfaceRequest(r *rest.Request) (*router, interfaceInput, error) {
	var in interfaceInput
	if err := decode(r.Payload, &in); err != nil {
		return nil, in, err
	}
	if in == (interfaceInput{}) {
		return nil, in, badRouterRequest("Either subnet_id or port_id must be specified")
	}
	rt, err := s.state.routers.find(r.Caller, r.PathValue("id"))
	return rt, in, err
}

func interfaceReply(rt *router, p *port) (rest.Reply, error) {
	subnetID := p.fixed().SubnetID
	return rest.OK(rest.Object{
		"id": rt.ID, "tenant_id": rt.ProjectID, "project_id": rt.ProjectID,
		"port_id": p.ID, "network_id": p.NetworkID, "subnet_id": subnetID, "subnet_ids": []string{subnetID},
	})
}

func (s *routerService) addInterface(r *rest.Request) (rest.Reply, error) {
	rt, in, err := s.interfaceRequest(r)
	if err != nil {
		return rest.Reply{}, err
	}
	var p *port
	switch {
	case in.PortID == "":
		p, err = s.attachSubnet(r.Caller, rt, in.SubnetID)
	case in.SubnetID == "":
		p, err = s.attachPort(r.Caller, rt, in.PortID)
	default:
		err = badRouterRequest("Cannot specify both subnet-id and port-id")
	}
	if err != nil {
		return rest.Reply{}, err
	}
	return interfaceReply(rt, p)
}

func (s *routerService) attachSubnet(caller rest.Caller, rt *router, id string) (*port, error) {
	sub, err := s.attachableSubnet(caller, rt, id)
	if err != nil {
		return nil, err
	}
	if sub.Gateway == nil {
		return nil, badRouterRequest("Subnet for router interface must have a gateway IP")
	}
	return s.ports.addServicePort(rt.ProjectID, sub.NetworkID, fixedIP{sub.ID, *sub.Gateway}, ownerInterface, rt.ID)
}

func (s *routerService) attachPort(caller rest.Caller, rt *router, id string) (*port, error) {
	p, err := s.ports.freePort(caller, id)
	if err != nil {
		return nil, err
	}
	if _, err := s.attachableSubnet(caller, rt, p.fixed().SubnetID); err != nil {
		return nil, err
	}
	p.DeviceOwner, p.DeviceID = ownerInterface, rt.ID
	return p, nil
}

func (s *routerService) attachableSubnet(caller rest.Caller, rt *router, id string) (*subnet, error) {
	sub, err := s.state.subnets.owned(caller, id, "add_router_interface")
	if err != nil {
		return nil, err
	}
	for _, p := range s.state.interfacesOf(rt) {
		attached, _ := s.state.subnets.Get(p.fixed().SubnetID)
		if attached == sub {
			return nil, badRouterRequest("Router already has a port on subnet %s", sub.ID)
		}
		if attached.CIDR.Overlaps(sub.CIDR) {
			return nil, badRouterRequest("Cidr %s of subnet %s overlaps with cidr %s of subnet %s", sub.CIDR, sub.ID, attached.CIDR, attached.ID)
		}
	}
	return sub, nil
}

func (s *routerService) removeInterface(r *rest.Request) (rest.Reply, error) {
	rt, in, err := s.interfaceRequest(r)
	if err != nil {
		return rest.Reply{}, err
	}
	interfaces := s.state.interfacesOf(rt)
	at := slices.IndexFunc(interfaces, func(p *port) bool {
		return (in.PortID == "" || in.PortID == p.ID) && (in.SubnetID == "" || in.SubnetID == p.fixed().SubnetID)
	})
	switch {
	case at < 0 && in.PortID != "":
		return rest.Reply{}, refuse(http.StatusNotFound, "RouterInterfaceNotFound",
			"Router %s does not have an interface with id %s", rt.ID, in.PortID)
	case at < 0:
		return rest.Reply{}, refuse(http.StatusNotFound, "RouterInterfaceNotFoundForSubnet",
			"Router %s has no interface on subnet %s", rt.ID, in.SubnetID)
	}
	p := interfaces[at]
	if _, used := s.state.floatingIPs.First(func(f *floatingIP) bool {
		target, ok := s.state.ports.Get(string(f.PortID))
		return ok && string(f.RouterID) == rt.ID && target.fixed().SubnetID == p.fixed().SubnetID
	}); used {
		return rest.Reply{}, conflict("RouterInterfaceInUseByFloatingIP",
			"Router interface for subnet %s on router %s cannot be deleted, as it is required by one or more floating IPs.",
			p.fixed().SubnetID, rt.ID)
	}
	s.ports.deletePort(p)
	return interfaceReply(rt, p)
}
