package choose

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// networkChooser settles the nodes' networks and the floating IP.
type networkChooser struct{ *draft }

func (c networkChooser) network() {
	if !c.catalog.has(resource.ExtensionDescription) && len(c.owned) == 0 {
		c.report("cloud", failure.Refuse("Ask the cloud's operator for the extension "+resource.ExtensionDescription+".",
			"this cloud's network service keeps no descriptions, so kcl could not tell its own resources from others"))
	}
	if !c.owned.Has(resource.KindNetwork, resource.KindPort, resource.KindSecurityGroup) && !c.attach() {
		return
	}
	c.floatingIP()
	c.checkDNS()
	c.checkOverlaps()
	if c.file.Flannel.Backend == spec.BackendHostGW {
		if err := c.needsPairs("host-gw", "use vxlan"); err != nil {
			c.report("flannel.backend", err)
		}
	}
	if c.NoSecurityGroups && c.file.Access.AllowedCIDRs != nil {
		c.report("access.allowedCIDRs", errNoSecurityGroups())
	}
}

// needsPairs refuses a network on which a node cannot use an address other than its port's own.
func (c *draft) needsPairs(what, otherwise string) error {
	const extensionPairs = "allowed-address-pairs"
	var existing visibleNetwork
	if c.Existing != nil {
		existing, _ = resource.FindNamed("", c.Existing.ID, c.catalog.networks, visibleNetwork.named) // If it was deleted, creating the ports fails later.
	}
	switch {
	case c.Existing != nil && len(c.Existing.CIDRs) > 1:
		return failure.Refuse(fmt.Sprintf("Set network.subnet to one of %v, or %s.", c.Existing.CIDRs, otherwise),
			"%s needs the nodes on one layer 2 segment, and network %q may spread them over %d subnets", what, c.Existing.Name, len(c.Existing.CIDRs))
	case c.NoSecurityGroups:
	case !c.catalog.has(extensionPairs):
		return failure.Refuse("Ask the cloud's operator, or "+otherwise+".", "%s needs allowed address pairs, which this cloud's Neutron lacks", what)
	case existing.ID != "" && existing.ProjectID != c.projectID:
		return failure.Refuse("Use a network of this project's, or "+otherwise+".",
			"%s needs allowed address pairs, which only a network's owner may set, and network %q is another project's", what, existing.Name)
	}
	return nil
}

// attach settles which networks the nodes are attached to, and reports whether their primary network was found.
func (c networkChooser) attach() (found bool) {
	c.Existing, c.Additional, c.NoSecurityGroups = nil, nil, !c.catalog.has(resource.ExtensionSecurityGroup)
	wanted := c.file.Network.Existing
	own := wanted == "" && len(c.catalog.external()) > 0
	if wanted == "" && !own {
		wanted = c.onlyNetwork()
	}
	if wanted != "" {
		c.Existing = c.findExisting("network.existing", wanted, c.file.Network.Subnet)
	}
	if c.Existing != nil {
		c.NoSecurityGroups = c.Existing.NoSecurityGroups
		c.checkNodesSubnet()
	}
	for i, wanted := range c.file.Network.Additional {
		field := fmt.Sprintf("network.additional[%d]", i)
		if network := c.findExisting(field, wanted, netip.Prefix{}); network != nil {
			c.checkAdditional(field, *network)
			c.Additional = append(c.Additional, *network)
		}
	}
	return own || c.Existing != nil
}

// onlyNetwork finds the nodes' network on a cloud without floating IPs, where a network that kcl created would be unreachable.
func (c networkChooser) onlyNetwork() string {
	joinable := slices.DeleteFunc(c.catalog.joinable(c.projectID), func(n visibleNetwork) bool {
		return slices.Contains(c.file.Network.Additional, n.ID) || slices.Contains(c.file.Network.Additional, n.Name)
	})
	switch len(joinable) {
	case 0:
		c.report("network.existing", failure.Refuse("Ask the cloud's operator.", "the cloud offers this project neither floating IPs nor a network to join"))
	case 1:
		return joinable[0].ID
	default:
		c.report("network.existing", failure.Refuse("Set it to one of: "+namesOf(joinable)+".", "the cloud has no floating IPs, so the nodes must join one of its networks"))
	}
	return ""
}

