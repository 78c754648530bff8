package provision

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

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
			return label{id: p.ID, name: shortName(p), owner: ownerOf(p.Description), created: p.CreatedAt, inUse: p.DeviceID != ""}
		},
		remove: func(ctx context.Context, id string) error { return ports.Delete(ctx, s.Network, id).Err },
	}
}

// Port is a node's NIC. It is made before the server, so that every address is
// known before anything boots.
type Port struct {
	ID       string
	Address  netip.Addr
	SubnetID string
}

// Filter says what passes a port.
type Filter struct {
	// With no Groups, Neutron's default applies.
	Groups []Group
	// Routed, if valid, is a range of addresses that the port carries beside its own.
	Routed netip.Prefix
	// Shared, if set, is a port whose address this one may take over.
	Shared *engine.Out[Port]
}

// Port makes one of a node's ports. Number 0 carries the cluster's own traffic.
func (b Builder) Port(node spec.Node, number int, subnet engine.Out[Subnet], filter Filter) engine.Out[Port] {
	step := b.networkStep(portName("port/"+node.Name, number), portName("Port", number))
	step.Node = node.Name
	return b.port(step, portName(node.Server, number), subnet, filter)
}

// SharedPort reserves the address that keepalived moves. No server is ever given the port.
func (b Builder) SharedPort(subnet engine.Out[Subnet], groups []Group) engine.Out[Port] {
	return b.port(b.networkStep("port/api", "Port of the API's address"), b.apiName(), subnet, Filter{Groups: groups})
}

func (b Builder) apiName() string { return b.Owner.Name + "-api" }

func (b Builder) port(step *engine.Step, name string, subnet engine.Out[Subnet], filter Filter) engine.Out[Port] {
	theSubnet, carried := engine.Input(step, subnet), filter.carried(step)
	var groupIDs []func() string
	for _, group := range filter.Groups {
		groupIDs = append(groupIDs, engine.Input(step, group.Out))
	}
	create := func(ctx context.Context) (*ports.Port, error) {
		opts := ports.CreateOpts{Name: name, Description: b.Owner.mark(), NetworkID: theSubnet().NetworkID}
		if theSubnet().ID != "" {
			opts.FixedIPs = []ports.IP{{SubnetID: theSubnet().ID}}
		}
		opts.AllowedAddressPairs = missingPairs(carried(), nil)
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
		if missing := missingPairs(carried(), port.AllowedAddressPairs); missing != nil {
			return Port{}, engine.Change("let "+name+" carry "+missing[0].IPAddress, func(ctx context.Context) error {
				// Neutron replaces the whole list, and other people's pairs must stay.
				pairs := slices.Concat(port.AllowedAddressPairs, missing)
				return b.ports.record(ports.Update(ctx, b.session.Network, port.ID, ports.UpdateOpts{AllowedAddressPairs: &pairs}).Extract())
			}), nil
		}
		for _, ip := range port.FixedIPs {
			if address, err := netip.ParseAddr(ip.IPAddress); err == nil && address.Is4() && cmp.Or(theSubnet().ID, ip.SubnetID) == ip.SubnetID {
				return Port{ID: port.ID, Address: address, SubnetID: ip.SubnetID}, engine.Done(ip.IPAddress), nil
			}
		}
		return Port{}, verdict, failure.New(failure.Failed, "port %s has no IPv4 address in the nodes' subnet", port.ID).
			WithFix("If the network has a segment for each rack, name one of its subnets in network.subnet. Otherwise delete the port, and run the same command again.")
	})
}

// carried gives the step the addresses that its port carries beside its own.
func (f Filter) carried(step *engine.Step) func() []string {
	var routed []string
	if f.Routed.IsValid() {
		routed = []string{f.Routed.String()}
	}
	if f.Shared == nil {
		return func() []string { return routed }
	}
	shared := engine.Input(step, *f.Shared)
	// OVN lets an address move only if the pair names it with no prefix length.
	return func() []string { return append(slices.Clone(routed), shared().Address.String()) }
}

func missingPairs(wanted []string, have []ports.AddressPair) (missing []ports.AddressPair) {
	for _, address := range wanted {
		if !slices.ContainsFunc(have, func(p ports.AddressPair) bool { return p.IPAddress == address }) {
			missing = append(missing, ports.AddressPair{IPAddress: address})
		}
	}
	return missing
}

func portName(base string, number int) string {
	if number == 0 {
		return base
	}
	return fmt.Sprintf("%s.%d", base, number)
}
