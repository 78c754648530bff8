package resource

import (
	"context"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/failure"
)

// Scope says where to look besides Nova and Neutron, so that an outage of Cinder or Octavia
// does not affect a cluster that never used that service.
type Scope struct {
	BootVolumes, Balancers bool
	// Data covers the volumes and volume snapshots that the CSI driver created.
	Data bool
	// Secrets covers the TLS keys that the ingress controller stored in Barbican.
	Secrets bool
}

// Covers reports whether the scope includes the resources that kcl creates in a service.
func (s Scope) Covers(service Service) bool {
	return (service != Cinder || s.BootVolumes) && (service != Octavia || s.Balancers)
}

// Caches returns the registered kinds whose services are in the scope.
func (inv *Inventory) Caches(scope Scope) []AnyCache {
	return slices.DeleteFunc(slices.Clone(inv.registry), func(c AnyCache) bool { return !scope.Covers(c.Info().Service) })
}

// MayListData returns Cinder's error if this login may never list volumes and volume snapshots.
func (inv *Inventory) MayListData(ctx context.Context) error {
	if err := inv.Volumes.Refusal(ctx); err != nil {
		return err
	}
	return inv.Snapshots.Refusal(ctx)
}

// MaySkipBalancers returns why Octavia can be skipped, or nil if it must be asked. It is skipped if it refuses this
// login, or if it is down while Neutron shows no port of any load balancer in the project.
func (inv *Inventory) MaySkipBalancers(ctx context.Context) error {
	_, outage := inv.LoadBalancers.All(ctx)
	if outage == nil {
		return nil
	}
	if !failure.IsCausedBy(outage, failure.Transient) {
		return inv.LoadBalancers.Refusal(ctx)
	}
	addresses, err := inv.Ports.Find(ctx, func(port ports.Port) bool {
		return IsOctaviaPort(port) || strings.HasPrefix(port.DeviceID, "lb-") || strings.HasPrefix(port.Name, "octavia-lb-") || strings.HasPrefix(port.Name, "ovn-lb-")
	})
	if err == nil && len(addresses) == 0 {
		return outage
	}
	return nil
}

// BalancersIn lists the load balancers, or none if Octavia is outside the scope.
func (inv *Inventory) BalancersIn(ctx context.Context, scope Scope) ([]loadbalancers.LoadBalancer, error) {
	if !scope.Balancers {
		return nil, nil
	}
	return inv.LoadBalancers.All(ctx)
}
