//go:build linux

package fabric

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/vishvananda/netlink"

	"example.com/kcl/internal/sandbox/compute"
)

// The two ports of a guard's bridge.
const (
	serverSide  = "server"
	segmentSide = "segment"
)

// guard is a filtering bridge between one NIC and its segment. Having a
// namespace to itself, it tracks that port's connections and no others.
type guard struct {
	ns        *namespace
	networkID string
	// socket is the segment's end of the guard's wire.
	socket link
	mtu    int
}

// newGuard makes the link nic and wires it to the segment through a new guard.
func newGuard(ctx context.Context, s *segment, nic link, port compute.Port, mtu int) (*guard, error) {
	ns, err := newNamespace(map[string]string{"bridge/bridge-nf-call-iptables": "1"})
	if err != nil {
		return nil, err
	}
	g := &guard{ns: ns, networkID: port.NetworkID, mtu: mtu}
	if err := g.wire(ctx, s, nic, port); err != nil {
		return nil, errors.Join(err, g.close())
	}
	return g, nil
}

func (g *guard) wire(ctx context.Context, s *segment, nic link, port compute.Port) error {
	mac, err := net.ParseMAC(port.MAC)
	if err != nil {
		return err
	}
	if err := g.ns.addBridge(); err != nil {
		return err
	}
	// The rules come first, so that the port is never open.
	if err := g.update(ctx, port, g.mtu); err != nil {
		return err
	}
	inner, outer := link{g.ns, serverSide}, link{g.ns, segmentSide}
	if err := pair(inner, nic, g.mtu, mac); err != nil {
		return err
	}
	if g.socket, err = s.attach(outer, g.mtu, nil); err != nil {
		return err
	}
	// Offloaded packets cross a veth whole and are exempt from its MTU.
	err = nic.change("limit offloading", func(found netlink.Link) error { return nic.ns.LinkSetGSOMaxSegs(found, 1) })
	return errors.Join(err, inner.joinBridge(), outer.joinBridge())
}

func (g *guard) update(ctx context.Context, port compute.Port, mtu int) error {
	if mtu != g.mtu {
		err := errors.Join(link{g.ns, serverSide}.setMTU(mtu), link{g.ns, segmentSide}.setMTU(mtu), g.socket.setMTU(mtu))
		if err != nil {
			return err
		}
		g.mtu = mtu
	}
	// The MAC goes into a script as text.
	if _, err := net.ParseMAC(port.MAC); err != nil {
		return fmt.Errorf("read the port's MAC: %w", err)
	}
	return g.ns.load(ctx, guardRuleset(port, mtu))
}

// close takes the port off its segment now. The NIC goes with the namespace.
func (g *guard) close() error {
	defer g.ns.close()
	return link{g.ns, segmentSide}.remove()
}
