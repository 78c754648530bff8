//go:build linux && e2e

package fabric

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"example.com/kcl/internal/sandbox/compute"
)

// neighbours are two servers on one network, each greeting on port 80.
func neighbours(t *testing.T) (l *lab, a, b peer) {
	l = newLab(t)
	l.network("net", "203.0.113.10")
	a, b = l.server("a", "net", "10.0.0.5"), l.server("b", "net", "10.0.0.6")
	a.serve("a", 80)
	b.serve("b", 80)
	return l, a, b
}

func TestSecurityGroupsAreStateful(t *testing.T) {
	l, a, b := neighbours(t)
	b.serve("b", 81)
	l.allow("a", egress())
	l.allow("b", ingress(unix.IPPROTO_TCP, 80, "10.0.0.5/32", "10.0.0.4/30", "10.0.0.8/32"))
	conn := a.reaches("10.0.0.6:80", "b sees 10.0.0.5")
	a.isDropped("10.0.0.6:81")

	l.allow("a", egress(), ingress(0, 0, "0.0.0.0/0"))
	b.isDropped("10.0.0.5:80") // b has no egress rule.
	echo(t, conn, true)

	l.allow("b", ingress(unix.IPPROTO_TCP, 80, "10.0.0.7/32"), ingress(unix.IPPROTO_TCP, 80))
	a.isDropped("10.0.0.6:80")
	echo(t, conn, false)

	l.port("b").Filtered = false
	l.connect()
	a.reaches("10.0.0.6:81", "b sees 10.0.0.5")
}

func TestSourcePortOpensNothing(t *testing.T) {
	l, a, b := neighbours(t)
	dns := egress()
	dns.Protocol, dns.PortMin, dns.PortMax = unix.IPPROTO_UDP, 53, 54
	l.allow("a", dns)
	client, server := a.udp("10.0.0.5:4000"), b.udp("10.0.0.6:53")
	datagram(t, server, client, 10, false)
	datagram(t, client, server, 10, true)
	datagram(t, server, client, 10, true)
}

func TestRemovedRuleStopsOneWayStream(t *testing.T) {
	l, a, b := neighbours(t)
	vxlan := ingress(unix.IPPROTO_UDP, 8472, "10.0.0.0/24")
	from, to := a.udp("10.0.0.5:4000"), b.udp("10.0.0.6:8472")
	l.allow("b", egress(), vxlan)
	datagram(t, from, to, 100, true)
	l.allow("b", egress())
	datagram(t, from, to, 100, false)
	l.allow("b", egress(), vxlan)
	datagram(t, from, to, 100, true)
}

func TestAntiSpoofing(t *testing.T) {
	l, a, b := neighbours(t)
	own, to := a.udp("10.0.0.5:4000"), b.udp("10.0.0.6:4000")
	datagram(t, own, to, 10, true) // ARP is now settled, so only the source address is at issue.
	must(t, a.nic().upWith(netip.MustParsePrefix("10.0.0.99/24")))
	borrowed := a.udp("10.0.0.99:4000")
	datagram(t, borrowed, to, 10, false)
	b.isDropped("10.0.0.99:80")

	l.port("a").AddressPairs = []netip.Prefix{netip.MustParsePrefix("10.0.0.96/28")}
	l.connect()
	datagram(t, borrowed, to, 10, true)
	b.reaches("10.0.0.99:80", "a sees 10.0.0.6")

	must(t, a.nic().change("take another MAC", func(nic netlink.Link) error {
		return a.ns.LinkSetHardwareAddr(nic, net.HardwareAddr{2, 0, 0, 0, 0, 9})
	}))
	datagram(t, own, to, 10, false)
}

func TestMTU(t *testing.T) {
	const headers = 28
	l, a, b := neighbours(t)
	from, to := a.udp("10.0.0.5:4000"), b.udp("10.0.0.6:4000")
	datagram(t, from, to, 4000, true) // in fragments

	must(t, errors.Join(a.nic().setMTU(1500), b.nic().setMTU(1500)))
	datagram(t, from, to, 1450-headers, true)
	datagram(t, from, to, 1451-headers, false)
	conn := a.reaches("10.0.0.6:80", "b sees 10.0.0.5")
	_, err := conn.Write(make([]byte, 8000))
	must(t, err)
	if got, _ := receive(conn, silence); got != "" {
		t.Fatalf("%d bytes of oversized TCP segments got through", len(got))
	}

	l.Networks[0].MTU = 1500
	l.connect()
	datagram(t, from, to, 1500-headers, true)
}

