//go:build linux

package fabric

import (
	"context"
	"errors"
	"net"
	"net/netip"
)

// uplinkName is a router's link to the edge.
const uplinkName = "external"

// router joins subnets to each other and, given a gateway, to the edge. Its
// fields record what is in place, so an update that failed can be repeated.
type router struct {
	ns   *namespace
	edge *edge
	legs map[leg]legLinks
	// external and downlink, the edge's end of the uplink, are zero without a gateway.
	external netip.Addr
	downlink link
	floating map[netip.Addr]netip.Addr
}

type legLinks struct {
	own, socket link
	mtu         int
}

func newRouter(e *edge) (*router, error) {
	ns, err := newNamespace(routingSettings())
	if err != nil {
		return nil, err
	}
	return &router{ns: ns, edge: e, legs: map[leg]legLinks{}, floating: map[netip.Addr]netip.Addr{}}, nil
}

// shrink takes away what the plan no longer has. All routers shrink before any
// grows, since an address may be moving from one to another.
func (r *router) shrink(ctx context.Context, want routerPlan) error {
	if err := r.ns.load(ctx, routerRuleset(want)); err != nil {
		return err
	}
	for l, links := range r.legs {
		if want.legs[l] {
			continue
		}
		if err := links.own.remove(); err != nil {
			return err
		}
		delete(r.legs, l)
	}
	for floating, fixed := range r.floating {
		if want.floating[floating] == fixed && want.external == r.external {
			continue
		}
		if err := errors.Join(r.downlink.unroute(single(floating)), r.ns.forget(floating)); err != nil {
			return err
		}
		delete(r.floating, floating)
	}
	if r.external.IsValid() && r.external != want.external {
		if err := errors.Join(r.downlink.remove(), r.ns.forget(r.external)); err != nil {
			return err
		}
		r.external, r.downlink = netip.Addr{}, link{}
	}
	return nil
}

// setLeg adds a leg, or brings its MTU up to date.
func (r *router) setLeg(l leg, s *segment, mtu int) error {
	links, exists := r.legs[l]
	var err error
	switch {
	case !exists:
		links, err = r.addLeg(l, s, mtu)
	case links.mtu != mtu:
		err = errors.Join(links.own.setMTU(mtu), links.socket.setMTU(mtu))
	}
	if err == nil {
		links.mtu = mtu
		r.legs[l] = links
	}
	return err
}

func (r *router) addLeg(l leg, s *segment, mtu int) (legLinks, error) {
	own := r.ns.newLink("leg")
	// A gateway's MAC follows from its address, so the servers' ARP caches outlast a change of router.
	mac := append(net.HardwareAddr{0x02, 0x00}, l.address.Addr().AsSlice()...)
	socket, err := s.attach(own, mtu, mac)
	if err != nil {
		return legLinks{}, err
	}
	if err := own.upWith(l.address); err != nil {
		return legLinks{}, errors.Join(err, own.remove())
	}
	return legLinks{own: own, socket: socket}, nil
}

// publish has the edge send the router's external and floating addresses here.
func (r *router) publish(want routerPlan) error {
	if want.external.IsValid() && !r.external.IsValid() {
		downlink, err := r.edge.attach(link{r.ns, uplinkName}, want.external)
		if err != nil {
			return err
		}
		r.external, r.downlink = want.external, downlink
	}
	for floating, fixed := range want.floating {
		if r.floating[floating] == fixed {
			continue
		}
		if err := r.downlink.route(single(floating), r.external); err != nil {
			return err
		}
		r.floating[floating] = fixed
	}
	return nil
}
