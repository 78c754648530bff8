package provision

import (
	"context"
	"net/netip"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
)

func floatingIPShelf(s *cloud.Session) *shelf[floatingips.FloatingIP] {
	return &shelf[floatingips.FloatingIP]{
		kind: KindFloatingIP,
		list: func(ctx context.Context) ([]floatingips.FloatingIP, error) {
			return listAll(ctx, floatingips.List(s.Network, floatingips.ListOpts{ProjectID: s.Project.ID}), floatingips.ExtractFloatingIPs)
		},
		label: func(f floatingips.FloatingIP) label {
			return label{id: f.ID, name: f.FloatingIP, owner: ownerOf(f.Description), created: f.CreatedAt, inUse: f.PortID != ""}
		},
		remove: func(ctx context.Context, id string) error { return floatingips.Delete(ctx, s.Network, id).Err },
	}
}

// FloatingIP makes the cluster's outside address, on the given port. Neutron
// refuses that until the port's subnet is routed.
func (b Builder) FloatingIP(externalID string, port engine.Out[Port], routed ...*engine.Step) engine.Out[netip.Addr] {
	step := b.networkStep("floating-ip", "Floating IP").After(routed...)
	thePort := engine.Input(step, port)
	return engine.Output(step, func(ctx context.Context) (netip.Addr, engine.Verdict, error) {
		portID := thePort().ID
		ip, verdict, err := b.floatingIPs.one(ctx, b.Owner, "", func(ctx context.Context) (*floatingips.FloatingIP, error) {
			opts := floatingips.CreateOpts{Description: b.Owner.mark(), FloatingNetworkID: externalID, PortID: portID}
			return floatingips.Create(ctx, b.session.Network, opts).Extract()
		})
		if !verdict.IsDone() {
			return netip.Addr{}, verdict, err
		}
		if ip.PortID != portID {
			return netip.Addr{}, engine.Change("attach floating IP "+ip.FloatingIP, func(ctx context.Context) error {
				return b.floatingIPs.record(floatingips.Update(ctx, b.session.Network, ip.ID, floatingips.UpdateOpts{PortID: &portID}).Extract())
			}), nil
		}
		address, err := netip.ParseAddr(ip.FloatingIP)
		return address, engine.Done(ip.FloatingIP), err
	})
}
