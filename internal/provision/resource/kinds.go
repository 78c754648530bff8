package resource

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/snapshots"
	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servergroups"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/keymanager/v1/secrets"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/attributestags"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"example.com/kcl/internal/cloud"
)

// The names of the kinds of resource. The state stores IDs under these names, so they must not change.
const (
	KindServer        = "server"
	KindServerGroup   = "server group"
	KindVolume        = "volume"
	KindDataVolume    = "data volume"
	KindSnapshot      = "snapshot"
	KindSecret        = "secret"
	KindLoadBalancer  = "load balancer"
	KindFloatingIP    = "floating IP"
	KindPort          = "port"
	KindSecurityGroup = "security group"
	KindRouter        = "router"
	KindSubnet        = "subnet"
	KindNetwork       = "network"
)

// Inventory holds a cache for each kind of resource in one project and region.
type Inventory struct {
	Session *cloud.Session
	Tracker *Tracker
	Compute Compute

	Servers        *Cache[servers.Server]
	Volumes        *Cache[volumes.Volume]
	LoadBalancers  *Cache[loadbalancers.LoadBalancer]
	ServerGroups   *Cache[servergroups.ServerGroup]
	FloatingIPs    *Cache[floatingips.FloatingIP]
	Ports          *Cache[ports.Port]
	SecurityGroups *Cache[groups.SecGroup]
	Routers        *Cache[routers.Router]
	Subnets        *Cache[subnets.Subnet]
	Networks       *Cache[networks.Network]
	// kcl creates none of these, so they are not in the registry.
	Snapshots  *Cache[snapshots.Snapshot]
	Secrets    *Cache[secrets.Secret]
	Extensions *Cache[string]

	Leftovers Leftovers

	registry             []AnyCache
	serverGroupsWithheld atomic.Bool
}

// NewInventory makes no request. It is the registry of the kinds that kcl creates: listing, owner tags,
// deletion and quota all follow from these entries. A plan lists resources in this order.
func NewInventory(s *cloud.Session) *Inventory {
	inv := &Inventory{Session: s, Tracker: &Tracker{}, Snapshots: snapshotCache(s), Secrets: secretCache(s), Extensions: extensionCache(s)}
	inv.Servers = register(inv, serverKind(s))
	inv.Volumes = register(inv, volumeKind(s))
	inv.LoadBalancers = register(inv, loadBalancerKind(s, inv))
	inv.ServerGroups = register(inv, serverGroupKind(s, &inv.serverGroupsWithheld))
	inv.FloatingIPs = register(inv, floatingIPKind(s))
	inv.Ports = register(inv, portKind(s, inv))
	inv.SecurityGroups = register(inv, securityGroupKind(s, inv))
	inv.Routers = register(inv, routerKind(s, inv))
	inv.Subnets = register(inv, subnetKind(s, inv))
	inv.Networks = register(inv, networkKind(s))
	inv.Compute = Compute{session: s, servers: inv.Servers}
	return inv
}

func serverKind(s *cloud.Session) *Cache[servers.Server] {
	return &Cache[servers.Server]{
		Kind: Kind{Name: KindServer, Service: Nova, Quotas: []QuotaKeys{
			{QuotaServers, "maxTotalInstances", "totalInstancesUsed"}, {QuotaCPUs, "maxTotalCores", "totalCoresUsed"}, {QuotaRAM, "maxTotalRAMSize", "totalRAMUsed"},
		}},
		List: func(ctx context.Context) ([]servers.Server, error) {
			return readAllPages(func() ([]servers.Server, error) { return listServers(ctx, s.Compute) })
		},
		Label:  serverLabel,
		Remove: func(ctx context.Context, id string) error { return servers.Delete(ctx, s.Compute, id).Err },
		retag: func(ctx context.Context, _ servers.Server, l Label) error {
			return servers.UpdateMetadata(ctx, s.Compute, l.ID, servers.MetadataOpts(l.Owner.Metadata(l.Node))).Err
		},
	}
}

func volumeKind(s *cloud.Session) *Cache[volumes.Volume] {
	return &Cache[volumes.Volume]{
		Kind: Kind{Name: KindVolume, Service: Cinder, DeleteAfter: []string{KindServer}, Quotas: []QuotaKeys{
			{QuotaVolumes, "maxTotalVolumes", "totalVolumesUsed"}, {QuotaGigabytes, "maxTotalVolumeGigabytes", "totalGigabytesUsed"},
		}},
		List: func(ctx context.Context) ([]volumes.Volume, error) {
			return ListAll(ctx, volumes.List(s.Volume, nil), volumes.ExtractVolumes)
		},
		Label:  volumeLabel,
		Remove: func(ctx context.Context, id string) error { return volumes.Delete(ctx, s.Volume, id, nil).Err },
		retag: func(ctx context.Context, v volumes.Volume, l Label) error {
			return volumes.Update(ctx, s.Volume, v.ID, volumes.UpdateOpts{Metadata: AddedTo(v.Metadata, l.Owner.DiskMetadata(l.Node, l.Disk, l.System))}).Err
		},
	}
}

