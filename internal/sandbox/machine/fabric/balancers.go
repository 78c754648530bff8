//go:build linux

package fabric

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"example.com/kcl/internal/sandbox/compute"
)

// Healthy reports whether a load balancer's member is in use.
func (f *Fabric) Healthy(memberID string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, b := range f.balancers {
		if b.healthy(memberID) {
			return true
		}
	}
	return false
}

func (f *Fabric) shrinkBalancers() error {
	var errs []error
	for id, b := range f.balancers {
		if _, kept := f.plan.balancers[id]; !kept {
			errs = append(errs, b.close())
			delete(f.balancers, id)
		}
	}
	return errors.Join(errs...)
}

func (f *Fabric) growBalancers(ctx context.Context) error {
	var errs []error
	for id, want := range f.plan.balancers {
		if err := f.growBalancer(ctx, want); err != nil {
			errs = append(errs, fmt.Errorf("connect load balancer %s: %w", id, err))
		}
	}
	for id, s := range f.segments {
		if err := f.steerReplies(ctx, id, s); err != nil {
			errs = append(errs, fmt.Errorf("lead the replies on network %s to its load balancers: %w", id, err))
		}
	}
	return errors.Join(errs...)
}

func (f *Fabric) growBalancer(ctx context.Context, want compute.Balancer) error {
	network := f.plan.networks[want.NetworkID]
	if f.balancers[want.ID] == nil {
		b, err := newBalancer(f.segments[network.ID], network, want)
		if err != nil {
			return err
		}
		f.balancers[want.ID] = b
	}
	return f.balancers[want.ID].update(ctx, want.Listeners)
}

func (f *Fabric) steerReplies(ctx context.Context, networkID string, s *segment) error {
	var translators []*balancer
	for _, id := range slices.Sorted(maps.Keys(f.balancers)) {
		if b := f.balancers[id]; b.NetworkID == networkID && !b.Proxy {
			translators = append(translators, b)
		}
	}
	if len(translators) == 0 && s.ns.ruleset == "" {
		return nil
	}
	return s.ns.load(ctx, steeringRuleset(translators))
}
