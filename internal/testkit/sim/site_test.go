package sim

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fakecluster"
	"example.com/kcl/internal/testkit/fakehost"
)

const (
	clusterName = "demo"
	// cloudURL is never resolved, since its requests go straight to the handler.
	cloudURL = "http://cloud.invalid"
	// instanceQuota is more than any random sequence needs.
	instanceQuota = 12
)

// site is a cloud with fake servers, and a user's machine.
type site struct {
	cloud   *api.Cloud
	world   *fakecluster.World
	monitor *monitor
	home    state.Home
	// variables is the user's environment.
	variables map[string]string
	// notes holds what kcl has told the user beside its plans and errors.
	notes history
	// warnings holds those of every plan.
	warnings history
	// forbidden, if set, selects the requests that the cloud's policy refuses.
	forbidden func(*http.Request) bool
	// outage is set while the cloud's APIs answer nothing.
	outage atomic.Bool
	agents *agents
	// latency, if set, says how long the reply to a request to the cloud takes.
	latency func(*http.Request) time.Duration
}

func newSite(dir string, log *history, profiles []string, adjust func(*site, *api.Options)) (*site, error) {
	options, err := api.Profile(profiles...)
	if err != nil {
		return nil, err
	}
	s := &site{home: state.Home(filepath.Join(dir, "state"))}
	s.monitor = &monitor{history: log, home: s.home}
	s.world = fakecluster.New(s.monitor)
	s.monitor.world, s.agents = s.world, newAgents(s, dir)
	options.Driver, options.HostsPerZone, options.Quota = s.world.Driver(), 8, map[string]int{"instances": instanceQuota, "cores": -1, "ram": -1}
	adjust(s, &options)
	s.cloud = api.New(options)
	s.variables = map[string]string{"OS_CLIENT_CONFIG_FILE": filepath.Join(dir, "clouds.yaml"), "OS_CLOUD": api.MemberCloud}
	clouds, err := s.cloud.CloudsYAML(cloudURL, nil)
	if err != nil {
		return nil, err
	}
	return s, os.WriteFile(s.variables["OS_CLIENT_CONFIG_FILE"], clouds, 0o600)
}

// close ends every timer and connection.
func (s *site) close() {
	s.cloud.Close()
	s.world.Lock()
	for _, server := range s.world.Servers {
		server.PowerOff()
	}
	s.world.Unlock()
	time.Sleep(time.Minute)
}

// change edits the world behind kcl's back.
func (s *site) change(edit func()) {
	s.world.Lock()
	defer s.world.Unlock()
	s.monitor.meddling = true
	edit()
	s.world.Settle()
	s.monitor.meddling = false
}

// deleteInCloud deletes a server or a security group rule, as its owner might with the openstack command.
func (s *site) deleteInCloud(kind, id string) error {
	ctx := context.Background()
	project, err := (&process{site: s}).env().LogIn(ctx)
	if err != nil {
		return err
	}
	service := project.Cloud.Network
	if kind == "servers" {
		service = project.Cloud.Compute
	}
	_, err = service.Delete(ctx, service.ServiceURL(kind, id), nil) //nolint:bodyclose // gophercloud does.
	time.Sleep(time.Second)
	return err
}

// process is one run of kcl.
type process struct {
	site *site
	// on is the server of an agent, and nil for the user's machine.
	on *fakecluster.Server
	// connections carries all of the process's connections to servers.
	connections fakehost.Socket
	cancel      context.CancelFunc
	killed      sync.Once
	killErr     error
}

var errKilled = errors.New("the process has been killed")

// sharedSigningKey spares each create the generation of an RSA key.
var sharedSigningKey = sync.OnceValues(pki.NewSigningKey)

func (p *process) env() session.Env {
	s := p.site
	return session.Env{
		Home: s.home, Getenv: func(name string) string { return s.variables[name] }, Log: slog.New(slog.DiscardHandler),
		Selectors: []session.Selector{{Kind: session.ByName, Value: clusterName}}, Logins: session.NewKeyring(s.home), Transport: p,
		Executable: fakeExecutable, NewSigningKey: sharedSigningKey, Note: func(message string) { s.notes.note("%s", message) },
		Drivers: connect.Drivers{Dial: p.dial, NewHost: fakehost.NewHost, Etcd: s.world.Etcd.Connect},
	}
}

func (p *process) dial(ctx context.Context, address string) (net.Conn, error) {
	socket, err := p.connect(ctx, address)
	if err != nil {
		return nil, err
	}
	if p.connections.Carry(socket); !socket.Open() {
		return nil, errKilled
	}
	return socket, nil
}

func (p *process) connect(ctx context.Context, address string) (*fakehost.Socket, error) {
	if p.on == nil {
		return p.site.world.Network.Dial(ctx, address)
	}
	conn, err := p.site.world.Network.DialFrom(p.on, address)
	socket, _ := conn.(*fakehost.Socket)
	return socket, err
}

// RoundTrip calls the cloud's handler. A process that is killed by its request gets no reply.
func (p *process) RoundTrip(request *http.Request) (*http.Response, error) {
	if request = request.Clone(request.Context()); request.Body == nil {
		request.Body = http.NoBody
	}
	defer request.Body.Close()
	if !p.connections.Open() {
		return nil, errKilled
	}
	reply, writes := httptest.NewRecorder(), request.Method != http.MethodGet && !strings.HasSuffix(request.URL.Path, "/auth/tokens")
	switch {
	case p.site.outage.Load():
		reply.WriteHeader(http.StatusServiceUnavailable)
	case p.site.forbidden != nil && p.site.forbidden(request):
		reply.WriteHeader(http.StatusForbidden)
	case p.on != nil:
		p.site.agents.request(p, request, writes, func() { p.site.cloud.ServeHTTP(reply, request) })
	default:
		p.site.cloud.ServeHTTP(reply, request)
	}
	if writes && p.on == nil {
		p.site.world.Lock()
		p.site.monitor.cloudChanged(request)
		p.site.world.Unlock()
	}
	if p.site.latency != nil {
		time.Sleep(p.site.latency(request))
	}
	if !p.connections.Open() {
		return nil, errKilled
	}
	response := reply.Result()
	response.Request = request
	return response, nil
}

func (p *process) frozenHome() string { return string(p.site.home) + ".killed" }

// kill has the effect of SIGKILL. The goroutines run on, but reach nothing: the state is moved away, and every connection is cut.
func (p *process) kill() {
	p.killed.Do(func() {
		p.killErr = os.Rename(string(p.site.home), p.frozenHome())
		p.connections.Close()
		p.cancel()
	})
}

// exit reports whether the process was killed. The state is then as it was at that moment.
func (p *process) exit() (killed bool, err error) {
	killed = true
	p.killed.Do(func() { killed = false })
	p.connections.Close()
	if p.cancel(); !killed {
		return false, nil
	}
	return true, errors.Join(p.killErr, os.RemoveAll(string(p.site.home)), os.Rename(p.frozenHome(), string(p.site.home)))
}
