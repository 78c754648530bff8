package provision

import (
	"context"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
)

// balancerTimeout allows for an amphora, which is a server that boots.
const balancerTimeout = 25 * time.Minute

// Balancer describes the load balancer in front of the control plane.
type Balancer struct {
	Provider string
	// Members are the control plane's ports. The balancer's address is in the first one's subnet.
	Members   []engine.Out[Port]
	Listeners []Listener
	// Allowed is nil to let everyone in.
	Allowed []netip.Prefix
	// Address, if valid, is the one that users know already.
	Address netip.Addr
}

// Listener passes one TCP port on to the same port of the members.
type Listener struct {
	Name string
	Port int
	// HealthPath, if set, answers 200 by HTTPS on a member that is fit.
	HealthPath string
}

// balancerStep builds a load balancer one call at a time, which every provider
// can do, and so mends one that has lost a part.
type balancerStep struct {
	Builder
	Balancer
	replacements
	members []func() Port
}

// Balancer makes the API's load balancer, and gives the port of its address.
func (b Builder) Balancer(wanted Balancer) engine.Out[Port] {
	step := b.networkStep("load-balancer", "Load balancer")
	step.Timeout = balancerTimeout
	step.Fix = "See `openstack loadbalancer status show " + b.Owner.apiName() + "`, then run the same command again. " +
		"Only the cloud's operator can free one that stays pending; meanwhile `openstack floating ip set --port SERVER ADDRESS`, with a control-plane server's name, lets you in."
	s := &balancerStep{Builder: b, Balancer: wanted}
	s.advice = "Octavia tells only the cloud's operator why. The same command replaces it. For a new cluster that does without it, set api.endpoint to keepalived."
	for _, port := range wanted.Members {
		s.members = append(s.members, engine.Input(step, port))
	}
	return engine.Output(step, s.check)
}

func (s *balancerStep) check(ctx context.Context) (Port, engine.Verdict, error) {
	s.balancers.expire(pollAge)
	found, err := s.balancers.owned(ctx, s.Owner)
	if err != nil {
		return Port{}, engine.Verdict{}, err
	}
	// Octavia takes no change while one is under way, nor a twin's removal.
	for _, lb := range found {
		if !atRest(lb) {
			return Port{}, engine.Wait("Octavia (%s)", strings.ToLower(strings.ReplaceAll(lb.ProvisioningStatus, "_", " "))), nil
		}
	}
	lb, verdict, err := s.balancers.only(ctx, found, s.Owner.apiName(), s.create)
	switch {
	case !verdict.IsDone():
		return Port{}, verdict, err
	case lb.ProvisioningStatus == balancerError:
		verdict, err := s.replace("load balancer "+lb.Name, "it is in ERROR", func(ctx context.Context) error { return s.balancers.discard(ctx, lb.ID) })
		return Port{}, verdict, err
	case !lb.AdminStateUp:
		return Port{}, s.change("enable the load balancer", func(ctx context.Context) error {
			return loadbalancers.Update(ctx, s.session.LoadBalancer, lb.ID, loadbalancers.UpdateOpts{AdminStateUp: new(true)}).Err
		}), nil
	}
	if err := s.tracker.save(purpose{kind: KindLoadBalancer, role: s.Owner.apiName()}, lb.ID); err != nil {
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
	opts := loadbalancers.CreateOpts{Name: s.Owner.apiName(), Description: s.Owner.mark(), Provider: s.Provider, VipSubnetID: s.members[0]().SubnetID}
	if s.Address.IsValid() {
		known := opts
		known.VipAddress = s.Address.String()
		// On another project's network, a member may not choose an address.
		if lb, err := loadbalancers.Create(ctx, s.session.LoadBalancer, known).Extract(); cloud.Status(err) != http.StatusForbidden {
			return lb, err
		}
	}
	return loadbalancers.Create(ctx, s.session.LoadBalancer, opts).Extract()
}

// replacePart is for a part in ERROR, around which Octavia calls the load balancer ACTIVE.
func (s *balancerStep) replacePart(what string, remove func(context.Context) error) (engine.Verdict, error) {
	return s.replace(what, "it is in ERROR", func(ctx context.Context) error { return s.balancers.record(nil, remove(ctx)) })
}

// change makes a call after which the load balancer is pending.
func (s *balancerStep) change(summary string, call func(context.Context) error) engine.Verdict {
	return engine.Change(summary, func(ctx context.Context) error {
		s.requested = true
		return s.balancers.record(nil, call(ctx))
	})
}
