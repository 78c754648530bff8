//go:build linux

package fabric

import (
	"errors"
	"net"
	"net/netip"
)

// legs are the interfaces by which a router, or the edge, is the gateway of subnets.
type legs struct {
	ns    *namespace
	links map[leg]legLinks
}

type legLinks struct {
	own, socket link
	mtu         int
}

func newLegs(ns *namespace) legs { return legs{ns: ns, links: map[leg]legLinks{}} }

// keep removes all other legs.
func (all legs) keep(want map[leg]bool) error {
	for l, links := range all.links {
		if want[l] {
			continue
		}
		if err := links.own.remove(); err != nil {
			return err
		}
		delete(all.links, l)
	}
	return nil
}

// set adds a leg, or brings its MTU up to date.
func (all legs) set(l leg, s *segment, mtu int) error {
	links, exists := all.links[l]
	var err error
	switch {
	case !exists:
		links, err = all.add(l, s, mtu)
	case links.mtu != mtu:
		err = errors.Join(links.own.setMTU(mtu), links.socket.setMTU(mtu))
	}
	if err == nil {
		links.mtu = mtu
		all.links[l] = links
	}
	return err
}

func (all legs) add(l leg, s *segment, mtu int) (legLinks, error) {
	own := all.ns.newLink("leg")
	socket, err := s.attach(own, mtu, macOf(l.address.Addr()))
	if err != nil {
		return legLinks{}, err
	}
	if err := own.upWith(l.address); err != nil {
		return legLinks{}, errors.Join(err, own.remove())
	}
	return legLinks{own: own, socket: socket}, nil
}

// macOf derives a MAC from an address, so that the servers' ARP caches outlast a change of router or load balancer.
func macOf(address netip.Addr) net.HardwareAddr {
	return append(net.HardwareAddr{0x02, 0x00}, address.AsSlice()...)
}
