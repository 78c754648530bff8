// Package verify plans `kcl verify`, which tests the network and the volumes of a running cluster.
package verify

import (
	"context"
	"fmt"

	"example.com/kcl/internal/failure"
	kubeverify "example.com/kcl/internal/kube/verify"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
)

// Options turns on further tests.
type Options = kubeverify.Options

// Plan plans the pod, Service and DNS test of a cluster. It fails at once if a health condition already shows a fault.
// It takes the cluster's lock, since other operations run the same test with the same objects.
func Plan(ctx context.Context, env session.Env, target operation.Target, opts Options) (*operation.Operation, error) {
	return maintenance.Begin(ctx, env, "verify", target, rollout.Options{}, func(t *maintenance.Task) error {
		record := t.Store.Cluster()
		if opts.LoadBalancer && !record.HasServiceBalancers() {
			return failure.Refuse("Leave out --load-balancer.", "cluster %s gets no load balancers for Services, which need the cloud controller and Octavia", record.Name)
		}
		conditions, err := t.Conditions(ctx, t.Cluster.Clients, rollout.UnfinishedOperation(t.Store.Cluster()))
		if err != nil {
			return err
		}
		if !conditions.Healthy() {
			causes := conditions.Causes()
			first := causes[0]
			for _, other := range causes[1:] {
				first.Evidence = append(first.Evidence, "also: "+other.Reason)
			}
			return fmt.Errorf("cluster %s is not healthy, so the test was not started: %w", t.Plan.Cluster, first.Err())
		}
		t.Plan.AddChanges(plan.Change{Sign: plan.Adds, Subject: "test", Text: "start test containers on each node, check the network, a service and DNS, and remove them"})
		if opts.Volume = record.Choices.Addons.CinderCSI; opts.Volume {
			t.Plan.AddChanges(plan.Change{Sign: plan.Adds, Subject: "volume", Text: "create a volume of 1 GB, write to it, and delete it"})
		}
		if opts.LoadBalancer {
			t.Plan.AddChanges(plan.Change{Sign: plan.Adds, Subject: "load balancer", Text: "create one for the test pods, send it a request from this machine, and delete it"})
		}
		t.Steps.Verify(opts)
		return nil
	})
}
