package api_test

import (
	"errors"
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/listeners"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/monitors"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/pools"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/providers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/sandbox/compute"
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
		s := newBalancing(c.as(api.MemberCloud))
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

		check(t, s.delete(lb.ID, true))
		equal(t, "deleted", s.statuses(lb.ID), []string{"PENDING_DELETE", "gone"})
		equal(t, "resources", c.Resources(), before)
		equal(t, "ports in the topology", len(driver.connected().Ports), 0)
	})
}

func TestPendingLoadBalancerIsImmutable(t *testing.T) {
	staged(t, api.Options{}, func(t *testing.T, c stagedCloud) {
		s := newBalancing(c.as(api.MemberCloud))
		lb := must(s.create(loadbalancers.CreateOpts{VipNetworkID: s.net, VipAddress: "10.0.0.77"}))
		equal(t, "the VIP", []string{lb.VipSubnetID, lb.VipAddress}, []string{s.subnet, "10.0.0.77"})
		refused(t, subnets.Delete(s.ctx, s.network, s.subnet).Err, 409, "SubnetInUse")
		front := listeners.CreateOpts{LoadbalancerID: lb.ID, Protocol: "TCP", ProtocolPort: 443}
		refused(t, listeners.Create(s.ctx, s.octavia, front).Err, 409, "is immutable")
		settle()
		back := pools.CreateOpts{ListenerID: must(listeners.Create(s.ctx, s.octavia, front).Extract()).ID, Protocol: "TCP", LBMethod: "ROUND_ROBIN"}
		refused(t, pools.Create(s.ctx, s.octavia, back).Err, 409, "is immutable")
		equal(t, "after a change to a part", s.statuses(lb.ID), []string{"PENDING_UPDATE", "ACTIVE"})
		pool := must(pools.Create(s.ctx, s.octavia, back).Extract()).ID
		settle()
		member := must(pools.CreateMember(s.ctx, s.octavia, pool, pools.CreateMemberOpts{Address: "10.0.0.9", ProtocolPort: 443}).Extract()).ID
		refused(t, pools.DeleteMember(s.ctx, s.octavia, pool, member).Err, 409, "is immutable")
		settle()
		check(t, pools.Delete(s.ctx, s.octavia, pool).Err)
		settle()
		equal(t, "what the pool held", c.countOf("member"), 0)
	})
}

func TestLoadBalancerWithABadSubnetLeavesNothing(t *testing.T) {
	c := newCloud(t, api.Options{})
	s, foreign := newBalancing(c.as(api.MemberCloud)), newSite(c.as(api.OtherCloud)).subnet
	before, opts := c.Resources(), s.populated("ROUND_ROBIN")
	opts.Listeners[0].DefaultPool.Members[0].SubnetID = "gone"
	refused(t, errorOf(s.create(opts)), 400, "Subnet gone not found")
	refused(t, errorOf(s.create(loadbalancers.CreateOpts{VipSubnetID: foreign})), 400, foreign+" not found")
	equal(t, "resources", c.Resources(), before)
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

func TestNoOctavia(t *testing.T) {
	s := newCloud(t, api.Options{Services: api.Services{NoOctavia: true}}).as(api.MemberCloud)
	_, err := openstack.NewLoadBalancerV2(s.compute.ProviderClient, gophercloud.EndpointOpts{})
	if !errors.As(err, new(*gophercloud.ErrEndpointNotFound)) {
		t.Errorf("want no endpoint, got %v", err)
	}
}

// balancingDriver runs load balancers, and finds healthy the members that a test says.
type balancingDriver struct {
	*fakeDriver
	healthy map[string]bool
}

func (d balancingDriver) Healthy(memberID string) bool { return d.healthy[memberID] }

func TestDriverRunsALoadBalancerAndReportsItsHealth(t *testing.T) {
	driver := balancingDriver{newDriver(), map[string]bool{}}
	staged(t, api.Options{Driver: driver}, func(t *testing.T, c stagedCloud) {
		s := newBalancing(c.as(api.MemberCloud))
		before, opts := c.Resources(), s.populated("ROUND_ROBIN")
		back := opts.Listeners[0].DefaultPool
		back.Members = append(back.Members, pools.CreateMemberOpts{Address: "10.0.0.10", ProtocolPort: 6443})
		lb := must(s.create(opts))
		settle()
		first, second := lb.Pools[0].Members[0].ID, lb.Pools[0].Members[1].ID
		operating := func() string { return must(loadbalancers.Get(s.ctx, s.octavia, lb.ID).Extract()).OperatingStatus }
		equal(t, "with no healthy member", operating(), "ERROR")
		driver.healthy[first] = true
		equal(t, "with one of two", operating(), "DEGRADED")

		check(t, pools.DeleteMember(s.ctx, s.octavia, lb.Pools[0].ID, second).Err)
		settle()
		equal(t, "with the healthy one alone", operating(), "ONLINE")
		vip, member := netip.MustParseAddr(lb.VipAddress), netip.MustParseAddrPort("10.0.0.9:6443")
		equal(t, "what the driver runs", driver.connected().Balancers, []compute.Balancer{{
			ID: lb.ID, NetworkID: s.net, Address: vip, Source: vip.Next(), Proxy: true,
			Listeners: []compute.Listener{{
				Port: 6443, ConnectTimeout: 5 * time.Second, IdleTimeout: 50 * time.Second,
				Members: []compute.Member{{ID: first, Address: member, Probed: member, Weight: 1}},
				Monitor: compute.Monitor{Delay: 5 * time.Second, Timeout: 3 * time.Second, Rise: 2, Fall: 3},
			}},
		}}, cmpopts.EquateComparable(vip, member))

		check(t, s.delete(lb.ID, true))
		settle()
		equal(t, "resources", c.Resources(), before)
		equal(t, "load balancers in the topology", len(driver.connected().Balancers), 0)
	})
}
