package teardown

import (
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
)

func TestAnAddressThatWasBroughtToARunningIngressIsKept(t *testing.T) {
	owned := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	balancers := []loadbalancers.LoadBalancer{{VipPortID: "vip", CreatedAt: owned.Add(-time.Hour)}}
	for attachedAfter, kept := range map[time.Duration]bool{2 * time.Second: false, time.Minute: true} {
		why := whyKeepAddress(floatingips.FloatingIP{
			Description: "Floating IP for Kubernetes ingress web in namespace default from cluster kcl-demo-0123456789abcdef",
			PortID:      "vip", CreatedAt: owned, UpdatedAt: owned.Add(attachedAfter),
		}, balancers)
		if (why != "") != kept {
			t.Errorf("changed after %s: %q", attachedAfter, why)
		}
	}
}
