package lifecycle

import (
	"net/netip"
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/state"
)

func ownerOf(c state.Cluster) provision.Owner { return provision.Owner{Name: c.Name, ID: c.ID} }

// networkSteps are the steps of the network phase that others wait for.
type networkSteps struct {
	ports      []engine.Out[provision.Port]
	routed     *engine.Step
	rules      []*engine.Step
	floatingIP *engine.Step
}

func (c creation) network() (n networkSteps) {
	external := c.store.Cluster().Choices.ExternalNetwork.ID
	subnet := c.cloud.Subnet(c.cloud.Network(), c.spec.Network.Subnet, c.spec.Network.DNS)
	n.routed = c.cloud.RouterInterface(c.cloud.Router(external), subnet)

	nodes, controlPlane := c.cloud.SecurityGroup("nodes"), c.cloud.SecurityGroup("control-plane")
	n.rules = []*engine.Step{
		c.cloud.SecurityRules(nodes, nodeRules(&nodes, &controlPlane)),
		c.cloud.SecurityRules(controlPlane, controlPlaneRules(&nodes, &controlPlane, c.spec.Access.AllowedCIDRs)),
	}
	for _, m := range c.machines {
		groups := []provision.Group{nodes}
		if m.ControlPlane {
			groups = append(groups, controlPlane)
		}
		port := c.cloud.Port(m.Node, subnet, groups...)
		port.Then(func(p provision.Port) error { return m.saveAddress(p.Address) })
		n.ports = append(n.ports, port)
	}

	floatingIP := c.cloud.FloatingIP(external, n.ports[0], n.routed)
	floatingIP.Then(c.saveFloatingIP)
	n.floatingIP = floatingIP.Step
	return n
}

func nodeRules(nodes, controlPlane *provision.Group) []provision.Rule {
	return []provision.Rule{
		{Purpose: "flannel", Protocol: "udp", Port: netcfg.VXLANPort, FromGroup: nodes},
		{Purpose: "kubelet", Protocol: "tcp", Port: kube.KubeletPort, FromGroup: nodes},
		{Purpose: "node ports", Protocol: "tcp", Port: kube.FirstNodePort, LastPort: kube.LastNodePort, FromGroup: nodes},
		{Purpose: "node ports", Protocol: "udp", Port: kube.FirstNodePort, LastPort: kube.LastNodePort, FromGroup: nodes},
		{Purpose: "ICMP", Protocol: "icmp", FromGroup: nodes},
		{Purpose: "SSH", Protocol: "tcp", Port: sshPort, FromGroup: controlPlane},
	}
}

func controlPlaneRules(nodes, controlPlane *provision.Group, allowed []netip.Prefix) []provision.Rule {
	rules := []provision.Rule{
		{Purpose: "etcd", Protocol: "tcp", Port: etcd.ClientPort, FromGroup: nodes},
		{Purpose: "etcd", Protocol: "tcp", Port: etcd.PeerPort, FromGroup: controlPlane},
		{Purpose: "the API", Protocol: "tcp", Port: kube.APIPort, FromGroup: nodes},
	}
	if allowed == nil {
		allowed = []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0)}
	}
	for _, from := range allowed {
		rules = append(rules, provision.Rule{Purpose: "the API", Protocol: "tcp", Port: kube.APIPort, FromRange: from})
	}
	for _, from := range allowed {
		rules = append(rules, provision.Rule{Purpose: "SSH", Protocol: "tcp", Port: sshPort, FromRange: from})
	}
	return rules
}

// servers boots every node at once. They wait for the router because they
// download as they boot, and for the credential because they cost money.
func (c creation) servers(n networkSteps, credential *engine.Step) (steps []*engine.Step) {
	needs := append(slices.Clone(n.rules), n.routed, credential)
	for _, port := range n.ports[:c.spec.ControlPlane.Count] {
		needs = append(needs, port.Step)
	}
	for i, m := range c.machines {
		server := c.cloud.Server(provision.Server{
			Node: m.Node, Port: n.ports[i], ImageID: m.image.ID, FlavorID: c.store.Cluster().Choices.Flavors[m.Flavor].ID,
			KnownID: func() string { return m.host().ServerID },
			Blank:   func() bool { return c.store.Node(m.Name).HostKey.Public == "" },
			UserData: func() ([]byte, error) {
				if m.holdsData() {
					return nil, m.dataLost()
				}
				return m.userData()
			},
		})
		server.Then(m.saveServerID)
		steps = append(steps, server.Step.After(needs...))
	}
	return steps
}

// What the cloud has chosen is saved, so that later steps, and commands that run
// with the cloud's API down, can read it from the state.

func (m machine) saveAddress(address netip.Addr) error {
	if m.host().Address == address {
		return nil
	}
	return m.store.UpdateNode(m.Name, func(n *state.Node) { n.Address = address })
}

func (m machine) saveServerID(id string) error {
	if m.host().ServerID == id {
		return nil
	}
	return m.store.UpdateNode(m.Name, func(n *state.Node) { n.ServerID = id })
}

func (c creation) saveFloatingIP(address netip.Addr) error {
	if c.store.Cluster().FloatingIP == address {
		return nil
	}
	return c.store.Update(func(c *state.Cluster) { c.FloatingIP = address })
}
