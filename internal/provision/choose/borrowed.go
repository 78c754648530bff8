package choose

import (
	"context"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

// borrowedChooser finds the floating IP and the security groups of the user's that the file names.
type borrowedChooser struct{ *draft }

func (c borrowedChooser) address(ctx context.Context, inv *resource.Inventory) error {
	const field = "api.address"
	wanted := c.file.API.Address
	if c.Address = (state.Named{}); !wanted.IsValid() {
		return nil
	}
	found, err := inv.FloatingIPs.Find(ctx, func(ip floatingips.FloatingIP) bool { return ip.FloatingIP == wanted.String() })
	if err != nil {
		return err
	}
	if len(found) == 0 {
		c.report(field, failure.Refuse("Specify a floating IP that `openstack floating ip list` shows, or remove the key.", "the project has no floating IP %s", wanted))
		return nil
	}
	ip, free := found[0], found[0].PortID == ""
	if !free && len(c.owned) > 0 {
		if free, err = inv.IsOwnPort(ctx, c.owned[0].Owner, ip.PortID); err != nil {
			return err
		}
	}
	switch owner := inv.FloatingIPs.Label(ip).Owner; {
	case owner.ID != "":
		c.report(field, failure.Refuse("Specify a floating IP that you have created, or remove the key.", "%s belongs to cluster %s, and is released with it", wanted, owner.Name))
	case !free:
		c.report(field, failure.Refuse("Free it with `openstack floating ip unset --port "+wanted.String()+"`, or name another.", "%s is in use on port %s", wanted, ip.PortID))
	default:
		c.Address, c.addressNetwork = state.Named{ID: ip.ID, Name: ip.FloatingIP}, ip.FloatingNetworkID
		if !slices.Contains(c.BorrowedIPs, ip.ID) {
			c.BorrowedIPs = append(slices.Clone(c.BorrowedIPs), ip.ID)
		}
	}
	return nil
}

// securityGroups keeps a group that was found before, also if it has been renamed since.
func (c borrowedChooser) securityGroups(ctx context.Context, inv *resource.Inventory) error {
	chosen := map[string]state.Named{}
	for _, pool := range c.file.Pools() {
		for _, wanted := range pool.SecurityGroups {
			all, err := inv.SecurityGroups.All(ctx)
			if err != nil {
				return err
			}
			named := func(g groups.SecGroup) state.Named { return state.Named{ID: g.ID, Name: g.Name} }
			group, err := resource.FindNamed("", c.before.SecurityGroups[wanted].ID, all, named)
			if err != nil || c.before.SecurityGroups[wanted].ID == "" {
				group, err = resource.FindNamed("security group", wanted, all, named)
			}
			if owner := inv.SecurityGroups.Label(group).Owner; err == nil && owner.ID != "" {
				err = failure.Refuse("Use a group that no cluster owns.", "security group %q belongs to cluster %s, and is deleted with it", group.Name, owner.Name)
			}
			if chosen[wanted] = named(group); err != nil && !c.NoSecurityGroups {
				c.report(c.file.FieldOf(pool.Name, "securityGroups"), err)
			}
		}
	}
	if c.SecurityGroups = chosen; len(chosen) == 0 {
		c.SecurityGroups = nil
	}
	return nil
}

// checkSupport refuses the keys that the chosen network or the cloud cannot serve.
func (c borrowedChooser) checkSupport(session *cloud.Session) {
	noFloatingIPs := failure.Refuse("Remove it.", "the cluster has no external network from which to take a floating IP")
	if c.addressNetwork != "" && c.ExternalNetwork.ID == "" {
		c.report("api.address", noFloatingIPs)
	} else if c.addressNetwork != "" && c.addressNetwork != c.ExternalNetwork.ID {
		c.report("api.address", failure.Refuse("Specify a floating IP from that network.", "it is not from the cluster's external network %q", c.ExternalNetwork.Name))
	}
	for _, pool := range c.file.Pools() {
		for _, key := range []struct {
			name    string
			refused bool
			why     error
		}{
			{"firewall", len(pool.Firewall) > 0 && c.NoSecurityGroups, errNoSecurityGroups()},
			{"securityGroups", len(pool.SecurityGroups) > 0 && c.NoSecurityGroups, errNoSecurityGroups()},
			{"floatingIPs", pool.FloatingIPs && c.ExternalNetwork.ID == "", noFloatingIPs},
			{"tags", len(pool.Tags) > 0 && !session.TagsServers(), failure.Refuse("Use metadata instead.", "this cloud's Nova is too old to tag new servers")},
		} {
			if key.refused {
				c.report(c.file.FieldOf(pool.Name, key.name), key.why)
			}
		}
	}
}

func errNoSecurityGroups() error {
	return failure.Refuse("Remove it, or use a network that has port security.", "the nodes' network has no security groups to enforce it")
}
