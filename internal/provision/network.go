package provision

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/portsecurity"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

// Network creates the cluster's own network, and returns its ID.
func (b Builder) Network() engine.Out[string] {
	return engine.Output(b.networkStep("network", "Network"), func(ctx context.Context) (string, engine.Verdict, error) {
		network, verdict, err := b.Inventory.Networks.EnsureOne(ctx, b.Owner, "", b.createNetwork)
		if verdict.IsDone() && !network.AdminStateUp {
			verdict = engine.Change("enable the network", func(ctx context.Context) error {
				return b.Inventory.Networks.Record(networks.Update(ctx, b.Inventory.Session.Network, network.ID, networks.UpdateOpts{AdminStateUp: new(true)}).Extract())
			})
		}
		return network.ID, verdict, b.saveID(resource.KindNetwork, b.Owner.Name, network.ID, verdict, err)
	})
}

func (b Builder) createNetwork(ctx context.Context) (*networks.Network, error) {
	aliases, err := b.Inventory.Extensions.All(ctx)
	if err != nil {
		return nil, err
	}
	opts := portsecurity.NetworkCreateOptsExt{CreateOptsBuilder: networks.CreateOpts{Name: b.Owner.Name, Description: b.Owner.Tag()}}
	if slices.Contains(aliases, resource.ExtensionPortSecurity) {
		// Some clouds disable port security by default, and then refuse security groups.
		opts.PortSecurityEnabled = new(true)
	}
	return networks.Create(ctx, b.Inventory.Session.Network, opts).Extract()
}

// Subnet is where the nodes' addresses come from. An empty ID means any subnet of the network.
type Subnet struct {
	ID        string
	NetworkID string
}

// Subnet creates the nodes' subnet. Without DNS servers, the cloud's defaults apply.
func (b Builder) Subnet(network engine.Out[string], addresses netip.Prefix, dns, formerDNS []netip.Addr) engine.Out[Subnet] {
	step := b.networkStep("subnet", "Subnet "+addresses.String())
	networkID := engine.Input(step, network)
	servers := []string{}
	for _, server := range dns {
		servers = append(servers, server.String())
	}
	return engine.Output(step, func(ctx context.Context) (Subnet, engine.Verdict, error) {
		subnet, verdict, err := b.Inventory.Subnets.EnsureOne(ctx, b.Owner, "", func(ctx context.Context) (*subnets.Subnet, error) {
			opts := subnets.CreateOpts{
				Name: b.Owner.Name, Description: b.Owner.Tag(),
				NetworkID: networkID(), CIDR: addresses.String(), IPVersion: gophercloud.IPv4, DNSNameservers: servers,
			}
			return subnets.Create(ctx, b.Inventory.Session.Network, opts).Extract()
		})
		// A file that names no servers leaves those alone that the cloud or a user has set.
		ours := len(servers) > 0 || fmt.Sprint(subnet.DNSNameservers) == fmt.Sprint(formerDNS)
		if verdict.IsDone() && ours && !slices.Equal(subnet.DNSNameservers, servers) {
			verdict = engine.Change("set the subnet's DNS servers to "+cmp.Or(strings.Join(servers, ", "), "the cloud's own"), func(ctx context.Context) error {
				return b.Inventory.Subnets.Record(subnets.Update(ctx, b.Inventory.Session.Network, subnet.ID, subnets.UpdateOpts{DNSNameservers: &servers}).Extract())
			})
		}
		return Subnet{ID: subnet.ID, NetworkID: subnet.NetworkID}, verdict, b.saveID(resource.KindSubnet, b.Owner.Name, subnet.ID, verdict, err)
	})
}

// ExistingNetwork returns the subnet of a network that the cluster joins. kcl never changes or deletes that network.
func (b Builder) ExistingNetwork(network state.Network) engine.Out[Subnet] {
	return engine.Output(b.networkStep("existing-network/"+network.ID, "Network "+network.Name), func(context.Context) (Subnet, engine.Verdict, error) {
		return Subnet{ID: network.SubnetID, NetworkID: network.ID}, engine.Done("not the cluster's own"), nil
	})
}

