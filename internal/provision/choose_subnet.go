package provision

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"example.com/kcl/internal/state"
)

// borrow finds a network for the nodes to join. If one of its subnets has the
// preferred range, they join that one. It returns nil after a finding.
func (c *chooser) borrow(field, wanted string, preferred netip.Prefix) *state.Network {
	// An administrator sees every project's networks, and a name must not lead into one of those.
	ours := slices.DeleteFunc(slices.Clone(c.stock.networks), func(n visibleNetwork) bool { return !n.Shared && !n.External && n.ProjectID != c.projectID })
	found, err := pick("network", wanted, ours, visibleNetwork.named)
	switch owner := neutronLabel(found.ID, found.Name, found.Description, found.Tags, time.Time{}).owner; {
	case err != nil:
	case owner.ID != "":
		err = refuse("Use a network that no cluster owns.", "network %q is cluster %s's, and goes when that does", found.Name, owner.Name)
	case !found.Shared && found.ProjectID != c.projectID && found.External:
		err = refuse("Name it in network.external instead.", "network %q is for routers and floating IPs, and takes no servers of this project", found.Name)
	}
	network := &state.Network{Named: found.Named, Unfiltered: !c.stock.has(extensionSecurityGroup) || found.PortSecurity != nil && !*found.PortSecurity}
	usable := c.subnetsOf(*network)
	if i := slices.IndexFunc(usable, func(s subnets.Subnet) bool { return s.CIDR == preferred.String() }); i >= 0 {
		usable = usable[i : i+1]
	}
	for _, subnet := range usable {
		addresses, _ := netip.ParsePrefix(subnet.CIDR) // Neutron has checked it.
		network.Ranges, network.NoDHCP = append(network.Ranges, addresses), network.NoDHCP || !subnet.EnableDHCP
	}
	if len(usable) == 1 {
		network.SubnetID = usable[0].ID
	}
	if err == nil && len(usable) == 0 {
		err = refuse("Add one to it, or use another network.", "network %q has no IPv4 subnet", found.Name)
	}
	if err != nil {
		c.report(field, err)
		return nil
	}
	c.checkRoom(field, *network)
	return network
}

// subnetsOf lists the subnets that a node's address on the network may be from.
func (c *chooser) subnetsOf(network state.Network) []subnets.Subnet {
	return slices.DeleteFunc(slices.Clone(c.stock.subnets), func(s subnets.Subnet) bool {
		return s.NetworkID != network.ID || s.IPVersion != 4 || network.SubnetID != "" && s.ID != network.SubnetID
	})
}

func (c *chooser) hasGateway(network state.Network) bool {
	return slices.ContainsFunc(c.subnetsOf(network), func(s subnets.Subnet) bool { return s.GatewayIP != "" })
}

func isIn(p ports.Port, network state.Network) bool {
	return p.NetworkID == network.ID && slices.ContainsFunc(p.FixedIPs, func(ip ports.IP) bool {
		return network.SubnetID == "" || ip.SubnetID == network.SubnetID
	})
}

// checkRoom cannot count other projects' ports, so it finds only what is certain.
func (c *chooser) checkRoom(field string, network state.Network) {
	free := 0
	for _, subnet := range c.subnetsOf(network) {
		for _, pool := range subnet.AllocationPools {
			first, last := number(pool.Start), number(pool.End)
			free += last - first + 1
			for _, port := range c.stock.ports {
				if slices.ContainsFunc(port.FixedIPs, func(ip ports.IP) bool {
					return ip.SubnetID == subnet.ID && first <= number(ip.IPAddress) && number(ip.IPAddress) <= last
				}) {
					free--
				}
			}
		}
	}
	if nodes := len(c.file.Nodes()); free < nodes {
		c.report(field, refuse("Use fewer nodes, or another network.", "network %q has at most %d free addresses, and there are %d nodes", network.Name, free, nodes))
	}
}

// number is 0 for anything but an IPv4 address.
func number(address string) int {
	if parsed, err := netip.ParseAddr(address); err == nil && parsed.Is4() {
		return int(binary.BigEndian.Uint32(parsed.AsSlice()))
	}
	return 0
}

// checkNodesSubnet compares the file with the subnet that the nodes borrow, which kcl never changes.
func (c *chooser) checkNodesSubnet() {
	network, wanted := *c.Existing, c.file.Network
	if wanted.Subnet != c.file.Defaults.Network.Subnet && !slices.Contains(network.Ranges, wanted.Subnet) {
		c.report("network.subnet", refuse(fmt.Sprintf("Remove it, or write one of %v.", network.Ranges), "network %q has no subnet %s", network.Name, wanted.Subnet))
	}
	if !c.hasGateway(network) {
		c.warn("network.existing", refuse("Use another, or mirrors or a proxy that are on it.", "network %q has no gateway, so the nodes reach nothing beyond it", network.Name))
	}
	for _, subnet := range c.subnetsOf(network) {
		if wanted.DNS != nil && fmt.Sprint(wanted.DNS) != fmt.Sprint(subnet.DNSNameservers) {
			c.warn("network.dns", refuse("Its owner can set them on the subnet.", "it is not applied: nodes get their DNS servers from network %q, which is not kcl's to change", network.Name))
		}
	}
}

func (c *chooser) checkAdditional(field string, network state.Network) {
	// The cloud controller tells a node's addresses apart by their networks' names.
	if network.Name == NetworkName(c.file.Name, c.Choices) || slices.ContainsFunc(c.Additional, func(n state.Network) bool { return n.Name == network.Name }) {
		c.report(field, refuse("Remove it, or rename one of the two.", "the nodes are on a network named %q already", network.Name))
	}
	if c.hasGateway(network) {
		c.warn(field, refuse("If they cannot be reached, use a subnet without one.", "network %q has a gateway, so the nodes may get two default routes", network.Name))
	}
}

// NetworkName is the name of the network that carries a cluster's own traffic,
// also where its file gave an ID.
func NetworkName(cluster string, choices state.Choices) string {
	if choices.Existing != nil {
		return choices.Existing.Name
	}
	return cluster
}

// checkRanges holds the borrowed networks apart from the cluster's ranges, and from each other.
func (c *chooser) checkRanges() {
	type use struct {
		field, what string
		addresses   netip.Prefix
	}
	uses := []use{{"flannel.network", "the pods' range", c.file.Flannel.Network}, {"network.services", "the Services' range", c.file.Network.Services}}
	borrowed := c.Additional
	if c.Existing == nil {
		uses = append(uses, use{"network.subnet", "the nodes' subnet", c.file.Network.Subnet})
	} else {
		borrowed = append([]state.Network{*c.Existing}, borrowed...)
	}
	for _, network := range borrowed {
		earlier := uses
		for _, addresses := range network.Ranges {
			for _, u := range earlier {
				if u.addresses.Overlaps(addresses) {
					c.report(u.field, refuse("Change one of the two.", "%s (%s) overlaps network %q (%s)", u.what, u.addresses, network.Name, addresses))
				}
			}
			uses = append(uses, use{"network.additional", fmt.Sprintf("network %q", network.Name), addresses})
		}
	}
}
