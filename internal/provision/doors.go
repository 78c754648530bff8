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
	nics, portsErr := p.ports.owned(ctx, owner)
	guards, groupsErr := p.groups.find(ctx, func(g groups.SecGroup) bool {
		return ownerOf(g.Description) == owner && g.Name == owner.Name+"-control-plane"
	})
	add := func(text string) {
		if address, err := netip.ParseAddr(text); err == nil && address.Is4() {
			doors.Addresses = append(doors.Addresses, address)
		}
	}
	for _, ip := range floating {
		add(ip.FloatingIP)
	}
	for _, server := range all {
		node := server.Metadata[metaNode]
		i := slices.IndexFunc(nics, func(nic ports.Port) bool { return nic.DeviceID == server.ID && nic.Name == owner.Name+"-"+node })
		if i < 0 || len(guards) > 0 && !slices.Contains(nics[i].SecurityGroups, guards[0].ID) {
			continue
		}
		doors.Servers[node] = server.ID
		for _, ip := range nics[i].FixedIPs {
			if len(floating) == 0 {
				add(ip.IPAddress)
			}
		}
	}
	slices.SortFunc(doors.Addresses, netip.Addr.Compare)
	return doors, cmp.Or(floatingErr, serversErr, portsErr, groupsErr)
}
