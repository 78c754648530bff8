package provision

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/listeners"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/monitors"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/pools"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// balancerTimeout allows each try the time that Octavia takes to give up on an amphora, which is a server that boots.
const balancerTimeout = (maxReplacements + 1) * 15 * time.Minute

const otherBalancers = "Until a load balancer has worked, you can set loadBalancer.provider to another provider that `kcl cloud check` lists, such as ovn, or set api.endpoint to keepalived."

// Balancer describes the load balancer in front of the control plane.
type Balancer struct {
	Provider string
	// Members are the control plane's ports. The balancer's address is in the first one's subnet.
	Members   []engine.Out[Port]
	Listeners []Listener
	// Allowed lists the CIDRs that may connect. It is nil to allow everyone.
	Allowed []netip.Prefix
	// Address, if valid, is the address of an earlier load balancer, which clients already use.
	Address netip.Addr
	// Unproven is set while the cluster has never had a working load balancer.
	Unproven bool
}

// Listener passes one TCP port on to the same port of the members.
type Listener struct {
	Name string
	Port int
	// HealthPath, if set, is an HTTPS path at which a healthy member answers 200.
	HealthPath string
}

// balancerStep builds a load balancer one call at a time. Every provider supports that, and it also repairs one that has lost a part.
type balancerStep struct {
	inv   *resource.Inventory
	owner resource.Owner
	Balancer
	replacements
	members []func() Port
}

// Balancer creates the API's load balancer, and returns the port of its address.
func (b Builder) Balancer(wanted Balancer) engine.Out[Port] {
	step := b.networkStep("load-balancer", "Load balancer").Reaches(state.LoadBalancerRequested)
	step.Timeout = balancerTimeout
	step.Fix = "See `openstack loadbalancer status show " + b.Owner.APIName() + "`, then run the same command again. " +
		"Only the cloud's operator can free one that stays pending; meanwhile `openstack floating ip set --port SERVER ADDRESS`, with a control-plane server's name, lets you in. " + otherBalancers
	s := &balancerStep{inv: b.Inventory, owner: b.Owner, Balancer: wanted}
	s.advice = "Octavia tells only the cloud's operator why. The same command replaces it. " + otherBalancers
	for _, port := range wanted.Members {
		s.members = append(s.members, engine.Input(step, port))
	}
	return engine.Output(step, s.check)
}

// NoBalancer deletes a load balancer that never worked, after the file has chosen another endpoint. It calls gone once there is none.
func (b Builder) NoBalancer(gone func() error) *engine.Step {
	step, cache := b.networkStep("no-load-balancer", "The unused load balancer"), b.Inventory.LoadBalancers
	step.Timeout, step.Fix = balancerTimeout, "Only the cloud's operator can free a load balancer that stays pending. Then run the same command again."
	step.Check = func(ctx context.Context) (engine.Verdict, error) {
		cache.Expire(resource.PollAge)
		left, err := cache.Owned(ctx, b.Owner)
		switch {
		case err != nil:
			return engine.Verdict{}, err
		case len(left) == 0:
			return engine.Done(""), gone()
		case !resource.IsIdle(left[0]):
			return engine.Wait("Octavia (%s)", left[0].ProvisioningStatus), nil
		}
		return engine.Change("delete load balancer "+left[0].Name, func(ctx context.Context) error { return cache.Discard(ctx, left[0].ID) }), nil
	}
	return step
}

