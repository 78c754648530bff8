package nodegroups

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"example.com/kcl/internal/agent/externalgrpc"
	"example.com/kcl/internal/inventory"
)

// Provider is an externalgrpc.Provider. It answers from memory, and asks the cloud nothing.
type Provider struct{ groups *Groups }

// Provider returns the side of the groups that the autoscaler calls.
func (g *Groups) Provider() Provider { return Provider{g} }

// inGroup answers a call about one group, under the lock.
func inGroup[Reply any](g *Groups, id string, answer func(*group) (*Reply, error)) (*Reply, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if found := g.groups[id]; found != nil {
		return answer(found)
	}
	return nil, status.Errorf(codes.NotFound, "the cluster has no autoscaled pool %q", id)
}

// change queues a change to one group, and wakes the agent.
func (p Provider) change(id string, edit func(*group) error) (*externalgrpc.Empty, error) {
	return inGroup(p.groups, id, func(found *group) (*externalgrpc.Empty, error) {
		select {
		case p.groups.Changed <- struct{}{}:
		default:
		}
		return &externalgrpc.Empty{}, edit(found)
	})
}

func (p Provider) describe(found *group) *externalgrpc.NodeGroup {
	least, most := found.pool.Autoscale.Min, found.pool.Autoscale.Max
	if p.groups.hold != NoHold {
		least = found.targetSize()
	}
	if p.groups.hold == HoldAll {
		most = least
	}
	return &externalgrpc.NodeGroup{ID: found.pool.Name, MinSize: int32(least), MaxSize: int32(most)}
}

// NodeGroups lists the autoscaled pools.
func (p Provider) NodeGroups(context.Context, *externalgrpc.Empty) (*externalgrpc.NodeGroups, error) {
	p.groups.mu.Lock()
	defer p.groups.mu.Unlock()
	reply := &externalgrpc.NodeGroups{}
	for _, name := range slices.Sorted(maps.Keys(p.groups.groups)) {
		reply.Groups = append(reply.Groups, p.describe(p.groups.groups[name]))
	}
	return reply, nil
}

// NodeGroupForNode finds the pool of a node or of a failed instance.
func (p Provider) NodeGroupForNode(_ context.Context, request *externalgrpc.NodeRequest) (*externalgrpc.GroupOfNode, error) {
	p.groups.mu.Lock()
	defer p.groups.mu.Unlock()
	reply := &externalgrpc.GroupOfNode{}
	if request.Node == nil {
		return reply, nil
	}
	id := request.Node.ProviderID
	for name, found := range p.groups.groups {
		if p.groups.byID[id].Pool == name || found.hasFailed(id) {
			reply.Group = p.describe(found)
		}
	}
	return reply, nil
}

func (found *group) hasFailed(id string) bool {
	return slices.ContainsFunc(found.failed, func(f failedInstance) bool { return f.id == id })
}

// TargetSize counts the nodes that the pool has, those that were asked for, and its failed instances.
func (p Provider) TargetSize(_ context.Context, request *externalgrpc.GroupRequest) (*externalgrpc.TargetSize, error) {
	return inGroup(p.groups, request.ID, func(found *group) (*externalgrpc.TargetSize, error) {
		return &externalgrpc.TargetSize{Size: int32(found.targetSize())}, nil
	})
}

// Nodes lists a pool's instances.
func (p Provider) Nodes(_ context.Context, request *externalgrpc.GroupRequest) (*externalgrpc.Instances, error) {
	return inGroup(p.groups, request.ID, func(found *group) (*externalgrpc.Instances, error) {
		reply := &externalgrpc.Instances{}
		add := func(id string, state int32, cause *externalgrpc.InstanceError) {
			reply.Instances = append(reply.Instances, &externalgrpc.Instance{ID: id, Status: &externalgrpc.InstanceStatus{State: state, Error: cause}})
		}
		for _, n := range found.nodes {
			switch {
			case found.isRemoving(n):
				add(instanceID(n), externalgrpc.Deleting, nil)
			case n.IsJoining():
				add(instanceID(n), externalgrpc.Creating, nil)
			default:
				add(instanceID(n), externalgrpc.Running, nil)
			}
		}
		for _, f := range found.failed {
			add(f.id, externalgrpc.Creating, f.cause)
		}
		return reply, nil
	})
}

