package api_test

import (
	"net/netip"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/external"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/sandbox/compute"
)

// site holds the IDs of a network, a subnet, a router with a gateway only, and a security group.
type site struct {
	*session
	public, net, subnet, router, group string
}

func newSite(s *session) site {
	outside := external.ListOptsExt{ListOptsBuilder: networks.ListOpts{}, External: new(true)}
	at := site{session: s, public: all(s, networks.List(s.network, outside), networks.ExtractNetworks)[0].ID}
	at.net = must(networks.Create(s.ctx, s.network, networks.CreateOpts{Name: "net", Description: "Mine"}).Extract()).ID
	at.subnet = must(subnets.Create(s.ctx, s.network, subnets.CreateOpts{NetworkID: at.net, CIDR: "10.0.0.0/24", IPVersion: 4}).Extract()).ID
	at.router = must(routers.Create(s.ctx, s.network, routers.CreateOpts{GatewayInfo: &routers.GatewayInfo{NetworkID: at.public}}).Extract()).ID
	at.group = must(groups.Create(s.ctx, s.network, groups.CreateOpts{Name: "nodes"}).Extract()).ID
	return at
}

func (s site) newPort() string {
	return must(ports.Create(s.ctx, s.network, ports.CreateOpts{NetworkID: s.net, SecurityGroups: &[]string{s.group}}).Extract()).ID
}

func (s site) attach() error {
	return routers.AddInterface(s.ctx, s.network, s.router, routers.AddInterfaceOpts{SubnetID: s.subnet}).Err
}

func (s site) detach() error {
	return routers.RemoveInterface(s.ctx, s.network, s.router, routers.RemoveInterfaceOpts{SubnetID: s.subnet}).Err
}

func (s site) float(port string) (*floatingips.FloatingIP, error) {
	return floatingips.Create(s.ctx, s.network, floatingips.CreateOpts{FloatingNetworkID: s.public, PortID: port}).Extract()
}

func (s site) tcpRule(port int) rules.CreateOpts {
	return rules.CreateOpts{SecGroupID: s.group, Direction: "ingress", EtherType: "IPv4", Protocol: "tcp", PortRangeMin: port, PortRangeMax: port}
}

// This includes the ports that a member cannot see.
func TestNetworkTeardownLeavesNothing(t *testing.T) {
	c := newCloud(t, api.Options{})
	before := c.Resources()
	s := newSite(c.as(api.MemberCloud))
	port := s.newPort()
	check(t, s.attach())
	address := must(s.float(port))
	check(t, networks.Get(s.ctx, c.as(api.AdminCloud).network, s.net).Err)
	check(t, ports.Delete(s.ctx, s.network, port).Err)
	check(t, floatingips.Delete(s.ctx, s.network, address.ID).Err)
	check(t, s.detach())
	check(t, routers.Delete(s.ctx, s.network, s.router).Err)
	check(t, groups.Delete(s.ctx, s.network, s.group).Err)
	check(t, networks.Delete(s.ctx, s.network, s.net).Err)
	equal(t, "resources", c.Resources(), before)
}

func TestDriverKnowsEachChangeBeforeTheReply(t *testing.T) {
	driver := newDriver()
	s := newSite(newCloud(t, api.Options{Driver: driver}).as(api.MemberCloud))
	check(t, s.attach())
	port := must(ports.Update(s.ctx, s.network, s.newPort(), ports.UpdateOpts{
		AllowedAddressPairs: &[]ports.AddressPair{{IPAddress: "10.244.0.0/16"}},
	}).Extract())
	must(s.float(port.ID))
	fromPeers := s.tcpRule(2379)
	fromPeers.RemoteGroupID = s.group
	rule := must(rules.Create(s.ctx, s.network, fromPeers).Extract())

	addr, prefix := netip.MustParseAddr, netip.MustParsePrefix
	equal(t, "the topology", driver.connected(), compute.Topology{
		Networks: []compute.Network{{ID: s.net, MTU: 1450, Subnets: []compute.Subnet{
			{CIDR: prefix("10.0.0.0/24"), Gateway: addr("10.0.0.1"), DNS: []netip.Addr{addr("203.0.113.2")}, RouterID: s.router, ExternalAddress: addr("203.0.113.10")},
		}}},
		Ports: []compute.Port{{
			ID: port.ID, NetworkID: s.net, MAC: port.MACAddress, Address: addr("10.0.0.2"), FloatingIP: addr("203.0.113.11"),
			Filtered: true, AddressPairs: []netip.Prefix{prefix("10.244.0.0/16")},
			Rules: []compute.Rule{
				{Remotes: []netip.Prefix{prefix("0.0.0.0/0")}},
				{Ingress: true, Protocol: 6, PortMin: 2379, PortMax: 2379, Remotes: []netip.Prefix{prefix("10.0.0.2/32"), prefix("10.244.0.0/16")}},
			},
		}},
	}, cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{}), cmpopts.EquateEmpty())

	check(t, rules.Delete(s.ctx, s.network, rule.ID).Err)
	equal(t, "rules after a delete", len(driver.connected().Ports[0].Rules), 1)
}
