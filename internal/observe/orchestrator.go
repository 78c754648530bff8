package observe

import (
	"context"
	"sync"
	"time"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/parallel"
)

// observeAPI lists the nodes through the cluster's address, as a user would.
func observeAPI(ctx context.Context, c *existing.Cluster, limit time.Duration, o *Observation) {
	if !c.Clients.HasAPI() {
		o.APIErr = c.Clients.NotCreatedYet("API server")
		return
	}
	listed, err := parallel.Within(ctx, limit, func(ctx context.Context) (map[string]orchestrator.NodeState, error) {
		api, err := c.Clients.Orchestrator.EndpointAdmin()
		if err != nil {
			return nil, err
		}
		return api.NodeStates(ctx)
	})
	if err != nil {
		o.APIErr = failure.New(failure.Failed, "could not list the nodes: %w", err).WithFix("%s", nodeconfig.RuntimeFor(c.Store.Cluster().Spec).Advice(c.Clients.Nodes[0].Name, inventory.RepairCommand(c.Store.Cluster())).APIDown)
		return
	}
	for i, m := range c.Clients.Nodes {
		status, registered := listed[m.Server]
		n := &o.Nodes[i]
		n.Registered, n.Ready, n.NotReadyReason, n.Version = registered, status.Ready, status.Reason, status.Version
	}
}

func observeComponents(ctx context.Context, c *existing.Cluster, limit time.Duration, nodes []health.Node) {
	if !c.Clients.HasAPI() {
		return
	}
	var (
		asked sync.WaitGroup
		mu    sync.Mutex
	)
	for i, m := range c.Clients.ControlPlane() {
		nodes[i].Components = map[string]health.Probe{}
		for name, check := range c.Clients.Orchestrator.Probes(m) {
			asked.Go(func() {
				probe := probeOn(ctx, c, limit, m, check)
				mu.Lock()
				defer mu.Unlock()
				nodes[i].Components[name] = probe
			})
		}
	}
	asked.Wait()
}
