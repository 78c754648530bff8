//go:build linux && e2e

package fabric

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"example.com/kcl/internal/sandbox/compute"
)

const (
	vip         = "10.0.0.50:443"
	floatingVIP = "203.0.113.20:443"
)

func member(id, address string) compute.Member {
	at := netip.MustParseAddrPort(address)
	return compute.Member{ID: id, Address: at, Probed: at, Weight: 1}
}

// balanced puts the neighbours behind a load balancer with a floating IP.
func balanced(t *testing.T, proxy bool) (l *lab, a peer, listener *compute.Listener) {
	l, a, _ = neighbours(t)
	address := netip.MustParseAddrPort(vip).Addr()
	l.Ports = append(l.Ports, compute.Port{ID: "vip", NetworkID: "net", Address: address})
	l.Balancers = []compute.Balancer{{
		ID: "lb", NetworkID: "net", Address: address, Source: address.Next(), Proxy: proxy,
		Listeners: []compute.Listener{{Port: 443, ConnectTimeout: silence, Members: []compute.Member{member("a", "10.0.0.5:80"), member("b", "10.0.0.6:80")}}},
	}}
	l.float("vip", "203.0.113.20")
	return l, a, &l.Balancers[0].Listeners[0]
}

// hears makes many calls, and checks the set of greetings. A call that gets none counts as "".
func (p peer) hears(address string, want ...string) {
	p.Helper()
	heard := map[string]bool{}
	for range 30 {
		greeting := ""
		if conn, err := p.dial("tcp4", address, patience); err == nil {
			greeting, _ = receive(conn, patience)
		}
		heard[greeting] = true
	}
	for _, greeting := range want {
		if !heard[greeting] || len(heard) != len(want) {
			p.Fatalf("%s said %v; want %q", address, heard, want)
		}
	}
}

func (l *lab) awaitHealth(memberID string, want bool) {
	l.Helper()
	for deadline := time.Now().Add(patience); l.fabric.Healthy(memberID) != want; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			l.Fatalf("member %s: healthy is still %t", memberID, !want)
		}
	}
}

func TestProxyCallsFromItsOwnAddressAndRetries(t *testing.T) {
	l, a, listener := balanced(t, true)
	l.host.reaches(floatingVIP, "a sees 10.0.0.51")
	open := l.host.reaches(floatingVIP, "b sees 10.0.0.51")
	a.hears(vip, "a sees 10.0.0.51", "b sees 10.0.0.51")
	a.isDropped("10.0.0.50:80")

	l.allow("a", egress(), ingress(unix.IPPROTO_TCP, 80, "203.0.113.1/32"))
	l.host.reaches(floatingVIP, "b sees 10.0.0.51")
	l.host.reaches(floatingVIP, "b sees 10.0.0.51")

	listener.Members = nil
	l.connect()
	l.host.hears(floatingVIP, "")
	echo(t, open, true)

	l.Balancers = nil
	l.connect()
	l.host.isDropped(floatingVIP)
}

func TestProxyAdmitsOnlyAllowedCIDRs(t *testing.T) {
	l, a, listener := balanced(t, true)
	listener.Allowed = []netip.Prefix{single(compute.External{}.HostAddress())}
	l.connect()
	a.isDropped(vip)
	a.isDropped(floatingVIP)
	l.host.reaches(floatingVIP, "a sees 10.0.0.51")
}

func TestProxyCutsAnIdleConnection(t *testing.T) {
	l, _, listener := balanced(t, true)
	listener.IdleTimeout = time.Second
	l.connect()
	conn := l.host.reaches(floatingVIP, "a sees 10.0.0.51")
	for range 8 {
		time.Sleep(listener.IdleTimeout / 5)
		echo(t, conn, true)
	}
	if _, err := receive(conn, patience); !errors.Is(err, io.EOF) {
		t.Fatalf("got %v, want the connection closed", err)
	}
}

func TestProxyRoutesEachRequestOfAConnection(t *testing.T) {
	l, a, listener := balanced(t, true)
	pool := func(name, address string) []compute.Member {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Pool", name) }))
		must(t, server.Listener.Close())
		must(t, a.ns.do(func() (err error) {
			server.Listener, err = net.Listen("tcp4", address)
			return err
		}))
		server.Start()
		t.Cleanup(server.Close)
		return []compute.Member{member(name, address)}
	}
	inShop := compute.RouteRule{OfHost: true, Pattern: "^shop$"}
	listener.Members, listener.Routes = nil, []compute.Route{
		{Rules: []compute.RouteRule{inShop, {Pattern: "^/cart"}}, Members: pool("cart", "10.0.0.5:8001")},
		{Rules: []compute.RouteRule{inShop}, Members: pool("shop", "10.0.0.5:8002")},
	}
	l.connect()
	conn, err := l.host.dial("tcp4", floatingVIP, patience)
	must(t, err)
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	responses := bufio.NewReader(conn)
	for _, c := range []struct{ host, path, want string }{{"shop", "/cart/1", "200 cart"}, {"shop", "/", "200 shop"}, {"other", "/cart", "503 "}} {
		fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", c.path, c.host)
		response, err := http.ReadResponse(responses, nil)
		must(t, err)
		must(t, response.Body.Close())
		if got := fmt.Sprint(response.StatusCode, " ", response.Header.Get("Pool")); got != c.want {
			t.Errorf("%s%s got %q, want %q", c.host, c.path, got, c.want)
		}
	}
}

