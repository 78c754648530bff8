// Package neutron emulates the network API, and tells the driver where packets may go.
package neutron

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"sync"

	"example.com/kcl/internal/sandbox/api/rest"
	"example.com/kcl/internal/sandbox/compute"
)

// Config describes the cloud that Neutron is part of.
type Config struct {
	Auth rest.Authenticator
	// Driver may be nil: then no packets flow.
	Driver   compute.Driver
	PageSize int
	// Quota overrides the default limits, by resource name. -1 means no limit.
	Quota map[string]int
	// Projects lists the IDs of all projects. AdminProject owns the external network.
	Projects     []string
	AdminProject string
	// Outside is the part of the External network that this Neutron hands out. The default is all of it.
	External compute.External
	Outside  netip.Prefix
	Traits
}

// Traits says how a Neutron differs from the default.
type Traits struct {
	// MTU is that of the projects' networks. The default is 1450, which VXLAN leaves of 1500.
	MTU int
	// OVN gives each subnet that has DHCP a port for the metadata service.
	OVN bool
	// Provider puts one shared network in the place of the external one.
	// There are then no routers or floating IPs, and members can make no networks.
	Provider bool
	// NoPortSecurity leaves out port security, security groups and address pairs.
	NoPortSecurity bool
	// PortSecurityOff is what a new network gets unless it asks for port security.
	PortSecurityOff bool
	// EditedGroups gives each new security group a rule for SSH from anywhere and none for egress, and makes it stateless unless it asks otherwise.
	EditedGroups bool
	// NoDNS leaves the servers on a subnet without DNS unless the subnet names DNS servers.
	NoDNS bool
	// NoIfMatch leaves out updates that depend on a revision number.
	NoIfMatch bool
}

// Service is Neutron.
type Service struct {
	http.Handler
	state *state

	extensions  *extensionService
	addresses   *addressService
	ports       *portService
	subnets     *subnetService
	networks    *networkService
	routers     *routerService
	groups      *groupService
	floatingIPs *floatingIPService
	nics        *nicService
	topology    *topologyService

	// connecting is held around the driver's Connect, so that an older topology never follows a newer one.
	connecting sync.Mutex
	connected  *compute.Topology
}

// state is what the resource services share. The mutex guards the collections and their rows.
type state struct {
	config Config

	mu          sync.Mutex
	networks    collection[*network]
	subnets     collection[*subnet]
	ports       collection[*port]
	routers     collection[*router]
	groups      collection[*group]
	rules       collection[*rule]
	floatingIPs collection[*floatingIP]
	// balancers are Octavia's, kept here because the driver takes one topology.
	balancers rest.Table[*compute.Balancer]
}

// Endpoint says where Neutron is found.
func Endpoint() rest.Endpoint { return rest.Endpoint{Type: "network", Name: "neutron"} }

// New returns a Neutron that holds the external or provider network, and each project's default group.
func New(config Config) *Service {
	config.MTU = cmp.Or(config.MTU, 1450)
	config.Outside = cmp.Or(config.Outside, config.External.CIDR())
	s := &Service{state: &state{config: config}}
	s.extensions = &extensionService{traits: config.Traits}
	s.addresses = &addressService{state: s.state}
	s.ports = &portService{state: s.state, addresses: s.addresses}
	s.subnets = &subnetService{state: s.state, ports: s.ports}
	s.networks = &networkService{state: s.state, subnets: s.subnets}
	s.routers = &routerService{state: s.state, ports: s.ports}
	s.groups = &groupService{state: s.state}
	s.floatingIPs = &floatingIPService{state: s.state, ports: s.ports}
	s.nics = &nicService{state: s.state, ports: s.ports}
	s.topology = &topologyService{state: s.state}
	s.state.networks = s.networks.networkCollection()
	s.state.subnets = s.subnets.subnetCollection()
	s.state.ports = s.ports.portCollection()
	s.state.routers = s.routers.routerCollection()
	s.state.groups = s.groups.groupCollection()
	s.state.rules = s.groups.ruleCollection()
	s.state.floatingIPs = s.floatingIPs.floatingIPCollection()
	if config.Provider {
		s.networks.addProviderNetwork()
	} else {
		s.networks.addExternalNetwork()
	}
	if config.NoPortSecurity {
		s.state.networks.absent = []string{"port_security_enabled"}
		s.state.ports.absent = []string{"port_security_enabled", "security_groups", "allowed_address_pairs"}
	} else {
		for _, project := range config.Projects {
			s.groups.addDefaultGroup(project)
		}
	}
	s.Handler = s.routes()
	return s
}

