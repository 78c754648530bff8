package observe

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
)

// NodeHealth finds the nodes that are down. It blames none for what may be the fault of the way to it.
type NodeHealth struct {
	*connect.Clients
	// GatewayErr is why no node can be asked, if none can.
	GatewayErr error
	// API is one that answers, or nil.
	API orchestrator.Admin
	// bug is a panic in a question.
	bug error

	mu   sync.Mutex
	Down map[string]rollout.NodeFault
}

func Nodes(ctx context.Context, site *session.Project, nodes *connect.Clients) (*NodeHealth, error) {
	c := &NodeHealth{Clients: nodes, Down: map[string]rollout.NodeFault{}}
	if err := c.askNova(ctx, site); err != nil {
		return nil, err
	}
	if c.GatewayErr = c.Gateway.Connect(ctx); c.GatewayErr != nil {
		return c, ctx.Err()
	}
	listed := c.askControlPlane(ctx)
	c.each(c.Nodes, func(m inventory.Node) {
		if node := listed[m.Server]; listed != nil && !node.Ready {
			reason := "it is not Ready: " + strings.TrimSuffix(cmp.Or(node.Reason, "the cluster does not list it"), ".")
			c.found(m, rollout.NodeFault{Reason: reason, Unreachable: c.SSH(m.Name).Connect(ctx) != nil})
		}
	})
	return c, cmp.Or(c.bug, ctx.Err())
}

func (c *NodeHealth) found(m inventory.Node, a rollout.NodeFault) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before, known := c.Down[m.Name]
	if a.ServerStatus = "ACTIVE"; known {
		a.Reason = before.Reason
	}
	c.Down[m.Name] = a
}

// each asks, side by side, the nodes that are in the cluster and are not known to be out of reach.
func (c *NodeHealth) each(nodes []inventory.Node, ask func(inventory.Node)) {
	askable := inventory.Where(nodes, func(m inventory.Node) bool { return m.IsMember() && !c.Down[m.Name].Unreachable })
	c.bug = cmp.Or(c.bug, cmp.Or(parallel.Each(askable, func(_ int, m inventory.Node) error {
		ask(m)
		return nil
	})...))
}

func (c *NodeHealth) askNova(ctx context.Context, site *session.Project) error {
	servers, err := site.Compute.Statuses(ctx, resource.OwnerOf(c.Store.Cluster()))
	if err != nil {
		return err
	}
	// One that comes or goes may have a vote in etcd.
	for _, m := range inventory.Where(c.Nodes, func(m inventory.Node) bool {
		return m.IsMember() || m.ControlPlane && servers[m.Name].Status == "SHUTOFF"
	}) {
		down := rollout.NodeFault{Unreachable: true, ServerStatus: servers[m.Name].Status}
		switch down.ServerStatus {
		case "ACTIVE", "MIGRATING":
			continue
		case "":
			if err := site.Compute.ConfirmGone(ctx, m.Record().ServerID); err != nil {
				return err
			}
			down.Reason = "its server is gone"
		default:
			down.Reason = "its server is " + down.ServerStatus
		}
		c.Down[m.Name] = down
	}
	return nil
}

// askControlPlane returns the nodes as the engine lists them, or nil if no API answers.
func (c *NodeHealth) askControlPlane(ctx context.Context) (listed map[string]orchestrator.NodeState) {
	silent := map[string]error{}
	c.each(c.ControlPlane(), func(m inventory.Node) {
		if err := c.SSH(m.Name).Connect(ctx); err != nil {
			c.found(m, rollout.NodeFault{Reason: err.Error(), Unreachable: true})
			return
		}
		if m.RunsEtcd() && !c.etcdAnswers(ctx, m) {
			c.found(m, rollout.NodeFault{Reason: "its etcd member does not answer"})
			return
		}
		api, nodes, err := c.askAPI(ctx, m)
		c.mu.Lock()
		defer c.mu.Unlock()
		if err != nil {
			silent[m.Name] = err
		} else {
			c.API, listed = api, nodes
		}
	})
	// With no quorum, no API answers, and the fault is that of the members that are down.
	if listed != nil || !slices.ContainsFunc(c.ControlPlane(), func(m inventory.Node) bool { return c.Down[m.Name].Reason != "" }) {
		for _, m := range c.Named(slices.Collect(maps.Keys(silent))) {
			c.found(m, rollout.NodeFault{Reason: silent[m.Name].Error()})
		}
	}
	return listed
}

func (c *NodeHealth) etcdAnswers(ctx context.Context, m inventory.Node) bool {
	client, err := c.Etcd.ClientOf(m)
	return err == nil && client.Answers(ctx, m.EtcdMember())
}

func (c *NodeHealth) askAPI(ctx context.Context, m inventory.Node) (orchestrator.Admin, map[string]orchestrator.NodeState, error) {
	api, err := c.Orchestrator.Admin(m)
	if err != nil {
		return nil, nil, err
	}
	nodes, err := api.NodeStates(ctx)
	return api, nodes, err
}
