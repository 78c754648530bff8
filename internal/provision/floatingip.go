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

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

// nodeInMark follows the mark of a floating IP that is one node's, not the cluster's.
const nodeInMark = " for node-"

func floatingIPShelf(s *cloud.Session) *shelf[floatingips.FloatingIP] {
	return &shelf[floatingips.FloatingIP]{
		kind: KindFloatingIP,
		list: func(ctx context.Context) ([]floatingips.FloatingIP, error) {
			return listAll(ctx, floatingips.List(s.Network, floatingips.ListOpts{ProjectID: s.Project.ID}), floatingips.ExtractFloatingIPs)
		},
		label:  floatingIPLabel,
		remove: func(ctx context.Context, id string) error { return floatingips.Delete(ctx, s.Network, id).Err },
	}
}

func floatingIPLabel(f floatingips.FloatingIP) label {
	mark, number, _ := strings.Cut(f.Description, nodeInMark)
	l := neutronLabel(f.ID, f.FloatingIP, mark, f.Tags, f.CreatedAt)
	if l.inUse = f.PortID != ""; l.node == "" && number != "" && l.owner == ownerOf(mark) {
		l.node = "node-" + number
	}
	return l
}

// FloatingIP says where one of the cluster's outside addresses leads.
type FloatingIP struct {
	// Node is empty for the cluster's own address.
	Node       string
	ExternalID string
	Port       engine.Out[Port]
	// MayLeadToEndpoint leaves it on the API's load balancer or shared port, unless that is broken.
	MayLeadToEndpoint bool
}

// FloatingIP makes an outside address. Neutron refuses that until the port's subnet is routed.
func (b Builder) FloatingIP(wanted FloatingIP, routed ...*engine.Step) engine.Out[netip.Addr] {
	step := b.networkStep(strings.TrimSuffix("floating-ip/"+wanted.Node, "/"), "Floating IP").After(routed...)
	step.Node = wanted.Node
	port, description := engine.Input(step, wanted.Port), b.Owner.mark()
	if wanted.Node != "" {
		description += " for " + wanted.Node
	}
	return engine.Output(step, func(ctx context.Context) (netip.Addr, engine.Verdict, error) {
		found, err := b.floatingIPsOf(ctx, wanted.Node)
		if err != nil {
			return netip.Addr{}, engine.Verdict{}, err
		}
		ip, verdict, err := b.floatingIPs.only(ctx, found, "for "+cmp.Or(wanted.Node, b.Owner.Name), func(ctx context.Context) (*floatingips.FloatingIP, error) {
			opts := floatingips.CreateOpts{Description: description, FloatingNetworkID: wanted.ExternalID, PortID: port().ID}
			return floatingips.Create(ctx, b.session.Network, opts).Extract()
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
			return netip.Addr{}, engine.Change("attach floating IP "+ip.FloatingIP, b.attach(ip, port().ID)), nil
		}
		if err := b.tracker.save(purpose{kind: KindFloatingIP, role: b.Owner.Name, node: wanted.Node}, ip.ID); err != nil {
			return netip.Addr{}, engine.Verdict{}, err
		}
		address, err := netip.ParseAddr(ip.FloatingIP)
		return address, engine.Done(ip.FloatingIP), err
	})
}

func (b Builder) floatingIPsOf(ctx context.Context, node string) ([]floatingips.FloatingIP, error) {
	found, err := b.floatingIPs.picked(ctx, ofNode(b.Owner, node))
	slices.SortFunc(found, func(x, y floatingips.FloatingIP) int {
		return keepOrder(b.floatingIPs.label(x), b.floatingIPs.label(y))
	})
	return found, err
}

func (b Builder) attach(ip floatingips.FloatingIP, portID string) func(context.Context) error {
	return func(ctx context.Context) error {
		return b.floatingIPs.record(floatingips.Update(ctx, b.session.Network, ip.ID, floatingips.UpdateOpts{PortID: &portID}).Extract())
	}
}

func (b Builder) isEndpoint(ctx context.Context, portID string) (bool, error) {
	shared, err := b.ports.picked(ctx, func(l label) bool { return l.id == portID && inRole(b.Owner, b.Owner.apiName())(l) })
	if err != nil || len(shared) > 0 {
		return true, err
	}
	balancers, err := b.balancers.owned(ctx, b.Owner)
	return slices.ContainsFunc(balancers, func(lb loadbalancers.LoadBalancer) bool {
		return lb.VipPortID == portID && lb.ProvisioningStatus != balancerError
	}), err
}

// MoveFloatingIP checks that the cluster's address leads to a port. Connections
// do not outlive a move, so moved is called after each try.
func (b Builder) MoveFloatingIP(port func() Port, moved func()) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		found, err := b.floatingIPsOf(ctx, "")
		switch {
		case err != nil:
			return engine.Verdict{}, err
		case len(found) == 0 || len(found) > 1 && !b.floatingIPs.label(found[0]).tracked:
			return engine.Verdict{}, failure.New(failure.Failed, "the cluster now has %d floating IPs, not one", len(found)).WithFix("Run the same command again.")
		case found[0].PortID == port().ID:
			return engine.Done(found[0].FloatingIP), nil
		}
		return engine.Change(fmt.Sprintf("move floating IP %s to %s", found[0].FloatingIP, port().Address), func(ctx context.Context) error {
			defer moved()
			return b.attach(found[0], port().ID)(ctx)
		}), nil
	}
}
