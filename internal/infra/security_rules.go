package infra

import (
	"net/netip"
	"slices"

	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/swarm/dockerd"
)

func LayoutOf(c *spec.Cluster, choices state.Choices) resource.Layout {
	onNodes, onControlPlane := securityRules(state.Cluster{Spec: c, Choices: choices}, nil, nil)
	return resource.Layout{Cluster: c, Choices: choices, Groups: 2, Rules: len(onNodes) + len(onControlPlane)}
}

func securityRules(record state.Cluster, nodes, controlPlane *provision.Group) (onNodes, onControlPlane []provision.Rule) {
	c := record.Spec
	allowed := c.Access.AllowedCIDRs
	if allowed == nil {
		allowed = []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0)}
	}
	orchestratorRules := kubernetesRules
	if c.Swarm() {
		orchestratorRules = swarmRules
	}
	onNodes, onControlPlane = orchestratorRules(nodes, allowed)
	onNodes = slices.Concat(flannelRules(c.Flannel, nodes), onNodes, ingressRules(record), []provision.Rule{
		{Purpose: "ICMP", Protocol: "icmp", FromGroup: nodes},
		{Purpose: "SSH", Protocol: "tcp", Port: inventory.SSHPort, FromGroup: controlPlane},
	})
	onControlPlane = slices.Concat(etcdRules(c, nodes, controlPlane), onControlPlane, endpointRules(record, controlPlane))
	for _, from := range allowed {
		onControlPlane = append(onControlPlane, provision.Rule{Purpose: "SSH", Protocol: "tcp", Port: inventory.SSHPort, FromCIDR: from})
	}
	return onNodes, onControlPlane
}

func kubernetesRules(nodes *provision.Group, allowed []netip.Prefix) (onNodes, onControlPlane []provision.Rule) {
	onControlPlane = []provision.Rule{{Purpose: "the API", Protocol: "tcp", Port: kubeadm.APIPort, FromGroup: nodes}}
	for _, from := range allowed {
		onControlPlane = append(onControlPlane, provision.Rule{Purpose: "the API", Protocol: "tcp", Port: kubeadm.APIPort, FromCIDR: from})
	}
	return []provision.Rule{
		{Purpose: "kubelet", Protocol: "tcp", Port: kubeadm.KubeletPort, FromGroup: nodes},
		{Purpose: "node ports", Protocol: "tcp", Port: kubeadm.FirstNodePort, LastPort: kubeadm.LastNodePort, FromGroup: nodes},
		{Purpose: "node ports", Protocol: "udp", Port: kubeadm.FirstNodePort, LastPort: kubeadm.LastNodePort, FromGroup: nodes},
	}, onControlPlane
}

func swarmRules(nodes *provision.Group, allowed []netip.Prefix) (onNodes, onControlPlane []provision.Rule) {
	onControlPlane = []provision.Rule{{Purpose: "Swarm's managers", Protocol: "tcp", Port: dockerd.ManagerPort, FromGroup: nodes}}
	for _, from := range allowed {
		onControlPlane = append(onControlPlane, provision.Rule{Purpose: "the API", Protocol: "tcp", Port: dockerd.APIPort, FromCIDR: from})
	}
	onNodes = []provision.Rule{
		{Purpose: "overlay networks", Protocol: "udp", Port: dockerd.OverlayPort, FromGroup: nodes},
		{Purpose: "encrypted overlay networks", Protocol: "esp", FromGroup: nodes},
	}
	for _, protocol := range []string{"tcp", "udp"} {
		onNodes = append(onNodes,
			provision.Rule{Purpose: "Swarm's gossip", Protocol: protocol, Port: dockerd.GossipPort, FromGroup: nodes},
			provision.Rule{Purpose: "published ports", Protocol: protocol, Port: dockerd.FirstPublishedPort, LastPort: dockerd.LastPublishedPort, FromGroup: nodes})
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
	for _, from := range inventory.NodeCIDRs(record) {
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

// endpointRules let in what keeps the endpoint working.
func endpointRules(record state.Cluster, controlPlane *provision.Group) (rules []provision.Rule) {
	switch c := record.Spec; {
	case record.Choices.Endpoint == spec.EndpointKeepalived:
		return []provision.Rule{{Purpose: "keepalived", Protocol: install.VRRP, FromGroup: controlPlane}}
	case record.Choices.Endpoint == spec.EndpointOctavia && c.Access.AllowedCIDRs != nil:
		// Octavia takes further addresses in the subnet, and tells a member none of them.
		for _, from := range inventory.NodeCIDRs(record) {
			for _, port := range []int{nodeconfig.RuntimeFor(c).API().Port, inventory.SSHPort} {
				rules = append(rules, provision.Rule{Purpose: "the load balancer", Protocol: "tcp", Port: port, FromCIDR: from})
			}
		}
	}
	return rules
}
