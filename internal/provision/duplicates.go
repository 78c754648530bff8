package provision

import (
	"context"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

// withoutDuplicates picks one of several items that serve the same purpose, as a late reply to a repeated request
// leaves them. It removes another only if that is provably a spare. Any other stays until the cluster is deleted.
func (s *shelf[T]) withoutDuplicates(ctx context.Context, found []T, name string) (T, engine.Verdict, error) {
	var none T
	var needed, spare []T
	slices.SortFunc(found, func(a, b T) int { return keepOrder(s.label(a), s.label(b)) })
	for _, item := range found {
		l := s.label(item)
		used := l.tracked || l.inUse
		if !used && s.claimed != nil {
			var err error
			if used, err = s.claimed(ctx, item); err != nil {
				return none, engine.Verdict{}, err
			}
		}
		if used {
			needed = append(needed, item)
		} else {
			spare = append(spare, item)
		}
	}
	switch {
	case len(needed) > 1 && !s.label(needed[0]).tracked:
		return none, engine.Verdict{}, failure.New(failure.Failed, "both %s and %s could be the %s %s, and neither is an unused duplicate",
			s.label(needed[0]).id, s.label(needed[1]).id, s.kind, name).
			WithFix("Delete the one that the cluster does not use, or change its description. Then run the same command again.")
	case len(spare) == 0:
		return needed[0], engine.Done(s.label(needed[0]).id), nil
	}
	id := s.label(spare[len(spare)-1]).id
	return none, engine.Change("remove the duplicate "+s.kind+" "+id, func(ctx context.Context) error { return s.delete(ctx, id) }), nil
}

// guardDuplicates tells each shelf how to see that someone has renamed, or is using, an item that looks idle by itself.
func (p *Project) guardDuplicates() {
	anyPort := func(ctx context.Context, match func(ports.Port) bool) (bool, error) {
		found, err := p.ports.find(ctx, match)
		return len(found) > 0, err
	}
	hasFloatingIP := func(ctx context.Context, portID string) (bool, error) {
		found, err := p.floatingIPs.find(ctx, func(ip floatingips.FloatingIP) bool { return ip.PortID == portID })
		return len(found) > 0, err
	}
	p.networks.claimed = func(_ context.Context, n networks.Network) (bool, error) {
		return n.Name != networkLabel(n).owner.Name, nil
	}
	p.subnets.claimed = func(ctx context.Context, s subnets.Subnet) (bool, error) {
		used, err := anyPort(ctx, func(port ports.Port) bool { return inSubnet(port, s.ID) })
		return used || s.Name != subnetLabel(s).owner.Name, err
	}
	p.routers.claimed = func(ctx context.Context, r routers.Router) (bool, error) {
		used, err := anyPort(ctx, func(port ports.Port) bool { return port.DeviceID == r.ID && isRouterInterface(port) })
		return used || r.Name != routerLabel(r).owner.Name, err
	}
	p.ports.claimed = func(ctx context.Context, port ports.Port) (bool, error) {
		used, err := hasFloatingIP(ctx, port.ID)
		return used || protects(port), err
	}
	p.balancers.claimed = func(ctx context.Context, b loadbalancers.LoadBalancer) (bool, error) {
		used, err := hasFloatingIP(ctx, b.VipPortID)
		return used || len(b.Listeners) > 0 || b.Name != balancerLabel(b).owner.apiName(), err
	}
	p.groups.claimed = func(ctx context.Context, g groups.SecGroup) (bool, error) {
		used, err := anyPort(ctx, func(port ports.Port) bool { return slices.Contains(port.SecurityGroups, g.ID) })
		if used || err != nil || g.Name != groupLabel(g).role || slices.ContainsFunc(g.Rules, isForeignRule) {
			return true, err
		}
		referring, err := p.groups.find(ctx, func(other groups.SecGroup) bool {
			return other.ID != g.ID && slices.ContainsFunc(other.Rules, func(r rules.SecGroupRule) bool { return r.RemoteGroupID == g.ID })
		})
		return len(referring) > 0, err
	}
}
