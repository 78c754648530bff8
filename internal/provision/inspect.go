package provision

import (
	"context"
	"fmt"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// TryCredential logs in with the credential that a cluster has saved, and makes
// a harmless call with it. Any member of the project can do that.
func (p *Project) TryCredential(ctx context.Context, c state.Cluster, other LoginFunc) error {
	var (
		login *cloud.Login
		err   error
	)
	saved, id := c.Credential, c.Spec.Identity
	switch mode := c.Choices.IdentityMode; {
	case mode == spec.IdentitySupplied:
		login, err = other(ctx, id.Credential)
	case mode == spec.IdentityAppCredential:
		login, err = p.session.As(ctx, gophercloud.AuthOptions{ApplicationCredentialID: saved.ID, ApplicationCredentialSecret: saved.Secret})
	case id.Trustee == "":
		login, err = p.session.As(ctx, gophercloud.AuthOptions{UserID: saved.TrusteeID, Password: saved.Secret, Scope: &gophercloud.AuthScope{TrustID: saved.ID}})
	default:
		if login, err = other(ctx, id.Trustee); err == nil {
			login, err = login.WithTrust(ctx, saved.ID)
		}
	}
	if err != nil {
		return err
	}
	return p.session.Try(ctx, login)
}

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
