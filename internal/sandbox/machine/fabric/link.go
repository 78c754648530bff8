//go:build linux

package fabric

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	// bridgeName is the one bridge in a segment's or a guard's namespace.
	bridgeName = "bridge"
	// highIndex is far above the interface indexes that the kernel hands out.
	highIndex = 1 << 24
)

// link names a network interface in one of the namespaces.
type link struct {
	ns   *namespace
	name string
}

// newLink picks an unused name.
func (n *namespace) newLink(prefix string) link {
	n.serial++
	return link{n, fmt.Sprint(prefix, n.serial)}
}

// pair joins two namespaces with a veth pair, both ends down. A nil MAC
// leaves the far end's address to the kernel.
func pair(near, far link, mtu int, farMAC net.HardwareAddr) error {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU = near.name, mtu
	// When both ends have the same index, the kernel takes up to a second to notice their carrier.
	near.ns.serial++
	attrs.Index = highIndex + near.ns.serial
	veth := netlink.NewVeth(attrs)
	veth.PeerName, veth.PeerNamespace, veth.PeerHardwareAddr = far.name, netlink.NsFd(far.ns.fd), farMAC
	if err := near.ns.LinkAdd(veth); err != nil {
		return fmt.Errorf("create the veth pair %s and %s: %w", near.name, far.name, err)
	}
	return nil
}

func (n *namespace) addBridge() error {
	attrs := netlink.NewLinkAttrs()
	attrs.Name = bridgeName
	if err := n.LinkAdd(&netlink.Bridge{LinkAttrs: attrs, MulticastSnooping: new(false)}); err != nil {
		return fmt.Errorf("create a bridge: %w", err)
	}
	return link{n, bridgeName}.up()
}

func (l link) change(what string, f func(netlink.Link) error) error {
	found, err := l.ns.LinkByName(l.name)
	if err == nil {
		err = f(found)
	}
	if err != nil {
		return fmt.Errorf("link %s: %s: %w", l.name, what, err)
	}
	return nil
}

func (l link) up() error { return l.change("bring up", l.ns.LinkSetUp) }

// joinBridge makes the link a live port of its namespace's bridge.
func (l link) joinBridge() error {
	return l.change("join the bridge", func(found netlink.Link) error {
		bridge, err := l.ns.LinkByName(bridgeName)
		if err != nil {
			return err
		}
		return errors.Join(l.ns.LinkSetMaster(found, bridge), l.ns.LinkSetUp(found))
	})
}

func (l link) setMTU(mtu int) error {
	return l.change("set the MTU", func(found netlink.Link) error { return l.ns.LinkSetMTU(found, mtu) })
}

// upWith brings the link up with an address.
func (l link) upWith(address netip.Prefix) error {
	return l.change("add "+address.String(), func(found netlink.Link) error {
		return errors.Join(l.ns.AddrReplace(found, &netlink.Addr{IPNet: ipNet(address)}), l.ns.LinkSetUp(found))
	})
}

// route sends a CIDR out of the link, by way of a neighbour if via is valid.
func (l link) route(to netip.Prefix, via netip.Addr) error {
	return l.change("route "+to.String(), func(found netlink.Link) error {
		route := &netlink.Route{LinkIndex: found.Attrs().Index, Dst: ipNet(to), Scope: netlink.SCOPE_LINK}
		if via.IsValid() {
			route.Gw, route.Scope, route.Flags = via.AsSlice(), netlink.SCOPE_UNIVERSE, int(netlink.FLAG_ONLINK)
		}
		return l.ns.RouteReplace(route)
	})
}

// unroute removes a route if it still leads out of this link.
func (l link) unroute(to netip.Prefix) error {
	return l.change("unroute "+to.String(), func(found netlink.Link) error {
		err := l.ns.RouteDel(&netlink.Route{LinkIndex: found.Attrs().Index, Dst: ipNet(to), Scope: netlink.SCOPE_NOWHERE})
		if errors.Is(err, unix.ESRCH) {
			return nil
		}
		return err
	})
}

// remove deletes the link and its other end, unless they are already gone.
func (l link) remove() error {
	err := l.change("delete", l.ns.LinkDel)
	if isGone(err) {
		return nil
	}
	return err
}

func isGone(err error) bool {
	return errors.As(err, new(netlink.LinkNotFoundError)) || errors.Is(err, unix.ENODEV)
}

func ipNet(p netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
}

func single(address netip.Addr) netip.Prefix { return netip.PrefixFrom(address, address.BitLen()) }
