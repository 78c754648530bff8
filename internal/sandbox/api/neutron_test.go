package api_test

import (
	"net/http"
	"net/netip"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/attributestags"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/external"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/quotas"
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

func TestNetworkTeardownHasOneOrder(t *testing.T) {
	c := newCloud(t, api.Options{})
	before := c.Resources()
	s := newSite(c.as(api.MemberCloud))
	port := s.newPort()
	refused(t, errorOf(s.float(port)), 404, `"type":"ExternalGatewayForFloatingIPNotFound"`)
	check(t, s.attach())
	refused(t, s.attach(), 400, "Router already has a port on subnet")
	address := must(s.float(port))
	refused(t, errorOf(s.float(port)), 409, "FloatingIPPortAlreadyAssociated")

	routerPort := all(s.session, ports.List(s.network, ports.ListOpts{DeviceID: s.router}), ports.ExtractPorts)
	equal(t, "ports of the router that a member sees", len(routerPort), 1)
	refused(t, ports.Delete(s.ctx, s.network, routerPort[0].ID).Err, 409, "ServicePortInUse")
	refused(t, networks.Delete(s.ctx, s.network, s.net).Err, 409, "NetworkInUse")
	refused(t, subnets.Delete(s.ctx, s.network, s.subnet).Err, 409, "SubnetInUse")
	refused(t, routers.Delete(s.ctx, s.network, s.router).Err, 409, "RouterInUse")
	refused(t, groups.Delete(s.ctx, s.network, s.group).Err, 409, "SecurityGroupInUse")
	refused(t, s.detach(), 409, "RouterInterfaceInUseByFloatingIP")

	check(t, ports.Delete(s.ctx, s.network, port).Err)
	equal(t, "the floating IP's port", must(floatingips.Get(s.ctx, s.network, address.ID).Extract()).PortID, "")
	check(t, floatingips.Delete(s.ctx, s.network, address.ID).Err)
	check(t, s.detach())
	refused(t, s.detach(), 404, "RouterInterfaceNotFoundForSubnet")
	check(t, routers.Delete(s.ctx, s.network, s.router).Err)
	check(t, groups.Delete(s.ctx, s.network, s.group).Err)
	check(t, networks.Delete(s.ctx, s.network, s.net).Err)
	equal(t, "resources", c.Resources(), before)
}

func TestProjectsDoNotSeeEachOthersNetworks(t *testing.T) {
	c := newCloud(t, api.Options{})
	s, other := newSite(c.as(api.MemberCloud)), c.as(api.OtherCloud)
	refused(t, networks.Delete(s.ctx, other.network, s.net).Err, 404, "NetworkNotFound")
	refused(t, ports.Create(s.ctx, other.network, ports.CreateOpts{NetworkID: s.net}).Err, 404, "NetworkNotFound")
	refused(t, quotas.GetDetail(s.ctx, other.network, s.projectID).Err, 403, "Only admin")
	refused(t, networks.Delete(s.ctx, other.network, s.public).Err, 403, "PolicyNotAuthorized")
	refused(t, ports.Create(s.ctx, other.network, ports.CreateOpts{NetworkID: s.public}).Err, 403, "PolicyNotAuthorized")
	equal(t, "networks that a stranger sees", len(all(other, networks.List(other.network, nil), networks.ExtractNetworks)), 1)
	check(t, networks.Get(s.ctx, c.as(api.AdminCloud).network, s.net).Err)
}

func TestNeutronFiltersAndTags(t *testing.T) {
	s := newSite(newCloud(t, api.Options{}).as(api.MemberCloud))
	count := func(opts networks.ListOpts) int {
		return len(all(s.session, networks.List(s.network, opts), networks.ExtractNetworks))
	}
	equal(t, "by description, in another case", count(networks.ListOpts{Description: "mine"}), 1)
	equal(t, "by part of a description", count(networks.ListOpts{Description: "min"}), 0)
	refused(t, errorOf(s.send(s.network, http.MethodGet, "networks?colour=red", nil)), 400, "invalid attribute for filtering")

	check(t, attributestags.ReplaceAll(s.ctx, s.network, "networks", s.net, attributestags.ReplaceAllOpts{Tags: []string{"a/b", "c"}}).Err)
	equal(t, "by all tags", count(networks.ListOpts{Tags: "a/b,d"}), 0)
	equal(t, "by any tag", count(networks.ListOpts{TagsAny: "a/b,d"}), 1)
	refused(t, errorOf(s.send(s.network, http.MethodPost, "networks", object{"network": object{"tags": []string{"a"}}})), 400, "'tags' not allowed in POST")
	port := must(s.send(s.network, http.MethodPost, "ports", object{"port": object{"network_id": s.net, "tags": []string{"a"}}}))
	equal[any](t, "a new port's tags", port["port"].(object)["tags"], []any{})
	equal(t, "an extension", must(extensions.Get(s.ctx, s.network, "port-security").Extract()).Alias, "port-security")
}

func TestNeutronPagesAndQuota(t *testing.T) {
	s := newSite(newCloud(t, api.Options{PageSize: 2, Quota: map[string]int{"port": 5}}).as(api.MemberCloud))
	for range 5 {
		s.newPort()
	}
	equal(t, "ports on the first page", len(must(s.send(s.network, http.MethodGet, "ports", nil))["ports"].([]any)), 2)
	equal(t, "ports on all pages", len(all(s.session, ports.List(s.network, ports.ListOpts{NetworkID: s.net}), ports.ExtractPorts)), 5)
	refused(t, ports.Create(s.ctx, s.network, ports.CreateOpts{NetworkID: s.net}).Err, 409, "Quota exceeded for resources: ['port']")
	quota := must(quotas.GetDetail(s.ctx, s.network, s.projectID).Extract())
	equal(t, "port quota", quota.Port, quotas.QuotaDetail{Used: 5, Limit: 5})
	equal(t, "rule quota", quota.SecurityGroupRule, quotas.QuotaDetail{Used: 6, Limit: 100})
}

func TestSecurityGroupRules(t *testing.T) {
	s := newSite(newCloud(t, api.Options{}).as(api.MemberCloud))
	refused(t, groups.Create(s.ctx, s.network, groups.CreateOpts{Name: "default"}).Err, 409, "SecurityGroupDefaultAlreadyExists")
	first := must(rules.Create(s.ctx, s.network, s.tcpRule(22)).Extract())
	respelled := s.tcpRule(22)
	respelled.Protocol, respelled.RemoteIPPrefix, respelled.Description = "6", "0.0.0.0/0", "other"
	refused(t, rules.Create(s.ctx, s.network, respelled).Err, 409, first.ID)
	refused(t, rules.Create(s.ctx, s.network, s.tcpRule(70000)).Err, 400, "SecurityGroupInvalidPortRange")

	bulk := func(opts ...rules.CreateOpts) error { return rules.CreateBulk(s.ctx, s.network, opts).Err }
	elsewhere := s.tcpRule(81)
	elsewhere.SecGroupID = "another"
	refused(t, bulk(s.tcpRule(80), s.tcpRule(22)), 409, "SecurityGroupRuleExists")
	refused(t, bulk(s.tcpRule(80), s.tcpRule(80)), 409, "DuplicateSecurityGroupRuleInPost")
	refused(t, bulk(s.tcpRule(80), elsewhere), 400, "SecurityGroupNotSingleGroupRules")
	check(t, bulk(s.tcpRule(80), s.tcpRule(443)))
	equal(t, "rules, with the two for egress", len(must(groups.Get(s.ctx, s.network, s.group).Extract()).Rules), 5)
}

func TestFailedBulkOfPortsLeaksAnAddress(t *testing.T) {
	s := newSite(newCloud(t, api.Options{}).as(api.MemberCloud))
	bulk := func(addresses ...string) error {
		var list []object
		for _, address := range addresses {
			list = append(list, object{"network_id": s.net, "fixed_ips": []object{{"ip_address": address}}})
		}
		return errorOf(s.send(s.network, http.MethodPost, "ports", object{"ports": list}))
	}
	refused(t, bulk("10.0.0.5", "10.9.9.9"), 400, "InvalidIpForNetwork")
	refused(t, bulk("10.0.0.5"), 409, "IpAddressAlreadyAllocated")
	check(t, bulk("10.0.0.6", "10.0.0.7"))
	equal(t, "ports", len(all(s.session, ports.List(s.network, nil), ports.ExtractPorts)), 2)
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
			{Range: prefix("10.0.0.0/24"), Gateway: addr("10.0.0.1"), RouterID: s.router, ExternalAddress: addr("203.0.113.10")},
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
