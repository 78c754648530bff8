package nova

import (
	"encoding/base64"
	"slices"
	"time"

	"example.com/kcl/internal/sandbox/api/glance"
	"example.com/kcl/internal/sandbox/api/neutron"
	"example.com/kcl/internal/sandbox/api/rest"
)

// A server's vm_state.
const (
	stateBuilding    = "building"
	stateActive      = "active"
	stateStopped     = "stopped"
	stateShelved     = "shelved_offloaded"
	stateError       = "error"
	stateSoftDeleted = "soft-delete"
)

type server struct {
	id, name, hostname, description string
	projectID, userID               string
	flavor                          flavor
	userData                        []byte
	configDrive                     bool
	metadata                        map[string]string
	tags                            []string
	portIDs                         []string

	// image is the zero value unless the request named one. imageName is the one that boots, be it from a volume.
	image        glance.Image
	imageName    string
	disks        []*disk
	volumeBacked bool

	// zone is empty if none was asked for and no host was found. group may be nil.
	zone  string
	host  host
	group *group

	state  string
	locked bool
	// task is nil unless the driver is at work on the server.
	task *task
	// fault says why the state is stateError.
	fault                      string
	created, updated, launched time.Time
}

func (srv *server) owner() rest.Caller {
	return rest.Caller{UserID: srv.userID, ProjectID: srv.projectID}
}

func (srv *server) taskName() string {
	if srv.task == nil {
		return ""
	}
	return srv.task.name
}

// status does not show that a server is being deleted, stopped or started: only its task does.
func (srv *server) status() string {
	switch srv.taskName() {
	case taskReboot:
		return "REBOOT"
	case taskHardReboot:
		return "HARD_REBOOT"
	}
	return map[string]string{
		stateBuilding: "BUILD", stateActive: "ACTIVE", stateStopped: "SHUTOFF", stateShelved: "SHELVED_OFFLOADED", stateError: "ERROR", stateSoftDeleted: "SOFT_DELETED",
	}[srv.state]
}

// serverService serves existing servers and their actions.
type serverService struct {
	state *state
	tasks *taskService
}

// observe notices a server that has powered itself off.
func (s *serverService) observe(srv *server) {
	if srv.state == stateActive && srv.task == nil && !s.state.config.Driver.Running(srv.id) {
		srv.state, srv.updated = stateStopped, time.Now()
	}
}

type serverHandler func(*rest.Request, *server) (rest.Reply, error)

func (s *serverService) withServer(h serverHandler) rest.Handler {
	return func(r *rest.Request) (rest.Reply, error) {
		srv, ok := s.state.servers.Get(r.PathValue("id"))
		if !ok || !r.Caller.Owns(srv.projectID) {
			return rest.Reply{}, rest.NotFound("Instance %s could not be found.", r.PathValue("id"))
		}
		s.observe(srv)
		return h(r, srv)
	}
}

func (s *serverService) showServer(r *rest.Request, srv *server) (rest.Reply, error) {
	view := s.view(r, srv)
	if atLeast(r, 71) {
		view["server_groups"] = []string{}
		if srv.group != nil {
			view["server_groups"] = []string{srv.group.id}
		}
	}
	return rest.OK(rest.Object{"server": view})
}

func summary(r *rest.Request, srv *server) rest.Object {
	return rest.Object{"id": srv.id, "name": srv.name, "links": selfLinks(r, "/servers/"+srv.id)}
}

func timestamp(at time.Time) string { return at.UTC().Format(time.RFC3339) }

func (s *serverService) view(r *rest.Request, srv *server) rest.Object {
	var nics []neutron.NIC
	if srv.state != stateBuilding {
		nics = s.state.config.Network.NICs(srv.id, srv.portIDs)
	}
	view := rest.Object{
		"id": srv.id, "name": srv.name, "links": selfLinks(r, "/servers/"+srv.id),
		"tenant_id": srv.projectID, "user_id": srv.userID, "status": srv.status(),
		"created": timestamp(srv.created), "updated": timestamp(srv.updated),
		"image": "", "flavor": srv.flavor.embedded(r),
		"metadata": srv.metadata, "addresses": addresses(nics), "security_groups": groupNames(nics),
		"key_name": nil, "config_drive": "", "accessIPv4": "", "accessIPv6": "", "hostId": s.shownHost(srv).idFor(srv.projectID),
		"OS-DCF:diskConfig": "MANUAL", "OS-EXT-AZ:availability_zone": srv.zone,
		"OS-EXT-STS:vm_state": srv.state, "OS-EXT-STS:task_state": rest.Nullable(srv.taskName()),
		"OS-EXT-STS:power_state": map[string]int{stateActive: 1, stateStopped: 4}[srv.state],
		"OS-SRV-USG:launched_at": nil, "OS-SRV-USG:terminated_at": nil,
		"os-extended-volumes:volumes_attached": srv.volumesAttached(r),
	}
	if srv.image.ID != "" {
		view["image"] = rest.Object{"id": srv.image.ID}
	}
	if srv.configDrive {
		view["config_drive"] = "True"
	}
	if !srv.launched.IsZero() {
		view["OS-SRV-USG:launched_at"] = srv.launched.UTC().Format("2006-01-02T15:04:05.000000")
	}
	if srv.state == stateError {
		view["fault"] = rest.Object{"code": 500, "created": timestamp(srv.updated), "message": srv.fault}
	}
	srv.addVersioned(r, view)
	return view
}

// addVersioned adds the attributes that depend on the microversion and the caller.
func (srv *server) addVersioned(r *rest.Request, view rest.Object) {
	if r.Caller.Admin {
		view["OS-EXT-SRV-ATTR:host"] = rest.Nullable(srv.host.name)
	}
	if r.Caller.Admin && atLeast(r, 3) {
		view["OS-EXT-SRV-ATTR:user_data"] = rest.Nullable(base64.StdEncoding.EncodeToString(srv.userData))
	}
	if atLeast(r, 90) || (r.Caller.Admin && atLeast(r, 3)) {
		view["OS-EXT-SRV-ATTR:hostname"] = srv.hostname
	}
	if atLeast(r, 9) {
		view["locked"] = srv.locked
	}
	if atLeast(r, 19) {
		view["description"] = rest.Nullable(srv.description)
	}
	if atLeast(r, 26) {
		view["tags"] = srv.tags
	}
}

func addresses(nics []neutron.NIC) map[string][]rest.Object {
	byNetwork := map[string][]rest.Object{}
	for _, nic := range nics {
		add := func(kind, address string) {
			byNetwork[nic.NetworkName] = append(byNetwork[nic.NetworkName], rest.Object{
				"version": 4, "addr": address, "OS-EXT-IPS:type": kind, "OS-EXT-IPS-MAC:mac_addr": nic.MAC,
			})
		}
		add("fixed", nic.Address.String())
		if nic.FloatingIP.IsValid() {
			add("floating", nic.FloatingIP.String())
		}
	}
	return byNetwork
}

func groupNames(nics []neutron.NIC) []rest.Object {
	var names []string
	for _, nic := range nics {
		names = append(names, nic.GroupNames...)
	}
	slices.Sort(names)
	return rest.Map(slices.Compact(names), func(name string) rest.Object { return rest.Object{"name": name} })
}
