package provision

import (
	"context"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

func routerShelf(s *cloud.Session) *shelf[routers.Router] {
	return &shelf[routers.Router]{
		kind: KindRouter,
		list: func(ctx context.Context) ([]routers.Router, error) {
			return listAll(ctx, routers.List(s.Network, routers.ListOpts{ProjectID: s.Project.ID}), routers.ExtractRouters)
		},
		label:  routerLabel,
		remove: func(ctx context.Context, id string) error { return routers.Delete(ctx, s.Network, id).Err },
	}
}

func routerLabel(r routers.Router) label {
	return neutronLabel(r.ID, r.Name, r.Description, r.Tags, r.CreatedAt)
}

// Router makes a router with a gateway on the external network, and gives its ID.
func (b Builder) Router(externalID string) engine.Out[string] {
	gateway := &routers.GatewayInfo{NetworkID: externalID}
	return engine.Output(b.networkStep("router", "Router"), func(ctx context.Context) (string, engine.Verdict, error) {
		router, verdict, err := b.routers.one(ctx, b.Owner, "", func(ctx context.Context) (*routers.Router, error) {
			opts := routers.CreateOpts{Name: b.Owner.Name, Description: b.Owner.mark(), GatewayInfo: gateway}
			return routers.Create(ctx, b.session.Network, opts).Extract()
		})
		if verdict.IsDone() && router.GatewayInfo.NetworkID == "" {
			verdict = engine.Change("give the router its gateway", func(ctx context.Context) error {
				return b.routers.record(routers.Update(ctx, b.session.Network, router.ID, routers.UpdateOpts{GatewayInfo: gateway}).Extract())
			})
		}
		if verdict.IsDone() && !router.AdminStateUp {
			verdict = engine.Change("enable the router", func(ctx context.Context) error {
				return b.routers.record(routers.Update(ctx, b.session.Network, router.ID, routers.UpdateOpts{AdminStateUp: new(true)}).Extract())
			})
		}
		return router.ID, verdict, b.saveSole(KindRouter, router.ID, verdict, err)
	})
}

// RouterInterface connects the subnet to the router.
func (b Builder) RouterInterface(router engine.Out[string], subnet engine.Out[Subnet]) *engine.Step {
	step := b.networkStep("router-interface", "Router interface")
	routerID, theSubnet := engine.Input(step, router), engine.Input(step, subnet)
	step.Check = func(ctx context.Context) (engine.Verdict, error) {
		found, err := b.ports.find(ctx, func(p ports.Port) bool { return isInterface(p, routerID(), theSubnet().ID) })
		if err != nil || len(found) > 0 {
			return engine.Done(""), err
		}
		if err := b.refuseForeignGateway(ctx, theSubnet().ID); err != nil {
			return engine.Verdict{}, err
		}
		return engine.Change("connect the subnet to the router", func(ctx context.Context) error {
			added, err := routers.AddInterface(ctx, b.session.Network, routerID(), routers.AddInterfaceOpts{SubnetID: theSubnet().ID}).Extract()
			if err != nil {
				return b.ports.record(nil, err)
			}
			// The reply holds little more than the port's ID, and every server waits for this.
			return b.ports.record(&ports.Port{
				ID: added.PortID, NetworkID: theSubnet().NetworkID, DeviceID: routerID(), DeviceOwner: interfaceOwner, FixedIPs: []ports.IP{{SubnetID: theSubnet().ID}},
			}, nil)
		}), nil
	}
	return step
}

// refuseForeignGateway explains what Neutron would answer with a bare conflict.
func (b Builder) refuseForeignGateway(ctx context.Context, subnetID string) error {
	found, err := b.subnets.picked(ctx, withID(subnetID))
	if err != nil || len(found) == 0 {
		return err
	}
	interfaces, err := b.ports.find(ctx, isRouterInterface)
	if id := gatewayRouter(found[0], interfaces); id != "" {
		return failure.New(failure.Failed, "the cluster's subnet is connected to router %s, which is not the cluster's", id).
			WithFix("Disconnect it with `openstack router remove subnet %s %s`, then run the same command again.", id, subnetID)
	}
	return err
}

// gatewayRouter returns the ID of the router that holds a subnet's gateway address, if any does.
func gatewayRouter(subnet subnets.Subnet, all []ports.Port) string {
	for _, p := range all {
		if isRouterInterface(p) && slices.Contains(p.FixedIPs, ports.IP{SubnetID: subnet.ID, IPAddress: subnet.GatewayIP}) {
			return p.DeviceID
		}
	}
	return ""
}

// isNeutrons is true of the ports that Neutron creates for itself.
func isNeutrons(p ports.Port) bool { return strings.HasPrefix(p.DeviceOwner, "network:") }

const interfaceOwner = "network:router_interface"

// isRouterInterface tells a router's tenant side from its gateway and from the
// ports that Neutron adds for distributed and highly available routers.
func isRouterInterface(p ports.Port) bool {
	return strings.HasPrefix(p.DeviceOwner, interfaceOwner) || p.DeviceOwner == "network:ha_router_replicated_interface"
}

func isInterface(p ports.Port, routerID, subnetID string) bool {
	return p.DeviceID == routerID && isRouterInterface(p) && inSubnet(p, subnetID)
}
