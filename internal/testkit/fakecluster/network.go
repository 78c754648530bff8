package fakecluster

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/sandbox/compute"
	"example.com/kcl/internal/testkit/fakehost"
)

const (
	sshPort, etcdPort, dockerPort                        = 22, 2379, 2376
	apiPort, kubeletPort, controllersPort, schedulerPort = 6443, 10250, 10257, 10259
	tcp                                                  = 6
	// vrrpFall is how long keepalived's check must fail before the address moves.
	vrrpFall = 4 * time.Second
)

var (
	errNoAnswer = errors.New("no answer")
	errRefused  = errors.New("connection refused")
)

// Network carries connections by Neutron's topology. Security groups apply only to those from outside.
type Network struct {
	world    *World
	topology compute.Topology
	// master is the server that VRRP has elected.
	master *Server
	// external holds the connections from outside, which end when their address moves.
	external []externalConn
	// turn makes a load balancer use its members round-robin.
	turn         int
	certificates map[pki.Pair]*tls.Config
}

type externalConn struct {
	socket     *fakehost.Socket
	floatingIP netip.Addr
	portID     string
	viaMaster  *Server
}

func newNetwork(w *World) *Network {
	return &Network{world: w, certificates: map[pki.Pair]*tls.Config{}}
}

// port returns the zero value if none matches.
func (n *Network) port(match func(compute.Port) bool) compute.Port {
	if i := slices.IndexFunc(n.topology.Ports, match); i >= 0 {
		return n.topology.Ports[i]
	}
	return compute.Port{}
}

func (n *Network) behind(floatingIP netip.Addr) compute.Port {
	return n.port(func(p compute.Port) bool { return p.FloatingIP == floatingIP })
}

// FloatingIPs lists those that lead to a port.
func (n *Network) FloatingIPs() (addresses []netip.Addr) {
	for _, p := range n.topology.Ports {
		if p.FloatingIP.IsValid() {
			addresses = append(addresses, p.FloatingIP)
		}
	}
	return addresses
}

// BalancerMembers lists the members of each listener.
func (n *Network) BalancerMembers() (listeners [][]netip.Addr) {
	for _, balancer := range n.topology.Balancers {
		for _, listener := range balancer.Listeners {
			var members []netip.Addr
			for _, member := range listener.Members {
				members = append(members, member.Address.Addr())
			}
			listeners = append(listeners, members)
		}
	}
	return listeners
}

// Dial connects from the user's machine. It takes the World's lock.
func (n *Network) Dial(_ context.Context, address string) (*fakehost.Socket, error) {
	to, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, err
	}
	n.world.Lock()
	defer n.world.Unlock()
	n.reconcile()
	port := n.behind(to.Addr())
	conn, candidates := externalConn{floatingIP: to.Addr(), portID: port.ID}, []*Server{n.world.at(port.Address)}
	if n.master != nil && n.master.keepalived.shared == port.Address {
		conn.viaMaster, candidates = n.master, []*Server{n.master}
	}
	for _, balancer := range n.topology.Balancers {
		if balancer.Address == port.Address {
			candidates = n.membersRoundRobin(balancer, to.Port())
		}
	}
	err = errNoAnswer
	for _, s := range candidates {
		if s == nil || !n.admits(s, to.Port()) {
			continue
		}
		if conn.socket, err = n.accept(s, to.Port()); err == nil {
			n.external = append(n.external, conn)
			return conn.socket, nil
		}
	}
	return nil, err
}

func (n *Network) membersRoundRobin(balancer compute.Balancer, port uint16) (members []*Server) {
	n.turn++
	for _, listener := range balancer.Listeners {
		for i := 0; i < len(listener.Members) && listener.Port == port; i++ {
			members = append(members, n.world.at(listener.Members[(i+n.turn)%len(listener.Members)].Address.Addr()))
		}
	}
	return members
}

// admits looks for a rule that opens the port to every address.
func (n *Network) admits(s *Server, port uint16) bool {
	return slices.ContainsFunc(n.port(func(p compute.Port) bool { return p.Address == s.Address }).Rules, func(r compute.Rule) bool {
		return r.Ingress && r.Protocol == tcp && r.PortMin <= int(port) && int(port) <= r.PortMax &&
			slices.ContainsFunc(r.Remotes, func(p netip.Prefix) bool { return p.Bits() == 0 })
	})
}

// DialFrom connects from a server. It takes the World's lock.
func (n *Network) DialFrom(from *Server, address string) (net.Conn, error) {
	n.world.Lock()
	defer n.world.Unlock()
	return n.dialInside(from, address)
}

func (n *Network) dialInside(from *Server, address string) (net.Conn, error) {
	to, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, err
	}
	if !to.Addr().IsLoopback() {
		from = n.world.at(to.Addr())
	}
	socket, err := n.accept(from, to.Port())
	if err != nil {
		return nil, err
	}
	return socket, nil
}

