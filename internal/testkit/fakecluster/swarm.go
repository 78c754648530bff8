package fakecluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/testkit/fakehost"
)

const (
	swarmID = "fakeswarm"
	// swarmNodeFile holds a server's node ID once it is in the swarm.
	swarmNodeFile = "/var/lib/docker/swarm/node-id"
	managerRole   = "manager"
)

// Swarm plays dockerd on each server, and the managers' shared state.
type Swarm struct {
	world   *World
	members []*swarmNode
	// replicas holds the user's services. made holds the global services and overlay networks that kcl makes, by path.
	replicas map[string]int
	made     map[string]object
	tasks    scheduler
	serial   int
}

type swarmNode struct {
	id      string
	server  *Server
	version int
	spec    swarmNodeSpec
}

type swarmNodeSpec struct {
	Labels             map[string]string
	Role, Availability string
}

// dockerd has what the process read when it started.
type dockerd struct {
	certificate pki.Pair
	version     string
	clientCAs   string
}

func newDockerd(s *Server) *dockerd {
	s.Disk.Write("/run/docker-nic-mtu", 0o644, "1450\n")
	return &dockerd{s.pair("/etc/docker/pki/server"), s.Disk.Read(binDir + "dockerd"), s.Disk.Read("/etc/docker/pki/ca.crt")}
}

// Quorum is that of the managers.
func (w *Swarm) Quorum() (q Quorum) {
	for _, n := range w.members {
		if n.spec.Role != managerRole {
			continue
		}
		if q.Voters++; n.running() {
			q.Up++
		}
	}
	return q
}

// Leave is `docker swarm leave --force`. The managers continue to list the server's former identity, as down.
func (w *Swarm) Leave(s *Server) { s.Disk.Remove(swarmNodeFile) }

// running reports whether the node's dockerd is up, with this identity.
func (n *swarmNode) running() bool {
	return n.server.docker != nil && n.server.Disk.Read(swarmNodeFile) == n.id
}

// member returns nil if the managers list no node with that ID.
func (w *Swarm) member(id string) *swarmNode {
	if i := slices.IndexFunc(w.members, func(n *swarmNode) bool { return n.id == id }); i >= 0 {
		return w.members[i]
	}
	return nil
}

// manages returns an error unless the server is a manager that has a leader.
func (w *Swarm) manages(s *Server) error {
	switch n := w.member(s.Disk.Read(swarmNodeFile)); {
	case s.docker == nil || n == nil || n.spec.Role != managerRole:
		return errors.New("this node is not a swarm manager")
	case !w.Quorum().Holds():
		return errors.New("the swarm does not have a leader")
	}
	return nil
}

func (w *Swarm) nodes() (nodes []Node) {
	for _, m := range w.members {
		n := Node{Name: m.server.Hostname, ControlPlane: m.server.IsControlPlane(), Cordoned: m.spec.Availability == "drain", Pods: w.tasks.on(m.server.Hostname)}
		if n.Ready = m.running(); n.Ready {
			n.Version = m.server.docker.version
		}
		if slices.Contains(w.world.Servers, m.server) {
			n.Server = m.server
		}
		nodes = append(nodes, n)
	}
	return nodes
}

func (w *Swarm) reconcile() {
	if !w.Quorum().Holds() {
		return
	}
	nodes := w.nodes()
	var candidates []string
	for _, n := range nodes {
		if n.Cordoned {
			w.tasks.stop(w.world.Timing.PodStop, func(p pod) bool { return p.node == n.Name })
		} else if n.Ready {
			candidates = append(candidates, n.Name)
		}
	}
	w.tasks.reconcile(w.replicas, func(string) []string { return candidates }, func(node string) bool { return isLost(nodes, node) })
}

// list is `docker node ls` and `docker service ls`, in the formats that kcl asks for.
func (w *Swarm) list(s *Server, c fakehost.Command) error {
	if err := w.manages(s); err != nil {
		return err
	}
	if nodes := w.nodes(); c.Args[0] == "service" {
		for name, wanted := range w.replicas {
			c.Println(name, fmt.Sprintf("%d/%d", w.tasks.count(func(p pod) bool { return !p.stopping() && isReady(nodes, p.node) }), wanted))
		}
		return nil
	}
	for _, n := range w.members {
		status := []any{n.server.Hostname, "Ready", "Reachable"}
		if !n.running() {
			status = []any{n.server.Hostname, "Down", "Unreachable"}
		}
		if n.spec.Role != managerRole {
			status = status[:2]
		}
		c.Println(status...)
	}
	return nil
}

// service returns nil if the server's Docker does not run.
func (w *Swarm) service(s *Server) *service {
	process := s.docker
	if process == nil {
		return nil
	}
	return &service{process.certificate, func() bool { return s.docker == process }, dockerAPI{w, s}.handle}
}

// dockerAPI is Docker's API on one server.
type dockerAPI struct {
	swarm  *Swarm
	server *Server
}

func refused(status int, message string) (int, any) { return status, object{"message": message} }

