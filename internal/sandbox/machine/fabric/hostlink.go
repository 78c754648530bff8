//go:build linux

package fabric

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// HostLinkName is the one link that the fabric adds to the host's namespace.
const HostLinkName = "kcl-sandbox"

// connectHost links the caller's namespace to the edge, and labels the link with its owner.
func connectHost(e *edge, owner string) error {
	host, err := openNamespace(netns.Get())
	if err != nil {
		return err
	}
	defer host.close()
	if err := checkCIDRIsFree(host, e.CIDR()); err != nil {
		return err
	}
	l := link{host, HostLinkName}
	if err := pair(link{e.ns, hostSide}, l, externalMTU, nil); err != nil {
		return err
	}
	err = errors.Join(
		l.change("label", func(found netlink.Link) error { return host.LinkSetAlias(found, owner) }),
		e.welcomeHost(),
		l.upWith(netip.PrefixFrom(e.HostAddress(), e.CIDR().Bits())),
	)
	if err != nil {
		return errors.Join(err, l.remove())
	}
	return nil
}

func checkCIDRIsFree(host *namespace, cidr netip.Prefix) error {
	if _, err := host.LinkByName(HostLinkName); err == nil {
		return fmt.Errorf("another sandbox is running in this network namespace: the link %s exists; stop it with `kcl sandbox down`", HostLinkName)
	}
	// Every address has a route in the local table, so this finds addresses too.
	routes, err := host.RouteListFiltered(unix.AF_INET, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE)
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return fmt.Errorf("read the host's routes: %w", err)
	}
	for _, route := range routes {
		to, err := netip.ParsePrefix(route.Dst.String())
		if err == nil && to.Bits() >= cidr.Bits() && to.Overlaps(cidr) {
			return fmt.Errorf("the sandbox needs %s, but this host already has an address or route for %s; "+
				"give the sandbox another range with --cidr, or remove that (see `ip route show table all`)", cidr, to)
		}
	}
	return nil
}

// RemoveHostLink deletes the host's link if it carries the owner's label.
// The kernel does the same after the owner has died, but in its own time.
func RemoveHostLink(owner string) error {
	found, err := netlink.LinkByName(HostLinkName)
	if err == nil && found.Attrs().Alias == owner {
		err = netlink.LinkDel(found)
	}
	if err != nil && !isGone(err) {
		return fmt.Errorf("delete the link %s: %w", HostLinkName, err)
	}
	return nil
}
