package provision

import (
	"context"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"

	"example.com/kcl/internal/cloud"
)

// The values of provisioning_status in which a load balancer rests.
const (
	balancerActive = "ACTIVE"
	balancerError  = "ERROR"
)

// MayListBalancers returns Octavia's answer if it will never show this login any.
func (p *Project) MayListBalancers(ctx context.Context) error { return p.balancers.refusal(ctx) }

// atRest is true of a load balancer that has no change under way.
func atRest(b loadbalancers.LoadBalancer) bool {
	return b.ProvisioningStatus == balancerActive || b.ProvisioningStatus == balancerError
}

func balancerLabel(b loadbalancers.LoadBalancer) label {
	return neutronLabel(b.ID, b.Name, b.Description, b.Tags, b.CreatedAt)
}

// balancerShelf is empty in a region that has no Octavia.
func balancerShelf(s *cloud.Session) *shelf[loadbalancers.LoadBalancer] {
	return &shelf[loadbalancers.LoadBalancer]{
		kind: KindLoadBalancer,
		list: func(ctx context.Context) ([]loadbalancers.LoadBalancer, error) {
			if s.LoadBalancer == nil {
				return nil, nil
			}
			return listAll(ctx, loadbalancers.List(s.LoadBalancer, loadbalancers.ListOpts{ProjectID: s.Project.ID}), loadbalancers.ExtractLoadBalancers)
		},
		label: balancerLabel,
		remove: func(ctx context.Context, id string) error {
			return loadbalancers.Delete(ctx, s.LoadBalancer, id, loadbalancers.DeleteOpts{Cascade: true}).Err
		},
	}
}