func namesOf(networks []visibleNetwork) string {
	var names []string
	for _, n := range offered(networks, visibleNetwork.named) {
		names = append(names, n.Ref)
	}
	return strings.Join(names, ", ")
}

// floatingIP settles whether the cluster has a floating IP, and from which external network.
func (c networkChooser) floatingIP() {
	wanted, before := c.file.Network.FloatingIP, c.before.ExternalNetwork
	stillNamed := before.ID != "" && slices.Contains([]string{"", before.ID, before.Name}, c.file.Network.External) && cmp.Or(c.addressNetwork, before.ID) == before.ID
	if wanted == nil && c.addressNetwork != "" && !c.owned.Has(resource.KindServer) {
		wanted = new(true)
	}
	switch {
	case c.Existing == nil && wanted != nil && !*wanted:
		c.report("network.floatingIP", failure.Refuse("Set network.existing to a network that you or your bastion can reach.",
			"without a floating IP nothing could reach a network that kcl creates"))
	case c.owned.Has(resource.KindFloatingIP, resource.KindRouter), c.before.Address.ID != "" && c.owned.Has(resource.KindServer), c.Existing == nil && stillNamed:
	case c.Existing == nil:
		c.externalNetwork()
	default:
		c.floatingIPOnExisting(wanted)
	}
}

func (c networkChooser) floatingIPOnExisting(wanted *bool) {
	gateway, routed := c.gatewayOf(*c.Existing)
	switch {
	case wanted == nil && c.owned.Has(resource.KindServer):
	case wanted == nil && (!routed || c.file.Access.Bastion.Host != ""), wanted != nil && !*wanted:
		c.ExternalNetwork = state.Named{}
		if wanted == nil && c.file.Network.External != c.file.Defaults.Network.External {
			c.warn("network.external", failure.Refuse("Set network.floatingIP to true to get a floating IP anyway.", "it is not used, as the cluster gets no floating IP"))
		}
	case !routed && !c.hasGateway(*c.Existing):
		c.report("network.floatingIP", failure.Refuse("Remove it, or use another network.", "network %q has no gateway, so a floating IP cannot be routed to it", c.Existing.Name))
	case routed && slices.Contains([]string{"", gateway.ID, gateway.Name}, c.file.Network.External):
		c.ExternalNetwork = gateway
	default:
		// The router may belong to another project, and so be invisible to this one.
		c.externalNetwork()
	}
}

// gatewayOf finds the external network to which one of the project's routers connects a network.
func (c networkChooser) gatewayOf(network state.Network) (state.Named, bool) {
	for _, router := range c.catalog.routers {
		connected := slices.ContainsFunc(c.catalog.ports, func(p ports.Port) bool {
			return p.DeviceID == router.ID && resource.IsRouterInterface(p) && isIn(p, network)
		})
		if external, err := resource.FindNamed("", router.GatewayInfo.NetworkID, c.catalog.external(), visibleNetwork.named); connected && router.GatewayInfo.NetworkID != "" && err == nil {
			return external.Named, true
		}
	}
	return state.Named{}, false
}

func (c networkChooser) externalNetwork() {
	wanted, external := cmp.Or(c.file.Network.External, c.addressNetwork, c.catalog.defaultExternal()), c.catalog.external()
	if wanted == "" && len(external) > 1 {
		c.report("network.external", failure.Refuse("Set it to one of: "+namesOf(external)+".", "the cloud has several external networks"))
		return
	}
	network, err := resource.FindNamed("external network", wanted, external, visibleNetwork.named)
	if c.ExternalNetwork = network.Named; err != nil {
		c.report("network.external", err)
	}
}

