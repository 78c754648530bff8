package cli

import (
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/state"
)

// deadEndBastion starts a bastion on loopback that lets kcl in and forwards nothing, and returns it as a value
// for access.bastion. Behind it every node is down at once, and no connection leaves this machine.
func (w *world) deadEndBastion() string {
	_, key, err := ed25519.GenerateKey(nil)
	w.check(err)
	signer, identity := sure(ssh.NewSignerFromKey(key)), filepath.Join(w.TempDir(), "identity")
	w.check(os.WriteFile(identity, pem.EncodeToMemory(sure(ssh.MarshalPrivateKey(key, ""))), 0o600))
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(signer)
	listener := sure(new(net.ListenConfig).Listen(w.Context(), "tcp", "127.0.0.1:0"))
	w.Cleanup(func() { listener.Close() })
	serve := func(conn net.Conn) {
		defer conn.Close()
		_, channels, requests, err := ssh.NewServerConn(conn, config)
		if err != nil {
			return
		}
		go ssh.DiscardRequests(requests)
		for channel := range channels {
			_ = channel.Reject(ssh.ConnectionFailed, "no route to host")
		}
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go serve(conn)
		}
	}()
	return fmt.Sprintf("{host: 127.0.0.1, port: %d, user: me, identityFile: %q, hostKey: %q}",
		listener.Addr().(*net.TCPAddr).Port, identity, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey()))))
}

// networkStageWatcher reads a run's events, and interrupts the run when its network stage is done.
type networkStageWatcher struct {
	lockedBuffer
	signals chan os.Signal
	once    sync.Once
	done    bool
}

func (n *networkStageWatcher) Write(line []byte) (int, error) {
	var event engine.Event
	if json.Unmarshal(line, &event) == nil && event.Kind == engine.StepDone && event.Step == "network" {
		n.once.Do(func() {
			n.done = true
			n.signals <- os.Interrupt
			n.signals <- os.Interrupt
		})
	}
	return n.lockedBuffer.Write(line)
}

// throughNetworkStage runs apply or repair as far as they can go with no machines.
func (w *world) throughNetworkStage(stdin string, args ...string) {
	w.Helper()
	var stderr lockedBuffer
	events := &networkStageWatcher{signals: make(chan os.Signal, 2)}
	exit := Run(Process{
		NewSigningKey: sharedSigningKey,
		Args:          append(args, "--yes", "-o", "json", "--timeout", "2m"), Stdin: strings.NewReader(stdin), Stdout: events, Stderr: &stderr,
		Getenv: func(name string) string { return w.env[name] }, Signals: events.signals,
	})
	if !events.done {
		w.Fatalf("the network stage was not done: %s", result{exit, events.String(), stderr.String()})
	}
}

// forgetResourceIDs leaves the state as a release that recorded only servers' IDs would have written it.
func (w *world) forgetResourceIDs() {
	w.editRecord(func(c *state.Cluster) { c.Resources = nil })
	for _, path := range sure(filepath.Glob(filepath.Join(w.state().Dir(), "nodes", "*.json"))) {
		var node state.Node
		w.check(json.Unmarshal(sure(os.ReadFile(path)), &node))
		node.Resources = state.NodeResources{}
		w.check(os.WriteFile(path, sure(json.Marshal(node)), 0o600))
	}
}

// editor is someone who changes a cluster's resources behind kcl's back.
type editor struct {
	*world
	login *cloud.Session
	// ids holds the resources by kind and by the name that they had at first, such as "port demo-node-0".
	ids map[string]string
}

func (w *world) editor() editor {
	e := editor{world: w, login: w.session(api.MemberCloud), ids: map[string]string{}}
	for _, r := range w.cloud.Resources() {
		if name, _, _ := strings.Cut(r.Name, " "); !slices.Contains(w.empty, r) {
			e.ids[r.Kind+" "+name] = r.ID
		}
	}
	return e
}

func (e editor) call(client *gophercloud.ServiceClient, method string, body any, path ...string) (reply fields) {
	e.Helper()
	opts := &gophercloud.RequestOpts{JSONBody: body, OkCodes: []int{200, 201, 202, 204}}
	if method != http.MethodDelete {
		opts.JSONResponse = &reply
	}
	response, err := client.Request(e.Context(), method, client.ServiceURL(path...), opts)
	e.check(err)
	e.check(response.Body.Close())
	return reply
}

// collection returns where the API has a kind of resource.
func (e editor) collection(kind string) (*gophercloud.ServiceClient, string) {
	switch kind {
	case "server":
		return e.login.Compute, "servers"
	case "volume":
		return e.login.Volume, "volumes"
	case "loadbalancer", "listener", "pool", "healthmonitor":
		return e.login.LoadBalancer, "lbaas/" + kind + "s"
	}
	return e.login.Network, strings.ReplaceAll(kind, "_", "-") + "s"
}

func (e editor) show(kind, id string) fields {
	e.Helper()
	client, path := e.collection(kind)
	return e.call(client, http.MethodGet, nil, path, id)[kind].(fields)
}