func (s *balancerStep) check(ctx context.Context) (Port, engine.Verdict, error) {
	s.inv.LoadBalancers.Expire(resource.PollAge)
	found, err := s.inv.LoadBalancers.Owned(ctx, s.owner)
	if err != nil {
		return Port{}, engine.Verdict{}, err
	}
	// Octavia accepts no change while another is pending, not even the deletion of a duplicate.
	for _, lb := range found {
		if !resource.IsIdle(lb) {
			return Port{}, engine.Wait("Octavia (%s)", strings.ToLower(strings.ReplaceAll(lb.ProvisioningStatus, "_", " "))), nil
		}
	}
	lb, verdict, err := s.inv.LoadBalancers.EnsureOneOf(ctx, found, s.owner.APIName(), s.create)
	switch {
	case !verdict.IsDone():
		return Port{}, verdict, err
	case lb.ProvisioningStatus == resource.BalancerError:
		verdict, err := s.replace("load balancer "+lb.Name, "it is in ERROR", func(ctx context.Context) error { return s.inv.LoadBalancers.Discard(ctx, lb.ID) })
		return Port{}, verdict, err
	case s.Unproven && !s.requested && lb.Provider != s.Provider:
		return Port{}, engine.Change("replace the load balancer of the provider "+lb.Provider, func(ctx context.Context) error { return s.inv.LoadBalancers.Discard(ctx, lb.ID) }), nil
	case !lb.AdminStateUp:
		return Port{}, s.change("enable the load balancer", func(ctx context.Context) error {
			return loadbalancers.Update(ctx, s.inv.Session.LoadBalancer, lb.ID, loadbalancers.UpdateOpts{AdminStateUp: new(true)}).Err
		}), nil
	}
	if err := s.inv.Tracker.Save(resource.Purpose{Kind: resource.KindLoadBalancer, Role: s.owner.APIName()}, lb.ID); err != nil {
		return Port{}, engine.Verdict{}, err
	}
	if verdict, err := s.checkListeners(ctx, lb); !verdict.IsDone() {
		return Port{}, verdict, err
	}
	address, err := netip.ParseAddr(lb.VipAddress)
	return Port{ID: lb.VipPortID, Address: address, SubnetID: lb.VipSubnetID}, engine.Done(lb.VipAddress), err
}

func (s *balancerStep) create(ctx context.Context) (*loadbalancers.LoadBalancer, error) {
	s.requested = true
	opts := loadbalancers.CreateOpts{Name: s.owner.APIName(), Description: s.owner.Tag(), Provider: s.Provider, VipSubnetID: s.members[0]().SubnetID}
	if s.Address.IsValid() {
		known := opts
		known.VipAddress = s.Address.String()
		// On another project's network, a member may not choose an address.
		if lb, err := loadbalancers.Create(ctx, s.inv.Session.LoadBalancer, known).Extract(); cloud.Status(err) != http.StatusForbidden {
			return lb, err
		}
	}
	return loadbalancers.Create(ctx, s.inv.Session.LoadBalancer, opts).Extract()
}

// replacePart replaces a part that is in ERROR while Octavia reports the load balancer itself as ACTIVE.
func (s *balancerStep) replacePart(what string, remove func(context.Context) error) (engine.Verdict, error) {
	return s.replace(what, "it is in ERROR", func(ctx context.Context) error { return s.inv.LoadBalancers.Record(nil, remove(ctx)) })
}

// change makes a call after which the load balancer is pending.
func (s *balancerStep) change(summary string, call func(context.Context) error) engine.Verdict {
	return engine.Change(summary, func(ctx context.Context) error {
		s.requested = true
		return s.inv.LoadBalancers.Record(nil, call(ctx))
	})
}

const (
	// idleMillis replaces Octavia's default of 50 seconds, which would cut off an idle `kubectl logs -f` or shell.
	idleMillis    = int(24 * time.Hour / time.Millisecond)
	connectMillis = 2000
)

func (s *balancerStep) checkListeners(ctx context.Context, lb loadbalancers.LoadBalancer) (engine.Verdict, error) {
	client := s.inv.Session.LoadBalancer
	all, err := resource.ListAll(ctx, listeners.List(client, listeners.ListOpts{LoadbalancerID: lb.ID}), listeners.ExtractListeners)
	if err != nil {
		return engine.Verdict{}, err
	}
	for _, wanted := range s.Listeners {
		at := slices.IndexFunc(all, func(l listeners.Listener) bool {
			return l.ProtocolPort == wanted.Port && len(l.Loadbalancers) > 0 && l.Loadbalancers[0].ID == lb.ID
		})
		if at < 0 {
			return s.change("add a listener for "+wanted.Name, func(ctx context.Context) error {
				return listeners.Create(ctx, client, s.listener(lb, wanted)).Err
			}), nil
		}
		if verdict, err := s.checkListener(ctx, lb, all[at], wanted); !verdict.IsDone() {
			return verdict, err
		}
	}
	return engine.Done(""), nil
}

