package provision

import (
	"context"
	"net/netip"
	"slices"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/portsecurity"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/state"
)

// Builder adds the steps that make one cluster's resources to a graph.
type Builder struct {
	*Project
	Graph *engine.Graph
	Owner Owner
}

func (b Builder) networkStep(id, title string) *engine.Step {
	return b.Graph.Add(engine.Step{ID: id, Title: title, Phase: PhaseNetwork})
}

func networkShelf(s *cloud.Session) *shelf[networks.Network] {
	return &shelf[networks.Network]{
		kind: KindNetwork,
		list: func(ctx context.Context) ([]networks.Network, error) {
			return listAll(ctx, networks.List(s.Network, networks.ListOpts{ProjectID: s.Project.ID}), networks.ExtractNetworks)
		},
		label:  networkLabel,
		remove: func(ctx context.Context, id string) error { return networks.Delete(ctx, s.Network, id).Err },
	}
}

func networkLabel(n networks.Network) label {
	l := neutronLabel(n.ID, n.Name, n.Description, n.Tags, n.CreatedAt)
	l.inUse = len(n.Subnets) > 0
	return l
}

// saveSole records the ID of the cluster's only resource of a kind, once its step has found it.
func (b Builder) saveSole(kind, id string, verdict engine.Verdict, err error) error {
	if err != nil || !verdict.IsDone() {
		return err
	}
	return b.tracker.save(purpose{kind: kind, role: b.Owner.Name}, id)
}

// Network makes the cluster's own network, and gives its ID.
func (b Builder) Network() engine.Out[string] {
	return engine.Output(b.networkStep("network", "Network"), func(ctx context.Context) (string, engine.Verdict, error) {
		network, verdict, err := b.networks.one(ctx, b.Owner, "", b.createNetwork)
		if verdict.IsDone() && !network.AdminStateUp {
			verdict = engine.Change("enable the network", func(ctx context.Context) error {
				return b.networks.record(networks.Update(ctx, b.session.Network, network.ID, networks.UpdateOpts{AdminStateUp: new(true)}).Extract())
			})
		}
		return network.ID, verdict, b.saveSole(KindNetwork, network.ID, verdict, err)
	})
}

func (b Builder) createNetwork(ctx context.Context) (*networks.Network, error) {
	aliases, err := b.extensions.all(ctx)
	if err != nil {
		return nil, err
	}
	opts := portsecurity.NetworkCreateOptsExt{CreateOptsBuilder: networks.CreateOpts{Name: b.Owner.Name, Description: b.Owner.mark()}}
	if slices.Contains(aliases, extensionPortSecurity) {
		// Some clouds have it off unless it is asked for, and then refuse security groups.
		opts.PortSecurityEnabled = new(true)
	}
	return networks.Create(ctx, b.session.Network, opts).Extract()
}

func subnetShelf(s *cloud.Session) *shelf[subnets.Subnet] {
	return &shelf[subnets.Subnet]{
		kind: KindSubnet,
		list: func(ctx context.Context) ([]subnets.Subnet, error) {
			return listAll(ctx, subnets.List(s.Network, subnets.ListOpts{ProjectID: s.Project.ID}), subnets.ExtractSubnets)
		},
		label:  subnetLabel,
		remove: func(ctx context.Context, id string) error { return subnets.Delete(ctx, s.Network, id).Err },
	}
}

func subnetLabel(s subnets.Subnet) label {
	return neutronLabel(s.ID, s.Name, s.Description, s.Tags, s.CreatedAt)
}

// Subnet is where the nodes' addresses come from. With no ID, it is any on the network.
type Subnet struct {
	ID        string
	NetworkID string
}

// Subnet makes the nodes' subnet. With no DNS servers, the cloud's own apply.
func (b Builder) Subnet(network engine.Out[string], addresses netip.Prefix, dns []netip.Addr) engine.Out[Subnet] {
	step := b.networkStep("subnet", "Subnet "+addresses.String())
	networkID := engine.Input(step, network)
	return engine.Output(step, func(ctx context.Context) (Subnet, engine.Verdict, error) {
		subnet, verdict, err := b.subnets.one(ctx, b.Owner, "", func(ctx context.Context) (*subnets.Subnet, error) {
			opts := subnets.CreateOpts{
				Name: b.Owner.Name, Description: b.Owner.mark(),
				NetworkID: networkID(), CIDR: addresses.String(), IPVersion: gophercloud.IPv4,
			}
			for _, server := range dns {
				opts.DNSNameservers = append(opts.DNSNameservers, server.String())
			}
			return subnets.Create(ctx, b.session.Network, opts).Extract()
		})
		return Subnet{ID: subnet.ID, NetworkID: subnet.NetworkID}, verdict, b.saveSole(KindSubnet, subnet.ID, verdict, err)
	})
}

// Borrowed gives the subnet of a network that the cluster joins, and never changes or removes.
func (b Builder) Borrowed(network state.Network) engine.Out[Subnet] {
	return engine.Output(b.networkStep("existing-network/"+network.ID, "Network "+network.Name), func(context.Context) (Subnet, engine.Verdict, error) {
		return Subnet{ID: network.SubnetID, NetworkID: network.ID}, engine.Done("not the cluster's own"), nil
	})
}
