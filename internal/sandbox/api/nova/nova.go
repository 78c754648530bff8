// Package nova emulates the compute API, and has the driver run its servers.
package nova

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"example.com/kcl/internal/sandbox/api/glance"
	"example.com/kcl/internal/sandbox/api/neutron"
	"example.com/kcl/internal/sandbox/api/rest"
	"example.com/kcl/internal/sandbox/compute"
)

// Network is what Nova needs of Neutron.
type Network interface {
	Bind(caller rest.Caller, binding neutron.Binding) (portIDs []string, err error)
	Release(serverID string)
	Attach(caller rest.Caller, binding neutron.Binding, portID string) error
	Detach(serverID, portID string)
	NICs(serverID string, portIDs []string) []neutron.NIC
	Connect(ctx context.Context) error
}

// Images is what Nova needs of Glance.
type Images interface {
	Lookup(caller rest.Caller, id string) (glance.Image, bool)
}

// Config describes the cloud that Nova is part of.
type Config struct {
	Auth    rest.Authenticator
	Network Network
	Images  Images
	// Volumes is nil in a cloud without Cinder.
	Volumes Volumes
	// Zones lists the availability zones, each with HostsPerZone hosts.
	Zones        []string
	HostsPerZone int
	// ReservedZones are those of the Zones that have no host for any flavor.
	ReservedZones []string
	// UnifiedLimits reports 0 for vCPUs and RAM, and limits neither.
	UnifiedLimits bool
	// SoftDelete keeps a deleted server that has run, until it is restored or deleted by force.
	SoftDelete bool
	// ZeroDisk leaves every flavor without a disk.
	ZeroDisk bool
	// BareMetal adds a flavor for physical servers.
	BareMetal bool
	// Microversion is the newest that is served, such as "2.93". New panics if it is not of that form.
	Microversion string
	// Driver may be nil: then servers change state, and nothing boots.
	Driver compute.Driver
	// BuildTime and DeleteTime pass before the driver is asked.
	BuildTime, DeleteTime time.Duration
	PageSize              int
	// Quota overrides the default limits on "instances", "cores", "ram", "server_groups"
	// and "server_group_members". -1 means no limit.
	Quota map[string]int
	Log   *slog.Logger
}

// Service is Nova.
type Service struct {
	http.Handler
	state *state

	versions   *versionService
	flavors    *flavorService
	quotas     *quotaService
	groups     *groupService
	scheduler  *scheduler
	disks      *diskService
	tasks      *taskService
	creation   *creationService
	servers    *serverService
	interfaces *interfaceService
	volumes    *attachmentService
}

// state is what the resource services share. The mutex guards the tables and their rows.
type state struct {
	config Config

	mu      sync.Mutex
	servers rest.Table[*server]
	groups  rest.Table[*group]
}

// Endpoint says where Nova is found.
func Endpoint() rest.Endpoint { return rest.Endpoint{Type: "compute", Name: "nova", Version: "/v2.1"} }

// New returns a Nova with no servers.
func New(config Config) *Service {
	if config.Driver == nil {
		config.Driver = &idleDriver{}
	}
	s := &Service{state: &state{config: config}}
	s.versions = &versionService{newest: mustParseMinor(config.Microversion)}
	s.flavors = &flavorService{all: newFlavors(config.ZeroDisk), pageSize: config.PageSize}
	s.quotas = &quotaService{state: s.state}
	s.groups = &groupService{state: s.state, quotas: s.quotas}
	s.scheduler = &scheduler{state: s.state, hosts: newHosts(config.Zones, config.HostsPerZone)}
	s.disks = &diskService{state: s.state}
	s.tasks = &taskService{state: s.state, disks: s.disks}
	s.creation = &creationService{
		state: s.state, flavors: s.flavors, quotas: s.quotas, groups: s.groups, scheduler: s.scheduler, disks: s.disks, tasks: s.tasks,
	}
	s.servers = &serverService{state: s.state, tasks: s.tasks}
	s.interfaces = &interfaceService{network: config.Network, driver: config.Driver}
	s.volumes = &attachmentService{state: s.state, tasks: s.tasks}
	if config.BareMetal {
		s.flavors.all = append(s.flavors.all, bareMetalFlavor())
	}
	s.Handler = s.routes()
	return s
}

