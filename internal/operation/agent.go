package operation

import (
	"context"
	"time"

	"example.com/kcl/internal/backoff"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/kube/kubeagent"
)

// agentStartTime allows for an election, and for a login that times out.
const agentStartTime = 2 * time.Minute

// AwaitAgent is the Finish of an operation that sets the agent up. It is no step, because the agent of a new
// cluster starts to work only once the run has ended, and has given the control plane its copy of the state.
func (o *Operation) AwaitAgent(ctx context.Context) error {
	if record := o.Store.Cluster(); !record.Spec.HasAgent() || !record.IsCreated() || o.Plan.Idle() {
		return nil
	}
	clients := o.Env.Clients(o.Store)
	defer clients.Close()
	api, err := clients.Kubernetes.EndpointAPI()
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(agentStartTime); ; {
		status, err := kubeagent.ReadStatus(ctx, api, o.Env.Time())
		status.Err = err
		if condition := status.Condition(); condition.Status == health.OK {
			return nil
		} else if time.Now().After(deadline) {
			return failure.New(failure.Failed, "cluster %s works, but %w", o.Plan.Cluster, condition.Err())
		}
		if err := backoff.Sleep(ctx, time.Second); err != nil {
			return failure.New(failure.Interrupted, "wait for the agent to start: %w", err).WithFix("The cluster works. `kcl status` shows whether its agent does.")
		}
	}
}
