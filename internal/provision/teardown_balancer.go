package provision

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

const (
	// balancerRemovalTimeout allows for one that must first finish being made.
	balancerRemovalTimeout = 20 * time.Minute
	// balancerPortsGrace is how long Octavia's ports may outlast their load balancer.
	balancerPortsGrace = 30 * time.Second

	stuckBalancer = "See `openstack loadbalancer list`. Only the cloud's operator can free one that stays PENDING or returns to ERROR. " +
		"Then run the same command again."
)

func (t *teardown) removeBalancers(ctx context.Context) (steps []*engine.Step) {
	for _, l := range ownedLabels(ctx, t, t.balancers) {
		step := t.Graph.Add(engine.Step{
			ID: stepID(KindLoadBalancer, l.id), Title: "load balancer " + l.name, Phase: PhaseNetwork, Timeout: balancerRemovalTimeout, Fix: stuckBalancer,
		})
		step.Check = func(ctx context.Context) (engine.Verdict, error) {
			t.balancers.expire(pollAge)
			left, err := t.balancers.find(ctx, func(b loadbalancers.LoadBalancer) bool { return b.ID == l.id })
			return t.dismantle(left), err
		}
		steps = append(steps, step)
	}
	return steps
}

// dismantle deletes those that Octavia lets be deleted, and waits for the others.
func (t *teardown) dismantle(left []loadbalancers.LoadBalancer) engine.Verdict {
	if len(left) == 0 {
		return engine.Done("deleted")
	}
	i := slices.IndexFunc(left, atRest)
	if i < 0 {
		return engine.Wait("Octavia to finish with %s (%s)", left[0].Name, left[0].ProvisioningStatus)
	}
	return engine.Change("delete load balancer "+left[i].Name+" ("+left[i].ID+")", func(ctx context.Context) error {
		err := t.balancers.discard(ctx, left[i].ID)
		if cloud.Status(err) == http.StatusConflict {
			// It has become busy since it was listed.
			return failure.New(failure.Transient, "%w", err)
		}
		return err
	})
}

func isOctavias(p ports.Port) bool {
	return p.DeviceOwner == "Octavia" || strings.HasPrefix(p.Name, "ovn-lb-hm-")
}

// lingering reports whether the ports are all Octavia's, with no load balancer left to need them.
func (t *teardown) lingering(ctx context.Context, strangers []ports.Port) (bool, error) {
	if !t.reach.Balancers || len(strangers) == 0 || slices.ContainsFunc(strangers, func(p ports.Port) bool { return !isOctavias(p) }) {
		return false, nil
	}
	if t.lingerUntil.IsZero() {
		t.lingerUntil = time.Now().Add(balancerPortsGrace)
	}
	t.balancers.expire(pollAge)
	users, err := t.balancers.find(ctx, func(b loadbalancers.LoadBalancer) bool {
		return b.VipNetworkID == strangers[0].NetworkID && b.ProvisioningStatus != "PENDING_DELETE"
	})
	return len(users) == 0 && time.Now().Before(t.lingerUntil), err
}
