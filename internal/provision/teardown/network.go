package teardown

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
)

// checkUnused stops the deletion if a foreign resource uses the cluster's network, router or security groups.
func (t *teardown) checkUnused(ctx context.Context) (engine.Verdict, error) {
	t.inv.Ports.Expire(0)
	ourNetworks, ourSubnets, ourRouters := t.ownedLabels(ctx, t.inv.Networks), t.ownedLabels(ctx, t.inv.Subnets), t.ownedLabels(ctx, t.inv.Routers)
	ourGroups := t.ownedLabels(ctx, t.inv.SecurityGroups)
	has := func(labels []resource.Label, id string) bool { return slices.ContainsFunc(labels, resource.WithID(id)) }
	isForeign := func(p ports.Port) bool {
		onNetwork, onRouter := has(ourNetworks, p.NetworkID), has(ourRouters, p.DeviceID)
		if resource.IsRouterInterface(p) {
			onSubnet := slices.ContainsFunc(ourSubnets, func(l resource.Label) bool { return resource.InSubnet(p, l.ID) })
			return (onNetwork || onSubnet) != onRouter
		}
		inGroup := slices.ContainsFunc(p.SecurityGroups, func(id string) bool { return has(ourGroups, id) })
		return (onNetwork || inGroup) && !resource.IsNeutronPort(p) && t.inv.Ports.Label(p).Owner != t.owner
	}
	all, err := t.visiblePorts(ctx, ourNetworks)
	if err != nil {
		return engine.Verdict{}, err
	}
	foreign := slices.DeleteFunc(all, func(p ports.Port) bool { return !isForeign(p) })
	if wait, err := t.lingering(ctx, foreign); wait || err != nil {
		return engine.Wait("Octavia to remove its port %s", foreign[0].ID), err
	}
	var lines []string
	for _, p := range foreign {
		lines = append(lines, fmt.Sprintf("port %s %q, used by %s %s", p.ID, p.Name, p.DeviceOwner, p.DeviceID))
	}
	// Deleting a network also deletes its subnets.
	added, err := t.inv.Subnets.Find(ctx, func(s subnets.Subnet) bool {
		return has(ourNetworks, s.NetworkID) && t.inv.Subnets.Label(s).Owner != t.owner
	})
	for _, s := range added {
		lines = append(lines, fmt.Sprintf("subnet %s %q", s.ID, s.Name))
	}
	if err != nil || len(lines) == 0 {
		return engine.Done(""), err
	}
	return engine.Verdict{}, failure.New(failure.Failed, "the cluster's network, router or security groups are used by resources that kcl did not create, so they are kept").
		WithEvidence(lines).WithFix("Remove or move those, then run the same command again. If one was the cluster's until its description was edited, delete it.")
}

// visiblePorts returns the project's ports, and those of other projects on the networks, which a network's owner may see.
func (t *teardown) visiblePorts(ctx context.Context, networks []resource.Label) ([]ports.Port, error) {
	var all []ports.Port
	onNetwork := make([][]ports.Port, len(networks))
	calls := []func(context.Context) error{resource.Into(&all, t.inv.Ports.All)}
	for i, network := range networks {
		calls = append(calls, func(ctx context.Context) (err error) {
			if onNetwork[i], err = resource.ListAll(ctx, ports.List(t.inv.Session.Network, ports.ListOpts{NetworkID: network.ID}), ports.ExtractPorts); err != nil {
				return fmt.Errorf("list the ports of network %s: %w", network.Name, err)
			}
			return nil
		})
	}
	if err := resource.Concurrently(ctx, calls...); err != nil {
		return nil, err
	}
	for i, network := range networks {
		all = append(all, slices.DeleteFunc(onNetwork[i], func(p ports.Port) bool {
			return p.NetworkID != network.ID || slices.ContainsFunc(all, func(own ports.Port) bool { return own.ID == p.ID })
		})...)
	}
	return all, nil
}

