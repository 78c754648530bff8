//go:build linux

package fabric

import (
	"context"
	"errors"
	"fmt"

	"example.com/kcl/internal/sandbox/compute"
)

// Connect makes the packet paths match the topology. It touches only what
// differs, and after a failure the next call takes up the rest.
func (f *Fabric) Connect(ctx context.Context, topology compute.Topology) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.edge == nil {
		return errClosed
	}
	f.plan = newPlan(topology, f.edge.CIDR())
	guardErr := errors.Join(f.updateGuards(ctx), f.shrinkBalancers())
	if err := errors.Join(f.shrinkRouters(ctx), f.edge.providers.keep(f.plan.providers)); err != nil {
		return errors.Join(guardErr, err)
	}
	if err := f.updateSegments(); err != nil {
		return errors.Join(guardErr, err)
	}
	return errors.Join(guardErr, f.growRouters(ctx), f.growLegs(f.edge.providers, f.plan.providers), f.growBalancers(ctx))
}

func (f *Fabric) updateGuards(ctx context.Context) error {
	var errs []error
	for id, g := range f.guards {
		port, known := f.plan.ports[id]
		if !known || port.NetworkID != g.networkID {
			errs = append(errs, f.unplug(id))
		} else if err := g.update(ctx, port, f.plan.networks[port.NetworkID].MTU); err != nil {
			errs = append(errs, fmt.Errorf("update port %s: %w", id, err))
		}
	}
	return errors.Join(errs...)
}

func (f *Fabric) shrinkRouters(ctx context.Context) error {
	for id, r := range f.routers {
		want, kept := f.plan.routers[id]
		if err := r.shrink(ctx, want); err != nil {
			return fmt.Errorf("update router %s: %w", id, err)
		}
		if !kept {
			r.ns.close()
			delete(f.routers, id)
		}
	}
	return nil
}

func (f *Fabric) updateSegments() error {
	for id, s := range f.segments {
		if _, kept := f.plan.networks[id]; !kept {
			s.ns.close()
			delete(f.segments, id)
		}
	}
	for id := range f.plan.networks {
		if f.segments[id] != nil {
			continue
		}
		s, err := newSegment()
		if err != nil {
			return fmt.Errorf("create network %s: %w", id, err)
		}
		f.segments[id] = s
	}
	return nil
}

func (f *Fabric) growRouters(ctx context.Context) error {
	var errs []error
	for id, want := range f.plan.routers {
		if err := f.growRouter(ctx, id, want); err != nil {
			errs = append(errs, fmt.Errorf("connect router %s: %w", id, err))
		}
	}
	return errors.Join(errs...)
}

func (f *Fabric) growRouter(ctx context.Context, id string, want routerPlan) error {
	if f.routers[id] == nil {
		r, err := newRouter(f.edge)
		if err != nil {
			return err
		}
		f.routers[id] = r
	}
	r := f.routers[id]
	if err := r.ns.load(ctx, routerRuleset(want, f.edge.CIDR())); err != nil {
		return err
	}
	if err := f.growLegs(r.legs, want.legs); err != nil {
		return err
	}
	return r.publish(want)
}

func (f *Fabric) growLegs(have legs, want map[leg]bool) error {
	for l := range want {
		if err := have.set(l, f.segments[l.networkID], f.plan.networks[l.networkID].MTU); err != nil {
			return fmt.Errorf("add the gateway %s: %w", l.address, err)
		}
	}
	return nil
}
