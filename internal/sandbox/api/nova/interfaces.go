package nova

import (
	"context"
	"fmt"
	"slices"

	"example.com/kcl/internal/sandbox/api/neutron"
	"example.com/kcl/internal/sandbox/api/rest"
	"example.com/kcl/internal/sandbox/compute"
)

func interfaceView(nic neutron.NIC) rest.Object {
	return rest.Object{
		"port_id": nic.PortID, "net_id": nic.NetworkID, "mac_addr": nic.MAC, "port_state": "ACTIVE",
		"fixed_ips": []rest.Object{{"subnet_id": nic.SubnetID, "ip_address": nic.Address}},
	}
}

// interfaceService lists, attaches and detaches a server's ports.
type interfaceService struct {
	network Network
	driver  compute.Driver
}

func (s *interfaceService) listInterfaces(_ *rest.Request, srv *server) (rest.Reply, error) {
	return rest.OK(rest.Object{"interfaceAttachments": rest.Map(s.network.NICs(srv.id, srv.portIDs), interfaceView)})
}

// attachedPorts leaves out the ports that were deleted under the server.
func (s *interfaceService) attachedPorts(srv *server) []string {
	return rest.Map(s.network.NICs(srv.id, srv.portIDs), func(nic neutron.NIC) string { return nic.PortID })
}

// attachInterface takes an existing port. It answers once the server has the NIC, as Nova does.
func (s *interfaceService) attachInterface(r *rest.Request, srv *server) (rest.Reply, error) {
	var in struct {
		PortID string `json:"port_id"`
	}
	if err := r.Decode("interfaceAttachment", &in); err != nil {
		return rest.Reply{}, err
	}
	if in.PortID == "" {
		return rest.Reply{}, rest.BadRequest("The sandbox attaches only existing ports, so port_id is required.")
	}
	if err := srv.permits(r, "attach_interface", stateActive, stateStopped); err != nil {
		return rest.Reply{}, err
	}
	attached := s.attachedPorts(srv)
	if err := s.network.Attach(r.Caller, neutron.Binding{ServerID: srv.id, Zone: srv.zone, BareMetal: srv.flavor.bareMetal}, in.PortID); err != nil {
		return rest.Reply{}, err
	}
	// The NIC takes the first free slot, as on a hypervisor's PCI bus.
	srv.portIDs = slices.Clone(srv.portIDs)
	for i, id := range srv.portIDs {
		if !slices.Contains(attached, id) {
			srv.portIDs[i] = ""
		}
	}
	if free := slices.Index(srv.portIDs, ""); free >= 0 {
		srv.portIDs[free] = in.PortID
	} else {
		srv.portIDs = append(srv.portIDs, in.PortID)
	}
	if err := s.replug(r, srv); err != nil {
		return rest.Reply{}, err
	}
	nics := s.network.NICs(srv.id, []string{in.PortID})
	if len(nics) == 0 {
		return rest.Reply{}, rest.NotFound("Port id %s could not be found.", in.PortID)
	}
	return rest.OK(rest.Object{"interfaceAttachment": interfaceView(nics[0])})
}

func (s *interfaceService) detachInterface(r *rest.Request, srv *server) (rest.Reply, error) {
	if err := srv.permits(r, "detach_interface", stateActive, stateStopped); err != nil {
		return rest.Reply{}, err
	}
	portID := r.PathValue("port")
	if !slices.Contains(s.attachedPorts(srv), portID) {
		return rest.Reply{}, rest.NotFound("Port %s is not attached", portID)
	}
	s.network.Detach(srv.id, portID)
	if err := s.replug(r, srv); err != nil {
		return rest.Reply{}, err
	}
	return rest.Accepted(nil)
}

// replug gives the machine the ports that Neutron now shows as the server's, even if the client hangs up.
func (s *interfaceService) replug(r *rest.Request, srv *server) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), driverTimeout)
	defer cancel()
	err := s.network.Connect(ctx)
	if err == nil {
		err = s.driver.SetPorts(ctx, srv.id, s.attachedPorts(srv))
	}
	if err != nil {
		return fmt.Errorf("change the NICs of server %s: %w", srv.id, err)
	}
	return nil
}
