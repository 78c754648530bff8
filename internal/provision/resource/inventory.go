package resource

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/state"
)

// ListTagged returns the resources that have any cluster's owner tag. It reads the caches concurrently.
func ListTagged(ctx context.Context, caches ...AnyCache) (all Resources, err error) {
	found := make([][]Label, len(caches))
	var calls []func(context.Context) error
	for i, c := range caches {
		calls = append(calls, Into(&found[i], func(ctx context.Context) ([]Label, error) {
			return c.Labels(ctx, func(l Label) bool { return l.Owner.ID != "" })
		}))
	}
	err = Concurrently(ctx, calls...)
	for i, labels := range found {
		slices.SortFunc(labels, keepOrder)
		for _, l := range labels {
			kind := caches[i].Info().Name
			if l.HoldsUserData() {
				kind = KindDataVolume
			}
			all = append(all, Resource{Kind: kind, ID: l.ID, Name: l.Name, Owner: l.Owner, role: l.Role, node: l.Node, disk: l.Disk, size: l.Size})
		}
	}
	return all, err
}

// ListOwned returns what kcl created for every cluster with that name, by cluster ID. It omits credentials, which belong to no region.
func (inv *Inventory) ListOwned(ctx context.Context, name string, scope Scope) (map[string]Resources, error) {
	// The first call only fills the caches concurrently. Identify may then change the labels of their items.
	if _, err := ListTagged(ctx, inv.Caches(scope)...); err != nil {
		return nil, err
	}
	if err := inv.Identify(ctx); err != nil {
		return nil, err
	}
	all, err := ListTagged(ctx, inv.Caches(scope)...)
	if err != nil {
		return nil, err
	}
	found := map[string]Resources{}
	for _, r := range all {
		if r.Owner.Name == name {
			found[r.Owner.ID] = append(found[r.Owner.ID], r)
		}
	}
	return found, nil
}

// ClusterNames lists the clusters that own anything in the project.
func (inv *Inventory) ClusterNames(ctx context.Context) (names []string, err error) {
	all, err := ListTagged(ctx, inv.Caches(Scope{})...)
	for _, r := range all {
		if !slices.Contains(names, r.Owner.Name) {
			names = append(names, r.Owner.Name)
		}
	}
	return names, err
}

// Invalidate drops every listing, so that the next question goes to the cloud.
func (inv *Inventory) Invalidate() {
	inv.Snapshots.Expire(0)
	inv.Secrets.Expire(0)
	for _, c := range inv.registry {
		c.Expire(0)
	}
}

// Namesake is another cluster that has the same name in the same project and region.
type Namesake struct {
	ID         string
	HasServers bool
}

// Namesakes lists, from fresh listings, the other clusters with the owner's name that have a port.
func (inv *Inventory) Namesakes(ctx context.Context, owner Owner) (found []Namesake, err error) {
	fresh := NewInventory(inv.Session)
	ports, err := ListTagged(ctx, fresh.Ports)
	if err != nil {
		return nil, err
	}
	for _, port := range ports {
		if other := (Namesake{ID: port.Owner.ID}); port.Owner.Name == owner.Name && other.ID != owner.ID && !slices.Contains(found, other) {
			found = append(found, other)
		}
	}
	for i := range found {
		servers, err := fresh.Servers.Owned(ctx, Owner{Name: owner.Name, ID: found[i].ID})
		if err != nil {
			return nil, err
		}
		found[i].HasServers = len(servers) > 0
	}
	return found, nil
}

// SSHEndpoints says where a cluster can be reached over SSH, judging only by the cloud's resources.
type SSHEndpoints struct {
	// Addresses are the cluster's floating IPs or, if it has none, the addresses of Servers.
	Addresses []netip.Addr
	// Servers holds the IDs of the control-plane servers, by node name. Without security groups to tell them apart, it holds all servers.
	Servers map[string]string
}

// SSHEndpoints finds a cluster's SSH endpoints. It needs no state.
func (inv *Inventory) SSHEndpoints(ctx context.Context, owner Owner) (SSHEndpoints, error) {
	endpoints := SSHEndpoints{Servers: map[string]string{}}
	floating, floatingErr := inv.FloatingIPs.All(ctx)
	all, serversErr := inv.Servers.Owned(ctx, owner)
	nics, portsErr := inv.Ports.All(ctx)
	controlPlane, groupsErr := inv.SecurityGroups.Select(ctx, InRole(owner, owner.GroupName(GroupControlPlane)))
	inControlPlane := func(nic ports.Port) bool {
		return slices.ContainsFunc(controlPlane, func(g groups.SecGroup) bool { return slices.Contains(nic.SecurityGroups, g.ID) })
	}
	add := func(text string) {
		if address, err := netip.ParseAddr(text); err == nil && address.Is4() {
			endpoints.Addresses = append(endpoints.Addresses, address)
		}
	}
	var inside []string
	for _, server := range all {
		node := inv.Servers.Label(server).Node
		own := slices.DeleteFunc(slices.Clone(nics), func(nic ports.Port) bool {
			return nic.DeviceID != server.ID || len(controlPlane) > 0 && !inControlPlane(nic)
		})
		if len(own) == 0 {
			continue
		}
		first := own[max(0, slices.IndexFunc(own, func(nic ports.Port) bool { return inv.Ports.Label(nic).Role == owner.Name+"-"+node }))]
		endpoints.Servers[node] = server.ID
		for _, ip := range first.FixedIPs {
			inside = append(inside, ip.IPAddress)
		}
	}
	for _, ip := range floating {
		l := inv.FloatingIPs.Label(ip)
		ours := l.Owner == owner
		if l.Owner.ID == "" && ip.PortID != "" {
			// It may be the one that api.address names. If Octavia cannot say, another address may still do.
			ours, _ = inv.IsOwnPort(ctx, owner, ip.PortID)
		}
		// A worker admits no SSH from outside.
		if ours && (l.Node == "" || endpoints.Servers[l.Node] != "") {
			add(ip.FloatingIP)
		}
	}
	if len(endpoints.Addresses) == 0 {
		for _, address := range inside {
			add(address)
		}
	}
	slices.SortFunc(endpoints.Addresses, netip.Addr.Compare)
	return endpoints, cmp.Or(floatingErr, serversErr, portsErr, groupsErr)
}