func TestFloatingIPs(t *testing.T) {
	l, a, b := neighbours(t)
	l.float("a", "203.0.113.20")
	conn := l.host.reaches("203.0.113.20:80", "a sees 203.0.113.1")
	b.reaches("203.0.113.20:80", "a sees 203.0.113.10")
	a.reaches("203.0.113.20:80", "a sees 203.0.113.20")

	l.float("b", "203.0.113.21")
	b.reaches("203.0.113.20:80", "a sees 203.0.113.21")
	echo(t, conn, true)

	l.allow("b", ingress(unix.IPPROTO_TCP, 80, "10.0.0.0/24"))
	l.host.isDropped("203.0.113.21:80")
	l.allow("b", ingress(unix.IPPROTO_TCP, 80, "203.0.113.1/32"))

	l.port("a").FloatingIP = netip.Addr{}
	l.float("b", "203.0.113.20")
	l.host.reaches("203.0.113.20:80", "b sees 203.0.113.1")
	l.host.isRefused("203.0.113.21:80")
	echo(t, conn, false)
}

func TestNetworksShareACIDR(t *testing.T) {
	l, a, _ := neighbours(t)
	l.network("other", "203.0.113.11")
	twin := l.server("twin", "other", "10.0.0.5")
	twin.serve("twin", 80)
	l.float("a", "203.0.113.20")
	l.float("twin", "203.0.113.21")
	conn := l.host.reaches("203.0.113.21:80", "twin sees 203.0.113.1")
	l.host.reaches("203.0.113.20:80", "a sees 203.0.113.1")
	a.reaches("203.0.113.21:80", "twin sees 203.0.113.20")
	twin.isDropped("10.0.0.6:80")

	// The first network goes, and the second takes over its floating IP.
	l.Networks, l.Ports = l.Networks[1:], l.Ports[2:]
	l.connect()
	echo(t, conn, true)
	l.float("twin", "203.0.113.20")
	l.host.reaches("203.0.113.20:80", "twin sees 203.0.113.1")
}

func TestServices(t *testing.T) {
	l, a, b := neighbours(t)
	listener, err := l.fabric.Listen(netip.AddrPortFrom(compute.External{}.ServiceAddress(), 443))
	must(t, err)
	greet(t, listener, "mirror")
	l.float("a", "203.0.113.20")
	a.reaches("203.0.113.2:443", "mirror sees 203.0.113.20")
	b.reaches("203.0.113.2:443", "mirror sees 203.0.113.10")
	l.host.reaches("203.0.113.2:443", "mirror sees 203.0.113.1")

	resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return b.dial("udp4", "203.0.113.2:53", patience)
	}}
	var dnsErr *net.DNSError
	if _, err := resolver.LookupIP(t.Context(), "ip4", "anything.test."); !errors.As(err, &dnsErr) || !dnsErr.IsNotFound {
		t.Errorf("lookup: got %v, want no such host", err)
	}

	subnet := &l.Networks[0].Subnets[0]
	subnet.ExternalAddress = netip.Addr{}
	l.connect()
	b.isRefused("203.0.113.2:443")
	b.reaches("10.0.0.5:80", "a sees 10.0.0.6")

	subnet.RouterID, subnet.ExternalAddress = "successor", netip.MustParseAddr("203.0.113.12")
	l.connect()
	b.reaches("203.0.113.2:443", "mirror sees 203.0.113.12")
}