// handle answers for the node itself, and passes on what needs a manager.
func (a dockerAPI) handle(r *http.Request, body []byte) (int, any) {
	const bridgeFile = "/var/lib/docker/gateway-bridge"
	var sent object
	_ = json.Unmarshal(body, &sent) // Most requests have no body.
	path, disk := strings.TrimPrefix(r.URL.Path, "/v1.52"), a.server.Disk
	switch {
	case path == "/_ping", path == "/version":
		return http.StatusOK, object{}
	case path == "/info":
		return http.StatusOK, object{"Swarm": a.membership()}
	case path == "/swarm/init", path == "/swarm/join":
		return a.join(path == "/swarm/init", field[string](sent, "JoinToken"))
	case path == "/networks/docker_gwbridge" && !disk.Has(bridgeFile):
		return refused(http.StatusNotFound, "no such network")
	case path == "/networks/docker_gwbridge", sent["Driver"] == "bridge":
		disk.Write(bridgeFile, 0o600, "")
		return http.StatusOK, object{}
	case path == "/containers/json":
		return http.StatusOK, []object{}
	case strings.HasPrefix(path, "/containers/"):
		return http.StatusOK, object{"ID": "exec", "NetworkSettings": object{"Networks": object{"bridge": object{"IPAddress": "10.244.0.2"}}}}
	case strings.HasPrefix(path, "/exec/"):
		return http.StatusOK, "passed\n"
	}
	if err := a.swarm.manages(a.server); err != nil {
		return refused(http.StatusServiceUnavailable, err.Error())
	}
	a.swarm.reconcile()
	if id, found := strings.CutPrefix(strings.TrimSuffix(path, "/update"), "/nodes/"); found {
		return a.changeNode(r, a.swarm.member(id), body)
	}
	return a.manage(r, path, sent)
}

func (a dockerAPI) membership() object {
	id := a.server.Disk.Read(swarmNodeFile)
	switch {
	case id == "":
		return object{"LocalNodeState": "inactive"}
	case a.swarm.manages(a.server) == nil:
		return object{"LocalNodeState": "active", "NodeID": id, "Cluster": object{"ID": swarmID}}
	}
	return object{"LocalNodeState": "active", "NodeID": id}
}

// join takes the role from the token.
func (a dockerAPI) join(founds bool, role string) (int, any) {
	w := a.swarm
	switch {
	case a.server.Disk.Has(swarmNodeFile):
		return refused(http.StatusServiceUnavailable, "this node is already part of a swarm")
	case founds && w.members != nil:
		w.world.Unsupported("a second swarm, on " + a.server.Hostname)
	case founds:
		role, w.made = managerRole, map[string]object{}
	case !w.Quorum().Holds():
		return refused(http.StatusServiceUnavailable, "the swarm does not have a leader")
	}
	w.serial++
	n := &swarmNode{id: fmt.Sprint("id", w.serial), server: a.server, spec: swarmNodeSpec{Role: role, Availability: "active"}}
	w.members = append(w.members, n)
	a.server.Disk.Write(swarmNodeFile, 0o600, n.id)
	return http.StatusOK, object{}
}

// changeNode leaves out Swarm's own check of the quorum, so that only kcl's check protects it.
func (a dockerAPI) changeNode(r *http.Request, n *swarmNode, body []byte) (int, any) {
	var spec swarmNodeSpec
	switch {
	case n == nil:
		return refused(http.StatusNotFound, "no such node")
	case r.Method == http.MethodDelete && n.spec.Role == managerRole:
		return refused(http.StatusBadRequest, "the node must be demoted first")
	case r.Method == http.MethodDelete:
		a.swarm.members = slices.DeleteFunc(a.swarm.members, func(other *swarmNode) bool { return other == n })
	case r.URL.Query().Get("version") != fmt.Sprint(n.version) || json.Unmarshal(body, &spec) != nil:
		return refused(http.StatusInternalServerError, "update out of sequence")
	default:
		n.spec, n.version = spec, n.version+1
	}
	return http.StatusOK, object{}
}

func (a dockerAPI) manage(r *http.Request, path string, sent object) (int, any) {
	w, list := a.swarm, []object{}
	switch {
	case path == "/swarm":
		return http.StatusOK, object{"JoinTokens": object{"Manager": managerRole, "Worker": "worker"}}
	case path == "/nodes":
		for _, n := range w.members {
			list = append(list, n.object())
		}
	case path == "/tasks":
		list = a.tasks(r.URL.Query().Get("filters"))
	case path == "/services", path == "/networks":
		for _, key := range slices.Sorted(maps.Keys(w.made)) {
			if id, found := strings.CutPrefix(key, path+"/"); found {
				list = append(list, object{"ID": id, "Spec": w.made[key]})
			}
		}
	case strings.HasSuffix(path, "/create"):
		w.made[strings.TrimSuffix(path, "create")+field[string](sent, "Name")] = object{"Name": sent["Name"], "Labels": sent["Labels"]}
	case r.Method == http.MethodDelete:
		delete(w.made, path)
	case strings.HasPrefix(path, "/services/"):
		return http.StatusOK, object{}
	default:
		w.world.Unsupported(r.Method + " " + path)
	}
	return http.StatusOK, list
}

// tasks lists a global service's tasks, or the user's on one node.
func (a dockerAPI) tasks(filter string) (list []object) {
	for _, n := range a.swarm.members {
		task := object{"ID": "task", "NodeID": n.id, "ServiceID": "web", "DesiredState": "running", "Status": object{"State": "running", "ContainerStatus": object{"ContainerID": "c"}}}
		global := strings.Contains(filter, `"service"`) && n.running() && n.spec.Availability == "active"
		if global || strings.Contains(filter, `"`+n.id+`"`) && a.swarm.tasks.on(n.server.Hostname) > 0 {
			list = append(list, task)
		}
	}
	return list
}

func (n *swarmNode) object() object {
	state, reachability, version := "down", "unreachable", ""
	if n.running() {
		state, reachability, version = "ready", "reachable", n.server.docker.version
	}
	o := object{
		"ID": n.id, "Version": object{"Index": n.version}, "Spec": n.spec, "Status": object{"State": state, "Addr": n.server.Address},
		"Description": object{"Hostname": n.server.Hostname, "Engine": object{"EngineVersion": version}},
	}
	if n.spec.Role == managerRole {
		o["ManagerStatus"] = object{"Reachability": reachability}
	}
	return o
}
