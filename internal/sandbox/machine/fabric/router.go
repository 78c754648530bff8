//go:build linux

package fabric

import (
	"context"
	"errors"
	"net/netip"
)

// uplinkName is a router's link to the edge.
const uplinkName = "external"

// router joins subnets to each other and, given a gateway, to the edge. Its
// fields record what is in place, so an update that failed can be repeated.
type router struct {
	ns   *namespace
	edge *edge
	legs legs
	// external and downlink, the edge's end of the uplink, are zero without a gateway.
	external netip.Addr
	downlink link
	floating map[netip.Addr]netip.Addr
}

func newRouter(e *edge) (*router, error) {
	ns, err := newNamespace(routingSettings())
	if err != nil {
		return nil, err
	}
	return &router{ns: ns, edge: e, legs: newLegs(ns), floating: map[netip.Addr]netip.Addr{}}, nil
}

// shrink takes away what the plan no longer has. All routers shrink before any
// grows, since an address may be moving from one to another.
func (r *router) shrink(ctx context.Context, want routerPlan) error {
	if err := r.ns.load(ctx, routerRuleset(want, r.edge.CIDR())); err != nil {
		return err
	}
	if err := r.legs.keep(want.legs); err != nil {
		return err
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
