package provision

import (
	"context"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/failure"
)

// MaySkipBalancers returns why Octavia need not be asked, or nil if it must be. It is left out if it refuses this
// login, and if it is down while Neutron shows that the project has no load balancer, each of which has a port.
func (p *Project) MaySkipBalancers(ctx context.Context) error {
	_, outage := p.balancers.all(ctx)
	if outage == nil {
		return nil
	}
	if !failure.IsCausedBy(outage, failure.Transient) {
		return p.MayListBalancers(ctx)
	}
	addresses, err := p.ports.find(ctx, func(port ports.Port) bool {
		return isOctavias(port) || strings.HasPrefix(port.DeviceID, "lb-") || strings.HasPrefix(port.Name, "octavia-lb-") || strings.HasPrefix(port.Name, "ovn-lb-")
	})
	if err == nil && len(addresses) == 0 {
		return outage
	}
	return nil
}
