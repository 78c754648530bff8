package provision

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/spec"
)

func portShelf(s *cloud.Session) *shelf[ports.Port] {
	return &shelf[ports.Port]{
		kind: "port",
		list: func(ctx context.Context) ([]ports.Port, error) {
			return listAll(ctx, ports.List(s.Network, ports.ListOpts{ProjectID: s.Project.ID}), ports.ExtractPorts)
		},
		label: func(p ports.Port) label {
			return label{id: p.ID, name: p.Name, owner: ownerOf(p.Description), created: p.CreatedAt, inUse: p.DeviceID != ""}
		},
		remove: func(ctx context.Context, id string) error { return ports.Delete(ctx, s.Network, id).Err },
	}
}

// Port is a node's NIC. It is made before the server, so that every address is
// known before anything boots.
type Port struct {
	ID      string
	Address netip.Addr
}

// Port makes a node's port, in the given groups.
func (b Builder) Port(node spec.Node, subnet engine.Out[Subnet], groups ...Group) engine.Out[Port] {
	step := b.networkStep("port/"+node.Name, "Port")
	step.Node = node.Name
	theSubnet := engine.Input(step, subnet)
	var groupIDs []func() string
	for _, group := range groups {
		groupIDs = append(groupIDs, engine.Input(step, group.Out))
	}
	create := func(ctx context.Context) (*ports.Port, error) {
		var ids []string
		for _, id := range groupIDs {
			ids = append(ids, id())
		}
		return ports.Create(ctx, b.session.Network, ports.CreateOpts{
			Name: node.Server, Description: b.Owner.mark(), SecurityGroups: &ids,
			NetworkID: theSubnet().NetworkID, FixedIPs: []ports.IP{{SubnetID: theSubnet().ID}},
		}).Extract()
	}
	return engine.Output(step, func(ctx context.Context) (Port, engine.Verdict, error) {
		port, verdict, err := b.ports.one(ctx, b.Owner, node.Server, create)
		if !verdict.IsDone() {
			return Port{}, verdict, err
		}
		for _, ip := range port.FixedIPs {
			if address, err := netip.ParseAddr(ip.IPAddress); err == nil && ip.SubnetID == theSubnet().ID {
				return Port{ID: port.ID, Address: address}, engine.Done(ip.IPAddress), nil
			}
		}
		return Port{}, verdict, fmt.Errorf("port %s has no address in the cluster's subnet", port.ID)
	})
}