// findExisting finds an existing network for the nodes to join. If one of its subnets has the preferred CIDR,
// they join that subnet. It returns nil after it has reported a finding.
func (c networkChooser) findExisting(field, wanted string, preferred netip.Prefix) *state.Network {
	// An administrator sees every project's networks, and a name must not select one of another project.
	ours := slices.DeleteFunc(slices.Clone(c.catalog.networks), func(n visibleNetwork) bool { return !n.Shared && !n.External && n.ProjectID != c.projectID })
	found, err := resource.FindNamed("network", wanted, ours, visibleNetwork.named)
	switch owner := resource.NeutronLabel(found.ID, found.Name, found.Description, found.Tags, time.Time{}).Owner; {
	case err != nil:
	case owner.ID != "":
		err = failure.Refuse("Use a network that no cluster owns.", "network %q belongs to cluster %s, and is deleted with it", found.Name, owner.Name)
	case !found.Shared && found.ProjectID != c.projectID && found.External:
		err = failure.Refuse("Name it in network.external instead.", "network %q is for routers and floating IPs, and accepts no servers of this project", found.Name)
	}
	network := &state.Network{Named: found.Named, NoSecurityGroups: !c.catalog.has(resource.ExtensionSecurityGroup) || found.PortSecurity != nil && !*found.PortSecurity}
	usable := c.subnetsOf(*network)
	if i := slices.IndexFunc(usable, func(s subnets.Subnet) bool { return s.CIDR == preferred.String() }); i >= 0 {
		usable = usable[i : i+1]
	}
	for _, subnet := range usable {
		addresses, _ := netip.ParsePrefix(subnet.CIDR) // Neutron has checked it.
		network.CIDRs, network.NoDHCP = append(network.CIDRs, addresses), network.NoDHCP || !subnet.EnableDHCP
	}
	if len(usable) == 1 {
		network.SubnetID = usable[0].ID
	}
	if err == nil && len(usable) == 0 {
		err = failure.Refuse("Add an IPv4 subnet to it, or use another network.", "network %q has no IPv4 subnet", found.Name)
	}
	if err != nil {
		c.report(field, err)
		return nil
	}
	c.checkRoom(field, *network)
	return network
}

// subnetsOf lists the subnets that a node's address on the network may be from.
func (c networkChooser) subnetsOf(network state.Network) []subnets.Subnet {
	return slices.DeleteFunc(slices.Clone(c.catalog.subnets), func(s subnets.Subnet) bool {
		return s.NetworkID != network.ID || s.IPVersion != 4 || network.SubnetID != "" && s.ID != network.SubnetID
	})
}

func (c networkChooser) hasGateway(network state.Network) bool {
	return slices.ContainsFunc(c.subnetsOf(network), func(s subnets.Subnet) bool { return s.GatewayIP != "" })
}

func isIn(p ports.Port, network state.Network) bool {
	return p.NetworkID == network.ID && slices.ContainsFunc(p.FixedIPs, func(ip ports.IP) bool {
		return network.SubnetID == "" || ip.SubnetID == network.SubnetID
	})
}

// checkRoom checks for free addresses. It cannot count other projects' ports, so it reports only a certain shortage.
func (c networkChooser) checkRoom(field string, network state.Network) {
	free := 0
	for _, subnet := range c.subnetsOf(network) {
		for _, pool := range subnet.AllocationPools {
			first, last := ipv4Number(pool.Start), ipv4Number(pool.End)
			free += last - first + 1
			for _, port := range c.catalog.ports {
				if slices.ContainsFunc(port.FixedIPs, func(ip ports.IP) bool {
					return ip.SubnetID == subnet.ID && first <= ipv4Number(ip.IPAddress) && ipv4Number(ip.IPAddress) <= last
				}) {
					free--
				}
			}
		}
	}
	if nodes := len(c.file.Nodes()); free < nodes {
		c.report(field, failure.Refuse("Use fewer nodes, or another network.", "network %q has at most %d free addresses, and there are %d nodes", network.Name, free, nodes))
	} else if most := c.file.MaxSize(); free < most {
		c.warn(field, failure.Refuse("Lower autoscale.max, or use another network.", "network %q has at most %d free addresses, and the cluster may grow to %d nodes", network.Name, free, most))
	}
}

