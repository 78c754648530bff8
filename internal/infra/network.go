package infra

import (
	"maps"
	"net/netip"
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/provision/teardown"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// NetworkSteps are the steps of the network phase that others wait for. A list is empty if the cluster has no such resource.
type NetworkSteps struct {
	// ports holds each node's ports. The one on the cluster's network is first.
	ports                     [][]engine.Out[provision.Port]
	Routed, Rules, FloatingIP []*engine.Step
	// Endpoint is the port of the address that the control plane shares, or nil.
	Endpoint *engine.Out[provision.Port]
	// Addressed are done when the state has the addresses that users will use.
	Addressed []*engine.Step
}

// Network adds the network phase for the builder's nodes.
func (b Builder) Network() NetworkSteps { return b.networkWith(nil) }

// NetworkOfAllNodes is Network with the ports of the other nodes too, since a node may be down for the lack of its port.
// It leaves out the nodes that are being removed or replaced, so that a port that cannot be fixed does not prevent their replacement.
func (b Builder) NetworkOfAllNodes() {
	included := inventory.Names(b.nodes)
	b.networkWith(inventory.Where(inventory.Nodes(b.store), func(n inventory.Node) bool {
		return !slices.Contains(included, n.Name) && n.Member.Stage != state.Leaving && !n.Member.Picked && n.Record().ServerID != ""
	}))
}

// networkWith also gives other nodes their ports, but leaves them out of the API endpoint.
func (b Builder) networkWith(others []inventory.Node) (network NetworkSteps) {
	b.Cloud.Inventory.Track(b.store)
	choices := b.choices
	var subnet engine.Out[provision.Subnet]
	if choices.Existing != nil {
		subnet = b.Cloud.ExistingNetwork(*choices.Existing)
	} else {
		subnet = b.Cloud.Subnet(b.Cloud.Network(), b.spec.Network.Subnet, b.spec.Network.DNS, choices.FormerDNS)
		network.Routed = append(network.Routed, b.Cloud.RouterInterface(b.Cloud.Router(choices.ExternalNetwork.ID), subnet))
	}

	var workerGroups, controlPlaneGroups []provision.Group
	if !choices.NoSecurityGroups {
		nodes, controlPlane := b.Cloud.SecurityGroup(resource.GroupNodes), b.Cloud.SecurityGroup(resource.GroupControlPlane)
		workerGroups, controlPlaneGroups = []provision.Group{nodes}, []provision.Group{nodes, controlPlane}
		if onNodes, onControlPlane := securityRules(b.store.Cluster(), &nodes, &controlPlane); !b.OnlyNodes {
			network.Rules = []*engine.Step{b.Cloud.SecurityRules(nodes, onNodes), b.Cloud.SecurityRules(controlPlane, onControlPlane)}
		}
	}
	firewalls, firewallRules := b.firewalls()
	network.Rules = append(network.Rules, firewallRules...)
	if choices.Endpoint == spec.EndpointKeepalived {
		network.Endpoint = new(b.Cloud.SharedPort(subnet, controlPlaneGroups))
	}
	nodes := slices.Concat(b.nodes, others)
	for _, n := range nodes {
		filter := provision.Filter{Groups: workerGroups}
		if n.ControlPlane {
			filter = provision.Filter{Groups: controlPlaneGroups, Shared: network.Endpoint}
		}
		network.ports = append(network.ports, []engine.Out[provision.Port]{b.port(n, subnet, b.withUserRules(filter, n, firewalls))})
	}
	for _, extra := range choices.Additional {
		b.addNICs(nodes, network.ports, extra, func(n inventory.Node) provision.Filter {
			return b.withUserRules(provision.Filter{Groups: workerGroups}, n, firewalls)
		})
	}
	if b.workerIPs(nodes, network); b.OnlyNodes {
		return network
	}
	b.removeFormerFirewalls(firewalls, network.ports)
	return b.withAddresses(network)
}

// withAddresses adds the cluster's floating IPs and its load balancer, and the marks on its resources.
func (b Builder) withAddresses(network NetworkSteps) NetworkSteps {
	network.ports[0][0].Then(func(port provision.Port) error {
		return saveTo(b.store, func(c *state.Cluster) *string { return &c.SubnetID }, port.SubnetID)
	})
	b.Cloud.Protection(b.spec.DeletionProtection, network.ports[0][0])

	network.FloatingIP = b.floatingIPs(network)
	ownerTags := b.Cloud.OwnerTags(b.SavesLockID)
	if b.choices.Endpoint == spec.EndpointOctavia {
		network.Endpoint = new(b.balancer(network))
		// Octavia takes one change at a time.
		ownerTags.After(network.Endpoint.Step)
	} else if b.store.Cluster().Reached(state.LoadBalancerRequested) {
		ownerTags.After(b.Cloud.NoBalancer(func() error {
			return b.store.Update(func(c *state.Cluster) { delete(c.Milestones, state.LoadBalancerRequested) })
		}))
	}
	if network.Addressed = network.FloatingIP; network.Endpoint != nil {
		network.Endpoint.Then(func(port provision.Port) error {
			return saveTo(b.store, func(c *state.Cluster) *netip.Addr { return &c.VirtualIP }, port.Address)
		})
		if len(network.FloatingIP) == 0 {
			network.Addressed = []*engine.Step{network.Endpoint.Step}
		}
	}
	return network
}

// port adds a node's port on the cluster's network.
func (b Builder) port(n inventory.Node, subnet engine.Out[provision.Subnet], filter provision.Filter) engine.Out[provision.Port] {
	// A node may lease any of flannel's subnets, and another after losing it.
	if b.spec.Flannel.Backend == spec.BackendHostGW {
		filter.Routed = b.spec.Flannel.Network
	}
	// A port without security needs no allowed address pair, and Neutron refuses one.
	if b.choices.NoSecurityGroups {
		filter = provision.Filter{}
	}
	return b.Cloud.Port(n.Node, 0, subnet, filter)
}

// addNICs gives every node a port on an additional network. The control plane's security group does not apply there.
func (b Builder) addNICs(nodes []inventory.Node, ports [][]engine.Out[provision.Port], extra state.Network, filterOf func(inventory.Node) provision.Filter) {
	subnet := b.Cloud.ExistingNetwork(extra)
	for i, n := range nodes {
		var filter provision.Filter
		if !extra.NoSecurityGroups {
			filter = filterOf(n)
		}
		ports[i] = append(ports[i], b.Cloud.Port(n.Node, len(ports[i]), subnet, filter))
	}
}

// floatingIPs adds the cluster's floating IP and, with `api.endpoint: nodes`, one for each control-plane node. The cluster's IP
// points to the first node until the endpoint works, so that SSH does not wait for a load balancer, and can show why keepalived does not start.
func (b Builder) floatingIPs(network NetworkSteps) (steps []*engine.Step) {
	record := b.store.Cluster()
	for i, n := range b.controlPlane() {
		if b.choices.ExternalNetwork.ID == "" || i > 0 && b.choices.Endpoint != spec.EndpointNodes {
			break
		}
		wanted := provision.FloatingIP{
			ExternalID: b.choices.ExternalNetwork.ID, Port: network.ports[i][0],
			MayLeadToEndpoint: b.choices.SharesAddress() && !b.Direct && (record.IsCreated() || b.Diagnosing),
		}
		if b.choices.Endpoint == spec.EndpointNodes && !n.IsFirst() {
			wanted.Node = n.Name
		} else {
			wanted.BorrowedID, wanted.FormerIDs = b.choices.Address.ID, b.choices.BorrowedIPs
		}
		ip := b.Cloud.FloatingIP(wanted, network.Routed...)
		if wanted.Node == "" && record.NodeIPs[n.Name].IsValid() {
			// The node inherits the cluster's address, and a port can have only one.
			ip.Step.After(teardown.Builder(b.Cloud).RemoveNodeIP(n.Name))
		}
		ip.Then(func(address netip.Addr) error { return b.saveFloatingIP(wanted.Node, address) })
		steps = append(steps, ip.Step)
	}
	return steps
}

func (b Builder) balancer(network NetworkSteps) engine.Out[provision.Port] {
	api := nodeconfig.RuntimeFor(b.spec).API
	wanted := provision.Balancer{
		Provider: b.choices.BalancerProvider, Allowed: b.spec.Access.AllowedCIDRs, Unproven: !b.store.Cluster().VirtualIP.IsValid(),
		Listeners: []provision.Listener{{Name: "the API", Port: api.Port, HealthPath: api.HealthPath}},
	}
	if len(network.FloatingIP) > 0 {
		wanted.Listeners = append(wanted.Listeners, provision.Listener{Name: "SSH", Port: inventory.SSHPort})
	} else {
		wanted.Address = b.store.Cluster().VirtualIP
	}
	for _, ports := range network.ports[:len(b.controlPlane())] {
		wanted.Members = append(wanted.Members, ports[0])
	}
	balancer := b.Cloud.Balancer(wanted)
	// A broken load balancer loses the floating IP before it is replaced.
	balancer.Step.After(network.FloatingIP...).After(network.Routed...)
	return balancer
}

func (b Builder) saveFloatingIP(node string, address netip.Addr) error {
	switch {
	case node == "":
		return saveTo(b.store, func(c *state.Cluster) *netip.Addr { return &c.FloatingIP }, address)
	case b.store.Cluster().NodeIPs[node] == address:
		return nil
	}
	return b.store.Update(func(c *state.Cluster) {
		c.NodeIPs = maps.Collect(maps.All(c.NodeIPs))
		c.NodeIPs[node] = address
	})
}
