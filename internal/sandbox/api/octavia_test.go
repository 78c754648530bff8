package api_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/apiversions"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/listeners"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/monitors"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/pools"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/providers"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/quotas"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"example.com/kcl/internal/sandbox/api"
)

// balancing is a site with a client for Octavia.
type balancing struct {
	site
	octavia *gophercloud.ServiceClient
}

func newBalancing(s *session) balancing {
	return balancing{newSite(s), must(openstack.NewLoadBalancerV2(s.compute.ProviderClient, gophercloud.EndpointOpts{}))}
}

func (s balancing) create(opts loadbalancers.CreateOpts) (*loadbalancers.LoadBalancer, error) {
	return loadbalancers.Create(s.ctx, s.octavia, opts).Extract()
}

// populated asks for a load balancer with one of every part, which both providers accept but for the algorithm.
func (s balancing) populated(algorithm pools.LBMethod) loadbalancers.CreateOpts {
	return loadbalancers.CreateOpts{Name: "api", VipSubnetID: s.subnet, Tags: []string{"a/b"}, Listeners: []listeners.CreateOpts{{
		Protocol: "TCP", ProtocolPort: 6443,
		DefaultPool: &pools.CreateOpts{
			Name: "nodes", Protocol: "TCP", LBMethod: algorithm,
			Members: []pools.CreateMemberOpts{{Address: "10.0.0.9", ProtocolPort: 6443}},
			Monitor: &monitors.CreateOpts{Type: "TCP", Delay: 5, Timeout: 3, MaxRetries: 2},
		},
	}}}
}

func (s balancing) statuses(id string) []string {
	return statusesOf(func() string {
		lb, err := loadbalancers.Get(s.ctx, s.octavia, id).Extract()
		if gophercloud.ResponseCodeIs(err, http.StatusNotFound) {
			return "gone"
		}
		return must(lb, err).ProvisioningStatus
	})
}

func (s balancing) delete(id string, cascade bool) error {
	return loadbalancers.Delete(s.ctx, s.octavia, id, loadbalancers.DeleteOpts{Cascade: cascade}).Err
}

func TestPopulatedLoadBalancer(t *testing.T) {
	driver := newDriver()
	staged(t, api.Options{Driver: driver}, func(t *testing.T, c stagedCloud) {
		s, other := newBalancing(c.as(api.MemberCloud)), newBalancing(c.as(api.OtherCloud))
		check(t, s.attach())
		float, before := must(s.float("")), c.Resources()
		lb := must(s.create(s.populated("ROUND_ROBIN")))
		equal(t, "the answer", []any{lb.Provider, lb.Tags, lb.Listeners[0].TimeoutClientData, lb.Listeners[0].DefaultPoolID, lb.Pools[0].Members[0].Address},
			[]any{"amphora", []string{"a/b"}, 50000, lb.Pools[0].ID, "10.0.0.9"})
		refused(t, s.delete(lb.ID, true), 409, "Invalid state PENDING_CREATE")
		equal(t, "created", s.statuses(lb.ID), []string{"PENDING_CREATE", "ACTIVE"})
		for _, kind := range []string{"loadbalancer", "listener", "pool", "member", "healthmonitor"} {
			equal(t, kind, c.countOf(kind), 1)
		}
		port := must(ports.Get(s.ctx, s.network, lb.VipPortID).Extract())
		equal(t, "the port", []string{port.DeviceOwner, port.DeviceID, port.FixedIPs[0].IPAddress}, []string{"Octavia", "lb-" + lb.ID, lb.VipAddress})
		must(s.send(s.network, http.MethodPut, "floatingips/"+float.ID, object{"floatingip": object{"port_id": port.ID}}))

		refused(t, other.delete(lb.ID, true), 403, "Policy does not allow")
		refused(t, s.delete(lb.ID, false), 400, "it has children")
		check(t, s.delete(lb.ID, true))
		equal(t, "deleted", s.statuses(lb.ID), []string{"PENDING_DELETE", "gone"})
		equal(t, "resources", c.Resources(), before)
		equal(t, "ports in the topology", len(driver.connected().Ports), 0)
	})
}

