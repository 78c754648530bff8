package observe

import (
	"context"
	"errors"
	"time"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeaddons"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
)

const (
	// Timeout bounds each question that a command asks the nodes about their health.
	Timeout = 8 * time.Second
	// PollTimeout does so for the dashboard, which soon asks again.
	PollTimeout = 4 * time.Second
)

// Observation is a health.Observation, with the details that only the views need.
type Observation struct {
	health.Observation
	// Site is nil if the login failed.
	Site   *session.Project
	Leases []Lease
	// Drift lists what was edited in the cluster.
	Drift []string
}

// Cluster asks the cloud, the API, etcd and the nodes at the same time. A question that has no answer within the limit
// is recorded as an error in the result. It changes nothing, and uses no sudo, so that polling leaves nothing in the journals.
func Cluster(ctx context.Context, c *existing.Cluster, limit time.Duration) (Observation, error) {
	record := c.Store.Cluster()
	o := Observation{Observation: health.Observation{
		Name: record.Name, ID: record.ID, Created: record.IsCreated(), Tested: connect.Verification{c.Clients}.Passed(),
		Unfinished: rollout.UnfinishedOperation(record), Restoring: rollout.IsRestoring(record.Restore),
	}}
	o.Orchestrator, _ = record.Spec.Release()
	for _, m := range c.Clients.Nodes {
		advice := nodeconfig.RuntimeFor(c.Store.Cluster().Spec).Advice(m.Name, inventory.RepairCommand(c.Store.Cluster()))
		o.Nodes = append(o.Nodes, health.Node{
			Name: m.Name, Server: m.Server, ControlPlane: m.IsActiveControlPlane(), BareMetal: m.BareMetal(), Changing: m.Member.Stage != "",
			ServerID: m.Record().ServerID, UnregisteredFix: advice.Missing, NotReadyFix: advice.NotReady,
		})
	}

	// Each of these writes its own fields of o.
	asking, stop := context.WithCancel(ctx)
	defer stop()
	bug := parallel.Do(
		func() {
			if observeCloud(ctx, c, &o); o.Gone {
				stop()
			}
		},
		func() { observeAPI(asking, c, limit, &o) },
		func() { observeComponents(asking, c, limit, o.Nodes) },
		func() { o.Workloads = c.Clients.Orchestrator.Workloads(asking, limit) },
		func() { o.Drift = findDrift(asking, c) },
		func() { o.Etcd = Etcd(asking, c, limit) },
		func() { observeLeases(asking, c, limit, &o) },
		func() { observeReachOfEtcd(asking, c, limit, o.Nodes) },
	)
	return o, errors.Join(bug, ctx.Err())
}

// findDrift lists what was edited in the cluster. An API that does not answer is reported elsewhere.
func findDrift(ctx context.Context, c *existing.Cluster) []string {
	record := c.Store.Cluster()
	if !record.Choices.Addons.Any() || !c.Clients.HasAPI() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, APITimeout)
	defer cancel()
	if api, err := c.Clients.Kubernetes.EndpointAPI(); err == nil {
		if live, err := kubeaddons.ReadCloudConfig(ctx, api.Objects, record.Choices.Addons.ConfigDigest); err == nil && live.Edited() {
			return []string{kubeaddons.ConfigEdited}
		}
	}
	return nil
}

const APITimeout = 4 * time.Second
