package lifecycle

import (
	"context"
	"errors"
	"time"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/state"
)

const (
	// observeTimeout bounds each question that a command asks the nodes about their health.
	observeTimeout = 8 * time.Second
	// pollTimeout does so for the dashboard, which soon asks again.
	pollTimeout = 4 * time.Second
)

// observation is a health.Observation, with the details that only the views need.
type observation struct {
	health.Observation
	// site is nil if the login failed.
	site   *site
	leases []Lease
	// drift lists what was edited in the cluster.
	drift []string
}

// observe asks the cloud, the API, etcd and the nodes at the same time. A question that has no answer within the limit
// is recorded as an error in the result. It changes nothing, and uses no sudo, so that polling leaves nothing in the journals.
func (c *Cluster) observe(ctx context.Context, limit time.Duration) (observation, error) {
	record := c.store.Cluster()
	o := observation{Observation: health.Observation{
		Name: record.Name, ID: record.ID, Created: record.Verified != "", Tested: proof{c.fleet}.Passed(),
		Unfinished: unfinishedOperation(record), Restoring: isRestoring(record.Restore),
	}}
	o.Orchestrator, _ = record.Spec.Release()
	for _, m := range c.machines {
		advice := c.orchestrator().advice(m.Name, c.mend())
		o.Nodes = append(o.Nodes, health.Node{
			Name: m.Name, Server: m.Server, ControlPlane: m.steers(), BareMetal: m.BareMetal(), Changing: m.member.Stage != "",
			ServerID: m.host().ServerID, UnregisteredFix: advice.missing, NotReadyFix: advice.notReady,
		})
	}

	// Each of these writes its own fields of o.
	asking, stop := context.WithCancel(ctx)
	defer stop()
	bug := together(
		func() {
			if c.observeCloud(ctx, &o); o.Gone {
				stop()
			}
		},
		func() { c.observeAPI(asking, limit, &o) },
		func() { c.observeComponents(asking, limit, o.Nodes) },
		func() { o.Workloads = c.orchestrator().workloads(asking, c, limit) },
		func() { o.drift = c.drift(asking) },
		func() { o.Etcd = c.observeEtcd(asking, limit) },
		func() { c.observeLeases(asking, limit, &o) },
		func() { c.observeReachOfEtcd(asking, limit, o.Nodes) },
	)
	return o, errors.Join(bug, ctx.Err())
}

func isRestoring(restore state.Restore) bool {
	return restore.HoldsUnits() || restore.Stage == state.Settling
}

// unfinishedOperation returns nil if no operation has left work undone.
func unfinishedOperation(record state.Cluster) error {
	if isRestoring(record.Restore) {
		return failure.New(failure.Failed, "the restore of %s has not finished", record.Restore.Source).WithFix("Run `kcl restore` again.")
	}
	if work := unfinishedWork(record); work != "" {
		return failure.New(failure.Failed, "%s", work).WithFix("%s", unfinishedAdvice(record))
	}
	return nil
}
