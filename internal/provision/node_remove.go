package provision

import (
	"context"
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/spec"
)

// ofNode picks by a node's mark. The cluster's own floating IP has none, and is no node's.
func (b Builder) ofNode(name string) picker {
	return func(l label) bool { return l.owner == b.Owner && l.node == name && name != "" }
}

// RemoveServer deletes the servers that are marked as the node's. knownID is the one in the state, if any.
func (b Builder) RemoveServer(n spec.Node, knownID string) *engine.Step {
	return b.Graph.Add(engine.Step{
		ID: "remove-server/" + n.Name, Title: "Delete the server", Phase: PhaseServers, Node: n.Name, Timeout: serverPatience(n.ServerType),
		Fix:   "See `openstack server show " + n.Server + "`, then run the same command again.",
		Check: b.serversRemoved(b.ofNode(n.Name), knownID),
	})
}

// RemoveRest deletes what a node has beside its server, once that is gone.
func (b Builder) RemoveRest(n spec.Node, after *engine.Step) []*engine.Step {
	address := b.RemoveNodeIP(n.Name).After(after)
	return []*engine.Step{address, b.removePorts(n).After(address), b.removeBootVolume(n).After(after)}
}

// RemoveNodeIP releases a node's own floating IP, and never the cluster's.
func (b Builder) RemoveNodeIP(nodeName string) *engine.Step {
	return b.Graph.Add(engine.Step{
		ID: "remove-floating-ip/" + nodeName, Title: "Release its floating IP", Phase: PhaseServers, Node: nodeName,
		Check: b.floatingIPs.removed(b.ofNode(nodeName)),
	})
}

func (b Builder) removePorts(n spec.Node) *engine.Step {
	pick := b.ofNode(n.Name)
	return b.Graph.Add(engine.Step{
		ID: "remove-ports/" + n.Name, Title: "Delete its ports", Phase: PhaseServers, Node: n.Name,
		Fix:   "kcl detaches a port from no other server. See `openstack port show " + n.Server + "`, then run the same command again.",
		Check: engine.Sequence(b.portsFree(pick), b.ports.removed(pick)),
	})
}

// portsFree passes a port that still names a server that is gone, as Nova may leave one.
func (p *Project) portsFree(pick picker) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		p.ports.expire(pollAge)
		found, err := p.ports.picked(ctx, pick)
		for _, port := range found {
			if port.DeviceID == "" {
				continue
			}
			if holders, err := p.unlisted(ctx, port.DeviceID); err != nil || len(holders) > 0 {
				return engine.Wait("server %s to let go of port %s", port.DeviceID, port.Name), err
			}
		}
		return engine.Done(""), err
	}
}

func (b Builder) removeBootVolume(n spec.Node) *engine.Step {
	removed := b.volumesRemoved(b.ofNode(n.Name))
	return b.Graph.Add(engine.Step{
		ID: "remove-volume/" + n.Name, Title: "Delete its boot volume", Phase: PhaseServers, Node: n.Name, Timeout: serverTimeout,
		Fix: stuckVolumeFix(n.Server),
		Check: func(ctx context.Context) (engine.Verdict, error) {
			verdict, err := removed(ctx)
			if withheld(err) && n.BootVolume.Size == 0 {
				return engine.Done("this login has no use of Cinder"), nil
			}
			return verdict, err
		},
	})
}

// RemoveServerGroups deletes the groups of every pool but those named.
func (b Builder) RemoveServerGroups(keepPools []string) *engine.Step {
	return b.Graph.Add(engine.Step{
		ID: "remove-server-groups", Title: "Server groups of former pools", Phase: PhaseServers,
		Check: b.serverGroups.removed(func(l label) bool {
			return l.owner == b.Owner && !slices.ContainsFunc(keepPools, func(pool string) bool { return l.name == serverGroupName(b.Owner.Name, pool) })
		}),
	})
}
