package swarm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

const (
	availabilityDrain = "drain"
	// drainedLabel is on a node that kcl drained, and holds the availability that it had.
	drainedLabel = "kcl.drained"
)

// Server identifies one of the cluster's servers among the swarm's nodes.
type Server struct {
	Name string
	// Address is that of the server's port. It is invalid if the server has none.
	Address netip.Addr
}

// Drained checks that a node accepts no tasks, and that its tasks have ended. Swarm has no PDBs and loses no service, so force has no effect.
func (a *API) Drained(ctx context.Context, server Server, _ bool) (engine.Verdict, error) {
	return a.eachNodeOf(ctx, server, func(n swarmNode, _ []swarmNode) (engine.Verdict, error) {
		if n.Spec.Availability != availabilityDrain {
			n.Spec.Labels = n.labels()
			n.Spec.Labels[drainedLabel], n.Spec.Availability = n.Spec.Availability, availabilityDrain
			return engine.Change("drain "+server.Name, func(ctx context.Context) error { return a.update(ctx, n) }), nil
		}
		// A node that is down never reports that a task has ended.
		if n.Status.State == "down" {
			return engine.Done(""), nil
		}
		return a.tasksEnded(ctx, n)
	})
}

// Uncordoned checks that Drained is undone. It leaves a drain that somebody else has started.
func (a *API) Uncordoned(ctx context.Context, server Server) (engine.Verdict, error) {
	return a.eachNodeOf(ctx, server, func(n swarmNode, _ []swarmNode) (engine.Verdict, error) {
		former, byKcl := n.Spec.Labels[drainedLabel]
		if !byKcl {
			return engine.Done(""), nil
		}
		if n.Spec.Availability == availabilityDrain {
			n.Spec.Availability = cmp.Or(former, stateActive)
		}
		delete(n.Spec.Labels, drainedLabel)
		return engine.Change("end the drain of "+server.Name, func(ctx context.Context) error { return a.update(ctx, n) }), nil
	})
}

// Held checks that a node is drained as a person would drain it, which no other operation undoes. With held false, it checks that the node is active.
func (a *API) Held(ctx context.Context, server Server, held bool) (engine.Verdict, error) {
	wanted := stateActive
	if held {
		wanted = availabilityDrain
	}
	return a.eachNodeOf(ctx, server, func(n swarmNode, _ []swarmNode) (engine.Verdict, error) {
		if _, byKcl := n.Spec.Labels[drainedLabel]; !byKcl && n.Spec.Availability == wanted {
			return engine.Done(""), nil
		}
		n.Spec.Availability = wanted
		delete(n.Spec.Labels, drainedLabel)
		return engine.Change("set the availability of "+server.Name+" to "+wanted, func(ctx context.Context) error { return a.update(ctx, n) }), nil
	})
}

// Demoted checks that a node has left Raft. It must be called on another manager.
func (a *API) Demoted(ctx context.Context, server Server) (engine.Verdict, error) {
	return a.eachNodeOf(ctx, server, a.demoted)
}

// NodeRemoved checks that the swarm has no such node. It must be called on another manager.
func (a *API) NodeRemoved(ctx context.Context, server Server) (engine.Verdict, error) {
	return a.eachNodeOf(ctx, server, func(n swarmNode, all []swarmNode) (engine.Verdict, error) {
		if verdict, err := a.demoted(n, all); err != nil || !verdict.IsDone() {
			return verdict, err
		}
		return engine.Change("remove "+server.Name+" ("+n.ID+") from the swarm", a.removeNode(n)), nil
	})
}

// eachNodeOf runs a check on each of a server's swarm nodes. A server has two if it has left and joined again. A name
// alone does not prove that a node is kcl's, since any holder of the join token can claim one. The node must also have kcl's
// label, or else the server's address, because a run may have been interrupted between the join and the label.
func (a *API) eachNodeOf(ctx context.Context, server Server, check func(n swarmNode, all []swarmNode) (engine.Verdict, error)) (engine.Verdict, error) {
	all, err := a.nodes(ctx)
	if err != nil {
		return engine.Verdict{}, err
	}
	for _, n := range all {
		switch {
		case n.server() != server.Name:
		case n.Spec.Labels[poolLabel] != "", n.connectsFrom(server.Address):
			if verdict, err := check(n, all); err != nil || !verdict.IsDone() {
				return verdict, err
			}
		case n.Spec.Role == roleManager:
			// Ignoring it might leave Raft with a member that has no server.
			return engine.Verdict{}, failure.New(failure.Refused, "the manager %s is called %s, but lacks the label %s that kcl gives its nodes", n.ID, server.Name, poolLabel).
				WithFix("If it is this cluster's, run `docker node update --label-add %s=control-plane %s`, then the same command again.", poolLabel, n.ID)
		}
	}
	return engine.Done(""), nil
}

func (a *API) demoted(n swarmNode, all []swarmNode) (engine.Verdict, error) {
	switch {
	case n.Spec.Role == roleManager:
		n.Spec.Role = roleWorker
		return engine.Change("demote "+n.server()+" ("+n.ID+")", func(ctx context.Context) error { return a.update(ctx, n) }), quorumWithout(n, all)
	case n.ManagerStatus != nil:
		return engine.Wait("the managers to release %s", n.server()), nil
	}
	return engine.Done(""), nil
}

func quorumWithout(leaving swarmNode, all []swarmNode) error {
	members, reachable := 0, 0
	for _, n := range all {
		if n.ID == leaving.ID || n.ManagerStatus == nil {
			continue
		}
		// A manager that is being demoted still adds to the size of the quorum, but cannot be relied on to vote.
		if members++; n.Spec.Role == roleManager && n.ManagerStatus.Reachability == "reachable" {
			reachable++
		}
	}
	switch {
	case members == 0:
		return failure.New(failure.Refused, "%s is the swarm's only manager, and holds its only copy of the services", leaving.server()).
			WithFix("Add another manager first.")
	case reachable <= members/2:
		return failure.New(failure.Refused, "without %s the swarm would have no quorum: %d of its %d other managers can be reached", leaving.server(), reachable, members).
			WithFix("Repair or remove the managers that are down first; `kcl status` names them.")
	}
	return nil
}

func (a *API) tasksEnded(ctx context.Context, n swarmNode) (engine.Verdict, error) {
	var tasks []struct {
		ID, ServiceID string
		Status        struct{ State string }
	}
	if err := a.get(ctx, "/tasks"+filter("node", n.ID), &tasks); err != nil {
		return engine.Verdict{}, err
	}
	ended := []string{"complete", "shutdown", "failed", "rejected", "remove", "orphaned"}
	for _, task := range tasks {
		// A task with no service is a plain container's attachment to an overlay network, which no drain moves.
		if task.ServiceID == "" || slices.Contains(ended, task.Status.State) {
			continue
		}
		var service struct{ Spec struct{ Name string } }
		if err := a.get(ctx, "/services/"+task.ServiceID, &service); err != nil && !errors.Is(err, errNotFound) {
			return engine.Verdict{}, fmt.Errorf("name the service of task %s: %w", task.ID, err)
		}
		return engine.Wait("task %s of service %s to stop (it is %s)", task.ID, cmp.Or(service.Spec.Name, task.ServiceID), task.Status.State), nil
	}
	return engine.Done(""), nil
}
