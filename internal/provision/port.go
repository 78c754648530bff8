package provision

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
)

func portShelf(s *cloud.Session) *shelf[ports.Port] {
	return &shelf[ports.Port]{
		kind: KindPort,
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

// Port makes one of a node's ports. Number 0 carries the cluster's own traffic.
// With no groups, Neutron's default applies.
func (b Builder) Port(node spec.Node, number int, subnet engine.Out[Subnet], groups ...Group) engine.Out[Port] {
	step, name := b.networkStep(portName("port/"+node.Name, number), portName("Port", number)), portName(node.Server, number)
	step.Node = node.Name
	theSubnet := engine.Input(step, subnet)
	var groupIDs []func() string
	for _, group := range groups {
		groupIDs = append(groupIDs, engine.Input(step, group.Out))
	}
	create := func(ctx context.Context) (*ports.Port, error) {
		opts := ports.CreateOpts{Name: name, Description: b.Owner.mark(), NetworkID: theSubnet().NetworkID}
		if theSubnet().ID != "" {
			opts.FixedIPs = []ports.IP{{SubnetID: theSubnet().ID}}
		}
		var ids []string
		for _, id := range groupIDs {
			ids = append(ids, id())
			opts.SecurityGroups = &ids
		}
		return ports.Create(ctx, b.session.Network, opts).Extract()
	}
	return engine.Output(step, func(ctx context.Context) (Port, engine.Verdict, error) {
		port, verdict, err := b.ports.one(ctx, b.Owner, name, create)
		if !verdict.IsDone() {
			return Port{}, verdict, err
		}
		for _, ip := range port.FixedIPs {
			if address, err := netip.ParseAddr(ip.IPAddress); err == nil && address.Is4() && cmp.Or(theSubnet().ID, ip.SubnetID) == ip.SubnetID {
				return Port{ID: port.ID, Address: address}, engine.Done(ip.IPAddress), nil
			}
		}
		return Port{}, verdict, failure.New(failure.Failed, "port %s has no IPv4 address in the nodes' subnet", port.ID).
			WithFix("If the network has a segment for each rack, name one of its subnets in network.subnet. Otherwise delete the port, and run the same command again.")
	})
}

func portName(base string, number int) string {
	if number == 0 {
		return base
	}
	return fmt.Sprintf("%s.%d", base, number)
}
