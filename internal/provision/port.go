package provision

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/attachinterfaces"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/portsecurity"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Port is a node's NIC. It is created before the server, so that every address is known before anything boots.
type Port struct {
	ID       string
	Address  netip.Addr
	SubnetID string
}

// Filter says which traffic may pass a port.
type Filter struct {
	// Without Groups, Neutron's default security group applies.
	Groups []Group
	// Firewall is the group with the rules of the node's pool, or nil. UserGroups are the IDs of the user's own groups.
	// Unlike Groups, these are taken off the port again when they leave the cluster file.
	Firewall   *Group
	UserGroups []string
	// Routed, if valid, is a CIDR that the port carries in addition to its own address.
	Routed netip.Prefix
	// Shared, if set, is a port whose address this one may take over.
	Shared *engine.Out[Port]
}

// portStep converges on one port that is enabled, has the cluster's security groups, and is attached to its server.
type portStep struct {
	inv   *resource.Inventory
	owner resource.Owner
	name  string
	// node is the zero value for the port of the API's address.
	node     spec.Node
	number   int
	subnet   func() Subnet
	carried  func() []string
	groupIDs []func() string
	// optionalIDs returns those of the groups that are the filter's Firewall and UserGroups.
	optionalIDs func() []string
}

// Port creates one of a node's ports, and records it in the state. Number 0 carries the cluster's own traffic.
func (b Builder) Port(node spec.Node, number int, subnet engine.Out[Subnet], filter Filter) engine.Out[Port] {
	step := b.networkStep(resource.PortName("port/"+node.Name, number), resource.PortName("Port", number))
	step.Node = node.Name
	s := &portStep{inv: b.Inventory, owner: b.Owner, name: resource.PortName(node.Server, number), node: node, number: number}
	return s.connect(step, subnet, filter)
}

// SharedPort reserves the address that keepalived moves. No server is ever given the port.
func (b Builder) SharedPort(subnet engine.Out[Subnet], groups []Group) engine.Out[Port] {
	s := &portStep{inv: b.Inventory, owner: b.Owner, name: b.Owner.APIName()}
	return s.connect(b.networkStep("port/api", "Port of the API's address"), subnet, Filter{Groups: groups})
}

func (s *portStep) connect(step *engine.Step, subnet engine.Out[Subnet], filter Filter) engine.Out[Port] {
	s.subnet, s.carried = engine.Input(step, subnet), filter.carried(step)
	for _, group := range filter.Groups {
		s.groupIDs = append(s.groupIDs, engine.Input(step, group.Out))
	}
	if s.optionalIDs = func() []string { return filter.UserGroups }; filter.Firewall != nil {
		firewall := engine.Input(step, filter.Firewall.Out)
		s.optionalIDs = func() []string { return append([]string{firewall()}, filter.UserGroups...) }
	}
	return engine.Output(step, s.check)
}

// saveGroups records the optional groups before a request puts them on the port, so that a later run can take them off.
func (s *portStep) saveGroups() error {
	ids := slices.Concat(s.inv.Tracker.SavedGroups(s.node.Name, s.number), s.optionalIDs())
	slices.Sort(ids)
	return s.inv.Tracker.SaveGroups(s.node.Name, s.number, slices.Compact(ids))
}

func (s *portStep) check(ctx context.Context) (Port, engine.Verdict, error) {
	found, err := s.inv.Ports.Select(ctx, resource.InRole(s.owner, s.name))
	if err != nil {
		return Port{}, engine.Verdict{}, err
	}
	if saved := s.inv.Tracker.SavedPort(s.node.Name, s.number); len(found) == 0 && saved.Address.IsValid() {
		return Port{}, engine.Change(fmt.Sprintf("create port %s again, with its address %s", s.name, saved.Address), func(ctx context.Context) error {
			return s.recreate(ctx, saved)
		}), nil
	}
	port, verdict, err := s.inv.Ports.EnsureOneOf(ctx, found, s.name, func(ctx context.Context) (*ports.Port, error) { return s.create(ctx, state.Port{}) })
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
		Name: s.name, Description: s.owner.Tag(), NetworkID: s.subnet().NetworkID,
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
	if err := s.saveGroups(); err != nil {
		return nil, err
	}
	return ports.Create(ctx, s.inv.Session.Network, opts).Extract()
}

