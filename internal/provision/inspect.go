package provision

import (
	"context"
	"fmt"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/state"
)

// NetworkMTU is the MTU of the nodes' network, or 0 if Neutron states none.
func (p *Project) NetworkMTU(ctx context.Context, owner Owner, existing *state.Network) (int, error) {
	found, err := p.networks.owned(ctx, owner)
	if existing != nil {
		found = []networks.Network{{ID: existing.ID}}
	}
	if err != nil || len(found) == 0 {
		return 0, err
	}
	var reply struct{ Network struct{ MTU int } }
	if err := networks.Get(ctx, p.session.Network, found[0].ID).Result.ExtractInto(&reply); err != nil {
		return 0, fmt.Errorf("ask for the network's MTU: %w", cloud.Explain(err))
	}
	return reply.Network.MTU, nil
}

// NetworkName is the name that the nodes' network has now.
func (p *Project) NetworkName(ctx context.Context, owner Owner, existing *state.Network) (string, error) {
	if existing != nil {
		network, err := networks.Get(ctx, p.session.Network, existing.ID).Extract()
		if err != nil {
			return "", fmt.Errorf("ask for the network's name: %w", cloud.Explain(err))
		}
		return network.Name, nil
	}
	found, err := p.networks.owned(ctx, owner)
	if err != nil {
		return "", err
	}
	if len(found) == 0 {
		return "", failure.New(failure.Transient, "Neutron does not list the cluster's network")
	}
	return found[0].Name, nil
}