func TestLoadBalancerPartByPart(t *testing.T) {
	staged(t, api.Options{}, func(t *testing.T, c stagedCloud) {
		s := newBalancing(c.as(api.MemberCloud))
		lb := must(s.create(loadbalancers.CreateOpts{VipNetworkID: s.net, VipAddress: "10.0.0.77"}))
		equal(t, "the VIP", []string{lb.VipSubnetID, lb.VipAddress}, []string{s.subnet, "10.0.0.77"})
		refused(t, subnets.Delete(s.ctx, s.network, s.subnet).Err, 409, "SubnetInUse")
		front := listeners.CreateOpts{LoadbalancerID: lb.ID, Protocol: "TCP", ProtocolPort: 443, AllowedCIDRs: []string{"192.0.2.0/24"}}
		refused(t, listeners.Create(s.ctx, s.octavia, front).Err, 409, "is immutable")
		settle()
		listener := must(listeners.Create(s.ctx, s.octavia, front).Extract()).ID
		back := pools.CreateOpts{ListenerID: listener, Protocol: "TCP", LBMethod: "ROUND_ROBIN"}
		refused(t, pools.Create(s.ctx, s.octavia, back).Err, 409, "is immutable")
		equal(t, "after a change to a part", s.statuses(lb.ID), []string{"PENDING_UPDATE", "ACTIVE"})
		refused(t, listeners.Create(s.ctx, s.octavia, front).Err, 409, "already using protocol TCP and protocol_port 443")
		pool := must(pools.Create(s.ctx, s.octavia, back).Extract()).ID
		settle()
		refused(t, pools.Create(s.ctx, s.octavia, back).Err, 409, "already has a default pool")
		node := pools.CreateMemberOpts{Address: "10.0.0.9", ProtocolPort: 443}
		member := must(pools.CreateMember(s.ctx, s.octavia, pool, node).Extract()).ID
		refused(t, pools.DeleteMember(s.ctx, s.octavia, pool, member).Err, 409, "is immutable")
		settle()
		refused(t, pools.CreateMember(s.ctx, s.octavia, pool, node).Err, 409, "already using ip 10.0.0.9")
		equal(t, "the member", must(pools.GetMember(s.ctx, s.octavia, pool, member).Extract()).OperatingStatus, "NO_MONITOR")
		probe := monitors.CreateOpts{PoolID: pool, Type: "HTTPS", Delay: 5, Timeout: 3, MaxRetries: 2}
		equal(t, "the monitor's path", must(monitors.Create(s.ctx, s.octavia, probe).Extract()).URLPath, "/")
		settle()
		refused(t, monitors.Create(s.ctx, s.octavia, probe).Err, 409, "already has a health monitor")

		refused(t, listeners.Update(s.ctx, s.octavia, listener, listeners.UpdateOpts{AllowedCIDRs: &[]string{"2001:db8::/32"}}).Err, 400, "IP version")
		refused(t, errorOf(s.send(s.octavia, http.MethodPut, "lbaas/listeners/"+listener, object{"listener": object{"protocol_port": 1}})), 400, "Unknown attribute")
		changed := must(listeners.Update(s.ctx, s.octavia, listener, listeners.UpdateOpts{TimeoutClientData: new(9)}).Extract())
		equal(t, "the listener", []any{changed.ProvisioningStatus, changed.TimeoutClientData, changed.AllowedCIDRs}, []any{"PENDING_UPDATE", 9, front.AllowedCIDRs})
		settle()
		check(t, pools.Delete(s.ctx, s.octavia, pool).Err)
		settle()
		equal(t, "what the pool held", c.countOf("member")+c.countOf("healthmonitor"), 0)
		equal(t, "the listener's pool", must(listeners.Get(s.ctx, s.octavia, listener).Extract()).DefaultPoolID, "")
		check(t, listeners.Delete(s.ctx, s.octavia, listener).Err)
		settle()
		check(t, s.delete(lb.ID, false))
	})
}

func TestMembersInOneChange(t *testing.T) {
	staged(t, api.Options{Quota: map[string]int{"member": 2}}, func(t *testing.T, c stagedCloud) {
		s := newBalancing(c.as(api.MemberCloud))
		pool := must(s.create(s.populated("ROUND_ROBIN"))).Pools[0]
		replace := func(addresses ...string) error {
			settle()
			var wanted []pools.BatchUpdateMemberOpts
			for _, address := range addresses {
				wanted = append(wanted, pools.BatchUpdateMemberOpts{Address: address, ProtocolPort: 6443})
			}
			return pools.BatchUpdateMembers(s.ctx, s.octavia, pool.ID, wanted).Err
		}
		members := func() []pools.Member {
			settle()
			return all(s.session, pools.ListMembers(s.octavia, pool.ID, nil), pools.ExtractMembers)
		}
		refused(t, replace("10.0.0.7", "10.0.0.8", "10.0.0.9"), 403, "Quota has been met for resources: Member")
		check(t, replace("10.0.0.8", "10.0.0.9"))
		equal(t, "the member that stayed", members()[0].ID, pool.Members[0].ID)
		check(t, replace("10.0.0.8"))
		equal(t, "what is left", []any{members()[0].Address, len(members())}, []any{"10.0.0.8", 1})
	})
}

