// Package teardown holds the steps that delete a cluster or one node. It deletes only what it can prove
// to be the cluster's, including what the cluster's add-ons created, and it reports what it keeps.
package teardown

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/credential"
	"example.com/kcl/internal/provision/resource"
)

// Builder adds the steps that delete a cluster, or one of its nodes, to a graph.
type Builder struct {
	Inventory *resource.Inventory
	Graph     *engine.Graph
	Owner     resource.Owner
}

// DeleteCluster adds a step for each resource that the inventory shows to be the cluster's. The credentials are
// deleted before the last Neutron resource, so that the cluster can be found by its name until the end.
func (b Builder) DeleteCluster(ctx context.Context, opts Options, credentials *credential.Found) error {
	return newTeardown(b, opts).planAll(ctx, credentials)
}

func newTeardown(b Builder, opts Options) *teardown {
	return &teardown{inv: b.Inventory, graph: b.Graph, owner: b.Owner, opts: opts, planned: map[string][]*engine.Step{}, serverSteps: map[string][]*engine.Step{}}
}

func (t *teardown) planAll(ctx context.Context, credentials *credential.Found) error {
	servers := t.removeServers(ctx)
	t.plan(ctx, resource.KindServer, servers...)
	t.plan(ctx, resource.KindVolume, t.removeVolumes(ctx)...)
	t.plan(ctx, resource.CredentialsDeleted, t.removeCredentials(ctx, credentials, servers)...)
	t.plan(ctx, resource.AddonBalancersDeleted, t.removeAddonBalancers(servers)...)
	t.removeSecrets(slices.Concat(servers, t.planned[resource.AddonBalancersDeleted]))
	t.plan(ctx, resource.KindLoadBalancer, t.removeBalancers(ctx)...)
	t.plan(ctx, resource.KindPort, t.removePorts(ctx)...)
	addonGroups := t.removeAddonGroups(slices.Concat(t.before(t.inv.Ports.Kind), t.planned[resource.KindPort]))

	unused := t.networkStep("network-unused", "Nothing else uses the network", t.checkUnused).After(t.steps...).After(addonGroups)
	afterUnused := len(t.steps) + 1
	t.plan(ctx, resource.NetworkUnused, unused)
	t.plan(ctx, resource.RouterDetached, t.networkStep("router-interface", "Router interface", t.detachRouter).After(unused))
	t.plan(ctx, resource.KindSubnet, t.removeSubnets(ctx)...)
	// Data is deleted last, because it cannot be recovered, and so that a stuck volume blocks nothing else.
	if t.opts.Data && t.opts.DeleteData {
		t.removeData(t.steps[afterUnused:])
	}
	return t.err
}

// hasOwnSteps is true of the kinds that planAll names, because their deletion takes more than one plain request.
func hasOwnSteps(kind string) bool {
	return slices.Contains([]string{resource.KindServer, resource.KindVolume, resource.KindLoadBalancer, resource.KindPort, resource.KindSubnet}, kind)
}

// teardown plans the deletion of one cluster.
type teardown struct {
	inv   *resource.Inventory
	graph *engine.Graph
	owner resource.Owner
	opts  Options
	// err is the first listing error. It is kept here so that planAll reads as a list.
	err error
	// steps holds the steps of every kind and stage that has been planned, and planned holds them by its name.
	steps   []*engine.Step
	planned map[string][]*engine.Step
	// serverSteps holds the steps that delete servers, by server ID and by node name.
	serverSteps map[string][]*engine.Step
	// lingerUntil ends the wait for Octavia's last ports.
	lingerUntil time.Time
}

// plan records the steps of a kind or a stage. It then adds the steps of each registered kind that was waiting only for those.
func (t *teardown) plan(ctx context.Context, name string, steps ...*engine.Step) {
	t.planned[name], t.steps = steps, append(t.steps, steps...)
	pending := func(name string) bool {
		_, found := t.planned[name]
		return !found
	}
	for _, c := range slices.Backward(t.inv.Caches(resource.Scope{BootVolumes: true, Balancers: true})) {
		if kind := c.Info(); pending(kind.Name) && !hasOwnSteps(kind.Name) && !slices.ContainsFunc(kind.DeleteAfter, pending) {
			t.plan(ctx, kind.Name, t.removeAll(ctx, c, t.before(kind))...)
		}
	}
}

// before returns the steps that must finish before a kind is deleted.
func (t *teardown) before(kind resource.Kind) (steps []*engine.Step) {
	for _, name := range kind.DeleteAfter {
		steps = append(steps, t.planned[name]...)
	}
	return steps
}

func (t *teardown) networkStep(id, title string, check engine.Check) *engine.Step {
	return t.graph.Add(engine.Step{ID: id, Title: title, Phase: provision.PhaseNetwork, Check: check})
}

func ownedItems[T any](ctx context.Context, t *teardown, c *resource.Cache[T]) []T {
	items, err := c.Owned(ctx, t.owner)
	t.err = cmp.Or(t.err, err)
	return items
}

