package infra

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeagent"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// LayoutOf describes the resources of a cluster, for the check of quotas.
func LayoutOf(c *spec.Cluster, choices state.Choices) resource.Layout {
	onNodes, onControlPlane := securityRules(state.Cluster{Spec: c, Choices: choices}, nil, nil)
	layout := resource.Layout{Cluster: c, Choices: choices, Groups: 2, Rules: len(onNodes) + len(onControlPlane)}
	for _, pool := range firewalledPools(c) {
		layout.Groups, layout.Rules = layout.Groups+1, layout.Rules+len(firewallRules(pool.Firewall))
	}
	return layout
}

// securityRules returns the rules of the group that all nodes have, and of the one that only the control plane has.
func securityRules(record state.Cluster, nodes, controlPlane *provision.Group) (onNodes, onControlPlane []provision.Rule) {
	c := record.Spec
	allowed := c.Access.AllowedCIDRs
	if allowed == nil {
		allowed = []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0)}
	}
	runtime := nodeconfig.RuntimeFor(c)
	onNodes = fromGroup(nodes, runtime.NodePorts)
	if record.Choices.Addons.Ingress {
		// These replace the ingress controller's own groups, which two clusters would share.
		ingress := provision.Rule{Purpose: "ingress", Protocol: "tcp", Port: kubeadm.FirstNodePort, LastPort: kubeadm.LastNodePort}
		onNodes = append(onNodes, fromEach(inventory.NodeCIDRs(record), ingress)...)
	}
	onNodes = slices.Concat(flannelRules(c.Flannel, nodes), onNodes, []provision.Rule{
		{Purpose: "ICMP", Protocol: "icmp", FromGroup: nodes},
		{Purpose: "SSH", Protocol: "tcp", Port: inventory.SSHPort, FromGroup: controlPlane},
	})
	if c.Monitoring {
		onNodes = append(onNodes, fromGroup(nodes, runtime.NodeMetricsPorts)...)
		onControlPlane = fromGroup(nodes, runtime.ControlPlaneMetricsPorts)
	}
	if c.Monitoring && c.HasAgent() {
		onControlPlane = append(onControlPlane, provision.Rule{Purpose: "metrics", Protocol: "tcp", Port: kubeagent.MetricsPort, FromGroup: nodes})
	}
	return onNodes, slices.Concat(
		onControlPlane,
		etcdRules(c, nodes, controlPlane),
		fromGroup(nodes, runtime.ControlPlanePorts),
		fromEach(allowed, tcp("the API", runtime.API.Port)),
		endpointRules(record, controlPlane),
		fromEach(allowed, tcp("SSH", inventory.SSHPort)),
	)
}

func tcp(purpose string, port int) provision.Rule {
	return provision.Rule{Purpose: purpose, Protocol: "tcp", Port: port}
}

// fromEach returns a copy of the rules for each CIDR.
func fromEach(cidrs []netip.Prefix, rules ...provision.Rule) (all []provision.Rule) {
	for _, cidr := range cidrs {
		for _, rule := range rules {
			rule.FromCIDR = cidr
			all = append(all, rule)
		}
	}
	return all
}

// fromGroup returns the rules that admit a group's members to the ports.
func fromGroup(group *provision.Group, ports []nodeconfig.Port) (rules []provision.Rule) {
	for _, port := range ports {
		rules = append(rules, provision.Rule{Purpose: port.Purpose, Protocol: port.Protocol, Port: port.First, LastPort: port.Last, FromGroup: group})
	}
	return rules
}

func flannelRules(f spec.Flannel, nodes *provision.Group) []provision.Rule {
	if f.Backend != spec.BackendHostGW {
		return []provision.Rule{{Purpose: "flannel", Protocol: "udp", Port: netcfg.VXLANPort, FromGroup: nodes}}
	}
	// With no tunnel, rules see what pods and nodes send to pods, on any port. Not
	// every driver of Neutron counts a member's address pairs as part of its group.
	return []provision.Rule{{Purpose: "flannel", FromCIDR: f.Network}, {Purpose: "flannel", FromGroup: nodes}}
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

// endpointRules admit the traffic of keepalived or the load balancer.
func endpointRules(record state.Cluster, controlPlane *provision.Group) []provision.Rule {
	switch c := record.Spec; {
	case record.Choices.Endpoint == spec.EndpointKeepalived:
		return []provision.Rule{{Purpose: "keepalived", Protocol: install.VRRP, FromGroup: controlPlane}}
	case record.Choices.Endpoint == spec.EndpointOctavia && c.Access.AllowedCIDRs != nil:
		// Octavia connects from further addresses in the subnet, and does not report them.
		return fromEach(inventory.NodeCIDRs(record), tcp("the load balancer", nodeconfig.RuntimeFor(c).API.Port), tcp("the load balancer", inventory.SSHPort))
	}
	return nil
}

// ForeignRules lists the security group rules that apply to the cluster, and that kcl did not create.
func ForeignRules(ctx context.Context, project *resource.Inventory, record state.Cluster) ([]resource.ForeignRule, error) {
	access := resource.Access{SSHPort: inventory.SSHPort, APIPort: nodeconfig.RuntimeFor(record.Spec).API.Port}
	if allowed := record.Spec.Access.AllowedCIDRs; allowed != nil {
		access.Allowed = slices.Concat(allowed, inventory.NodeCIDRs(record))
		if record.Spec.Flannel.Backend == spec.BackendHostGW {
			access.Allowed = append(access.Allowed, record.Spec.Flannel.Network)
		}
	}
	found, err := project.ForeignRules(ctx, resource.OwnerOf(record), access)
	// A group that securityGroups names is meant to be there, so only a rule that defeats the access settings counts, and its group stays.
	var foreign []resource.ForeignRule
	for _, rule := range found {
		if slices.ContainsFunc(slices.Collect(maps.Values(record.Choices.SecurityGroups)), func(g state.Named) bool { return g.ID == rule.GroupID }) {
			if rule.PortIDs = nil; !rule.DefeatsAccess {
				continue
			}
		}
		foreign = append(foreign, rule)
	}
	return foreign, err
}

// WarnOfForeignRules adds a warning for each to the plan. It makes no request once the project's resources are cached.
func WarnOfForeignRules(ctx context.Context, p *plan.Plan, record state.Cluster, project *resource.Inventory) error {
	found, err := ForeignRules(ctx, project, record)
	for _, rule := range found {
		text := "kcl keeps a rule that it did not create: " + rule.String() + "."
		if rule.DefeatsAccess {
			text += " It bypasses access.allowedCIDRs. To close it, run " + ClosingCommands([]resource.ForeignRule{rule}) + "."
		}
		p.Warn(text)
	}
	return err
}

// ClosingCommands returns the openstack commands that remove the rules. A foreign security group is only detached, since other servers may need its rules.
func ClosingCommands(rules []resource.ForeignRule) string {
	var commands []string
	add := func(command string) {
		if command = "`openstack " + command + "`"; !slices.Contains(commands, command) {
			commands = append(commands, command)
		}
	}
	for _, rule := range rules {
		if rule.PortIDs == nil {
			add("security group rule delete " + rule.ID)
		}
		for _, portID := range rule.PortIDs {
			add("port unset --security-group " + rule.GroupID + " " + portID)
		}
	}
	return strings.Join(commands, ", ")
}
