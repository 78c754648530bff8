package observe

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
)

// NodeHealth says which nodes are down. No node is blamed for what may be a fault of the route to it.
type NodeHealth struct {
	Nodes []inventory.Node
	Down  map[string]rollout.NodeFault
	// Cordoned names the nodes that kcl has cordoned. It is empty if no API answers.
	Cordoned []string
	// GatewayErr says why no node can be reached over SSH, if none can.
	GatewayErr error
	// API is that of a control-plane node that answers, or nil.
	API orchestrator.Admin
}

// ControlPlane returns the control-plane nodes, except any that is leaving.
func (h *NodeHealth) ControlPlane() []inventory.Node {
	return inventory.Where(h.Nodes, inventory.Node.IsActiveControlPlane)
}

// nodeChecker fills in a NodeHealth.
type nodeChecker struct {
	clients *connect.Clients

	mu     sync.Mutex
	health *NodeHealth
	// listed holds the nodes as the orchestrator lists them. It is nil if no API answers.
	listed map[string]health.NodeState
	// apiErrs says why each control-plane node's API does not answer.
	apiErrs map[string]error
}

// Nodes finds the nodes that are down. It asks Nova, then the control plane, and then the nodes that are not Ready.
func Nodes(ctx context.Context, project *session.Project, clients *connect.Clients) (*NodeHealth, error) {
	h := &NodeHealth{Nodes: clients.Nodes, Down: map[string]rollout.NodeFault{}}
	c := &nodeChecker{clients: clients, health: h, apiErrs: map[string]error{}}
	if err := c.checkServers(ctx, project); err != nil {
		return nil, err
	}
	if h.GatewayErr = clients.Gateway.Connect(ctx); h.GatewayErr != nil {
		return h, ctx.Err()
	}
	panicked := c.eachReachable(ctx, h.ControlPlane(), c.checkControlPlane)
	// Without a quorum no API answers, and the fault is that of the etcd members that are down.
	if c.listed != nil || !slices.ContainsFunc(h.ControlPlane(), func(n inventory.Node) bool { return h.Down[n.Name].Reason != "" }) {
		for name, err := range c.apiErrs {
			c.markDown(name, err.Error(), false)
		}
	}
	h.Cordoned = inventory.Names(inventory.Where(h.Nodes, func(n inventory.Node) bool { return c.listed[n.Server].Cordoned }))
	return h, cmp.Or(panicked, c.eachReachable(ctx, h.Nodes, c.checkReady), ctx.Err())
}

func (c *nodeChecker) checkServers(ctx context.Context, project *session.Project) error {
	servers, err := project.Compute.Statuses(ctx, resource.OwnerOf(c.clients.Store.Cluster()))
	if err != nil {
		return err
	}
	for _, n := range c.health.Nodes {
		status := servers[n.Name].Status
		// A control-plane node that is joining or leaving counts if it is shut off, because it may have a vote in etcd.
		if counts := n.IsMember() || n.ControlPlane && resource.IsOff(status); !counts || status == "ACTIVE" || status == "MIGRATING" {
			continue
		}
		reason := "its server is " + cmp.Or(status, "gone")
		if id := n.Record().ServerID; status == "" {
			// The removal of a node also purges its soft-deleted server, so the plan must say that it could be restored.
			if err := project.Compute.ConfirmGone(ctx, id); errors.Is(err, resource.ErrSoftDeleted) {
				reason = "its server is soft-deleted (`openstack server restore " + id + "` restores it)"
			} else if err != nil {
				return err
			}
		}
		c.health.Down[n.Name] = rollout.NodeFault{Reason: reason, Unreachable: true, ServerStatus: status}
	}
	return nil
}

// eachReachable concurrently checks the members that are not known to be unreachable. Its error is a panic in a check.
func (c *nodeChecker) eachReachable(ctx context.Context, nodes []inventory.Node, check func(context.Context, inventory.Node)) error {
	nodes = inventory.Where(nodes, func(n inventory.Node) bool { return n.IsMember() && !c.health.Down[n.Name].Unreachable })
	return cmp.Or(parallel.Each(nodes, func(_ int, n inventory.Node) error {
		check(ctx, n)
		return nil
	})...)
}

func (c *nodeChecker) checkControlPlane(ctx context.Context, n inventory.Node) {
	if err := c.clients.SSH(n.Name).Connect(ctx); err != nil {
		c.markDown(n.Name, err.Error(), true)
		return
	}
	if n.RunsEtcd() {
		if client, err := c.clients.Etcd.ClientOf(n); err != nil || !client.Answers(ctx, n.EtcdMember()) {
			c.markDown(n.Name, "its etcd member does not answer", false)
			return
		}
	}
	var listed map[string]health.NodeState
	api, err := c.clients.Orchestrator.Admin(n)
	if err == nil {
		listed, err = api.Nodes(ctx)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		c.apiErrs[n.Name] = err
	} else {
		c.health.API, c.listed = api, listed
	}
}

func (c *nodeChecker) checkReady(ctx context.Context, n inventory.Node) {
	if listed := c.listed[n.Server]; c.listed != nil && !listed.Ready {
		reason := "it is not Ready: " + strings.TrimSuffix(cmp.Or(listed.Reason, "the cluster does not list it"), ".")
		c.markDown(n.Name, reason, c.clients.SSH(n.Name).Connect(ctx) != nil)
	}
}

// markDown records a fault of a node whose server runs. The first reason that was found is kept.
func (c *nodeChecker) markDown(name, reason string, unreachable bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.health.Down[name] = rollout.NodeFault{Reason: cmp.Or(c.health.Down[name].Reason, reason), Unreachable: unreachable, ServerStatus: "ACTIVE"}
}
