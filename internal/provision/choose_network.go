package provision

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

func (c *chooser) network() {
	if !c.made.Has(KindNetwork, KindPort, KindSecurityGroup) && !c.attach() {
		return
	}
	c.entrance()
	c.checkRanges()
	if c.file.Flannel.Backend == spec.BackendHostGW {
		if err := c.needsPairs("host-gw", "use vxlan"); err != nil {
			c.report("flannel.backend", err)
		}
	}
	if c.Unfiltered && c.file.Access.AllowedCIDRs != nil {
		c.report("access.allowedCIDRs", refuse("Remove it, or use a network that has port security.", "the nodes' network has no security groups to enforce it"))
	}
}

// needsPairs refuses a network on which a node cannot answer its neighbours for
// an address that is not its port's.
func (c *chooser) needsPairs(what, otherwise string) error {
	const extensionPairs = "allowed-address-pairs"
	var borrowed visibleNetwork
	if c.Existing != nil {
		borrowed, _ = pick("", c.Existing.ID, c.stock.networks, visibleNetwork.named) // One that has gone fails at its ports.
	}
	switch {
	case c.Existing != nil && len(c.Existing.Ranges) > 1:
		return refuse(fmt.Sprintf("Set network.subnet to one of %v, or %s.", c.Existing.Ranges, otherwise),
			"%s needs the nodes on one layer 2 segment, and network %q may spread them over %d subnets", what, c.Existing.Name, len(c.Existing.Ranges))
	case c.Unfiltered:
	case !c.stock.has(extensionPairs):
		return refuse("Ask the cloud's operator, or "+otherwise+".", "%s needs allowed address pairs, which this cloud's Neutron lacks", what)
	case borrowed.ID != "" && borrowed.ProjectID != c.projectID:
		return refuse("Use a network of this project's, or "+otherwise+".",
			"%s needs allowed address pairs, which only a network's owner may set, and network %q is another project's", what, borrowed.Name)
	}
	return nil
}

// attach settles which networks the nodes are on, and reports whether it found their first.
func (c *chooser) attach() (found bool) {
	c.Existing, c.Additional, c.Unfiltered = nil, nil, !c.stock.has(extensionSecurityGroup)
	wanted := c.file.Network.Existing
	own := wanted == "" && len(c.stock.external()) > 0
	if wanted == "" && !own {
		wanted = c.onlyNetwork()
	}
	if wanted != "" {
		c.Existing = c.borrow("network.existing", wanted, c.file.Network.Subnet)
	}
	if c.Existing != nil {
		c.Unfiltered = c.Existing.Unfiltered
		c.checkNodesSubnet()
	}
	for i, wanted := range c.file.Network.Additional {
		field := fmt.Sprintf("network.additional[%d]", i)
		if network := c.borrow(field, wanted, netip.Prefix{}); network != nil {
			c.checkAdditional(field, *network)
			c.Additional = append(c.Additional, *network)
		}
	}
	return own || c.Existing != nil
}

// onlyNetwork finds the nodes' network on a cloud where one of the cluster's own would lead nowhere.
func (c *chooser) onlyNetwork() string {
	joinable := slices.DeleteFunc(c.stock.joinable(c.projectID), func(n visibleNetwork) bool {
		return slices.Contains(c.file.Network.Additional, n.ID) || slices.Contains(c.file.Network.Additional, n.Name)
	})
	switch len(joinable) {
	case 0:
		c.report("network.existing", refuse("Ask the cloud's operator.", "the cloud offers this project neither floating IPs nor a network to join"))
	case 1:
		return joinable[0].ID
	default:
		c.report("network.existing", refuse("Set it to one of: "+namesOf(joinable)+".", "the cloud has no floating IPs, so the nodes must join one of its networks"))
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

// entrance settles whether the cluster has a floating IP, and from where.
func (c *chooser) entrance() {
	wanted, before := c.file.Network.FloatingIP, c.before.ExternalNetwork
	stillNamed := before.ID != "" && slices.Contains([]string{"", before.ID, before.Name}, c.file.Network.External)
	switch {
	case c.Existing == nil && wanted != nil && !*wanted:
		c.report("network.floatingIP", refuse("Set network.existing to a network that you or your bastion can reach.",
			"without a floating IP nothing could reach a network that kcl makes"))
	case c.made.Has(KindFloatingIP, KindRouter), c.Existing == nil && stillNamed:
	case c.Existing == nil:
		c.externalNetwork()
	default:
		c.entranceToExisting(wanted)
	}
}

func (c *chooser) entranceToExisting(wanted *bool) {
	gateway, routed := c.gatewayOf(*c.Existing)
	switch {
	case wanted == nil && c.made.Has(KindServer):
	case wanted == nil && (!routed || c.file.Access.Bastion.Host != ""), wanted != nil && !*wanted:
		c.ExternalNetwork = state.Named{}
		if wanted == nil && c.file.Network.External != c.file.Defaults.Network.External {
			c.warn("network.external", refuse("Set network.floatingIP to true to have one all the same.", "it is not used, as the cluster gets no floating IP"))
		}
	case !routed && !c.hasGateway(*c.Existing):
		c.report("network.floatingIP", refuse("Remove it, or use another network.", "network %q has no gateway, so a floating IP cannot lead to it", c.Existing.Name))
	case routed && slices.Contains([]string{"", gateway.ID, gateway.Name}, c.file.Network.External):
		c.ExternalNetwork = gateway
	default:
		// The router may be another project's, which this one cannot see.
		c.externalNetwork()
	}
}

// gatewayOf finds the external network that a router of the project's connects a network to.
func (c *chooser) gatewayOf(network state.Network) (state.Named, bool) {
	for _, router := range c.stock.routers {
		connected := slices.ContainsFunc(c.stock.ports, func(p ports.Port) bool {
			return p.DeviceID == router.ID && isRouterInterface(p) && isIn(p, network)
		})
		if external, err := pick("", router.GatewayInfo.NetworkID, c.stock.external(), visibleNetwork.named); connected && router.GatewayInfo.NetworkID != "" && err == nil {
			return external.Named, true
		}
	}
	return state.Named{}, false
}

func (c *chooser) externalNetwork() {
	wanted, external := c.file.Network.External, c.stock.external()
	if wanted == "" && len(external) > 1 {
		c.report("network.external", refuse("Set it to one of: "+namesOf(external)+".", "the cloud has several external networks"))
		return
	}
	if wanted == "" && len(external) == 1 {
		wanted = external[0].ID
	}
	network, err := pick("external network", wanted, external, visibleNetwork.named)
	if c.ExternalNetwork = network.Named; err != nil {
		c.report("network.external", err)
	}
}