// checkSettings keeps other people's security groups and address pairs, since Neutron replaces whole lists.
func (s *portStep) checkSettings(port ports.Port) engine.Verdict {
	update := func(ctx context.Context, opts ports.UpdateOptsBuilder) error {
		return s.inv.Ports.Record(ports.Update(ctx, s.inv.Session.Network, port.ID, opts).Extract())
	}
	if missing := s.missingGroups(port.SecurityGroups); missing != nil {
		return engine.Change("put the cluster's security groups on port "+s.name, func(ctx context.Context) error {
			if err := s.saveGroups(); err != nil {
				return err
			}
			// Neutron takes no security groups for a port whose port security was turned off.
			var shown struct {
				Port struct {
					Security *bool `json:"port_security_enabled"`
				}
			}
			if err := ports.Get(ctx, s.inv.Session.Network, port.ID).Result.ExtractInto(&shown); err != nil {
				return s.inv.Ports.Record(nil, err)
			}
			opts := portsecurity.PortUpdateOptsExt{UpdateOptsBuilder: ports.UpdateOpts{SecurityGroups: new(slices.Concat(port.SecurityGroups, missing))}}
			if shown.Port.Security != nil && !*shown.Port.Security {
				opts.PortSecurityEnabled = new(true)
			}
			return update(ctx, opts)
		})
	}
	isFormer := func(id string) bool {
		return slices.Contains(s.inv.Tracker.SavedGroups(s.node.Name, s.number), id) && !slices.Contains(s.optionalIDs(), id)
	}
	if slices.ContainsFunc(port.SecurityGroups, isFormer) {
		return engine.Change("take the security groups that are no longer in the file off port "+s.name, func(ctx context.Context) error {
			return update(ctx, ports.UpdateOpts{SecurityGroups: new(slices.DeleteFunc(slices.Clone(port.SecurityGroups), isFormer))})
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
	for _, id := range s.optionalIDs() {
		if !slices.Contains(have, id) && !slices.Contains(missing, id) {
			missing = append(missing, id)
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
		return s.inv.Tracker.Save(resource.Purpose{Kind: resource.KindPort, Role: s.name}, port.ID)
	}
	saved := state.Port{ID: port.ID, Address: address}
	if !s.node.BareMetal() {
		saved.MAC = port.MACAddress
	}
	return cmp.Or(s.inv.Tracker.SavePort(s.node.Name, s.number, saved), s.inv.Tracker.SaveGroups(s.node.Name, s.number, slices.Sorted(slices.Values(s.optionalIDs()))))
}

// carried returns the allowed address pairs that the step's port needs.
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

// builtServer returns the node's server if it has been built, and so should hold the node's ports.
func (s *portStep) builtServer(ctx context.Context) (*servers.Server, error) {
	if s.node.Name == "" {
		return nil, nil
	}
	found, err := s.inv.Servers.Select(ctx, resource.OfNode(s.owner, s.node.Name))
	at := slices.IndexFunc(found, func(server servers.Server) bool {
		return !resource.IsDeleting(server) && slices.Contains([]string{"ACTIVE", "SHUTOFF", "REBOOT", "HARD_REBOOT"}, server.Status)
	})
	if at < 0 {
		return nil, err
	}
	return &found[at], err
}

// recreate replaces a port that was deleted. It accepts another address only if no server is configured with the former one.
func (s *portStep) recreate(ctx context.Context, former state.Port) error {
	err := s.inv.Ports.Record(s.create(ctx, former))
	if cloud.Status(err) == 0 || failure.Is(err, failure.Transient) {
		return err
	}
	s.inv.Servers.Expire(0)
	switch server, listErr := s.builtServer(ctx); {
	case listErr != nil:
		return listErr
	case server != nil:
		return s.cannotReconnect(*server, err, fmt.Sprintf("If another port has %s, delete that port. On another project's network, only its owner can choose a port's address.", former.Address))
	}
	return s.inv.Ports.Record(s.create(ctx, state.Port{}))
}

// checkAttachment attaches the port to the node's server, if that exists already. A new server gets it at boot.
func (s *portStep) checkAttachment(ctx context.Context, port ports.Port) (engine.Verdict, error) {
	server, err := s.builtServer(ctx)
	if err != nil || server == nil || port.DeviceID == server.ID {
		return engine.Done(""), err
	}
	// The two listings may be of different ages.
	fresh, err := s.inv.Compute.Get(ctx, server.ID)
	if err != nil || len(fresh) == 0 || resource.IsDeleting(fresh[0]) {
		return engine.Done(""), err
	}
	now, err := ports.Get(ctx, s.inv.Session.Network, port.ID).Extract()
	switch err = s.inv.Ports.Record(now, err); {
	case err != nil || now.DeviceID == server.ID:
		return engine.Done(""), err
	case now.DeviceID != "":
		return engine.Verdict{}, s.cannotReconnect(*server, fmt.Errorf("port %s of %s is attached to %s, and not to the node's server", port.ID, s.node.Name, now.DeviceID),
			fmt.Sprintf("Detach it with `openstack server remove port %s %s`.", now.DeviceID, port.ID))
	case fresh[0].TaskState != "":
		return engine.Wait("Nova to finish with server %s (%s)", server.Name, fresh[0].TaskState), nil
	}
	return engine.Change("attach port "+s.name+" to its server", func(ctx context.Context) error {
		// This is saved first, since the request may take effect and get no reply.
		if store := s.inv.Tracker.Store(); store != nil && s.number == 0 {
			if err := store.UpdateNode(s.node.Name, func(n *state.Node) { n.NewNIC = true }); err != nil {
				return err
			}
		}
		err := s.inv.Ports.Record(nil, attachinterfaces.Create(ctx, s.inv.Session.Compute, server.ID, attachinterfaces.CreateOpts{PortID: port.ID}).Err)
		if cloud.Status(err) == 0 || failure.Is(err, failure.Transient) {
			return err
		}
		return s.cannotReconnect(*server, err, "If the server is locked, unlock it. If its hypervisor cannot add a NIC to a running server, stop the server.")
	}), nil
}

func (s *portStep) cannotReconnect(server servers.Server, cause error, advice string) error {
	giveUp := "run `kcl replace " + s.node.Name + "`"
	if s.node.ControlPlane {
		giveUp = "run `openstack server delete " + server.ID + "` and then `kcl repair`"
	}
	return failure.New(failure.Failed, "%w", cause).WithFix("%s Then run the same command again. To discard the node and its disk instead, %s.", advice, giveUp)
}
