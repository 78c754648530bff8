package neutron

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"example.com/kcl/internal/sandbox/api/rest"
)

// Owners of the ports that Neutron makes for itself.
const (
	ownerInterface  = "network:router_interface"
	ownerGateway    = "network:router_gateway"
	ownerFloatingIP = "network:floatingip"
	ownerMetadata   = "network:distributed"
)

// How the MACs start that Neutron makes up, and those of bare metal.
const (
	neutronPrefix  = "fa:16:3e"
	hardwarePrefix = "52:54:00"
)

type port struct {
	standard
	NetworkID    string        `json:"network_id"`
	Status       string        `json:"status"`
	AdminStateUp bool          `json:"admin_state_up"`
	MAC          string        `json:"mac_address"`
	FixedIPs     []fixedIP     `json:"fixed_ips"`
	DeviceID     string        `json:"device_id"`
	DeviceOwner  string        `json:"device_owner"`
	PortSecurity bool          `json:"port_security_enabled"`
	Groups       []string      `json:"security_groups"`
	AddressPairs []addressPair `json:"allowed_address_pairs"`
	// transient marks a port that Nova made, which goes with its server.
	transient bool
	// physical marks the NIC of a bare-metal server.
	physical bool
}

type addressPair struct {
	Address string `json:"ip_address"`
	MAC     string `json:"mac_address"`
	prefix  netip.Prefix
}

// portService serves ports, and creates and deletes them for the other services.
type portService struct {
	state     *state
	addresses *addressService
}

func (s *portService) portCollection() collection[*port] {
	return collection[*port]{
		name: "port", title: "Port", limit: s.state.limit("port", 500),
		create: s.createPort, update: s.updatePort, remove: s.removePort, undo: s.leakPort,
		seenBy:  s.ownsNetworkOf,
		refresh: func(p *port) { p.Status = statusOf(p.DeviceID != "" && p.DeviceOwner != ownerMetadata) },
	}
}

// ownsNetworkOf is true for the owner of a port's network, who sees every project's ports on it.
func (s *portService) ownsNetworkOf(caller rest.Caller, p *port) bool {
	n, found := s.state.networks.Get(p.NetworkID)
	return found && caller.Owns(n.ProjectID)
}

func statusOf(active bool) string {
	if active {
		return "ACTIVE"
	}
	return "DOWN"
}

// fixed returns the port's address, or the zero value if it has none.
func (p *port) fixed() fixedIP {
	if len(p.FixedIPs) == 0 {
		return fixedIP{}
	}
	return p.FixedIPs[0]
}

func (p *port) isNeutrons() bool { return strings.HasPrefix(p.DeviceOwner, "network:") }

func (s *portService) newPort(base standard, networkID string) *port {
	return &port{
		standard: base, NetworkID: networkID, AdminStateUp: true, MAC: s.freeMAC(neutronPrefix),
		FixedIPs: []fixedIP{}, Groups: []string{}, AddressPairs: []addressPair{},
	}
}

func (s *portService) freeMAC(prefix string) (mac string) {
	for mac == "" || s.macInUse(mac) {
		mac = fmt.Sprintf("%s:%02x:%02x:%02x", prefix, rand.IntN(256), rand.IntN(256), rand.IntN(256))
	}
	return mac
}

func (s *portService) macInUse(mac string) bool {
	_, used := s.state.ports.First(func(p *port) bool { return p.MAC == mac })
	return used
}

// addServicePort takes an address for a router or a floating IP.
func (s *portService) addServicePort(projectID, networkID string, wanted fixedIP, owner, deviceID string) (*port, error) {
	address, err := s.addresses.allocate(networkID, wanted)
	if err != nil {
		return nil, err
	}
	p := s.newPort(newStandard(projectID, ""), networkID)
	p.FixedIPs, p.DeviceOwner, p.DeviceID = []fixedIP{address}, owner, deviceID
	return s.state.ports.store(p), nil
}

func (s *portService) createPort(caller rest.Caller, base standard, raw json.RawMessage) (*port, error) {
	var in portInput
	if err := decode(raw, &in); err != nil {
		return nil, err
	}
	return s.addPort(caller, base, in)
}

func (s *portService) addPort(caller rest.Caller, base standard, in portInput) (*port, error) {
	n, err := s.state.networkToJoin(caller, in.NetworkID, "port")
	if err != nil {
		return nil, err
	}
	if n.External {
		return nil, disallowed("create_port")
	}
	if attribute := in.reserved(); attribute != "" && !caller.Owns(n.ProjectID) {
		return nil, disallowed("create_port:" + attribute)
	}
	p := s.newPort(base, n.ID)
	if err := s.setMAC(p, in.MAC); err != nil {
		return nil, err
	}
	if err := s.setAddress(p, in.FixedIPs); err != nil {
		return nil, err
	}
	p.PortSecurity = n.PortSecurity
	assign(&p.PortSecurity, in.PortSecurity)
	if p.PortSecurity {
		p.Groups = s.state.defaultGroups(p.ProjectID)
	}
	if err := s.configurePort(caller, p, in.portSettings); err != nil {
		return nil, err
	}
	return s.state.ports.store(p), nil
}