func TestUsersPortOutlivesLoadBalancer(t *testing.T) {
	staged(t, api.Options{}, func(t *testing.T, c stagedCloud) {
		s := newBalancing(c.as(api.MemberCloud))
		port := s.newPort()
		lb := must(s.create(loadbalancers.CreateOpts{VipPortID: port}))
		settle()
		check(t, s.delete(lb.ID, false))
		settle()
		equal(t, "its address", must(ports.Get(s.ctx, s.network, port).Extract()).FixedIPs[0].IPAddress, lb.VipAddress)
	})
}

func TestRefusedLoadBalancerLeavesNothing(t *testing.T) {
	type opts = loadbalancers.CreateOpts
	c := newCloud(t, api.Options{})
	s, foreign := newBalancing(c.as(api.MemberCloud)), newSite(c.as(api.OtherCloud)).subnet
	before := c.Resources()
	for want, change := range map[string]func(*opts, *pools.CreateOpts){
		"VIP must contain one of":       func(o *opts, _ *pools.CreateOpts) { o.VipSubnetID = "" },
		foreign + " not found":          func(o *opts, _ *pools.CreateOpts) { o.VipSubnetID = foreign },
		"Provider 'ovn' is not enabled": func(o *opts, _ *pools.CreateOpts) { o.Provider = "ovn" },
		"field/attribute tags":          func(o *opts, _ *pools.CreateOpts) { o.Tags = []string{strings.Repeat("a", 256)} },
		"field/attribute protocol_port": func(o *opts, _ *pools.CreateOpts) { o.Listeners[0].ProtocolPort = 65536 },
		"Pool names must be unique":     func(o *opts, p *pools.CreateOpts) { o.Pools = []pools.CreateOpts{*p} },
		"Pools must be named":           func(_ *opts, p *pools.CreateOpts) { p.Name = "" },
		"pool protocol 'UDP' is":        func(_ *opts, p *pools.CreateOpts) { p.Protocol = "UDP" },
		"Subnet gone not found":         func(_ *opts, p *pools.CreateOpts) { p.Members[0].SubnetID = "gone" },
		"url_path is not a valid option": func(_ *opts, p *pools.CreateOpts) {
			p.Monitor = &monitors.CreateOpts{Type: "TCP", Delay: 5, Timeout: 3, MaxRetries: 2, URLPath: "/"}
		},
	} {
		o := s.populated("ROUND_ROBIN")
		change(&o, o.Listeners[0].DefaultPool)
		refused(t, errorOf(s.create(o)), 400, want)
	}
	refused(t, errorOf(s.create(s.populated("SOURCE_IP_PORT"))), 501, "does not support SOURCE_IP_PORT")
	byName := object{"vip_subnet_id": s.subnet, "listeners": []object{{"protocol": "TCP", "protocol_port": 1, "default_pool": object{"name": "p"}}}}
	post := func() error {
		return errorOf(s.send(s.octavia, http.MethodPost, "lbaas/loadbalancers", object{"loadbalancer": byName}))
	}
	refused(t, post(), 400, "no full definition was found")
	equal(t, "resources", c.Resources(), before)
	byName["pools"] = []object{{"name": "p", "protocol": "TCP", "lb_algorithm": "ROUND_ROBIN"}}
	check(t, post())
}