func TestHTTPSMonitorTakesAMemberOutAndBack(t *testing.T) {
	l, a, listener := balanced(t, true)
	var ready atomic.Bool
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !ready.Load() || r.URL.Path != "/readyz" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	must(t, server.Listener.Close())
	must(t, a.ns.do(func() (err error) {
		server.Listener, err = net.Listen("tcp4", ":6443")
		return err
	}))
	server.StartTLS()
	defer server.Close()
	listener.Members[0].Probed = netip.MustParseAddrPort("10.0.0.5:6443")
	listener.Monitor = compute.Monitor{
		Delay: 20 * time.Millisecond, Timeout: time.Second, Rise: 2, Fall: 3, Scheme: "https", Method: "GET", Path: "/readyz", Codes: "200-204",
	}
	l.connect()
	l.awaitHealth("b", false) // It speaks no TLS.
	l.awaitHealth("a", false)
	l.host.hears(floatingVIP, "")
	ready.Store(true)
	l.awaitHealth("a", true)
	l.host.hears(floatingVIP, "a sees 10.0.0.51")
	ready.Store(false)
	l.awaitHealth("a", false)
}

func TestTranslatorKeepsTheClientsAddress(t *testing.T) {
	l, a, listener := balanced(t, false)
	l.host.hears(floatingVIP, "a sees 203.0.113.1", "b sees 203.0.113.1")
	a.hears(vip, "a sees 10.0.0.50", "b sees 10.0.0.5")
	a.hears(floatingVIP, "a sees 203.0.113.10", "b sees 203.0.113.10")
	a.reaches("10.0.0.6:80", "b sees 10.0.0.5")

	listener.Members = listener.Members[:1]
	l.connect()
	open := l.host.reaches(floatingVIP, "a sees 203.0.113.1")
	bulk := strings.Repeat("x", 50000)
	_, err := io.WriteString(open, bulk)
	must(t, err)
	_, err = io.ReadFull(open, make([]byte, len(bulk)))
	must(t, err)
	listener.Members = []compute.Member{member("b", "10.0.0.6:80")}
	l.allow("b", ingress(unix.IPPROTO_TCP, 80, "10.0.0.0/24"))
	l.host.isDropped(floatingVIP)
	echo(t, open, true)

	l.Balancers = nil
	l.connect()
	echo(t, open, false)
	a.reaches("10.0.0.6:80", "b sees 10.0.0.5")
}

func TestTranslatorAvoidsADeadMemberOnlyWithAMonitor(t *testing.T) {
	l, _, listener := balanced(t, false)
	listener.Members[1] = member("b", "10.0.0.6:81")
	l.connect()
	l.host.hears(floatingVIP, "a sees 203.0.113.1", "")
	listener.Monitor = compute.Monitor{Delay: 20 * time.Millisecond, Timeout: silence, Rise: 1, Fall: 2}
	l.connect()
	l.awaitHealth("b", false)
	l.host.hears(floatingVIP, "a sees 203.0.113.1")

	l.allow("a", ingress(unix.IPPROTO_TCP, 80, "203.0.113.1/32")) // This leaves out the monitor.
	l.awaitHealth("a", false)
	l.host.isRefused(floatingVIP)
}

func TestBalancersOnTheProviderNetwork(t *testing.T) {
	l := newLab(t)
	l.Networks = []compute.Network{{ID: "provider", MTU: 1500, Subnets: []compute.Subnet{{
		CIDR: netip.MustParsePrefix("203.0.113.128/25"), Gateway: netip.MustParseAddr("203.0.113.129"), Provider: true,
	}}}}
	for _, address := range []string{"203.0.113.140", "203.0.113.150", "203.0.113.160"} {
		at := netip.MustParseAddr(address)
		l.Balancers = append(l.Balancers, compute.Balancer{
			ID: address, NetworkID: "provider", Address: at, Source: at.Next(), Proxy: len(l.Balancers) == 0,
			Listeners: []compute.Listener{{Port: 443, Members: []compute.Member{member("p", "203.0.113.130:80")}}},
		})
	}
	l.server("p", "provider", "203.0.113.130").serve("p", 80)
	l.host.reaches("203.0.113.140:443", "p sees 203.0.113.141")
	l.host.reaches("203.0.113.150:443", "p sees 203.0.113.1")
	l.host.reaches("203.0.113.160:443", "p sees 203.0.113.1")
}
