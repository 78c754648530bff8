package lifecycle

import (
	"net/netip"
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// networkSteps are the steps of the network phase that others wait for. Each
// list is empty on a cloud that has no such thing.
type networkSteps struct {
	// ports holds each node's, the cluster's own NIC first.
	ports                     [][]engine.Out[provision.Port]
	routed, rules, floatingIP []*engine.Step
	// endpoint is the port of the address that the control plane shares, or nil.
	endpoint *engine.Out[provision.Port]
	// addressed are done when the state has the addresses that users will use.
	addressed []*engine.Step
}

// network adds the network phase for the nodes that the graph is on.
func (c creation) network() networkSteps { return c.networkWith(nil) }

// networkOfAllNodes is network with the ports of the other nodes too, since a node may be down for the lack of its port.
// It leaves out the nodes that are being given up, so that a port that cannot be fixed does not prevent their replacement.
func (c creation) networkOfAllNodes() error {
	all, err := machines(c.store)
	if err != nil {
		return err
	}
	included := map[string]bool{}
	for _, m := range c.machines {
		included[m.Name] = true
	}
	c.networkWith(only(all, func(m machine) bool {
		return !included[m.Name] && m.member.Stage != state.Leaving && !m.member.Picked && m.host().ServerID != ""
	}))
	return nil
}

// networkWith gives other nodes their ports, but no part in the cluster's address.
func (c creation) networkWith(others []machine) (n networkSteps) {
	c.cloud.Inventory.Track(c.store)
	record := c.store.Cluster()
	choices := record.Choices
	var subnet engine.Out[provision.Subnet]
	if choices.Existing != nil {
		subnet = c.cloud.ExistingNetwork(*choices.Existing)
	} else {
		subnet = c.cloud.Subnet(c.cloud.Network(), c.spec.Network.Subnet, c.spec.Network.DNS)
		n.routed = append(n.routed, c.cloud.RouterInterface(c.cloud.Router(choices.ExternalNetwork.ID), subnet))
	}

	var workerGroups, controlPlaneGroups []provision.Group
	if !choices.Unfiltered {
		nodes, controlPlane := c.cloud.SecurityGroup(resource.GroupNodes), c.cloud.SecurityGroup(resource.GroupControlPlane)
		workerGroups, controlPlaneGroups = []provision.Group{nodes}, []provision.Group{nodes, controlPlane}
		onNodes, onControlPlane := securityRules(record, &nodes, &controlPlane)
		n.rules = []*engine.Step{c.cloud.SecurityRules(nodes, onNodes), c.cloud.SecurityRules(controlPlane, onControlPlane)}
	}
	if choices.Endpoint == spec.EndpointKeepalived {
		n.endpoint = new(c.cloud.SharedPort(subnet, controlPlaneGroups))
	}
	nodes := slices.Concat(c.machines, others)
	for _, m := range nodes {
		filter := provision.Filter{Groups: workerGroups}
		if m.ControlPlane {
			filter = provision.Filter{Groups: controlPlaneGroups, Shared: n.endpoint}
		}
		n.ports = append(n.ports, []engine.Out[provision.Port]{c.port(m, subnet, filter)})
	}
	for _, network := range choices.Additional {
		c.addNICs(nodes, n.ports, network, workerGroups)
	}
	n.ports[0][0].Then(c.saveSubnet)
	c.cloud.Protection(c.spec.DeletionProtection, n.ports[0][0])

	n.floatingIP = c.floatingIPs(n)
	ownerTags := c.cloud.OwnerTags()
	if choices.Endpoint == spec.EndpointOctavia {
		n.endpoint = new(c.balancer(n))
		// Octavia takes one change at a time.
		ownerTags.After(n.endpoint.Step)
	}
	if n.addressed = n.floatingIP; n.endpoint != nil {
		if n.endpoint.Then(c.saveVirtualIP); len(n.floatingIP) == 0 {
			n.addressed = []*engine.Step{n.endpoint.Step}
		}
	}
	return n
}

// port makes a node's own NIC.
func (c creation) port(m machine, subnet engine.Out[provision.Subnet], filter provision.Filter) engine.Out[provision.Port] {
	// A node may lease any of flannel's subnets, and another after losing it.
	if c.spec.Flannel.Backend == spec.BackendHostGW {
		filter.Routed = c.spec.Flannel.Network
	}
	// A port without security needs no pair, and Neutron refuses it one.
	if c.store.Cluster().Choices.Unfiltered {
		filter = provision.Filter{}
	}
	return c.cloud.Port(m.Node, 0, subnet, filter)
}

// addNICs gives every node a further port, on which the control plane opens nothing of its own.
func (c creation) addNICs(nodes []machine, ports [][]engine.Out[provision.Port], network state.Network, groups []provision.Group) {
	if network.Unfiltered {
		groups = nil
	}
	subnet := c.cloud.ExistingNetwork(network)
	for i, m := range nodes {
		ports[i] = append(ports[i], c.cloud.Port(m.Node, len(ports[i]), subnet, provision.Filter{Groups: groups}))
	}
}

func layoutOf(c *spec.Cluster, choices state.Choices) resource.Layout {
	onNodes, onControlPlane := securityRules(state.Cluster{Spec: c, Choices: choices}, nil, nil)
	return resource.Layout{Cluster: c, Choices: choices, Groups: 2, Rules: len(onNodes) + len(onControlPlane)}
}

func securityRules(record state.Cluster, nodes, controlPlane *provision.Group) (onNodes, onControlPlane []provision.Rule) {
	c := record.Spec
	allowed := c.Access.AllowedCIDRs
	if allowed == nil {
		allowed = []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0)}
	}
	onNodes, onControlPlane = orchestratorOf(c).rules(nodes, controlPlane, allowed)
	onNodes = slices.Concat(flannelRules(c.Flannel, nodes), onNodes, ingressRules(record), []provision.Rule{
		{Purpose: "ICMP", Protocol: "icmp", FromGroup: nodes},
		{Purpose: "SSH", Protocol: "tcp", Port: sshPort, FromGroup: controlPlane},
	})
	onControlPlane = slices.Concat(etcdRules(c, nodes, controlPlane), onControlPlane, endpointRules(record, controlPlane))
	for _, from := range allowed {
		onControlPlane = append(onControlPlane, provision.Rule{Purpose: "SSH", Protocol: "tcp", Port: sshPort, FromCIDR: from})
	}
	return onNodes, onControlPlane
}