// ownedLabels asks no service that is outside the scope.
func (t *teardown) ownedLabels(ctx context.Context, c resource.AnyCache) []resource.Label {
	if !t.opts.Covers(c.Info().Service) {
		return nil
	}
	labels, err := c.Labels(ctx, resource.OwnedBy(t.owner))
	t.err = cmp.Or(t.err, err)
	return labels
}

func (t *teardown) removeAll(ctx context.Context, c resource.AnyCache, after []*engine.Step) (steps []*engine.Step) {
	for _, l := range t.ownedLabels(ctx, c) {
		steps = append(steps, t.removeOne(c, l).After(after...))
	}
	return steps
}

func (t *teardown) removeOne(c resource.AnyCache, l resource.Label) *engine.Step {
	kind := c.Info()
	return t.graph.Add(engine.Step{
		ID: strings.ReplaceAll(strings.ToLower(kind.Name), " ", "-") + "/" + l.ID, Title: kind.Name + " " + l.Name,
		Phase: provision.PhaseOf(kind.Service), Check: c.Deleted(resource.WithID(l.ID)),
	})
}

func (t *teardown) removeServers(ctx context.Context) (steps []*engine.Step) {
	listed := ownedItems(ctx, t, t.inv.Servers)
	for _, server := range slices.Concat(listed, t.softDeleted(ctx, listed)) {
		l := t.inv.Servers.Label(server)
		step := t.removeOne(t.inv.Servers, l)
		step.Timeout, step.Check = provision.ServerTimeout(server.Metadata[resource.MetadataServerType]), serversRemoved(t.inv, resource.WithID(l.ID), l.ID)
		t.serverSteps[l.ID] = []*engine.Step{step}
		if l.Node != "" {
			t.serverSteps[l.Node] = append(t.serverSteps[l.Node], step)
		}
		steps = append(steps, step)
	}
	return steps
}

// softDeleted finds the cluster's soft-deleted servers through the ports that they still hold.
func (t *teardown) softDeleted(ctx context.Context, listed []servers.Server) (found []servers.Server) {
	asked := map[string]bool{}
	for _, server := range listed {
		asked[server.ID] = true
	}
	for _, port := range ownedItems(ctx, t, t.inv.Ports) {
		if asked[port.DeviceID] || !strings.HasPrefix(port.DeviceOwner, "compute:") || port.DeviceID == "" {
			continue
		}
		asked[port.DeviceID] = true
		holders, err := t.inv.Compute.Get(ctx, port.DeviceID)
		t.err = cmp.Or(t.err, err)
		if len(holders) > 0 && resource.IsSoftDeleted(holders[0]) && t.inv.Servers.Label(holders[0]).Owner == t.owner {
			found = append(found, holders[0])
		}
	}
	return found
}

// removeVolumes makes each volume wait only for its own node's server. Those with users' data are left to removeData.
func (t *teardown) removeVolumes(ctx context.Context) (steps []*engine.Step) {
	for _, l := range slices.DeleteFunc(t.ownedLabels(ctx, t.inv.Volumes), resource.Label.HoldsUserData) {
		step := t.removeOne(t.inv.Volumes, l).After(t.serverSteps[l.Node]...)
		step.Timeout, step.Fix, step.Check = provision.DefaultServerTimeout, stuckVolumeFix(l.ID), volumesRemoved(t.inv, resource.WithID(l.ID))
		steps = append(steps, step)
	}
	return steps
}

// removeCredentials deletes a trust before its trustee.
func (t *teardown) removeCredentials(ctx context.Context, found *credential.Found, after []*engine.Step) []*engine.Step {
	remove := func(c resource.AnyCache, after []*engine.Step) []*engine.Step {
		if c == nil {
			return nil
		}
		return t.removeAll(ctx, c, after)
	}
	trusts := remove(found.Trusts, after)
	return slices.Concat(trusts, remove(found.Trustees, slices.Concat(after, trusts)), remove(found.AppCredentials, after))
}

// removePorts makes a node's port wait only for its own server. The oldest port, and any that belongs to no node, wait for everything.
func (t *teardown) removePorts(ctx context.Context) (steps []*engine.Step) {
	owned := ownedItems(ctx, t, t.inv.Ports)
	slices.SortStableFunc(owned, func(a, b ports.Port) int { return a.CreatedAt.Compare(b.CreatedAt) })
	for i, p := range owned {
		l := t.inv.Ports.Label(p)
		after := slices.Concat(t.serverSteps[p.DeviceID], t.serverSteps[l.Node])
		if i == 0 || l.Node == "" {
			after = t.before(t.inv.Ports.Kind)
		}
		steps = append(steps, t.removeOne(t.inv.Ports, l).After(after...))
	}
	return steps
}

// removeSubnets skips the subnets of the cluster's own network. Deleting the network deletes them, and is faster.
func (t *teardown) removeSubnets(ctx context.Context) (steps []*engine.Step) {
	networks := t.ownedLabels(ctx, t.inv.Networks)
	for _, s := range ownedItems(ctx, t, t.inv.Subnets) {
		if !slices.ContainsFunc(networks, resource.WithID(s.NetworkID)) {
			steps = append(steps, t.removeOne(t.inv.Subnets, t.inv.Subnets.Label(s)).After(t.before(t.inv.Subnets.Kind)...))
		}
	}
	return steps
}