func (s *Service) routes() http.Handler {
	rt := rest.NewRouter(rest.Service{
		Endpoint: Endpoint(), Auth: s.state.config.Auth, Lock: &s.state.mu, ErrorBody: errorBody, Before: s.versions.negotiate,
	})
	rt.HandleOpen("GET /", s.versions.listVersions)
	rt.HandleOpen("GET /v2.1", s.versions.showVersion)
	withServer := s.servers.withServer
	for pattern, h := range map[string]rest.Handler{
		"GET /v2.1/flavors":                        s.flavors.listFlavors(flavor.summary),
		"GET /v2.1/flavors/detail":                 s.flavors.listFlavors(flavor.view),
		"GET /v2.1/flavors/{id}":                   s.flavors.showFlavor,
		"GET /v2.1/flavors/{id}/os-extra_specs":    s.flavors.showExtraSpecs,
		"GET /v2.1/os-availability-zone":           s.scheduler.listZones,
		"GET /v2.1/limits":                         s.quotas.showLimits,
		"GET /v2.1/os-quota-sets/{project}":        s.quotas.showQuota(false),
		"GET /v2.1/os-quota-sets/{project}/detail": s.quotas.showQuota(true),

		"POST /v2.1/os-server-groups":        s.groups.createGroup,
		"GET /v2.1/os-server-groups":         s.groups.listGroups,
		"GET /v2.1/os-server-groups/{id}":    s.groups.showGroup,
		"DELETE /v2.1/os-server-groups/{id}": s.groups.deleteGroup,

		"POST /v2.1/servers":             s.creation.createServer,
		"GET /v2.1/servers":              s.servers.listServers(summary),
		"GET /v2.1/servers/detail":       s.servers.listServers(s.servers.view),
		"GET /v2.1/servers/{id}":         withServer(s.servers.showServer),
		"DELETE /v2.1/servers/{id}":      withServer(s.servers.deleteServer),
		"POST /v2.1/servers/{id}/action": withServer(s.servers.act),
		"PUT /v2.1/servers/{id}":         withServer(s.servers.updateServer),

		"GET /v2.1/servers/{id}/os-interface":           withServer(s.interfaces.listInterfaces),
		"POST /v2.1/servers/{id}/os-interface":          withServer(s.interfaces.attachInterface),
		"DELETE /v2.1/servers/{id}/os-interface/{port}": withServer(s.interfaces.detachInterface),

		"GET /v2.1/servers/{id}/os-volume_attachments":             withServer(listAttachments),
		"POST /v2.1/servers/{id}/os-volume_attachments":            withServer(s.volumes.attachVolume),
		"GET /v2.1/servers/{id}/os-volume_attachments/{volume}":    withServer(showAttachment),
		"DELETE /v2.1/servers/{id}/os-volume_attachments/{volume}": withServer(s.volumes.detachVolume),

		"GET /v2.1/servers/{id}/metadata":          withServer(showMetadata),
		"POST /v2.1/servers/{id}/metadata":         withServer(changeMetadata),
		"PUT /v2.1/servers/{id}/metadata":          withServer(changeMetadata),
		"DELETE /v2.1/servers/{id}/metadata/{key}": withServer(deleteMetadata),
		"GET /v2.1/servers/{id}/tags":              since(26, withServer(showTags)),
		"PUT /v2.1/servers/{id}/tags":              since(26, withServer(replaceTags)),
		"PUT /v2.1/servers/{id}/tags/{tag}":        since(26, withServer(addTag)),
		"DELETE /v2.1/servers/{id}/tags/{tag}":     since(26, withServer(deleteTag)),
	} {
		rt.Handle(pattern, h)
	}
	return rt
}

// Resources lists the servers and their groups, with project IDs.
func (s *Service) Resources() []rest.Resource {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	servers := rest.Map(s.state.servers.All(), func(srv *server) rest.Resource {
		return rest.Resource{Kind: "server", ID: srv.id, Name: srv.name, Project: srv.projectID}
	})
	return append(servers, rest.Map(s.state.groups.All(), func(g *group) rest.Resource {
		return rest.Resource{Kind: "server_group", ID: g.id, Name: g.name, Project: g.projectID}
	})...)
}

func (s *state) locked(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func errorBody(e *rest.Error) any {
	name, ok := map[int]string{
		http.StatusBadRequest:            "badRequest",
		http.StatusForbidden:             "forbidden",
		http.StatusNotFound:              "itemNotFound",
		http.StatusConflict:              "conflictingRequest",
		http.StatusRequestEntityTooLarge: "overLimit",
	}[e.Status]
	if !ok {
		name = "computeFault"
	}
	return rest.Object{name: rest.Object{"code": e.Status, "message": e.Message}}
}

// pageOf answers with one page of a list, and the link to the next.
func pageOf[T any](r *rest.Request, size int, name string, items []T, id func(T) string, view func(T) rest.Object) (rest.Reply, error) {
	page, err := rest.Paginate(r.URL.Query(), size, items, id)
	if err != nil {
		return rest.Reply{}, err
	}
	body := rest.Object{name: rest.Map(page.Items, view)}
	if page.Next != nil {
		body[name+"_links"] = []rest.Object{rest.Link("next", r.WithQuery(page.Next))}
	}
	return rest.OK(body)
}

func selfLinks(r *rest.Request, path string) []rest.Object {
	return []rest.Object{rest.Link("self", r.Origin()+Endpoint().Root()+Endpoint().Version+path)}
}