// accept fails at once where a real dial would time out.
func (n *Network) accept(s *Server, port uint16) (*fakehost.Socket, error) {
	if s == nil || s.BootID() == "" {
		return nil, errNoAnswer
	}
	if port == sshPort || port == etcdPort && s.etcd != nil {
		return s.Accept(nil), nil
	}
	service := n.world.Kubernetes.service(s, port)
	if port == dockerPort {
		service = n.world.Swarm.service(s)
	}
	if service == nil {
		return nil, errRefused
	}
	config, err := n.tlsConfig(service.certificate)
	if err != nil {
		return nil, err
	}
	client, server := net.Pipe()
	socket := s.Accept(client)
	go n.serve(socket, tls.Server(server, config), service)
	return socket, nil
}

// tlsConfig asks for no client certificate, and offers the cheapest key exchange.
func (n *Network) tlsConfig(pair pki.Pair) (*tls.Config, error) {
	if n.certificates[pair] == nil {
		certificate, err := pair.TLS()
		if err != nil {
			return nil, err
		}
		n.certificates[pair] = &tls.Config{
			Certificates: []tls.Certificate{certificate}, CurvePreferences: []tls.CurveID{tls.X25519}, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
		}
	}
	return n.certificates[pair], nil
}

// service is a process that serves HTTPS.
type service struct {
	certificate pki.Pair
	// running is false once the process that accepted the connection has ended.
	running func() bool
	// handle returns a status, and text or a value to send as JSON.
	handle func(r *http.Request, body []byte) (int, any)
}

func (n *Network) serve(socket *fakehost.Socket, conn *tls.Conn, s *service) {
	defer conn.NetConn().Close()
	for requests := bufio.NewReader(conn); ; {
		request, err := http.ReadRequest(requests)
		if err != nil {
			return
		}
		body, err := io.ReadAll(request.Body)
		if err != nil {
			return
		}
		reply := n.answer(socket, s, request, body)
		if _, err := conn.Write(reply); err != nil || reply == nil {
			return
		}
	}
}

// answer returns a whole HTTP response, or nil if the connection is lost.
func (n *Network) answer(socket *fakehost.Socket, s *service, request *http.Request, body []byte) []byte {
	time.Sleep(socket.Machine.Latency)
	n.world.Lock()
	defer n.world.Unlock()
	if !socket.Open() || !s.running() {
		return nil
	}
	status, value := s.handle(request, body)
	text, isText := value.(string)
	if !isText {
		data, _ := json.Marshal(value) // It holds only plain values.
		text = string(data)
	}
	// No model reacts to what the agent says of itself.
	if request.Method != http.MethodGet && !strings.HasSuffix(request.URL.Path, "/kcl-agent") && !strings.HasSuffix(request.URL.Path, "/events") {
		n.world.Settle()
	}
	var reply bytes.Buffer
	fmt.Fprintf(&reply, "HTTP/1.1 %d %s\r\nContent-Type: application/json\r\nApi-Version: 1.52\r\nContent-Length: %d\r\n\r\n%s", status, http.StatusText(status), len(text), text)
	return reply.Bytes()
}

// keepalived has the settings with which the process started.
type keepalived struct {
	shared netip.Addr
	peers  []netip.Addr
	// passed is when its check last succeeded.
	passed time.Time
}

func newKeepalived(s *Server) *keepalived {
	const env = "/etc/kcl/keepalived.env"
	k := &keepalived{shared: netip.MustParseAddr(s.Disk.Variable(env, "KCL_SHARED_ADDRESS")), passed: time.Now()}
	for peer := range strings.FieldsSeq(s.Disk.Variable(env, "KCL_PEERS")) {
		k.peers = append(k.peers, netip.MustParseAddr(peer))
	}
	return k
}

// KeepalivedPeers returns the peers of the server's keepalived, if that runs.
func (s *Server) KeepalivedPeers() (peers []netip.Addr, running bool) {
	if s.keepalived == nil {
		return nil, false
	}
	return s.keepalived.peers, true
}

func (n *Network) reconcile() {
	passes := func(s *Server) bool {
		return s != nil && s.keepalived != nil && (s.docker != nil || n.world.Kubernetes.serves(s))
	}
	if passes(n.master) {
		n.master.keepalived.passed = time.Now()
	}
	stopped := n.master == nil || n.master.keepalived == nil
	if healthy := n.world.Find(passes); healthy != nil && (stopped || time.Since(n.master.keepalived.passed) > vrrpFall) {
		n.master = healthy
	} else if stopped {
		n.master = n.world.Find(func(s *Server) bool { return s.keepalived != nil })
	}
	n.external = slices.DeleteFunc(n.external, func(c externalConn) bool {
		if n.behind(c.floatingIP).ID != c.portID || c.viaMaster != nil && c.viaMaster != n.master {
			c.socket.Close()
		}
		return !c.socket.Open()
	})
}

// showAddress is `ip address show to`. A server to which the master sends no advertisements takes the address too.
func (n *Network) showAddress(s *Server, c fakehost.Command) error {
	n.reconcile()
	address := c.Args[len(c.Args)-1]
	if s.keepalived != nil && s.keepalived.shared.String() == address && (s == n.master || !slices.Contains(n.master.keepalived.peers, s.Address)) {
		c.Println("2: eth0 inet " + address + "/32")
	}
	return nil
}