func (s *balancerStep) listener(lb loadbalancers.LoadBalancer, wanted Listener) listeners.CreateOpts {
	opts := listeners.CreateOpts{Name: s.partName(wanted), LoadbalancerID: lb.ID, Protocol: listeners.ProtocolTCP, ProtocolPort: wanted.Port}
	if s.Provider != spec.ProviderOVN {
		opts.TimeoutClientData, opts.TimeoutMemberData, opts.TimeoutMemberConnect = new(idleMillis), new(idleMillis), new(connectMillis)
		opts.AllowedCIDRs = s.allowed()
	}
	return opts
}

func (s *balancerStep) partName(l Listener) string {
	return fmt.Sprintf("%s-%d", s.owner.APIName(), l.Port)
}

// allowed is empty on OVN, where the members' security groups see the client's address and filter it.
func (s *balancerStep) allowed() []string {
	cidrs := []string{}
	for _, from := range s.Allowed {
		if s.Provider != spec.ProviderOVN {
			cidrs = append(cidrs, from.String())
		}
	}
	return sortedSet(cidrs)
}

func sortedSet(items []string) []string {
	slices.Sort(items)
	return slices.Compact(items)
}

func (s *balancerStep) checkListener(ctx context.Context, lb loadbalancers.LoadBalancer, have listeners.Listener, wanted Listener) (engine.Verdict, error) {
	client := s.inv.Session.LoadBalancer
	if have.ProvisioningStatus == resource.BalancerError {
		if have.DefaultPoolID != "" {
			// A pool outlives its listener.
			return s.change("remove the pool of the broken listener for "+wanted.Name, s.deletePool(have.DefaultPoolID)), nil
		}
		return s.replacePart("the listener for "+wanted.Name, func(ctx context.Context) error { return listeners.Delete(ctx, client, have.ID).Err })
	}
	if allowed := s.allowed(); !slices.Equal(sortedSet(have.AllowedCIDRs), allowed) {
		return s.change("set which CIDRs may reach "+wanted.Name+" by the load balancer", func(ctx context.Context) error {
			return listeners.Update(ctx, client, have.ID, listeners.UpdateOpts{AllowedCIDRs: &allowed}).Err
		}), nil
	}
	if !have.AdminStateUp {
		return s.change("enable the listener for "+wanted.Name, func(ctx context.Context) error {
			return listeners.Update(ctx, client, have.ID, listeners.UpdateOpts{AdminStateUp: new(true)}).Err
		}), nil
	}
	if have.DefaultPoolID == "" {
		return s.providePool(ctx, lb, have.ID, wanted)
	}
	pool, err := pools.Get(ctx, client, have.DefaultPoolID).Extract()
	if err != nil {
		return engine.Verdict{}, cloud.Explain(err)
	}
	if pool.ProvisioningStatus == resource.BalancerError {
		return s.replacePart("the pool for "+wanted.Name, s.deletePool(pool.ID))
	}
	if verdict, err := s.checkMembers(ctx, pool.ID, wanted); !verdict.IsDone() {
		return verdict, err
	}
	return s.checkMonitor(ctx, pool, wanted)
}

// providePool reattaches the pool that a listener has lost, if it still exists, and otherwise creates a new one.
func (s *balancerStep) providePool(ctx context.Context, lb loadbalancers.LoadBalancer, listenerID string, wanted Listener) (engine.Verdict, error) {
	client := s.inv.Session.LoadBalancer
	switch id, err := s.detachedPool(ctx, lb, wanted); {
	case err != nil:
		return engine.Verdict{}, err
	case id != "":
		return s.change("attach the pool for "+wanted.Name+" to its listener", func(ctx context.Context) error {
			return listeners.Update(ctx, client, listenerID, listeners.UpdateOpts{DefaultPoolID: &id}).Err
		}), nil
	}
	opts := pools.CreateOpts{Name: s.partName(wanted), ListenerID: listenerID, Protocol: pools.ProtocolTCP, LBMethod: pools.LBMethodRoundRobin}
	if s.Provider == spec.ProviderOVN {
		opts.LBMethod = pools.LBMethodSourceIpPort
	}
	return s.change("add a pool for "+wanted.Name, func(ctx context.Context) error { return pools.Create(ctx, client, opts).Err }), nil
}