// loadBalancerKind has no quota keys, because Octavia reports no usage. See BalancerQuota.
func loadBalancerKind(s *cloud.Session, inv *Inventory) *Cache[loadbalancers.LoadBalancer] {
	return &Cache[loadbalancers.LoadBalancer]{
		Kind: Kind{Name: KindLoadBalancer, Service: Octavia},
		List: func(ctx context.Context) ([]loadbalancers.LoadBalancer, error) {
			return ListAll(ctx, loadbalancers.List(s.LoadBalancer, loadbalancers.ListOpts{ProjectID: s.Project.ID}), loadbalancers.ExtractLoadBalancers)
		},
		Label: balancerLabel,
		Remove: func(ctx context.Context, id string) error {
			return loadbalancers.Delete(ctx, s.LoadBalancer, id, loadbalancers.DeleteOpts{Cascade: true}).Err
		},
		retag: func(ctx context.Context, lb loadbalancers.LoadBalancer, l Label) error {
			return loadbalancers.Update(ctx, s.LoadBalancer, lb.ID, loadbalancers.UpdateOpts{Tags: new(append(slices.Clone(lb.Tags), l.Owner.neutronTag("")))}).Err
		},
		mustKeep: func(ctx context.Context, lb loadbalancers.LoadBalancer) (bool, error) {
			used, err := inv.FloatingIPs.Any(ctx, func(ip floatingips.FloatingIP) bool { return ip.PortID == lb.VipPortID })
			return used || len(lb.Listeners) > 0 || lb.Name != balancerLabel(lb).Owner.APIName(), err
		},
	}
}

// serverGroupKind lists nothing, and sets withheld, on a cloud that hides server groups from members.
func serverGroupKind(s *cloud.Session, withheld *atomic.Bool) *Cache[servergroups.ServerGroup] {
	return &Cache[servergroups.ServerGroup]{
		Kind: Kind{Name: KindServerGroup, Service: Nova, DeleteAfter: []string{KindServer}, Quotas: []QuotaKeys{
			{QuotaServerGroups, "maxServerGroups", "totalServerGroupsUsed"}, {QuotaMembers, "maxServerGroupMembers", ""},
		}},
		List: func(ctx context.Context) ([]servergroups.ServerGroup, error) {
			all, err := listServerGroups(ctx, s)
			if withheld.Store(IsWithheld(err)); IsWithheld(err) {
				return nil, nil
			}
			return all, err
		},
		Label:  serverGroupLabel,
		Remove: func(ctx context.Context, id string) error { return servergroups.Delete(ctx, s.Compute, id).Err },
	}
}

func floatingIPKind(s *cloud.Session) *Cache[floatingips.FloatingIP] {
	return &Cache[floatingips.FloatingIP]{
		Kind: Kind{
			Name: KindFloatingIP, Service: Neutron, Extension: ExtensionRouter,
			Quotas: []QuotaKeys{{Name: QuotaFloatingIPs, Limit: "floatingip"}}, Count: Layout.floatingIPs,
		},
		List: func(ctx context.Context) ([]floatingips.FloatingIP, error) {
			return ListAll(ctx, floatingips.List(s.Network, floatingips.ListOpts{ProjectID: s.Project.ID}), floatingips.ExtractFloatingIPs)
		},
		Label:  floatingIPLabel,
		Remove: func(ctx context.Context, id string) error { return floatingips.Delete(ctx, s.Network, id).Err },
		retag: func(ctx context.Context, _ floatingips.FloatingIP, l Label) error {
			return attributestags.Add(ctx, s.Network, "floatingips", l.ID, l.Owner.neutronTag(l.Node)).Err
		},
	}
}

func portKind(s *cloud.Session, inv *Inventory) *Cache[ports.Port] {
	return &Cache[ports.Port]{
		Kind: Kind{
			Name: KindPort, Service: Neutron, DeleteAfter: []string{KindServer, CredentialsDeleted, AddonBalancersDeleted, KindLoadBalancer},
			Quotas: []QuotaKeys{{Name: QuotaPorts, Limit: "port"}}, Count: Layout.nodePorts,
		},
		List: func(ctx context.Context) ([]ports.Port, error) {
			return ListAll(ctx, ports.List(s.Network, ports.ListOpts{ProjectID: s.Project.ID}), ports.ExtractPorts)
		},
		Label:  portLabel,
		Remove: func(ctx context.Context, id string) error { return ports.Delete(ctx, s.Network, id).Err },
		retag:  retagInNeutron[ports.Port](s, "ports"),
		mustKeep: func(ctx context.Context, port ports.Port) (bool, error) {
			used, err := inv.FloatingIPs.Any(ctx, func(ip floatingips.FloatingIP) bool { return ip.PortID == port.ID })
			return used || IsProtected(port), err
		},
	}
}

