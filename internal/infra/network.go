package infra

import (
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// NetworkSteps are the steps of the network phase that others wait for. Each
// list is empty on a cloud that has no such thing.
type NetworkSteps struct {
	// ports holds each node's, the cluster's own NIC first.
	ports                     [][]engine.Out[provision.Port]
	Routed, Rules, FloatingIP []*engine.Step
	// Endpoint is the port of the address that the control plane shares, or nil.
	Endpoint *engine.Out[provision.Port]
	// Addressed are done when the state has the addresses that users will use.
	Addressed []*engine.Step
}

// Network adds the network phase for the nodes that the graph is on.
func (c Builder) Network() NetworkSteps { return c.networkWith(nil) }

// NetworkOfAllNodes is network with the ports of the other nodes too, since a node may be down for the lack of its port.
// It leaves out the nodes that are being given up, so that a port that cannot be fixed does not prevent their replacement.
func (c Builder) NetworkOfAllNodes() error {
	all, err := inventory.Nodes(c.store)
	if err != nil {
		return err
	}
	included := map[string]bool{}
	for _, m := range c.nodes {
		included[m.Name] = true
	}
	c.networkWith(inventory.Where(all, func(m inventory.Node) bool {
		return !included[m.Name] && m.Member.Stage != state.Leaving && !m.Member.Picked && m.Record().ServerID != ""
	}))
	return nil
}

// networkWith gives other nodes their ports, but no part in the cluster's address.
func (c Builder) networkWith(others []inventory.Node) (n NetworkSteps) {
	c.Cloud.Inventory.Track(c.store)
	record := c.store.Cluster()
	choices := record.Choices
	var subnet engine.Out[provision.Subnet]
	if choices.Existing != nil {
		subnet = c.Cloud.ExistingNetwork(*choices.Existing)
	} else {
		subnet = c.Cloud.Subnet(c.Cloud.Network(), c.spec.Network.Subnet, c.spec.Network.DNS)
		n.Routed = append(n.Routed, c.Cloud.RouterInterface(c.Cloud.Router(choices.ExternalNetwork.ID), subnet))
	}

	var workerGroups, controlPlaneGroups []provision.Group
	if !choices.Unfiltered {
		nodes, controlPlane := c.Cloud.SecurityGroup(resource.GroupNodes), c.Cloud.SecurityGroup(resource.GroupControlPlane)
		workerGroups, controlPlaneGroups = []provision.Group{nodes}, []provision.Group{nodes, controlPlane}
		onNodes, onControlPlane := securityRules(record, &nodes, &controlPlane)
		n.Rules = []*engine.Step{c.Cloud.SecurityRules(nodes, onNodes), c.Cloud.SecurityRules(controlPlane, onControlPlane)}
	}
	if choices.Endpoint == spec.EndpointKeepalived {
		n.Endpoint = new(c.Cloud.SharedPort(subnet, controlPlaneGroups))
	}
	nodes := slices.Concat(c.nodes, others)
	for _, m := range nodes {
		filter := provision.Filter{Groups: workerGroups}
		if m.ControlPlane {
			filter = provision.Filter{Groups: controlPlaneGroups, Shared: n.Endpoint}
		}
		n.ports = append(n.ports, []engine.Out[provision.Port]{c.port(m, subnet, filter)})
	}
	for _, network := range choices.Additional {
		c.addNICs(nodes, n.ports, network, workerGroups)
	}
	n.ports[0][0].Then(c.saveSubnet)
	c.Cloud.Protection(c.spec.DeletionProtection, n.ports[0][0])

	n.FloatingIP = c.floatingIPs(n)
	ownerTags := c.Cloud.OwnerTags()
	if choices.Endpoint == spec.EndpointOctavia {
		n.Endpoint = new(c.balancer(n))
		// Octavia takes one change at a time.
		ownerTags.After(n.Endpoint.Step)
	}
	if n.Addressed = n.FloatingIP; n.Endpoint != nil {
		if n.Endpoint.Then(c.saveVirtualIP); len(n.FloatingIP) == 0 {
			n.Addressed = []*engine.Step{n.Endpoint.Step}
		}
	}
	return n
}

// port makes a node's own NIC.
func (c Builder) port(m inventory.Node, subnet engine.Out[provision.Subnet], filter provision.Filter) engine.Out[provision.Port] {
	// A node may lease any of flannel's subnets, and another after losing it.
	if c.spec.Flannel.Backend == spec.BackendHostGW {
		filter.Routed = c.spec.Flannel.Network
	}
	// A port without security needs no pair, and Neutron refuses it one.
	if c.store.Cluster().Choices.Unfiltered {
		filter = provision.Filter{}
	}
	return c.Cloud.Port(m.Node, 0, subnet, filter)
}

// addNICs gives every node a further port, on which the control plane opens nothing of its own.
func (c Builder) addNICs(nodes []inventory.Node, ports [][]engine.Out[provision.Port], network state.Network, groups []provision.Group) {
	if network.Unfiltered {
		groups = nil
	}
	subnet := c.Cloud.ExistingNetwork(network)
	for i, m := range nodes {
		ports[i] = append(ports[i], c.Cloud.Port(m.Node, len(ports[i]), subnet, provision.Filter{Groups: groups}))
	}
}

// What the cloud has chosen is saved, so that later steps, and commands that run
// with the cloud's API down, can read it from the state.

func (c Builder) saveSubnet(port provision.Port) error {
	if c.store.Cluster().SubnetID == port.SubnetID {
		return nil
	}
	return c.store.Update(func(c *state.Cluster) { c.SubnetID = port.SubnetID })
}