// IsOwnPort reports whether a port is one of a cluster's own, or that of its API's load balancer.
func (inv *Inventory) IsOwnPort(ctx context.Context, owner Owner, portID string) (bool, error) {
	found, err := inv.Ports.Select(ctx, WithID(portID))
	switch {
	case err != nil:
		return false, err
	case len(found) > 0 && inv.Ports.Label(found[0]).Owner == owner:
		return true, nil
	case len(found) > 0 && strings.HasPrefix(found[0].DeviceOwner, "compute:"), inv.LoadBalancers.Refusal(ctx) != nil:
		return false, nil //nolint:nilerr // A project that may not use Octavia has no load balancer.
	}
	balancers, err := inv.LoadBalancers.Owned(ctx, owner)
	return slices.ContainsFunc(balancers, func(b loadbalancers.LoadBalancer) bool { return b.VipPortID == portID }), err
}

// NetworkMTU is the MTU of the nodes' network, or 0 if Neutron states none.
func (inv *Inventory) NetworkMTU(ctx context.Context, owner Owner, existing *state.Network) (int, error) {
	found, err := inv.Networks.Owned(ctx, owner)
	if existing != nil {
		found = []networks.Network{{ID: existing.ID}}
	}
	if err != nil || len(found) == 0 {
		return 0, err
	}
	var reply struct{ Network struct{ MTU int } }
	if err := networks.Get(ctx, inv.Session.Network, found[0].ID).Result.ExtractInto(&reply); err != nil {
		return 0, fmt.Errorf("query the network's MTU: %w", cloud.Explain(err))
	}
	return reply.Network.MTU, nil
}

// NetworkName is the name that the nodes' network has now.
func (inv *Inventory) NetworkName(ctx context.Context, owner Owner, existing *state.Network) (string, error) {
	if existing != nil {
		network, err := networks.Get(ctx, inv.Session.Network, existing.ID).Extract()
		if err != nil {
			return "", fmt.Errorf("query the network's name: %w", cloud.Explain(err))
		}
		return network.Name, nil
	}
	found, err := inv.Networks.Owned(ctx, owner)
	if err != nil {
		return "", err
	}
	if len(found) == 0 {
		return "", failure.New(failure.Transient, "Neutron does not list the cluster's network")
	}
	return found[0].Name, nil
}

// CreatedSince lists the cluster's servers, and its add-ons' volumes and load balancers, that were created at or after a moment.
func (inv *Inventory) CreatedSince(ctx context.Context, owner Owner, scope Scope, moment time.Time) (newer Resources, err error) {
	note := func(kind string, l Label, ours bool) {
		// The services report whole seconds.
		if ours && !l.Created.Before(moment.Truncate(time.Second)) {
			newer = append(newer, Resource{Kind: kind, ID: l.ID, Name: l.Name})
		}
	}
	err = inv.Servers.Each(ctx, func(s servers.Server, l Label) { note(KindServer, l, l.Owner == owner && !IsDeleting(s)) })
	if err == nil && scope.Data {
		err = inv.Volumes.Each(ctx, func(v volumes.Volume, l Label) { note(KindDataVolume, l, DataUser(v.Metadata) == owner) })
	}
	if err == nil && scope.Balancers {
		err = inv.LoadBalancers.Each(ctx, func(b loadbalancers.LoadBalancer, l Label) {
			note(KindLoadBalancer, l, l.Owner != owner && owner.UsesBalancer(b))
		})
	}
	return newer, err
}

// ProtectedPorts returns the ports that have the protection tag, by the cluster that they protect. A port whose
// owner tag was edited away still protects the cluster of its server, its security groups or its network.
func (inv *Inventory) ProtectedPorts(ctx context.Context) (map[Owner][]ports.Port, error) {
	tagged, err := inv.Ports.Find(ctx, IsProtected)
	found := map[Owner][]ports.Port{}
	for _, port := range tagged {
		owner := inv.Ports.Label(port).Owner
		if owner.ID == "" {
			related, err := ListTagged(ctx, inv.Servers, inv.SecurityGroups, inv.Networks)
			if err != nil {
				return nil, err
			}
			ids := append([]string{port.DeviceID, port.NetworkID}, port.SecurityGroups...)
			if at := slices.IndexFunc(related, func(r Resource) bool { return slices.Contains(ids, r.ID) }); at >= 0 {
				owner = related[at].Owner
			}
		}
		found[owner] = append(found[owner], port)
	}
	return found, err
}

// Protected returns the IDs of the clusters of that name that must not be deleted.
func (inv *Inventory) Protected(ctx context.Context, name string) (ids []string, err error) {
	protected, err := inv.ProtectedPorts(ctx)
	for owner := range protected {
		if owner.Name == name {
			ids = append(ids, owner.ID)
		}
	}
	slices.Sort(ids)
	return ids, err
}