func flannelRules(f spec.Flannel, nodes *provision.Group) []provision.Rule {
	if f.Backend != spec.BackendHostGW {
		return []provision.Rule{{Purpose: "flannel", Protocol: "udp", Port: netcfg.VXLANPort, FromGroup: nodes}}
	}
	// With no tunnel, rules see what pods and nodes send to pods, on any port. Not
	// every driver of Neutron counts a member's address pairs as part of its group.
	return []provision.Rule{{Purpose: "flannel", FromCIDR: f.Network}, {Purpose: "flannel", FromGroup: nodes}}
}

// ingressRules stand in for the controller's own groups, which two clusters would share.
func ingressRules(record state.Cluster) (rules []provision.Rule) {
	for _, from := range nodeRanges(record) {
		if record.Choices.Addons.Ingress {
			rules = append(rules, provision.Rule{Purpose: "ingress", Protocol: "tcp", Port: kubeadm.FirstNodePort, LastPort: kubeadm.LastNodePort, FromCIDR: from})
		}
	}
	return rules
}

func etcdRules(c *spec.Cluster, nodes, controlPlane *provision.Group) []provision.Rule {
	if !c.RunsEtcd() {
		return nil
	}
	clients := nodes
	if c.Flannel.HasExternalEtcd() {
		clients = controlPlane
	}
	return []provision.Rule{
		{Purpose: "etcd", Protocol: "tcp", Port: etcd.ClientPort, FromGroup: clients},
		{Purpose: "etcd", Protocol: "tcp", Port: etcd.PeerPort, FromGroup: controlPlane},
	}
}

// What the cloud has chosen is saved, so that later steps, and commands that run
// with the cloud's API down, can read it from the state.

func (c creation) saveSubnet(port provision.Port) error {
	if c.store.Cluster().SubnetID == port.SubnetID {
		return nil
	}
	return c.store.Update(func(c *state.Cluster) { c.SubnetID = port.SubnetID })
}