// ipv4Number returns an IPv4 address as a number, and 0 for any other text.
func ipv4Number(address string) int {
	if parsed, err := netip.ParseAddr(address); err == nil && parsed.Is4() {
		return int(binary.BigEndian.Uint32(parsed.AsSlice()))
	}
	return 0
}

// checkNodesSubnet compares the file with the existing subnet that the nodes join, which kcl never changes.
func (c networkChooser) checkNodesSubnet() {
	network, wanted := *c.Existing, c.file.Network
	if wanted.Subnet != c.file.Defaults.Network.Subnet && !slices.Contains(network.CIDRs, wanted.Subnet) {
		c.report("network.subnet", failure.Refuse(fmt.Sprintf("Remove it, or write one of %v.", network.CIDRs), "network %q has no subnet %s", network.Name, wanted.Subnet))
	}
	if !c.hasGateway(network) {
		c.warn("network.existing", failure.Refuse("Use another network, or mirrors or a proxy that are on it.", "network %q has no gateway, so the nodes reach nothing beyond it", network.Name))
	}
}

// checkDNS warns of a network.dns that a borrowed network ignores.
func (c networkChooser) checkDNS() {
	wanted := c.file.Network.DNS
	if c.Existing == nil || wanted == nil {
		return
	}
	if slices.ContainsFunc(c.subnetsOf(*c.Existing), func(s subnets.Subnet) bool { return fmt.Sprint(wanted) != fmt.Sprint(s.DNSNameservers) }) {
		c.warn("network.dns", failure.Refuse("Its owner can set them with `openstack subnet set --dns-nameserver`.",
			"it is not applied: nodes get their DNS servers from network %q, which is not kcl's to change", c.Existing.Name))
	}
}

func (c networkChooser) checkAdditional(field string, network state.Network) {
	// The cloud controller tells a node's addresses apart by their networks' names.
	if network.Name == NetworkName(c.file.Name, c.Choices) || slices.ContainsFunc(c.Additional, func(n state.Network) bool { return n.Name == network.Name }) {
		c.report(field, failure.Refuse("Remove it, or rename one of the two.", "the nodes are on a network named %q already", network.Name))
	}
	if c.hasGateway(network) {
		c.warn(field, failure.Refuse("If they cannot be reached, use a subnet without one.", "network %q has a gateway, so the nodes may get two default routes", network.Name))
	}
}

// NetworkName is the name of the network that carries a cluster's own traffic, even if the cluster file gave its ID.
func NetworkName(cluster string, choices state.Choices) string {
	if choices.Existing != nil {
		return choices.Existing.Name
	}
	return cluster
}

// checkOverlaps refuses existing networks that overlap the cluster's CIDRs, or each other.
func (c networkChooser) checkOverlaps() {
	type use struct {
		field, what string
		addresses   netip.Prefix
	}
	uses := []use{{"flannel.network", "the pod CIDR", c.file.Flannel.Network}, {"network.services", "the Service CIDR", c.file.Network.Services}}
	existing := c.Additional
	if c.Existing == nil {
		uses = append(uses, use{"network.subnet", "the nodes' subnet", c.file.Network.Subnet})
	} else {
		existing = append([]state.Network{*c.Existing}, existing...)
	}
	for _, network := range existing {
		earlier := uses
		for _, addresses := range network.CIDRs {
			for _, u := range earlier {
				if u.addresses.Overlaps(addresses) {
					c.report(u.field, failure.Refuse("Change one of the two.", "%s (%s) overlaps network %q (%s)", u.what, u.addresses, network.Name, addresses))
				}
			}
			uses = append(uses, use{"network.additional", fmt.Sprintf("network %q", network.Name), addresses})
		}
	}
}
