package resource

import (
	"context"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/failure"
)

// The values of provisioning_status in which a load balancer rests.
const (
	balancerActive = "ACTIVE"
	BalancerError  = "ERROR"
)

// IsIdle is true of a load balancer that has no change under way.
func IsIdle(b loadbalancers.LoadBalancer) bool {
	return b.ProvisioningStatus == balancerActive || b.ProvisioningStatus == BalancerError
}

func IsOctaviaPort(p ports.Port) bool {
	return p.DeviceOwner == "Octavia" || strings.HasPrefix(p.Name, "ovn-lb-hm-")
}

func (inv *Inventory) BalancersIn(ctx context.Context, scope Scope) ([]loadbalancers.LoadBalancer, error) {
	if !scope.Balancers {
		return nil, nil
	}
	return inv.LoadBalancers.All(ctx)
}

// MaySkipBalancers returns why Octavia need not be asked, or nil if it must be. It is left out if it refuses this
// login, and if it is down while Neutron shows that the project has no load balancer, each of which has a port.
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
