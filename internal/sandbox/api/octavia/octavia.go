// Package octavia emulates the load balancer API. The driver carries the packets.
package octavia

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"example.com/kcl/internal/sandbox/api/neutron"
	"example.com/kcl/internal/sandbox/api/rest"
	"example.com/kcl/internal/sandbox/compute"
)

// maxVersion is the minor number of the Zed release's API.
const maxVersion = 26

// Network is what Octavia needs of Neutron.
type Network interface {
	AllocateVIP(caller rest.Caller, wanted neutron.VIP, owner neutron.VIPPort) (neutron.VIP, error)
	ReleaseVIP(portID string)
	SubnetCIDR(caller rest.Caller, id string) (netip.Prefix, bool)
	SetBalancer(b compute.Balancer, subnetID string) error
	RemoveBalancer(id string)
	Connect(ctx context.Context) error
}

// Config describes the cloud that Octavia is part of.
type Config struct {
	Auth    rest.Authenticator
	Network Network
	// Health is nil unless the driver runs load balancers. Without it they only hold an address.
	Health compute.HealthReporter
	// Provider is the only one that works. New panics unless it is Amphora or OVN.
	Provider Provider
	// DeadAmphora enables Amphora as well, but its load balancers all end in ERROR.
	DeadAmphora bool
	// PendingTime is how long every change stays pending.
	PendingTime time.Duration
	PageSize    int
	// Quota limits "load_balancer", "listener", "pool", "member" and "health_monitor". By default nothing does.
	Quota map[string]int
	Log   *slog.Logger
}

// Service is Octavia.
type Service struct {
	http.Handler
	state *state

	views     *viewService
	tasks     *taskService
	listeners *listenerService
	pools     *poolService
	members   *memberService
	monitors  *monitorService
	policies  *policyService
	balancers *balancerService
}

// state is what the resource services share. The mutex guards the rows.
type state struct {
	config Config

	mu sync.Mutex
	// rows holds resources of every kind.
	rows rest.Table[row]
}

// Endpoint says where Octavia is found.
func Endpoint() rest.Endpoint { return rest.Endpoint{Type: "load-balancer", Name: "octavia"} }

// New returns an Octavia with no load balancers.
func New(config Config) *Service {
	if config.Provider != Amphora && config.Provider != OVN {
		panic(fmt.Sprintf("octavia: the provider %q is neither %s nor %s", config.Provider, Amphora, OVN))
	}
	s := &Service{state: &state{config: config}}
	s.views = &viewService{state: s.state}
	s.tasks = &taskService{state: s.state, closed: make(chan struct{})}
	s.listeners = &listenerService{state: s.state}
	s.pools = &poolService{state: s.state}
	s.members = &memberService{state: s.state, tasks: s.tasks}
	s.monitors = &monitorService{state: s.state}
	s.policies = &policyService{state: s.state}
	s.balancers = &balancerService{state: s.state, listeners: s.listeners, pools: s.pools, members: s.members, monitors: s.monitors}
	rt := rest.NewRouter(rest.Service{
		Endpoint: Endpoint(), Auth: config.Auth, Lock: &s.state.mu, ErrorBody: errorBody, Before: needProject, After: s.connectAfterCreate,
	})
	rt.HandleOpen("GET /", listVersions)
	for _, base := range []string{"/v2", "/v2/lbaas", "/v2.0", "/v2.0/lbaas"} {
		s.route(rt, base)
	}
	s.Handler = rt
	return s
}

func (s *Service) route(rt *rest.Router, base string) {
	rt.Handle("GET "+base+"/providers", s.listProviders)
	rt.Handle("GET "+base+"/quotas/{project}", s.showQuota)
	rt.Handle("PUT "+base+"/pools/{pool}/members", s.members.replaceMembers)
	for path, c := range map[string]collection{
		"/loadbalancers":             {s.state, s.views, s.tasks, kindBalancer, &balancer{}, s.balancers.createBalancer},
		"/listeners":                 {s.state, s.views, s.tasks, kindListener, &listener{}, s.listeners.createListener},
		"/pools":                     {s.state, s.views, s.tasks, kindPool, &pool{}, s.pools.createPool},
		"/pools/{pool}/members":      {s.state, s.views, s.tasks, kindMember, &member{}, s.members.createMember},
		"/healthmonitors":            {s.state, s.views, s.tasks, kindMonitor, &monitor{}, s.monitors.createMonitor},
		"/l7policies":                {s.state, s.views, s.tasks, kindPolicy, &policy{}, s.policies.createPolicy},
		"/l7policies/{policy}/rules": {s.state, s.views, s.tasks, kindRule, &rule{}, s.policies.createRule},
	} {
		c.route(rt, base+path)
	}
}

func needProject(r *rest.Request) error {
	if r.Caller.ProjectID == "" {
		return forbidden()
	}
	return nil
}

// connectAfterCreate tells the driver of a new VIP's port.
func (s *Service) connectAfterCreate(r *rest.Request) error {
	if r.Method != http.MethodPost {
		return nil
	}
	return s.state.config.Network.Connect(context.WithoutCancel(r.Context()))
}

// Resources lists the load balancers and their parts, with project IDs.
func (s *Service) Resources() []rest.Resource {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	return rest.Map(s.state.rows.All(), func(found row) rest.Resource {
		b := found.base()
		return rest.Resource{Kind: string(b.kind), ID: b.ID, Name: found.labelled().Name, Project: b.ProjectID}
	})
}

func listVersions(r *rest.Request) (rest.Reply, error) {
	links := []rest.Object{rest.Link("self", r.Origin()+Endpoint().Root()+"/v2")}
	var versions []rest.Object
	for minor := range maxVersion + 1 {
		versions = append(versions, rest.Object{"id": fmt.Sprintf("v2.%d", minor), "status": "SUPPORTED", "links": links})
	}
	versions[maxVersion]["status"] = "CURRENT"
	return rest.OK(rest.Object{"versions": versions})
}

func errorBody(e *rest.Error) any {
	side := "Client"
	if e.Status >= http.StatusInternalServerError {
		side = "Server"
	}
	return rest.Object{"faultcode": side, "faultstring": e.Message, "debuginfo": nil}
}

func forbidden() error { return rest.Forbidden("Policy does not allow this request to be performed.") }

func invalid(format string, args ...any) error {
	return rest.BadRequest("Validation failure: "+format, args...)
}
