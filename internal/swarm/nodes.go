package swarm

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/health"
)

// These are the values of a node's local state, and its roles.
const (
	stateInactive = "inactive"
	stateActive   = "active"
	stateLocked   = "locked"

	roleManager = "manager"
	roleWorker  = "worker"
)

type object = map[string]any

// membership is a node's own report of its swarm state.
type membership struct {
	NodeID         string
	LocalNodeState string
	Error          string
	// Cluster has an ID only on a manager that has a leader.
	Cluster struct{ ID string }
}

func (m membership) String() string { return cmp.Or(m.Error, "it is "+m.LocalNodeState) }

// swarmNode is a node as the managers list it.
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

// removeNode returns a change that removes a node from the swarm, even if the node still runs.
func (a *API) removeNode(n swarmNode) func(context.Context) error {
	return func(ctx context.Context) error { return a.remove(ctx, "/nodes/"+n.ID+"?force=true") }
}

// server returns the server's name, without the domain that some operating systems add to the host name.
func (n swarmNode) server() string {
	name, _, _ := strings.Cut(n.Description.Hostname, ".")
	return name
}

// connectsFrom reports whether the managers have seen the node's connection come from that address.
func (n swarmNode) connectsFrom(address netip.Addr) bool {
	return address.IsValid() && n.Status.Addr == address.String()
}

func (n swarmNode) status() health.NodeState {
	status := health.NodeState{Version: n.Description.Engine.EngineVersion, Unschedulable: n.Spec.Availability != stateActive}
	_, status.Cordoned = n.Spec.Labels[drainedLabel]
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
func (a *API) Nodes(ctx context.Context) (map[string]health.NodeState, error) {
	nodes, err := a.nodes(ctx)
	if err != nil {
		return nil, err
	}
	found := map[string]health.NodeState{}
	for _, n := range nodes {
		// A node that has left and joined again is listed twice.
		if !found[n.server()].Ready {
			found[n.server()] = n.status()
		}
	}
	return found, nil
}

// ownLabels is the label that lists the labels from the cluster file. kcl removes no others.
const ownLabels = "kcl.labels"

// label makes a node's labels match the cluster file, and keeps the labels that others have set.
func (m Machine) label(manager *API, n swarmNode) engine.Verdict {
	var own []string
	recorded := json.Unmarshal([]byte(n.Spec.Labels[ownLabels]), &own) == nil
	if !recorded {
		own = slices.Sorted(maps.Keys(m.Former.Labels))
	}
	wanted := n.labels()
	maps.DeleteFunc(wanted, func(key, _ string) bool { return slices.Contains(own, key) })
	maps.Copy(wanted, m.Labels)
	wanted[poolLabel] = m.Pool
	if keys := slices.Sorted(maps.Keys(m.Labels)); recorded || !slices.Equal(keys, own) {
		list, _ := json.Marshal(append([]string{}, keys...)) // It holds only text.
		wanted[ownLabels] = string(list)
	}
	if maps.Equal(wanted, n.Spec.Labels) {
		return engine.Done(n.status().Version)
	}
	n.Spec.Labels = wanted
	return engine.Change("label the node", func(ctx context.Context) error { return manager.update(ctx, n) })
}

// labels returns a copy that may be written to.
func (n swarmNode) labels() map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, n.Spec.Labels)
	return labels
}