func securityGroupKind(s *cloud.Session, inv *Inventory) *Cache[groups.SecGroup] {
	return &Cache[groups.SecGroup]{
		Kind: Kind{
			Name: KindSecurityGroup, Service: Neutron, Extension: ExtensionSecurityGroup, DeleteAfter: []string{NetworkUnused},
			Quotas: []QuotaKeys{{Name: QuotaGroups, Limit: "security_group"}, {Name: QuotaRules, Limit: "security_group_rule"}}, Count: Layout.securityGroups,
		},
		List: func(ctx context.Context) ([]groups.SecGroup, error) {
			return ListAll(ctx, groups.List(s.Network, groups.ListOpts{ProjectID: s.Project.ID}), groups.ExtractGroups)
		},
		Label:  groupLabel,
		Remove: func(ctx context.Context, id string) error { return groups.Delete(ctx, s.Network, id).Err },
		retag:  retagInNeutron[groups.SecGroup](s, "security-groups"),
		mustKeep: func(ctx context.Context, g groups.SecGroup) (bool, error) {
			used, err := inv.Ports.Any(ctx, func(port ports.Port) bool { return slices.Contains(port.SecurityGroups, g.ID) })
			if used || err != nil || g.Name != groupLabel(g).Role || slices.ContainsFunc(g.Rules, IsForeignRule) {
				return true, err
			}
			return inv.SecurityGroups.Any(ctx, func(other groups.SecGroup) bool {
				return other.ID != g.ID && slices.ContainsFunc(other.Rules, func(r rules.SecGroupRule) bool { return r.RemoteGroupID == g.ID })
			})
		},
	}
}

func routerKind(s *cloud.Session, inv *Inventory) *Cache[routers.Router] {
	return &Cache[routers.Router]{
		Kind: Kind{
			Name: KindRouter, Service: Neutron, Extension: ExtensionRouter, DeleteAfter: []string{RouterDetached},
			Quotas: []QuotaKeys{{Name: QuotaRouters, Limit: "router"}}, Count: Layout.ownNetworks,
		},
		List: func(ctx context.Context) ([]routers.Router, error) {
			return ListAll(ctx, routers.List(s.Network, routers.ListOpts{ProjectID: s.Project.ID}), routers.ExtractRouters)
		},
		Label:  routerLabel,
		Remove: func(ctx context.Context, id string) error { return routers.Delete(ctx, s.Network, id).Err },
		retag:  retagInNeutron[routers.Router](s, "routers"),
		mustKeep: func(ctx context.Context, r routers.Router) (bool, error) {
			used, err := inv.Ports.Any(ctx, func(port ports.Port) bool { return port.DeviceID == r.ID && IsRouterInterface(port) })
			return used || r.Name != routerLabel(r).Owner.Name, err
		},
	}
}

func subnetKind(s *cloud.Session, inv *Inventory) *Cache[subnets.Subnet] {
	return &Cache[subnets.Subnet]{
		Kind: Kind{
			Name: KindSubnet, Service: Neutron, DeleteAfter: []string{RouterDetached},
			Quotas: []QuotaKeys{{Name: QuotaSubnets, Limit: "subnet"}}, Count: Layout.ownNetworks,
		},
		List: func(ctx context.Context) ([]subnets.Subnet, error) {
			return ListAll(ctx, subnets.List(s.Network, subnets.ListOpts{ProjectID: s.Project.ID}), subnets.ExtractSubnets)
		},
		Label:  subnetLabel,
		Remove: func(ctx context.Context, id string) error { return subnets.Delete(ctx, s.Network, id).Err },
		retag:  retagInNeutron[subnets.Subnet](s, "subnets"),
		mustKeep: func(ctx context.Context, subnet subnets.Subnet) (bool, error) {
			used, err := inv.Ports.Any(ctx, func(port ports.Port) bool { return InSubnet(port, subnet.ID) })
			return used || subnet.Name != subnetLabel(subnet).Owner.Name, err
		},
	}
}

func networkKind(s *cloud.Session) *Cache[networks.Network] {
	return &Cache[networks.Network]{
		Kind: Kind{
			Name: KindNetwork, Service: Neutron, DeleteAfter: []string{RouterDetached},
			Quotas: []QuotaKeys{{Name: QuotaNetworks, Limit: "network"}}, Count: Layout.ownNetworks,
		},
		List: func(ctx context.Context) ([]networks.Network, error) {
			return ListAll(ctx, networks.List(s.Network, networks.ListOpts{ProjectID: s.Project.ID}), networks.ExtractNetworks)
		},
		Label:  networkLabel,
		Remove: func(ctx context.Context, id string) error { return networks.Delete(ctx, s.Network, id).Err },
		retag:  retagInNeutron[networks.Network](s, "networks"),
		mustKeep: func(_ context.Context, n networks.Network) (bool, error) {
			return n.Name != networkLabel(n).Owner.Name, nil
		},
	}
}

// retagInNeutron adds a Neutron tag, and so leaves an edited description as it is.
func retagInNeutron[T any](s *cloud.Session, collection string) func(context.Context, T, Label) error {
	return func(ctx context.Context, _ T, l Label) error {
		return attributestags.Add(ctx, s.Network, collection, l.ID, l.Owner.neutronTag("")).Err
	}
}
