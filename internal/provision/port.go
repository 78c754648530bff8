package provision

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/portsecurity"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

func portShelf(s *cloud.Session) *shelf[ports.Port] {
	return &shelf[ports.Port]{
		kind: KindPort,
		list: func(ctx context.Context) ([]ports.Port, error) {
			return listAll(ctx, ports.List(s.Network, ports.ListOpts{ProjectID: s.Project.ID}), ports.ExtractPorts)
		},
		label:  portLabel,
		remove: func(ctx context.Context, id string) error { return ports.Delete(ctx, s.Network, id).Err },
	}
}

func portLabel(p ports.Port) label {
	l := neutronLabel(p.ID, p.Name, p.Description, p.Tags, p.CreatedAt)
	if l.inUse = p.DeviceID != ""; l.owner.ID == "" {
		return l
	}
	// The rest of the lock's name is the lock's record. No other port of a cluster is disabled and has no address.
	lock := lockName(l.owner.Name)
	if first, _, _ := strings.Cut(p.Name, " "); first == lock || len(p.FixedIPs) == 0 && !p.AdminStateUp && !l.inUse {
		l.name, l.role = lock, lock
	} else if rest, named := strings.CutPrefix(p.Name, l.owner.Name+"-node-"); named {
		number, _, _ := strings.Cut(rest, ".")
		l.node = "node-" + number
	}
	return l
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

// portStep converges on one port that is enabled, has the cluster's security groups, and is attached to its server.
type portStep struct {
	Builder
	name string
	// node is the zero value for the port of the API's address.
	node     spec.Node
	number   int
	subnet   func() Subnet
	carried  func() []string
	groupIDs []func() string
}

// Port makes one of a node's ports, and records it in the state. Number 0 carries the cluster's own traffic.
func (b Builder) Port(node spec.Node, number int, subnet engine.Out[Subnet], filter Filter) engine.Out[Port] {
	step := b.networkStep(portName("port/"+node.Name, number), portName("Port", number))
	step.Node = node.Name
	s := &portStep{Builder: b, name: portName(node.Server, number), node: node, number: number}
	return s.connect(step, subnet, filter)
}

// SharedPort reserves the address that keepalived moves. No server is ever given the port.
func (b Builder) SharedPort(subnet engine.Out[Subnet], groups []Group) engine.Out[Port] {
	s := &portStep{Builder: b, name: b.Owner.apiName()}
	return s.connect(b.networkStep("port/api", "Port of the API's address"), subnet, Filter{Groups: groups})
}

func (s *portStep) connect(step *engine.Step, subnet engine.Out[Subnet], filter Filter) engine.Out[Port] {
	s.subnet, s.carried = engine.Input(step, subnet), filter.carried(step)
	for _, group := range filter.Groups {
		s.groupIDs = append(s.groupIDs, engine.Input(step, group.Out))
	}
	return engine.Output(step, s.check)
}

func (s *portStep) check(ctx context.Context) (Port, engine.Verdict, error) {
	found, err := s.ports.picked(ctx, inRole(s.Owner, s.name))
	if err != nil {
		return Port{}, engine.Verdict{}, err
	}
	if saved := s.tracker.savedPort(s.node.Name, s.number); len(found) == 0 && saved.Address.IsValid() {
		return Port{}, engine.Change(fmt.Sprintf("create port %s again, with its address %s", s.name, saved.Address), func(ctx context.Context) error {
			return s.recreate(ctx, saved)
		}), nil
	}
	port, verdict, err := s.ports.only(ctx, found, s.name, func(ctx context.Context) (*ports.Port, error) { return s.create(ctx, state.Port{}) })
	if !verdict.IsDone() {
		return Port{}, verdict, err
	}
	if verdict := s.checkSettings(port); !verdict.IsDone() {
		return Port{}, verdict, nil
	}
	result, err := s.describe(port)
	if err != nil {
		return Port{}, engine.Verdict{}, err
	}
	if verdict, err := s.checkAttachment(ctx, port); err != nil || !verdict.IsDone() {
		return Port{}, verdict, err
	}
	return result, engine.Done(result.Address.String()), s.save(port, result.Address)
}

// create gives the new port the address and the MAC address of a former one, where those are set.
func (s *portStep) create(ctx context.Context, former state.Port) (*ports.Port, error) {
	opts := ports.CreateOpts{
		Name: s.name, Description: s.Owner.mark(), NetworkID: s.subnet().NetworkID,
		MACAddress: former.MAC, AllowedAddressPairs: missingPairs(s.carried(), nil),
	}
	fixed := map[string]string{}
	if id := s.subnet().ID; id != "" {
		fixed["subnet_id"] = id
	}
	if former.Address.IsValid() {
		fixed["ip_address"] = former.Address.String()
	}
	if len(fixed) > 0 {
		opts.FixedIPs = []map[string]string{fixed}
	}
	if ids := s.missingGroups(nil); ids != nil {
		opts.SecurityGroups = &ids
	}
	return ports.Create(ctx, s.session.Network, opts).Extract()
}

// checkSettings keeps other people's security groups and address pairs, since Neutron replaces whole lists.
func (s *portStep) checkSettings(port ports.Port) engine.Verdict {
	update := func(ctx context.Context, opts ports.UpdateOptsBuilder) error {
		return s.ports.record(ports.Update(ctx, s.session.Network, port.ID, opts).Extract())
	}
	if missing := s.missingGroups(port.SecurityGroups); missing != nil {
		return engine.Change("put the cluster's security groups on port "+s.name, func(ctx context.Context) error {
			// Neutron takes no security groups for a port whose port security was turned off.
			var shown struct {
				Port struct {
					Security *bool `json:"port_security_enabled"`
				}
			}
			if err := ports.Get(ctx, s.session.Network, port.ID).Result.ExtractInto(&shown); err != nil {
				return s.ports.record(nil, err)
			}
			opts := portsecurity.PortUpdateOptsExt{UpdateOptsBuilder: ports.UpdateOpts{SecurityGroups: new(slices.Concat(port.SecurityGroups, missing))}}
			if shown.Port.Security != nil && !*shown.Port.Security {
				opts.PortSecurityEnabled = new(true)
			}
			return update(ctx, opts)
		})
	}
	if missing := missingPairs(s.carried(), port.AllowedAddressPairs); missing != nil {
		return engine.Change("let "+s.name+" carry "+missing[0].IPAddress, func(ctx context.Context) error {
			return update(ctx, ports.UpdateOpts{AllowedAddressPairs: new(slices.Concat(port.AllowedAddressPairs, missing))})
		})
	}
	if !port.AdminStateUp {
		return engine.Change("enable port "+s.name, func(ctx context.Context) error { return update(ctx, ports.UpdateOpts{AdminStateUp: new(true)}) })
	}
	return engine.Done("")
}

func (s *portStep) missingGroups(have []string) (missing []string) {
	for _, id := range s.groupIDs {
		if !slices.Contains(have, id()) {
			missing = append(missing, id())
		}
	}
	return missing
}

func (s *portStep) describe(port ports.Port) (Port, error) {
	for _, ip := range port.FixedIPs {
		if address, err := netip.ParseAddr(ip.IPAddress); err == nil && address.Is4() && cmp.Or(s.subnet().ID, ip.SubnetID) == ip.SubnetID {
			return Port{ID: port.ID, Address: address, SubnetID: ip.SubnetID}, nil
		}
	}
	return Port{}, failure.New(failure.Failed, "port %s has no IPv4 address in the nodes' subnet", port.ID).
		WithFix("If the network has a segment for each rack, name one of its subnets in network.subnet. Otherwise delete the port, and run the same command again.")
}

func (s *portStep) save(port ports.Port, address netip.Addr) error {
	if s.node.Name == "" {
		return s.tracker.save(purpose{kind: KindPort, role: s.name}, port.ID)
	}
	saved := state.Port{ID: port.ID, Address: address}
	if !s.node.BareMetal() {
		saved.MAC = port.MACAddress
	}
	return s.tracker.savePort(s.node.Name, s.number, saved)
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
