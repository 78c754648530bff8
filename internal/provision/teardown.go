package provision

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

// Teardown adds a step for each resource that the inventory shows to be the
// cluster's. Credentials go before anything in Neutron that could be the last,
// so that until the end the cluster can be found by its name.
func (b Builder) Teardown(ctx context.Context, made Resources, reach Reach, credentials *Credentials) error {
	t := &teardown{Builder: b, reach: reach, gone: map[string][]*engine.Step{}}
	machines := t.removeServers(ctx)
	rest := slices.Concat(removeAll(ctx, t, b.floatingIPs, PhaseNetwork), removeAll(ctx, t, b.serverGroups, PhaseServers, machines...))
	if made.Has(KindVolume) {
		rest = append(rest, t.removeVolumes(ctx)...)
	}
	users := slices.Concat(machines, credentials.remove(ctx, t, machines))
	if reach.Balancers {
		users = append(append(users, t.sweepBalancers(machines)), t.removeBalancers(ctx)...)
	}
	users = append(users, t.removePorts(ctx, users)...)
	rest = append(slices.Concat(rest, users), t.sweepGroups(users))

	unused := b.networkStep("network-unused", "Nothing else uses the network").After(rest...)
	unused.Check = t.checkUnused
	groups := removeAll(ctx, t, b.groups, PhaseNetwork, unused)
	detached := b.networkStep("router-interface", "Router interface").After(unused)
	detached.Check = t.detachRouter
	networks := removeAll(ctx, t, b.networks, PhaseNetwork, detached)
	rest = slices.Concat(groups, removeAll(ctx, t, b.routers, PhaseNetwork, detached), networks, t.removeSubnets(ctx, detached), []*engine.Step{detached})
	// Data goes last: it cannot be had back, and a volume that is stuck holds nothing else up.
	if reach.Data && reach.DeleteData {
		t.sweepData(rest)
	}
	return t.err
}

// teardown keeps the first error of listing, so that Teardown reads as a list.
type teardown struct {
	Builder
	reach Reach
	err   error
	// gone holds the steps that remove servers, by each one's ID and node.
	gone map[string][]*engine.Step
	// lingerUntil ends the wait for Octavia's last ports.
	lingerUntil time.Time
}

func ownedItems[T any](ctx context.Context, t *teardown, s *shelf[T]) []T {
	items, err := s.owned(ctx, t.Owner)
	if t.err == nil {
		t.err = err
	}
	return items
}

func ownedLabels[T any](ctx context.Context, t *teardown, s *shelf[T]) (labels []label) {
	for _, item := range ownedItems(ctx, t, s) {
		labels = append(labels, s.label(item))
	}
	return labels
}

func removeAll[T any](ctx context.Context, t *teardown, s *shelf[T], phase engine.Phase, after ...*engine.Step) (steps []*engine.Step) {
	for _, l := range ownedLabels(ctx, t, s) {
		steps = append(steps, removeOne(t, s, l, phase).After(after...))
	}
	return steps
}

func removeOne[T any](t *teardown, s *shelf[T], l label, phase engine.Phase) *engine.Step {
	return t.Graph.Add(engine.Step{ID: stepID(s.kind, l.id), Title: s.kind + " " + l.name, Phase: phase, Check: s.removed(withID(l.id))})
}

// removePorts lets a node's port go with its server. The oldest, and any that is no node's, wait for all users.
func (t *teardown) removePorts(ctx context.Context, users []*engine.Step) (steps []*engine.Step) {
	owned := ownedItems(ctx, t, t.ports)
	slices.SortStableFunc(owned, func(a, b ports.Port) int { return a.CreatedAt.Compare(b.CreatedAt) })
	for i, p := range owned {
		l := t.ports.label(p)
		after := slices.Concat(t.gone[p.DeviceID], t.gone[l.node])
		if i == 0 || l.node == "" {
			after = users
		}
		steps = append(steps, removeOne(t, t.ports, l, PhaseNetwork).After(after...))
	}
	return steps
}

// removeSubnets leaves out those that go with the cluster's network, sooner than they would by themselves.
func (t *teardown) removeSubnets(ctx context.Context, after *engine.Step) (steps []*engine.Step) {
	networks := ownedLabels(ctx, t, t.networks)
	for _, s := range ownedItems(ctx, t, t.subnets) {
		if !slices.ContainsFunc(networks, withID(s.NetworkID)) {
			steps = append(steps, removeOne(t, t.subnets, t.subnets.label(s), PhaseNetwork).After(after))
		}
	}
	return steps
}

