package swarm

import (
	"context"
	"net/http"
	"net/netip"
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/swarm/dockerd"
)

// view holds a node's own swarm state, and the managers' list of nodes.
type view struct {
	own     membership
	manager *API
	nodes   []swarmNode
}

func observe(ctx context.Context, m Machine, connectManager func() (*API, error)) (v view, err error) {
	if v.own, err = m.membership(ctx); err != nil {
		return v, err
	}
	if v.manager, err = connectManager(); err != nil {
		return v, err
	}
	v.nodes, err = v.manager.nodes(ctx)
	return v, err
}

func (v view) find(match func(swarmNode) bool) (swarmNode, bool) {
	if i := slices.IndexFunc(v.nodes, match); i >= 0 {
		return v.nodes[i], true
	}
	return swarmNode{}, false
}

func (v view) listing() (swarmNode, bool) {
	return v.find(func(n swarmNode) bool { return n.ID == v.own.NodeID })
}

func (m Machine) managerAddress() string {
	return netip.AddrPortFrom(m.Host().Address, dockerd.ManagerPort).String()
}

// was reports whether a swarm node is an earlier identity of this machine, or of the server that it replaces. A name alone does not prove that.
func (m Machine) was(n swarmNode) bool {
	return n.server() == m.Server && (n.Spec.Labels[poolLabel] == m.Pool || n.connectsFrom(m.Host().Address))
}

func (s Swarm) join(m Machine) *engine.Step {
	step := s.nodeStep(m, "join", "Join", nil).Reaches(state.WorkerJoined)
	connectManager, manager := s.connectManager(step), engine.Input(step, s.manager)
	leave := "run `kcl ssh " + m.Name + " -- sudo docker swarm leave --force`, then the same command again."
	step.Fix = "See `kcl logs " + m.Name + " -u docker`. If the node was removed from the swarm, " + leave
	step.Check = func(ctx context.Context) (engine.Verdict, error) {
		v, err := observe(ctx, m, connectManager)
		_, listed := v.listing()
		switch {
		case err != nil:
			return engine.Verdict{}, err
		case v.own.LocalNodeState == stateActive && listed:
			return engine.Done(""), nil
		case v.own.LocalNodeState == stateActive:
			return engine.Verdict{}, failure.New(failure.Failed, "%s is in a swarm as node %s, which this cluster's managers do not list", m.Name, v.own.NodeID).
				WithFix("To discard the tasks that it runs in that swarm, %s", leave)
		case v.own.LocalNodeState != stateInactive:
			return engine.Wait("the node to join (%s)", v.own), nil
		}
		if old, found := v.find(m.was); found {
			return removeOldNode(v.manager, old), nil
		}
		return engine.Change("join the swarm", func(ctx context.Context) error { return m.join(ctx, manager()) }), nil
	}
	return step
}

// removeOldNode removes a node's earlier registration in the swarm. A manager must leave Raft first.
func removeOldNode(manager *API, old swarmNode) engine.Verdict {
	switch {
	case old.Spec.Role == roleManager:
		old.Spec.Role = roleWorker
		return engine.Change("demote the old node "+old.ID, func(ctx context.Context) error { return manager.update(ctx, old) })
	case old.ManagerStatus != nil:
		return engine.Wait("the managers to release the old node %s", old.ID)
	}
	return engine.Change("remove the old node "+old.ID, manager.removeNode(old))
}

// join joins the node to the swarm. It holds the join token only in memory.
func (m Machine) join(ctx context.Context, manager Machine) error {
	var swarm struct {
		JoinTokens struct{ Manager, Worker string }
	}
	if err := manager.call(ctx, http.MethodGet, "/swarm", nil, &swarm); err != nil {
		return err
	}
	token, address := swarm.JoinTokens.Worker, m.managerAddress()
	if m.ControlPlane {
		token = swarm.JoinTokens.Manager
	}
	return m.call(ctx, http.MethodPost, "/swarm/join", object{
		"ListenAddr": address, "AdvertiseAddr": address, "RemoteAddrs": []string{manager.managerAddress()}, "JoinToken": token,
	}, nil)
}
