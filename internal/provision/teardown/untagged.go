package teardown

import (
	"cmp"
	"context"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/provision/resource"
)

const hasNoOwnerTag = "the cluster used it, but it has no owner tag, so kcl cannot prove that it is the cluster's"

// connections holds the IDs of a cluster's own resources, and the IDs that those refer to.
type connections struct{ own, referred map[string]bool }

func (s *classifier) connections(ctx context.Context) (connections, error) {
	inv, c := s.inv, connections{own: map[string]bool{}, referred: map[string]bool{}}
	all, err := resource.ListTagged(ctx, inv.Caches(s.Scope)...)
	if err != nil {
		return c, err
	}
	for _, r := range all {
		c.own[r.ID] = r.Owner == s.owner
	}
	// ListTagged has filled every cache, so these calls cannot fail.
	allPorts, _ := inv.Ports.All(ctx)
	ownSubnets, _ := inv.Subnets.Owned(ctx, s.owner)
	ownAddresses, _ := inv.FloatingIPs.Owned(ctx, s.owner)
	ownServers, _ := inv.Servers.Owned(ctx, s.owner)
	balancers, _ := inv.BalancersIn(ctx, s.Scope)
	for _, port := range allPorts {
		if c.own[port.ID] || c.own[port.DeviceID] && !resource.IsRouterInterface(port) {
			for _, id := range append([]string{port.DeviceID}, port.SecurityGroups...) {
				c.referred[id] = true
			}
		}
	}
	for _, subnet := range ownSubnets {
		c.referred[subnet.NetworkID], c.referred[resource.GatewayRouter(subnet, allPorts)] = true, true
	}
	for _, ip := range ownAddresses {
		c.referred[ip.PortID] = true
	}
	for _, server := range ownServers {
		for _, v := range server.AttachedVolumes {
			c.referred[v.ID] = true
		}
	}
	for _, b := range balancers {
		c.own[b.VipPortID] = c.own[b.ID]
	}
	delete(c.referred, "")
	return c, nil
}

// keepUntagged lists, as kept, the resources that have no owner and are connected to the cluster as kcl's own would be.
// Without the state, one whose owner tag was edited away looks just like one that someone else has attached.
func (s *classifier) keepUntagged(ctx context.Context) error {
	c, err := s.connections(ctx)
	if err != nil {
		return err
	}
	inv := s.inv
	errs := []error{
		untagged(ctx, s, inv.Servers, func(v servers.Server) bool { return c.referred[v.ID] }),
		untagged(ctx, s, inv.FloatingIPs, func(ip floatingips.FloatingIP) bool { return c.own[ip.PortID] }),
		untagged(ctx, s, inv.Ports, func(port ports.Port) bool {
			return c.own[port.DeviceID] && !resource.IsNeutronPort(port) && !resource.IsOctaviaPort(port)
		}),
		untagged(ctx, s, inv.SecurityGroups, func(g groups.SecGroup) bool { return c.referred[g.ID] && resource.HasKclRules(g) }),
		untagged(ctx, s, inv.Routers, func(r routers.Router) bool { return c.referred[r.ID] }),
		untagged(ctx, s, inv.Networks, func(n networks.Network) bool { return c.referred[n.ID] }),
	}
	if s.Balancers {
		errs = append(errs, untagged(ctx, s, inv.LoadBalancers, func(b loadbalancers.LoadBalancer) bool { return c.referred[b.VipPortID] }))
	}
	if s.BootVolumes {
		errs = append(errs, untagged(ctx, s, inv.Volumes, func(v volumes.Volume) bool { return c.referred[v.ID] && v.Bootable == "true" }))
	}
	return cmp.Or(errs...)
}

// untagged also lists what the plan has listed, since the connection is gone once the cluster is.
func untagged[T any](ctx context.Context, s *classifier, from *resource.Cache[T], connected func(T) bool) error {
	return from.Each(ctx, func(item T, l resource.Label) {
		isIt := func(k Kept) bool { return k.ID == l.ID && k.ClusterID == s.owner.ID }
		classified := slices.ContainsFunc(s.Keeps, isIt) || slices.ContainsFunc(s.Removes, func(r resource.Resource) bool { return r.ID == l.ID })
		if l.Owner == (resource.Owner{}) && !classified && (connected(item) || slices.ContainsFunc(s.Promised, isIt)) {
			s.classify(resource.Resource{Kind: from.Name, ID: l.ID, Name: l.Name}, hasNoOwnerTag)
		}
	})
}