func (t *teardown) detachRouter(ctx context.Context) (engine.Verdict, error) {
	ours, err := t.inv.Routers.Owned(ctx, t.owner)
	for _, router := range ours {
		attached, err := t.inv.Ports.Find(ctx, func(p ports.Port) bool { return p.DeviceID == router.ID && resource.IsRouterInterface(p) })
		if err != nil {
			return engine.Verdict{}, err
		}
		if len(attached) > 0 {
			return engine.Change("disconnect the subnet from the router", func(ctx context.Context) error {
				result := routers.RemoveInterface(ctx, t.inv.Session.Network, router.ID, routers.RemoveInterfaceOpts{PortID: attached[0].ID})
				if result.Err != nil {
					return t.inv.Ports.Record(nil, result.Err)
				}
				t.inv.Ports.Replace(attached[0].ID)
				return nil
			}), nil
		}
	}
	return engine.Done(""), err
}

const (
	// balancerRemovalTimeout allows for a load balancer whose creation must finish first.
	balancerRemovalTimeout = 20 * time.Minute
	// balancerPortsGrace is how long Octavia's ports may outlast their load balancer.
	balancerPortsGrace = 30 * time.Second

	stuckBalancer = "See `openstack loadbalancer list`. Only the cloud's operator can free one that stays PENDING or returns to ERROR. " +
		"Then run the same command again."
)

func (t *teardown) removeBalancers(ctx context.Context) (steps []*engine.Step) {
	for _, l := range t.ownedLabels(ctx, t.inv.LoadBalancers) {
		step := t.removeOne(t.inv.LoadBalancers, l).After(t.before(t.inv.LoadBalancers.Kind)...)
		step.Timeout, step.Fix = balancerRemovalTimeout, stuckBalancer
		step.Check = func(ctx context.Context) (engine.Verdict, error) {
			t.inv.LoadBalancers.Expire(resource.PollAge)
			left, err := t.inv.LoadBalancers.Find(ctx, func(b loadbalancers.LoadBalancer) bool { return b.ID == l.ID })
			return t.deleteIdle(left), err
		}
		steps = append(steps, step)
	}
	return steps
}

// deleteIdle deletes the load balancers that have no pending change, and waits for the others.
func (t *teardown) deleteIdle(left []loadbalancers.LoadBalancer) engine.Verdict {
	if len(left) == 0 {
		return engine.Done("deleted")
	}
	i := slices.IndexFunc(left, resource.IsIdle)
	if i < 0 {
		return engine.Wait("Octavia to finish with %s (%s)", left[0].Name, left[0].ProvisioningStatus)
	}
	return engine.Change("delete load balancer "+left[i].Name+" ("+left[i].ID+")", func(ctx context.Context) error {
		err := t.inv.LoadBalancers.Discard(ctx, left[i].ID)
		if cloud.Status(err) == http.StatusConflict {
			// It has become busy since it was listed.
			return failure.New(failure.Transient, "%w", err)
		}
		return err
	})
}

// lingering reports whether the ports all belong to Octavia, with no load balancer left that needs them.
func (t *teardown) lingering(ctx context.Context, foreign []ports.Port) (bool, error) {
	if !t.opts.Balancers || len(foreign) == 0 || slices.ContainsFunc(foreign, func(p ports.Port) bool { return !resource.IsOctaviaPort(p) }) {
		return false, nil
	}
	if t.lingerUntil.IsZero() {
		t.lingerUntil = time.Now().Add(balancerPortsGrace)
	}
	t.inv.LoadBalancers.Expire(resource.PollAge)
	users, err := t.inv.LoadBalancers.Find(ctx, func(b loadbalancers.LoadBalancer) bool {
		return b.VipNetworkID == foreign[0].NetworkID && b.ProvisioningStatus != "PENDING_DELETE"
	})
	return len(users) == 0 && time.Now().Before(t.lingerUntil), err
}