// Router creates a router with a gateway on the external network, and returns its ID.
func (b Builder) Router(externalID string) engine.Out[string] {
	gateway := &routers.GatewayInfo{NetworkID: externalID}
	return engine.Output(b.networkStep("router", "Router"), func(ctx context.Context) (string, engine.Verdict, error) {
		router, verdict, err := b.Inventory.Routers.EnsureOne(ctx, b.Owner, "", func(ctx context.Context) (*routers.Router, error) {
			opts := routers.CreateOpts{Name: b.Owner.Name, Description: b.Owner.Tag(), GatewayInfo: gateway}
			return routers.Create(ctx, b.Inventory.Session.Network, opts).Extract()
		})
		if verdict.IsDone() && router.GatewayInfo.NetworkID == "" {
			verdict = engine.Change("give the router its gateway", func(ctx context.Context) error {
				return b.Inventory.Routers.Record(routers.Update(ctx, b.Inventory.Session.Network, router.ID, routers.UpdateOpts{GatewayInfo: gateway}).Extract())
			})
		}
		if verdict.IsDone() && !router.AdminStateUp {
			verdict = engine.Change("enable the router", func(ctx context.Context) error {
				return b.Inventory.Routers.Record(routers.Update(ctx, b.Inventory.Session.Network, router.ID, routers.UpdateOpts{AdminStateUp: new(true)}).Extract())
			})
		}
		return router.ID, verdict, b.saveID(resource.KindRouter, b.Owner.Name, router.ID, verdict, err)
	})
}

// RouterInterface connects the subnet to the router.
func (b Builder) RouterInterface(router engine.Out[string], subnet engine.Out[Subnet]) *engine.Step {
	step := b.networkStep("router-interface", "Router interface")
	routerID, theSubnet := engine.Input(step, router), engine.Input(step, subnet)
	step.Check = func(ctx context.Context) (engine.Verdict, error) {
		connected, err := b.Inventory.Ports.Any(ctx, func(p ports.Port) bool {
			return p.DeviceID == routerID() && resource.IsRouterInterface(p) && resource.InSubnet(p, theSubnet().ID)
		})
		if err != nil || connected {
			return engine.Done(""), err
		}
		if err := refuseForeignGateway(ctx, b.Inventory, theSubnet().ID); err != nil {
			return engine.Verdict{}, err
		}
		return engine.Change("connect the subnet to the router", func(ctx context.Context) error {
			added, err := routers.AddInterface(ctx, b.Inventory.Session.Network, routerID(), routers.AddInterfaceOpts{SubnetID: theSubnet().ID}).Extract()
			if err != nil {
				return b.Inventory.Ports.Record(nil, err)
			}
			// The reply holds little more than the port's ID. Filling in the rest saves a listing, for which every server would wait.
			return b.Inventory.Ports.Record(&ports.Port{
				ID: added.PortID, NetworkID: theSubnet().NetworkID, DeviceID: routerID(), DeviceOwner: resource.RouterInterfaceOwner, FixedIPs: []ports.IP{{SubnetID: theSubnet().ID}},
			}, nil)
		}), nil
	}
	return step
}

// refuseForeignGateway explains what Neutron would answer with a bare conflict.
func refuseForeignGateway(ctx context.Context, inv *resource.Inventory, subnetID string) error {
	found, err := inv.Subnets.Select(ctx, resource.WithID(subnetID))
	if err != nil || len(found) == 0 {
		return err
	}
	interfaces, err := inv.Ports.Find(ctx, resource.IsRouterInterface)
	if id := resource.GatewayRouter(found[0], interfaces); id != "" {
		return failure.New(failure.Failed, "the cluster's subnet is connected to router %s, which is not the cluster's", id).
			WithFix("Disconnect it with `openstack router remove subnet %s %s`, then run the same command again.", id, subnetID)
	}
	return err
}
