package provision

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
)

// FloatingIP describes one of the cluster's floating IPs, and the port that it is attached to.
type FloatingIP struct {
	// Node is empty for the cluster's own address.
	Node       string
	ExternalID string
	Port       engine.Out[Port]
	// MayLeadToEndpoint leaves the floating IP on the API's load balancer or shared port, unless that is broken.
	MayLeadToEndpoint bool
	// BorrowedID, if set, is a floating IP of the user's, which is used in place of a new one.
	BorrowedID string
	// FormerIDs are floating IPs of the user's that the cluster may still have from an earlier cluster file.
	FormerIDs []string
}

// AddressSubject is the subject of the destructive change that releases the cluster's own floating IP.
const AddressSubject = "api.address"

// FloatingIP creates a floating IP. Neutron refuses that until the port's subnet is routed.
func (b Builder) FloatingIP(wanted FloatingIP, routed ...*engine.Step) engine.Out[netip.Addr] {
	step := b.networkStep(strings.TrimSuffix("floating-ip/"+wanted.Node, "/"), "Floating IP").After(routed...)
	step.Node = wanted.Node
	port, description := engine.Input(step, wanted.Port), b.Owner.Tag()
	if wanted.Node != "" {
		description += " for " + wanted.Node
	}
	return engine.Output(step, func(ctx context.Context) (netip.Addr, engine.Verdict, error) {
		if verdict, err := b.formerAddressesFreed(ctx, wanted); err != nil || !verdict.IsDone() {
			return netip.Addr{}, verdict, err
		}
		found, err := b.floatingIPsOf(ctx, wanted.Node, wanted.BorrowedID)
		if err != nil {
			return netip.Addr{}, engine.Verdict{}, err
		}
		ip, verdict, err := b.Inventory.FloatingIPs.EnsureOneOf(ctx, found, "for "+cmp.Or(wanted.Node, b.Owner.Name), func(ctx context.Context) (*floatingips.FloatingIP, error) {
			opts := floatingips.CreateOpts{Description: description, FloatingNetworkID: wanted.ExternalID, PortID: port().ID}
			return floatingips.Create(ctx, b.Inventory.Session.Network, opts).Extract()
		})
		if !verdict.IsDone() {
			return netip.Addr{}, verdict, err
		}
		placed := ip.PortID == port().ID
		if !placed && wanted.MayLeadToEndpoint && ip.PortID != "" {
			if placed, err = b.isEndpoint(ctx, ip.PortID); err != nil {
				return netip.Addr{}, engine.Verdict{}, err
			}
		}
		if !placed {
			return netip.Addr{}, engine.Change("attach floating IP "+ip.FloatingIP, attachFloatingIP(b.Inventory, ip, port().ID)), nil
		}
		address, err := netip.ParseAddr(ip.FloatingIP)
		if err == nil && wanted.BorrowedID == "" {
			err = b.Inventory.Tracker.Save(resource.Purpose{Kind: resource.KindFloatingIP, Role: b.Owner.Name, Node: wanted.Node}, ip.ID)
		}
		return address, engine.Done(ip.FloatingIP), err
	})
}

// formerAddressesFreed makes room for the cluster's address, since a port can have only one floating IP.
// It releases one of the cluster's own, and only detaches one of the user's.
func (b Builder) formerAddressesFreed(ctx context.Context, wanted FloatingIP) (engine.Verdict, error) {
	ips := b.Inventory.FloatingIPs
	if wanted.BorrowedID != "" {
		own, err := ips.Labels(ctx, resource.OfNode(b.Owner, ""))
		if err != nil {
			return engine.Verdict{}, err
		}
		for _, ip := range own {
			return engine.Destroy(AddressSubject, "release floating IP "+ip.Name, func(ctx context.Context) error { return ips.Delete(ctx, ip.ID) }), nil
		}
	}
	former, err := ips.Find(ctx, func(ip floatingips.FloatingIP) bool {
		return ip.PortID != "" && ip.ID != wanted.BorrowedID && slices.Contains(wanted.FormerIDs, ip.ID)
	})
	for _, ip := range former {
		if ours, err := b.Inventory.IsOwnPort(ctx, b.Owner, ip.PortID); err != nil || ours {
			return engine.Change("detach your floating IP "+ip.FloatingIP, attachFloatingIP(b.Inventory, ip, "")), err
		}
	}
	return engine.Done(""), err
}

func attachFloatingIP(inv *resource.Inventory, ip floatingips.FloatingIP, portID string) func(context.Context) error {
	return func(ctx context.Context) error {
		return inv.FloatingIPs.Record(floatingips.Update(ctx, inv.Session.Network, ip.ID, floatingips.UpdateOpts{PortID: &portID}).Extract())
	}
}

func (b Builder) isEndpoint(ctx context.Context, portID string) (bool, error) {
	shared, err := b.Inventory.Ports.Select(ctx, func(l resource.Label) bool { return l.ID == portID && resource.InRole(b.Owner, b.Owner.APIName())(l) })
	if err != nil || len(shared) > 0 {
		return true, err
	}
	balancers, err := b.Inventory.LoadBalancers.Owned(ctx, b.Owner)
	return slices.ContainsFunc(balancers, func(lb loadbalancers.LoadBalancer) bool {
		return lb.VipPortID == portID && lb.ProvisioningStatus != resource.BalancerError
	}), err
}

// MoveFloatingIP checks that the cluster's floating IP is attached to a port. A move breaks open connections, so moved is called after each try.
// borrowedID is as in FloatingIP.
func (b Builder) MoveFloatingIP(borrowedID string, port func() Port, moved func()) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		found, err := b.floatingIPsOf(ctx, "", borrowedID)
		switch {
		case err != nil:
			return engine.Verdict{}, err
		case len(found) == 0 || len(found) > 1 && !b.Inventory.FloatingIPs.Label(found[0]).Tracked:
			return engine.Verdict{}, failure.New(failure.Failed, "the cluster now has %d floating IPs, not one", len(found)).WithFix("Run the same command again.")
		case found[0].PortID == port().ID:
			return engine.Done(found[0].FloatingIP), nil
		}
		return engine.Change(fmt.Sprintf("move floating IP %s to %s", found[0].FloatingIP, port().Address), func(ctx context.Context) error {
			defer moved()
			return attachFloatingIP(b.Inventory, found[0], port().ID)(ctx)
		}), nil
	}
}

// floatingIPsOf returns a node's floating IPs or, for no node, the cluster's own. The preferred one is first.
func (b Builder) floatingIPsOf(ctx context.Context, node, borrowedID string) ([]floatingips.FloatingIP, error) {
	if borrowedID != "" {
		found, err := b.Inventory.FloatingIPs.Select(ctx, resource.WithID(borrowedID))
		if err == nil && len(found) == 0 {
			err = failure.Refuse("Set api.address to another floating IP, or remove the key, and run `kcl apply`.", "the floating IP that api.address names has been released")
		}
		return found, err
	}
	found, err := b.Inventory.FloatingIPs.Select(ctx, resource.OfNode(b.Owner, node))
	b.Inventory.FloatingIPs.SortByPreference(found)
	return found, err
}