func (s *portService) setMAC(p *port, wanted string) error {
	if wanted == "" {
		return nil
	}
	mac, err := net.ParseMAC(wanted)
	if err != nil || len(mac) != 6 {
		return invalid("'%s' is not a valid MAC address", wanted)
	}
	if s.macInUse(mac.String()) {
		return conflict("MacAddressInUse", "Unable to complete operation for network %s. The mac address %s is in use.", p.NetworkID, mac)
	}
	p.MAC = mac.String()
	return nil
}

func (s *portService) setAddress(p *port, given *[]fixedIP) error {
	var requested []fixedIP
	if len(s.state.subnetsOf(p.NetworkID)) > 0 {
		requested = []fixedIP{{}}
	}
	assign(&requested, given)
	if len(requested) > 1 {
		return invalid("a port of the sandbox has at most one fixed IP")
	}
	for _, wanted := range requested {
		address, err := s.addresses.allocate(p.NetworkID, wanted)
		if err != nil {
			return err
		}
		p.FixedIPs = append(p.FixedIPs, address)
	}
	return nil
}

func (s *portService) updatePort(caller rest.Caller, p *port, raw json.RawMessage) error {
	var in struct {
		labels
		portSettings
	}
	if err := decode(raw, &in); err != nil {
		return err
	}
	n, _ := s.state.networks.Get(p.NetworkID)
	if attribute := in.reserved(); attribute != "" && !caller.Owns(n.ProjectID) {
		return disallowed("update_port:" + attribute)
	}
	return s.configurePort(caller, p, in.portSettings)
}

// configurePort works on a copy, so that a refused request changes nothing.
func (s *portService) configurePort(caller rest.Caller, p *port, in portSettings) error {
	next := *p
	assign(&next.AdminStateUp, in.AdminStateUp)
	assign(&next.DeviceID, in.DeviceID)
	assign(&next.DeviceOwner, in.DeviceOwner)
	assign(&next.PortSecurity, in.PortSecurity)
	assign(&next.Groups, in.Groups)
	assign(&next.AddressPairs, in.AddressPairs)
	if (p.isNeutrons() || next.isNeutrons()) && (next.DeviceID != p.DeviceID || next.DeviceOwner != p.DeviceOwner) {
		return disallowed("update_port:device_owner")
	}
	for _, id := range next.Groups {
		if _, err := s.state.groups.find(caller, id); err != nil {
			return err
		}
	}
	for i := range next.AddressPairs {
		pair := &next.AddressPairs[i]
		prefix, err := parseCIDR(pair.Address)
		if err != nil {
			return err
		}
		pair.prefix, pair.MAC = prefix, cmp.Or(pair.MAC, p.MAC)
	}
	switch {
	case !next.PortSecurity && len(next.Groups) > 0 && in.Groups == nil:
		return conflict("PortSecurityPortHasSecurityGroup",
			"Port has security group associated. Cannot disable port security or IP address until security group is removed.")
	case !next.PortSecurity && len(next.Groups) > 0:
		return refuse(http.StatusBadRequest, "PortSecurityAndIPRequiredForSecurityGroups",
			"Port security must be enabled and port must have an IP address in order to use security groups.")
	case !next.PortSecurity && len(next.AddressPairs) > 0:
		return conflict("AddressPairAndPortSecurityRequired", "Port Security must be enabled in order to have allowed address pairs on a port.")
	}
	*p = next
	return nil
}

func (s *portService) removePort(p *port) error {
	if p.isNeutrons() && p.DeviceOwner != ownerMetadata {
		return conflict("ServicePortInUse",
			"Port %s cannot be deleted directly via the port API: has device owner %s.", p.ID, p.DeviceOwner)
	}
	s.deletePort(p)
	return nil
}

// deletePort leaves the port's floating IP allocated.
func (s *portService) deletePort(p *port) {
	if f, ok := s.state.floatingIPOf(p); ok {
		f.detach()
	}
	s.state.ports.Delete(p.ID)
}

// leakPort repeats a fault of Neutron: the ports of a failed bulk request go, but their addresses stay taken.
func (s *portService) leakPort(p *port) {
	if sub, ok := s.state.subnets.Get(p.fixed().SubnetID); ok {
		sub.leaked = append(sub.leaked, p.fixed().Address)
	}
	s.state.ports.Delete(p.ID)
}

func (s *state) membersOf(groupID string) []*port {
	return s.ports.Where(func(p *port) bool { return slices.Contains(p.Groups, groupID) })
}
