package swarm

import (
	"cmp"
	"context"
	"fmt"
	"strings"
)

// The values of a node's own state, and its roles.
const (
	stateInactive = "inactive"
	stateActive   = "active"
	stateLocked   = "locked"

	roleManager = "manager"
	roleWorker  = "worker"
)

type object = map[string]any

// membership is what a node says of its place in a swarm.
type membership struct {
	NodeID         string
	LocalNodeState string
	Error          string
	// Cluster has an ID only on a manager that has a leader.
	Cluster struct{ ID string }
}

func (a *API) membership(ctx context.Context) (membership, error) {
	var info struct{ Swarm membership }
	err := a.get(ctx, "/info", &info)
	return info.Swarm, err
}

func (m membership) String() string { return cmp.Or(m.Error, "it is "+m.LocalNodeState) }

// swarmNode is what the managers say of a node.
type swarmNode struct {
	ID      string
	Version struct{ Index uint64 }
	Spec    struct {
		Name               string `json:",omitempty"`
		Labels             map[string]string
		Role, Availability string
	}
	Description struct {
		Hostname string
		Engine   struct{ EngineVersion string }
	}
	Status        struct{ State, Message, Addr string }
	ManagerStatus *struct{ Reachability string }
}

func (a *API) nodes(ctx context.Context) (nodes []swarmNode, err error) {
	err = a.get(ctx, "/nodes", &nodes)
	return nodes, err
}

// update fails if the node has changed since it was read.
func (a *API) update(ctx context.Context, n swarmNode) error {
	return a.post(ctx, fmt.Sprintf("/nodes/%s/update?version=%d", n.ID, n.Version.Index), n.Spec)
}

// server leaves out the domain, which some systems put in the host name.
func (n swarmNode) server() string {
	name, _, _ := strings.Cut(n.Description.Hostname, ".")
	return name
}

// NodeStatus is a node as the managers see it.
type NodeStatus struct {
	Ready bool
	// Reason says why it is not ready.
	Reason  string
	Version string
}

func (n swarmNode) status() NodeStatus {
	status := NodeStatus{Version: n.Description.Engine.EngineVersion}
	switch {
	case n.Status.State != "ready":
		status.Reason = strings.TrimSuffix("it is "+n.Status.State+": "+n.Status.Message, ": ")
	case n.Spec.Role == roleManager && (n.ManagerStatus == nil || n.ManagerStatus.Reachability != "reachable"):
		status.Reason = "the other managers do not reach it"
	default:
		status.Ready = true
	}
	return status
}

// Nodes asks a manager, and returns the nodes by their servers' names.
func (a *API) Nodes(ctx context.Context) (map[string]NodeStatus, error) {
	nodes, err := a.nodes(ctx)
	if err != nil {
		return nil, err
	}
	found := map[string]NodeStatus{}
	for _, n := range nodes {
		// A node that has left and joined again is listed twice.
		if !found[n.server()].Ready {
			found[n.server()] = n.status()
		}
	}
	return found, nil
}
