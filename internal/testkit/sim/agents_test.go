package sim

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing/fstest"

	"google.golang.org/grpc/test/bufconn"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/agent"
	"example.com/kcl/internal/executable"
	"example.com/kcl/internal/kube/kubeagent"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fakecluster"
)

// agents runs the real agent on each server whose unit is started, and checks what it asks of the cloud. The world's lock guards it.
type agents struct {
	site *site
	dir  string
	// ended holds, for each server, a channel that is closed when its last agent has returned.
	ended map[*fakecluster.Server]chan struct{}
	// leader is the agent that has last begun to serve the autoscaler, on listener.
	leader   *process
	listener *bufconn.Listener
	// journal holds the lines of all agents.
	journal []string
	// unneeded holds the IDs of the servers whose removal the autoscaler has asked for.
	unneeded []string
	// requests counts those to the cloud, and writes those that may change it.
	requests, writes int
	// afterWrite, if set, is called after each of those, without the world's lock.
	afterWrite func(*process, *http.Request)
}

func newAgents(s *site, dir string) *agents {
	a := &agents{site: s, dir: dir, ended: map[*fakecluster.Server]chan struct{}{}}
	s.world.Daemons = map[string]func(*fakecluster.Server) func(){kubeagent.Unit: a.start}
	return a
}

func fakeExecutable(context.Context) (executable.File, error) {
	content := []byte("kcl")
	return executable.File{Content: content, SHA256: fmt.Sprintf("%x", sha256.Sum256(content)), Arch: "amd64", Version: executable.Version()}, nil
}

// start returns a function with the effect of SIGTERM or, if the server has lost power, of SIGKILL.
func (a *agents) start(s *fakecluster.Server) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	p, former, ended := &process{site: a.site, on: s, cancel: cancel}, a.ended[s], make(chan struct{})
	a.ended[s], a.site.monitor.hasAgent = ended, true
	env := p.env()
	env.Home, env.Selectors, env.Getenv = state.Home(filepath.Join(a.dir, s.ID)), nil, func(string) string { return "" }
	config := agent.Config{
		Env: env, Node: s.Disk.Variable(kubeagent.EnvFile, "KCL_NODE"), Root: serverDisk{a.site.world, s},
		Listen:  func(address string) (net.Listener, error) { return a.listen(p, address), nil },
		Journal: slog.New(slog.NewTextHandler(agentJournal{a, p}, nil)),
	}
	go func() {
		if former != nil {
			<-former
		}
		a.site.monitor.must(agent.Run(ctx, config))
		p.connections.Close()
		close(ended)
	}()
	return func() {
		if cancel(); !s.Powered() {
			p.connections.Close()
		}
	}
}

func (a *agents) listen(p *process, address string) net.Listener {
	listener := bufconn.Listen(1 << 16)
	if address == addons.AgentAddress {
		a.locked(func() { a.leader, a.listener = p, listener })
	}
	return listener
}

func (a *agents) locked(do func()) {
	a.site.world.Lock()
	defer a.site.world.Unlock()
	do()
}

// dialLeader is how the autoscaler connects.
func (a *agents) dialLeader(ctx context.Context, _ string) (net.Conn, error) {
	var listener *bufconn.Listener
	if a.locked(func() { listener = a.listener }); listener == nil {
		return nil, errors.New("no agent has led yet")
	}
	return listener.DialContext(ctx)
}

// request checks the invariants of an agent's request to the cloud, and serves it.
func (a *agents) request(p *process, r *http.Request, writes bool, serve func()) {
	var after func(*process, *http.Request)
	a.locked(func() {
		if a.requests++; writes {
			a.writes, after = a.writes+1, a.afterWrite
		}
		if writes && strings.Contains(r.URL.Path, "/servers") {
			a.checkServerChange(r)
		}
	})
	if serve(); after != nil {
		after(p, r)
	}
}

func (a *agents) checkServerChange(r *http.Request) {
	m := a.site.monitor
	if m.holdsLock() {
		m.violation("the agent sends %s %s while a person's command holds the lock", r.Method, r.URL.Path)
	}
	for _, n := range a.site.world.Nodes() {
		switch {
		case n.Server == nil || !strings.Contains(r.URL.Path, n.Server.ID) || path.Base(r.URL.Path) == "metadata":
		case n.ControlPlane:
			m.violation("the agent sends %s %s for %s, which is in the control plane", r.Method, r.URL.Path, n.Name)
		case n.Ready && !slices.Contains(a.unneeded, n.Server.ID):
			m.violation("the agent deletes or reboots the healthy %s", n.Name)
		case n.Ready && (!n.Cordoned || n.Pods > 0):
			m.violation("the agent deletes %s, which is not drained", n.Name)
		}
	}
}

// said reports whether any agent has written the text to its journal.
func (a *agents) said(text string) (found bool) {
	a.locked(func() { found = strings.Contains(strings.Join(a.journal, "\n"), text) })
	return found
}

type agentJournal struct {
	agents  *agents
	process *process
}

func (j agentJournal) Write(line []byte) (int, error) {
	if text := strings.TrimSpace(string(line)); j.process.connections.Open() && (*steps || !strings.Contains(text, " step=")) {
		j.agents.locked(func() { j.agents.journal = append(j.agents.journal, text) })
		j.agents.site.monitor.note("  %s: %s", j.process.on.Hostname, text)
	}
	return len(line), nil
}

// serverDisk is a server's filesystem, as an fs.FS.
type serverDisk struct {
	world  *fakecluster.World
	server *fakecluster.Server
}

func (d serverDisk) Open(name string) (fs.File, error) {
	d.world.Lock()
	defer d.world.Unlock()
	if !d.server.Disk.Has("/" + name) {
		return nil, fs.ErrNotExist
	}
	return fstest.MapFS{name: {Data: []byte(d.server.Disk.Read("/" + name))}}.Open(name)
}
