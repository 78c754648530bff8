package provision

import (
	"cmp"
	"context"
	"net/netip"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
)

// Doors is what the cloud alone shows of the ways into a cluster.
type Doors struct {
	// Addresses are its floating IPs or, if it has none, the addresses of Servers.
	Addresses []netip.Addr
	// Servers holds the IDs of the control plane's, by node. Without security groups to tell them by, it holds all.
	Servers map[string]string
}

// Doors needs no state.
func (p *Project) Doors(ctx context.Context, owner Owner) (Doors, error) {
	doors := Doors{Servers: map[string]string{}}
	floating, floatingErr := p.floatingIPs.owned(ctx, owner)
	all, serversErr := p.servers.owned(ctx, owner)
	nics, portsErr := p.ports.all(ctx)
	guards, groupsErr := p.groups.picked(ctx, inRole(owner, owner.groupName(GroupControlPlane)))
	guarded := func(nic ports.Port) bool {
		return slices.ContainsFunc(guards, func(g groups.SecGroup) bool { return slices.Contains(nic.SecurityGroups, g.ID) })
	}
	add := func(text string) {
		if address, err := netip.ParseAddr(text); err == nil && address.Is4() {
			doors.Addresses = append(doors.Addresses, address)
		}
	}
	for _, ip := range floating {
		add(ip.FloatingIP)
	}
	for _, server := range all {
		node := p.servers.label(server).node
		own := slices.DeleteFunc(slices.Clone(nics), func(nic ports.Port) bool { return nic.DeviceID != server.ID || len(guards) > 0 && !guarded(nic) })
		if len(own) == 0 {
			continue
		}
		first := own[max(0, slices.IndexFunc(own, func(nic ports.Port) bool { return p.ports.label(nic).role == owner.Name+"-"+node }))]
		doors.Servers[node] = server.ID
		for _, ip := range first.FixedIPs {
			if len(floating) == 0 {
				add(ip.IPAddress)
			}
		}
	}
	slices.SortFunc(doors.Addresses, netip.Addr.Compare)
	return doors, cmp.Or(floatingErr, serversErr, portsErr, groupsErr)
}