// Template describes the node that the pool would get next.
func (p Provider) Template(_ context.Context, request *externalgrpc.GroupRequest) (*externalgrpc.Template, error) {
	return inGroup(p.groups, request.ID, func(found *group) (*externalgrpc.Template, error) {
		encoded, err := templateNode(found.record, found.pool).Marshal()
		return &externalgrpc.Template{NodeInfo: encoded, NodeBytes: encoded}, err
	})
}

func errHeld() error {
	return status.Error(codes.FailedPrecondition, "the agent is paused, waits for an operator's command, or cannot work; see `kcl status`")
}

// IncreaseSize queues new nodes.
func (p Provider) IncreaseSize(_ context.Context, request *externalgrpc.ResizeRequest) (*externalgrpc.Empty, error) {
	return p.change(request.ID, func(found *group) error {
		switch delta := int(request.Delta); {
		case p.groups.hold == HoldAll:
			return errHeld()
		case delta < 1 || found.size()+delta > found.pool.Autoscale.Max:
			return status.Errorf(codes.InvalidArgument, "pool %s has %d nodes of at most %d, and cannot grow by %d", request.ID, found.size(), found.pool.Autoscale.Max, delta)
		default:
			found.add += delta
			return nil
		}
	})
}

// DecreaseTargetSize withdraws failed instances, and nodes that no operation has begun to add.
func (p Provider) DecreaseTargetSize(_ context.Context, request *externalgrpc.ResizeRequest) (*externalgrpc.Empty, error) {
	return p.change(request.ID, func(found *group) error {
		count := -int(request.Delta)
		if count < 1 || count > len(found.failed)+found.notBegun() {
			return status.Errorf(codes.InvalidArgument, "pool %s cannot be %d smaller without losing a node", request.ID, count)
		}
		failed := min(count, len(found.failed))
		found.failed, found.add = found.failed[failed:], found.add-(count-failed)
		return nil
	})
}

// DeleteNodes queues the removal of nodes, and forgets failed instances. It does all of that or nothing.
func (p Provider) DeleteNodes(ctx context.Context, request *externalgrpc.DeleteRequest) (*externalgrpc.Empty, error) {
	nodes, err := inGroup(p.groups, request.ID, func(found *group) (*[]inventory.Node, error) { return p.find(found, request.Nodes) })
	if err != nil {
		return nil, err
	}
	for _, n := range *nodes {
		if err := p.groups.mayRemove(ctx, n); err != nil {
			return nil, status.Error(codes.FailedPrecondition, err.Error())
		}
	}
	return p.change(request.ID, func(found *group) error {
		staying := inventory.Where(*nodes, func(n inventory.Node) bool { return !found.isRemoving(n) })
		switch {
		case len(staying) > 0 && p.groups.hold != NoHold:
			return errHeld()
		case len(staying) > 0 && found.size()-len(staying) < found.pool.Autoscale.Min:
			return status.Errorf(codes.InvalidArgument, "pool %s must keep %d nodes", request.ID, found.pool.Autoscale.Min)
		}
		for _, n := range staying {
			found.remove[n.Name] = true
		}
		found.failed = slices.DeleteFunc(found.failed, func(f failedInstance) bool {
			return slices.ContainsFunc(request.Nodes, func(n *externalgrpc.Node) bool { return n.ProviderID == f.id })
		})
		return nil
	})
}

// find returns the group's nodes that are among those of a request. The others must be failed instances.
func (p Provider) find(found *group, asked []*externalgrpc.Node) (*[]inventory.Node, error) {
	var nodes []inventory.Node
	for _, one := range asked {
		switch n := p.groups.byID[one.ProviderID]; {
		case n.Pool == found.pool.Name:
			nodes = append(nodes, n)
		case !found.hasFailed(one.ProviderID):
			return nil, status.Errorf(codes.NotFound, "%q is not in pool %s", one.Name, found.pool.Name)
		}
	}
	return &nodes, nil
}
