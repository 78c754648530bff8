//go:build linux && e2e

package fabric

import (
	"net"
	"net/netip"
	"slices"
	"testing"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"example.com/kcl/internal/sandbox/compute"
)

// announce sends a gratuitous ARP request, as keepalived does.
func (p peer) announce(address netip.Addr) {
	must(p.T, p.ns.do(func() error {
		nic, err := net.InterfaceByName("eth0")
		if err != nil {
			return err
		}
		fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM, 0)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		everyone := [8]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}
		packet := slices.Concat([]byte{0, 1, 8, 0, 6, 4, 0, 1}, []byte(nic.HardwareAddr), address.AsSlice(), everyone[:6], address.AsSlice())
		return unix.Sendto(fd, packet, 0, &unix.SockaddrLinklayer{Protocol: nl.Swap16(unix.ETH_P_ARP), Ifindex: nic.Index, Halen: 6, Addr: everyone})
	}))
}

func TestFloatingIPFollowsASharedAddress(t *testing.T) {
	l, a, b := neighbours(t)
	shared := netip.MustParsePrefix("10.0.0.99/32")
	l.Ports = append(l.Ports, compute.Port{ID: "vip", NetworkID: "net", MAC: "fa:16:3e:00:00:99", Address: shared.Addr(), Filtered: true})
	l.port("a").AddressPairs = []netip.Prefix{shared}
	l.float("vip", "203.0.113.20")
	must(t, a.nic().upWith(shared))
	l.host.reaches("203.0.113.20:80", "a sees 203.0.113.1")
	b.reaches("203.0.113.20:80", "a sees 203.0.113.10")
	a.reaches("203.0.113.20:80", "a sees 203.0.113.10")

	must(t, b.nic().upWith(shared))
	b.announce(shared.Addr()) // Its port does not allow that yet.
	l.host.reaches("203.0.113.20:80", "a sees 203.0.113.1")

	l.port("b").AddressPairs = []netip.Prefix{shared}
	l.connect()
	must(t, a.nic().change("give up the address", func(nic netlink.Link) error { return a.ns.AddrDel(nic, &netlink.Addr{IPNet: ipNet(shared)}) }))
	b.announce(shared.Addr())
	l.host.reaches("203.0.113.20:80", "b sees 203.0.113.1")
}

func TestVRRPNeedsARule(t *testing.T) {
	const vrrp = 112
	l, a, b := neighbours(t)
	from, err := a.dial("ip4:112", "10.0.0.6", patience)
	must(t, err)
	to, err := b.dial("ip4:112", "10.0.0.5", patience)
	must(t, err)
	for _, protocol := range []int{unix.IPPROTO_TCP, vrrp} {
		l.allow("b", ingress(protocol, 0, "10.0.0.5/32"))
		_, err = from.Write([]byte("advert"))
		must(t, err)
		if _, err := receive(to, waitFor(protocol == vrrp)); (err == nil) != (protocol == vrrp) {
			t.Fatalf("with a rule for protocol %d, receiving gave %v", protocol, err)
		}
	}
}
