package infra

import (
	"context"
	"slices"
	"sync"

	"example.com/kcl/internal/inventory"
)

// spareZones hands out the zones that kcl has not chosen, to control-plane nodes whose own zone has no host for them.
// No two nodes get the same one, because the loss of that zone would then take two etcd members.
type spareZones struct {
	Builder
	mu    sync.Mutex
	given []string
}

// forNode returns nil for a node whose zone the user has chosen.
func (z *spareZones) forNode(n inventory.Node) func(context.Context) (string, error) {
	if len(n.Zones) > 0 || !slices.Contains(z.choices.Pools[n.Pool].Zones, n.Zone) {
		return nil
	}
	return func(ctx context.Context) (string, error) { return z.next(ctx, n) }
}

// next returns an empty name, which leaves the choice to Nova, once no zone is left.
func (z *spareZones) next(ctx context.Context, n inventory.Node) (string, error) {
	// A boot volume in the node's own zone may not be attachable in another.
	if n.Build.VolumeSize > 0 && slices.Contains(z.choices.VolumeZones, n.Zone) {
		return "", nil
	}
	servers, err := z.Cloud.Inventory.Compute.Statuses(ctx, z.Cloud.Owner)
	if err != nil {
		return "", err
	}
	z.mu.Lock()
	defer z.mu.Unlock()
	taken := slices.Clone(z.given)
	peers := inventory.Where(inventory.Nodes(z.store), func(peer inventory.Node) bool { return peer.ControlPlane })
	for _, peer := range peers {
		// While the control plane has a node too many, the peer that was meant for the same zone is the one that this node replaces.
		if replaced := len(peers) > z.spec.ControlPlane.Count && peer.Zone == n.Zone; !replaced {
			taken = append(taken, servers[peer.Name].Zone)
		}
	}
	for _, zone := range z.choices.Pools[n.Pool].SpareZones {
		if !slices.Contains(taken, zone) {
			z.given = append(z.given, zone)
			return zone, nil
		}
	}
	return "", nil
}