// detachedPool finds a pool that has no listener, and whose members are control-plane nodes at the listener's port.
func (s *balancerStep) detachedPool(ctx context.Context, lb loadbalancers.LoadBalancer, wanted Listener) (string, error) {
	client := s.inv.Session.LoadBalancer
	for _, reference := range lb.Pools {
		pool, err := pools.Get(ctx, client, reference.ID).Extract()
		if err != nil {
			return "", cloud.Explain(err)
		}
		if len(pool.Listeners) > 0 {
			continue
		}
		members, err := resource.ListAll(ctx, pools.ListMembers(client, pool.ID, nil), pools.ExtractMembers)
		if err != nil || slices.ContainsFunc(members, func(m pools.Member) bool {
			return m.ProtocolPort == wanted.Port && slices.ContainsFunc(s.members, func(port func() Port) bool { return port().Address.String() == m.Address })
		}) {
			return pool.ID, err
		}
	}
	return "", nil
}

func (s *balancerStep) deletePool(id string) func(context.Context) error {
	return func(ctx context.Context) error { return pools.Delete(ctx, s.inv.Session.LoadBalancer, id).Err }
}

func (s *balancerStep) checkMonitor(ctx context.Context, pool *pools.Pool, l Listener) (engine.Verdict, error) {
	client := s.inv.Session.LoadBalancer
	if pool.MonitorID == "" {
		return s.change("add a health monitor for "+l.Name, func(ctx context.Context) error {
			return monitors.Create(ctx, client, s.monitor(pool.ID, l)).Err
		}), nil
	}
	monitor, err := monitors.Get(ctx, client, pool.MonitorID).Extract()
	if err != nil {
		return engine.Verdict{}, cloud.Explain(err)
	}
	if monitor.ProvisioningStatus == resource.BalancerError {
		return s.replacePart("the health monitor for "+l.Name, func(ctx context.Context) error { return monitors.Delete(ctx, client, monitor.ID).Err })
	}
	return engine.Done(""), nil
}

func (s *balancerStep) checkMembers(ctx context.Context, poolID string, l Listener) (engine.Verdict, error) {
	members, err := resource.ListAll(ctx, pools.ListMembers(s.inv.Session.LoadBalancer, poolID, nil), pools.ExtractMembers)
	if err != nil {
		return engine.Verdict{}, err
	}
	for _, m := range members {
		if m.ProvisioningStatus == resource.BalancerError {
			return s.replacePart("the member "+m.Address+" for "+l.Name, func(ctx context.Context) error {
				return pools.DeleteMember(ctx, s.inv.Session.LoadBalancer, poolID, m.ID).Err
			})
		}
	}
	var wanted []pools.BatchUpdateMemberOpts
	same := len(members) == len(s.members)
	for _, port := range s.members {
		address := port().Address.String()
		wanted = append(wanted, pools.BatchUpdateMemberOpts{Address: address, ProtocolPort: l.Port, SubnetID: new(port().SubnetID)})
		same = same && slices.ContainsFunc(members, func(m pools.Member) bool { return m.Address == address && m.ProtocolPort == l.Port })
	}
	if same {
		return engine.Done(""), nil
	}
	return s.change("put the control plane in the pool for "+l.Name, func(ctx context.Context) error {
		return pools.BatchUpdateMembers(ctx, s.inv.Session.LoadBalancer, poolID, wanted).Err
	}), nil
}

// monitor takes a dead member out of service within 13 seconds.
func (s *balancerStep) monitor(poolID string, l Listener) monitors.CreateOpts {
	opts := monitors.CreateOpts{Name: s.partName(l), PoolID: poolID, Type: monitors.TypeTCP, Delay: 5, Timeout: 3, MaxRetries: 1, MaxRetriesDown: 2}
	if l.HealthPath != "" && s.Provider != spec.ProviderOVN {
		opts.Type, opts.URLPath, opts.ExpectedCodes = monitors.TypeHTTPS, l.HealthPath, "200"
	}
	return opts
}