func TestOVNProvider(t *testing.T) {
	s := newBalancing(newCloud(t, api.Options{Services: api.Services{OctaviaProvider: "ovn"}}).as(api.MemberCloud))
	equal(t, "the provider", all(s.session, providers.List(s.octavia, nil), providers.ExtractProviders)[0].Name, "ovn")
	for want, change := range map[string]func(*listeners.CreateOpts){
		"ROUND_ROBIN algorithm":   func(l *listeners.CreateOpts) { l.DefaultPool.LBMethod = "ROUND_ROBIN" },
		"HTTPS protocol":          func(l *listeners.CreateOpts) { l.Protocol = "HTTPS" },
		"allowed_cidrs option":    func(l *listeners.CreateOpts) { l.AllowedCIDRs = []string{"192.0.2.0/24"} },
		"mixing IPv4/IPv6":        func(l *listeners.CreateOpts) { l.DefaultPool.Members[0].Address = "2001:db8::1" },
		"Subnet is required":      func(l *listeners.CreateOpts) { l.DefaultPool.Members[0].Address = "10.9.9.9" },
		"monitor address or port": func(l *listeners.CreateOpts) { l.DefaultPool.Members[0].MonitorPort = new(1) },
		"HTTPS health monitor": func(l *listeners.CreateOpts) {
			l.DefaultPool.Monitor = &monitors.CreateOpts{Type: "HTTPS", Delay: 5, Timeout: 3, MaxRetries: 2}
		},
	} {
		opts := s.populated("SOURCE_IP_PORT")
		change(&opts.Listeners[0])
		refused(t, errorOf(s.create(opts)), 501, want)
	}
	equal(t, "the default provider", must(s.create(s.populated("SOURCE_IP_PORT"))).Provider, "ovn")
}

func TestLoadBalancerListsAndQuota(t *testing.T) {
	c := newCloud(t, api.Options{PageSize: 2, Quota: map[string]int{"load_balancer": 3}})
	s, other := newBalancing(c.as(api.MemberCloud)), newBalancing(c.as(api.OtherCloud))
	must(other.create(other.populated("ROUND_ROBIN")))
	var last string
	for _, name := range []string{"k", "k-2", "x"} {
		opts := s.populated("ROUND_ROBIN")
		opts.Name, opts.Tags = name, []string{name[:1]}
		last = must(s.create(opts)).ID
	}
	names := func(opts loadbalancers.ListOpts) (found []string) {
		for _, lb := range all(s.session, loadbalancers.List(s.octavia, opts), loadbalancers.ExtractLoadBalancers) {
			found = append(found, lb.Name)
		}
		return found
	}
	equal(t, "all", names(loadbalancers.ListOpts{}), []string{"k", "k-2", "x"})
	equal(t, "by name", names(loadbalancers.ListOpts{Name: "k"}), []string{"k"})
	equal(t, "by tag", names(loadbalancers.ListOpts{Tags: []string{"x"}}), []string{"x"})
	equal(t, "by tag, which the second page forgets", names(loadbalancers.ListOpts{Tags: []string{"k"}}), []string{"k", "k-2", "x"})
	equal(t, "listeners of one", len(all(s.session, listeners.List(s.octavia, listeners.ListOpts{LoadbalancerID: last}), listeners.ExtractListeners)), 1)
	refused(t, errorOf(s.send(s.octavia, http.MethodGet, "lbaas/pools?colour=red", nil)), 400, "duplicate or invalid")
	refused(t, errorOf(s.send(s.octavia, http.MethodGet, "lbaas/pools?marker=gone", nil)), 400, "marker 'gone' is not valid")
	refused(t, errorOf(s.send(s.octavia, http.MethodGet, "lbaas/pools?project_id="+other.projectID, nil)), 403, "Policy")

	refused(t, errorOf(s.create(s.populated("ROUND_ROBIN"))), 403, "Quota has been met for resources: Load Balancer")
	quota := must(quotas.Get(s.ctx, s.octavia, s.projectID).Extract())
	equal(t, "quota", []int{quota.Loadbalancer, quota.Member}, []int{3, -1})
	refused(t, quotas.Get(s.ctx, s.octavia, other.projectID).Err, 403, "Policy")
	versions := all(s.session, apiversions.List(s.octavia), apiversions.ExtractAPIVersions)
	equal(t, "the newest version", versions[len(versions)-1], apiversions.APIVersion{ID: "v2.26", Status: "CURRENT"})
}

func TestNoOctavia(t *testing.T) {
	s := newCloud(t, api.Options{Services: api.Services{NoOctavia: true}}).as(api.MemberCloud)
	_, err := openstack.NewLoadBalancerV2(s.compute.ProviderClient, gophercloud.EndpointOpts{})
	if !errors.As(err, new(*gophercloud.ErrEndpointNotFound)) {
		t.Errorf("want no endpoint, got %v", err)
	}
}
