package verify

import (
	"context"
	"fmt"

	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
)

// Plan plans the pod, Service and DNS test of a cluster. It fails at once if a health condition already shows a fault.
// It takes the cluster's lock, since other operations run the same test with the same objects.
func Plan(ctx context.Context, env session.Env, target operation.Target) (*operation.Operation, error) {
	return maintenance.Begin(ctx, env, "verify", target, func(c *maintenance.Task) error {
		conditions, err := maintenance.ConditionsOf(ctx, c, c.Cluster.Clients, rollout.UnfinishedOperation(c.Store.Cluster()))
		if err != nil {
			return err
		}
		if !conditions.Healthy() {
			return fmt.Errorf("cluster %s is not healthy, so the test was not started: %w", c.Plan.Cluster, maintenance.Unhealthy(conditions))
		}
		c.Plan.AddChanges(plan.Change{Sign: plan.Adds, Subject: "test", Text: "start test containers on each node, check the network, a service and DNS, and remove them"})
		maintenance.RunTest(c, &c.Steps)
		maintenance.AwaitHealth(c, &c.Steps, "health")
		return nil
	})
}