func stepID(kind, id string) string {
	return strings.ReplaceAll(strings.ToLower(kind), " ", "-") + "/" + id
}

func (t *teardown) removeServers(ctx context.Context) (steps []*engine.Step) {
	for _, server := range ownedItems(ctx, t, t.servers) {
		l := t.servers.label(server)
		step := t.Graph.Add(engine.Step{
			ID: stepID("server", l.id), Title: "server " + l.name, Phase: PhaseServers, Timeout: serverPatience(server.Metadata[metaType]),
		})
		step.Check = t.serversRemoved(withID(l.id), l.id)
		t.gone[l.id] = []*engine.Step{step}
		if l.node != "" {
			t.gone[l.node] = append(t.gone[l.node], step)
		}
		steps = append(steps, step)
	}
	return steps
}

func (t *teardown) removeVolumes(ctx context.Context) (steps []*engine.Step) {
	for _, l := range ownedLabels(ctx, t, t.volumes) {
		step := t.Graph.Add(engine.Step{
			ID: stepID(KindVolume, l.id), Title: "volume " + l.name, Phase: PhaseServers, Timeout: serverTimeout,
			Fix: stuckVolumeFix(l.id),
		}).After(t.gone[l.node]...)
		step.Check = t.volumesRemoved(withID(l.id))
		steps = append(steps, step)
	}
	return steps
}

// checkUnused stops before the network is taken from under someone else.
func (t *teardown) checkUnused(ctx context.Context) (engine.Verdict, error) {
	t.ports.expire(0)
	ourNetworks, ourSubnets, ourRouters := ownedLabels(ctx, t, t.networks), ownedLabels(ctx, t, t.subnets), ownedLabels(ctx, t, t.routers)
	ourGroups := ownedLabels(ctx, t, t.groups)
	has := func(labels []label, id string) bool { return slices.ContainsFunc(labels, withID(id)) }
	strangers, err := t.ports.find(ctx, func(p ports.Port) bool {
		onNetwork, onRouter := has(ourNetworks, p.NetworkID), has(ourRouters, p.DeviceID)
		if isRouterInterface(p) {
			onSubnet := slices.ContainsFunc(ourSubnets, func(l label) bool { return inSubnet(p, l.id) })
			return (onNetwork || onSubnet) != onRouter
		}
		inGroup := slices.ContainsFunc(p.SecurityGroups, func(id string) bool { return has(ourGroups, id) })
		return (onNetwork || inGroup) && !isNeutrons(p) && t.ports.label(p).owner != t.Owner
	})
	if err != nil {
		return engine.Verdict{}, err
	}
	if wait, err := t.lingering(ctx, strangers); wait || err != nil {
		return engine.Wait("Octavia to remove its port %s", strangers[0].ID), err
	}
	var lines []string
	for _, p := range strangers {
		lines = append(lines, fmt.Sprintf("port %s %q, used by %s %s", p.ID, p.Name, p.DeviceOwner, p.DeviceID))
	}
	// Deleting a network takes its subnets with it.
	added, err := t.subnets.find(ctx, func(s subnets.Subnet) bool {
		return has(ourNetworks, s.NetworkID) && t.subnets.label(s).owner != t.Owner
	})
	for _, s := range added {
		lines = append(lines, fmt.Sprintf("subnet %s %q", s.ID, s.Name))
	}
	if err != nil || len(lines) == 0 {
		return engine.Done(""), err
	}
	return engine.Verdict{}, failure.New(failure.Failed, "the cluster's network, router or security groups are used by things that kcl did not make, so they are kept").
		WithEvidence(lines).WithFix("Remove or move those, then run the same command again. If one was the cluster's until its description was edited, delete it.")
}

func (t *teardown) detachRouter(ctx context.Context) (engine.Verdict, error) {
	ours, err := t.routers.owned(ctx, t.Owner)
	for _, router := range ours {
		attached, err := t.ports.find(ctx, func(p ports.Port) bool { return p.DeviceID == router.ID && isRouterInterface(p) })
		if err != nil {
			return engine.Verdict{}, err
		}
		if len(attached) > 0 {
			return engine.Change("disconnect the subnet from the router", func(ctx context.Context) error {
				result := routers.RemoveInterface(ctx, t.session.Network, router.ID, routers.RemoveInterfaceOpts{PortID: attached[0].ID})
				if result.Err != nil {
					return t.ports.record(nil, result.Err)
				}
				t.ports.replace(attached[0].ID)
				return nil
			}), nil
		}
	}
	return engine.Done(""), err
}