func (e editor) set(kind, id string, changes fields) {
	e.Helper()
	client, path := e.collection(kind)
	e.call(client, http.MethodPut, fields{kind: changes}, path, id)
	if client == e.login.LoadBalancer {
		e.awaitBalancer()
	}
}

func (e editor) add(kind string, values fields) string {
	e.Helper()
	client, path := e.collection(kind)
	return e.call(client, http.MethodPost, fields{kind: values}, path)[kind].(fields)["id"].(string)
}

func (e editor) remove(kind, id string) {
	e.Helper()
	client, path := e.collection(kind)
	e.call(client, http.MethodDelete, nil, path, id)
}

func (e editor) awaitBalancer() {
	e.Helper()
	for deadline := time.Now().Add(time.Minute); e.show("loadbalancer", e.ids["loadbalancer demo-api"])["provisioning_status"] != "ACTIVE"; {
		if time.Now().After(deadline) {
			e.Fatal("the load balancer did not become ACTIVE again")
		}
		time.Sleep(10 * time.Millisecond)
	}
}

const (
	theirName        = "their-name"
	theirDescription = "Ask the platform team."
)

// relabelEverything gives all resources one name and one description, and replaces their metadata.
// Server groups, rules, trusts and application credentials cannot be edited.
func (e editor) relabelEverything() {
	for _, r := range e.cloud.Resources() {
		switch changes := (fields{"name": theirName, "description": theirDescription}); {
		case slices.Contains(e.empty, r):
		case r.Kind == "user":
			admin := sure(sure(sure(cloud.LoadConfig(func(name string) string { return e.env[name] })).Entry(api.TrusteeAdminCloud, "")).Login(e.Context(), slog.New(slog.DiscardHandler)))
			e.call(admin.Identity, http.MethodPatch, fields{"user": changes}, "users", r.ID)
		case r.Kind == "floatingip":
			e.set(r.Kind, r.ID, fields{"description": theirDescription})
		case r.Kind == "server":
			e.set(r.Kind, r.ID, fields{"name": theirName})
			e.call(e.login.Compute, http.MethodPut, fields{"metadata": fields{"team": "platform"}}, "servers", r.ID, "metadata")
		case r.Kind == "volume":
			changes["metadata"] = fields{"team": "platform"}
			e.set(r.Kind, r.ID, changes)
		case r.Kind == "port" && !e.isKclPort(r.ID):
		case slices.Contains([]string{"port", "network", "subnet", "router", "security_group", "loadbalancer", "listener", "pool"}, r.Kind):
			e.set(r.Kind, r.ID, changes)
		}
	}
}

func (e editor) isKclPort(id string) bool {
	description, _ := e.show("port", id)["description"].(string)
	return strings.HasPrefix(description, "kcl cluster ")
}

// wiring describes how the cluster's resources are connected, in terms that outlast a port or a group that is created again.
func (e editor) wiring() (lines []string) {
	e.Helper()
	rulesOf := map[any]int{}
	for _, r := range e.added("security_group") {
		rulesOf[r.ID] = len(e.show(r.Kind, r.ID)["security_group_rules"].([]any))
	}
	addresses := map[any]string{}
	for _, r := range e.added("port") {
		port := e.show(r.Kind, r.ID)
		fixed := port["fixed_ips"].([]any)
		if len(fixed) == 0 || port["device_owner"] == "network:router_gateway" {
			continue
		}
		var groups []int
		for _, id := range port["security_groups"].([]any) {
			groups = append(groups, rulesOf[id])
		}
		slices.Sort(groups)
		addresses[r.ID] = fmt.Sprint(fixed[0].(fields)["ip_address"])
		lines = append(lines, fmt.Sprintf("port %s of %q: enabled %v, port security %v, %d address pairs, groups with %v rules, protected %v",
			addresses[r.ID], port["device_id"], port["admin_state_up"], port["port_security_enabled"], len(port["allowed_address_pairs"].([]any)), groups,
			slices.Contains(port["tags"].([]any), "kcl-deletion-protection")))
	}
	for _, r := range e.added("floatingip") {
		ip := e.show(r.Kind, r.ID)
		lines = append(lines, fmt.Sprintf("floating IP %s leads to %s", ip["floating_ip_address"], addresses[ip["port_id"]]))
	}
	for _, r := range e.added("listener") {
		listener := e.show(r.Kind, r.ID)
		lines = append(lines, fmt.Sprintf("listener %v has pool %v", listener["protocol_port"], listener["default_pool_id"]))
	}
	for _, kind := range []string{"network", "subnet", "router", "server", "volume", "loadbalancer", "user", "trust"} {
		for _, r := range e.added(kind) {
			lines = append(lines, kind+" "+r.ID)
		}
	}
	for _, r := range e.added("router") {
		lines = append(lines, fmt.Sprint("the router has a gateway: ", e.show(r.Kind, r.ID)["external_gateway_info"] != nil))
	}
	slices.Sort(lines)
	return lines
}