func TestSeal(t *testing.T) {
	l, a, _ := neighbours(t)
	// The test's own namespace plays the host, and the world beyond it.
	beyond := netip.MustParsePrefix("198.51.100.1/32")
	addHostAddress(t, beyond)
	l.host.serve("host", 80)
	l.host.reaches("198.51.100.1:80", "host sees 198.51.100.1")
	l.float("a", "203.0.113.20")
	for range 20 { // more than a rate limit would answer
		a.isRefused("203.0.113.1:80")
		a.isRefused("198.51.100.1:80")
		a.isRefused("203.0.113.99:80")
		conn, err := a.dial("udp4", "198.51.100.1:53", patience)
		must(t, err)
		_, err = conn.Write([]byte("hello"))
		must(t, err)
		if _, err := receive(conn, patience); !errors.Is(err, syscall.EHOSTUNREACH) {
			t.Fatalf("UDP beyond the sandbox: got %v, want a refusal", err)
		}
	}
	for name, ns := range map[string]*namespace{"edge": l.fabric.edge.ns, "router": l.fabric.routers["router-net"].ns} {
		routes, err := ns.RouteList(nil, unix.AF_INET)
		must(t, err)
		for _, route := range routes {
			if to := route.Dst.String(); !strings.HasPrefix(to, "203.0.113.") && to != "10.0.0.0/24" {
				t.Errorf("the %s has a route to %s", name, to)
			}
		}
	}
}

func TestOpenRefusesAUsedCIDR(t *testing.T) {
	refused := func(t *testing.T, reason string) {
		if _, err := Open(t.Context(), "second", compute.External{}); err == nil || !strings.Contains(err.Error(), reason) {
			t.Fatalf("got %v, want %q", err, reason)
		}
	}
	t.Run("by a sandbox", func(t *testing.T) {
		newLab(t)
		refused(t, "another sandbox is running")
		must(t, RemoveHostLink("second"))
		_, err := netlink.LinkByName(HostLinkName)
		must(t, err)
	})
	t.Run("by an address", func(t *testing.T) {
		addHostAddress(t, netip.MustParsePrefix("203.0.113.77/32"))
		refused(t, "203.0.113.77")
	})
}

func addHostAddress(t *testing.T, prefix netip.Prefix) {
	lo, err := netlink.LinkByName("lo")
	must(t, err)
	address := &netlink.Addr{IPNet: ipNet(prefix)}
	must(t, netlink.AddrAdd(lo, address))
	t.Cleanup(func() { must(t, netlink.AddrDel(lo, address)) })
}

func TestProviderNetwork(t *testing.T) {
	l, tenant, _ := neighbours(t)
	l.Networks = append(l.Networks, compute.Network{ID: "provider", MTU: 1500, Subnets: []compute.Subnet{{
		CIDR: netip.MustParsePrefix("203.0.113.128/25"), Gateway: netip.MustParseAddr("203.0.113.129"), Provider: true,
	}}})
	p := l.server("p", "provider", "203.0.113.130")
	p.serve("p", 80)
	listener, err := l.fabric.Listen(netip.AddrPortFrom(compute.External{}.ServiceAddress(), 443))
	must(t, err)
	greet(t, listener, "mirror")
	l.host.reaches("203.0.113.130:80", "p sees 203.0.113.1")
	tenant.reaches("203.0.113.130:80", "p sees 203.0.113.10")
	p.reaches("203.0.113.2:443", "mirror sees 203.0.113.130")
	l.allow("p", egress(), ingress(unix.IPPROTO_TCP, 80, "203.0.113.128/25"))
	l.host.isDropped("203.0.113.130:80")

	// The seal does not rest on the port's filter.
	l.port("p").Filtered = false
	l.connect()
	addHostAddress(t, netip.MustParsePrefix("198.51.100.1/32"))
	l.host.serve("host", 80)
	p.isRefused("203.0.113.1:80")
	p.isRefused("198.51.100.1:80")

	l.Networks = l.Networks[:1]
	l.connect()
	l.host.isRefused("203.0.113.130:80")
}

func TestRouterJoinsItsSubnets(t *testing.T) {
	l, a, _ := neighbours(t)
	l.Networks = append(l.Networks, compute.Network{ID: "far", MTU: 1450, Subnets: []compute.Subnet{l.Networks[0].Subnets[0]}})
	far := &l.Networks[1].Subnets[0]
	far.CIDR, far.Gateway = netip.MustParsePrefix("10.0.1.0/24"), netip.MustParseAddr("10.0.1.1")
	l.server("c", "far", "10.0.1.5").serve("c", 80)
	a.reaches("10.0.1.5:80", "c sees 10.0.0.5")
}