// kind is what the service needs of a collection, whatever it holds.
type kind interface {
	route(rt *rest.Router, config Config)
	usage(projectID string) (name string, used, limit int)
	resources() []rest.Resource
}

func (s *state) kinds() []kind {
	kinds := []kind{&s.networks, &s.subnets, &s.ports}
	if !s.config.Provider {
		kinds = append(kinds, &s.routers, &s.floatingIPs)
	}
	if !s.config.NoPortSecurity {
		kinds = append(kinds, &s.groups, &s.rules)
	}
	return kinds
}

func (s *Service) routes() http.Handler {
	rt := rest.NewRouter(rest.Service{
		Endpoint: Endpoint(), Auth: s.state.config.Auth, Lock: &s.state.mu, ErrorBody: errorBody, After: s.connectAfterChange,
	})
	rt.HandleOpen("GET /", listVersions)
	rt.Handle("GET /v2.0/extensions", s.extensions.listExtensions)
	rt.Handle("GET /v2.0/extensions/{alias}", s.extensions.showExtension)
	rt.Handle("GET /v2.0/network-ip-availabilities", s.addresses.listAvailabilities)
	rt.Handle("GET /v2.0/network-ip-availabilities/{id}", s.addresses.showAvailability)
	rt.Handle("GET /v2.0/quotas/{project}", s.showQuota(false))
	rt.Handle("GET /v2.0/quotas/{project}/details", s.showQuota(true))
	rt.Handle("GET /v2.0/quotas/{project}/details.json", s.showQuota(true))
	if !s.state.config.Provider {
		rt.Handle("PUT /v2.0/routers/{id}/add_router_interface", s.routers.addInterface)
		rt.Handle("PUT /v2.0/routers/{id}/remove_router_interface", s.routers.removeInterface)
	}
	for _, k := range s.state.kinds() {
		k.route(rt, s.state.config)
	}
	return rt
}

// Resources lists everything that a project owns, with project IDs.
func (s *Service) Resources() []rest.Resource {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	var all []rest.Resource
	for _, k := range s.state.kinds() {
		all = append(all, k.resources()...)
	}
	return all
}

func (s *state) limit(name string, standard int) int {
	if limit, ok := s.config.Quota[name]; ok {
		return limit
	}
	return standard
}

func (s *Service) showQuota(detailed bool) rest.Handler {
	return func(r *rest.Request) (rest.Reply, error) {
		project := r.PathValue("project")
		if !r.Caller.Owns(project) {
			return rest.Reply{}, refuse(http.StatusForbidden, "AdminRequired", "Only admin is authorized to access quotas for another tenant")
		}
		quota := rest.Object{}
		for _, k := range s.state.kinds() {
			name, used, limit := k.usage(project)
			quota[name] = limit
			if detailed {
				quota[name] = rest.Object{"limit": limit, "used": used, "reserved": 0}
			}
		}
		return rest.OK(rest.Object{"quota": quota})
	}
}

func listVersions(r *rest.Request) (rest.Reply, error) {
	self := rest.Link("self", r.Origin()+Endpoint().Root()+"/v2.0/")
	return rest.OK(rest.Object{"versions": []rest.Object{{"id": "v2.0", "status": "CURRENT", "links": []rest.Object{self}}}})
}

func errorBody(e *rest.Error) any {
	name := cmp.Or(e.Type, "HTTP"+strings.ReplaceAll(http.StatusText(e.Status), " ", ""))
	return rest.Object{"NeutronError": rest.Object{"type": name, "message": e.Message, "detail": ""}}
}

// refuse returns an error that carries the name of Neutron's exception.
func refuse(status int, name, format string, args ...any) error {
	return &rest.Error{Status: status, Type: name, Message: fmt.Sprintf(format, args...)}
}

func conflict(name, format string, args ...any) error {
	return refuse(http.StatusConflict, name, format, args...)
}

func invalid(format string, args ...any) error {
	return refuse(http.StatusBadRequest, "InvalidInput", "Invalid input for operation: "+format+".", args...)
}

func disallowed(rule string) error {
	return refuse(http.StatusForbidden, "PolicyNotAuthorized", "rule:%s is disallowed by policy", rule)
}
