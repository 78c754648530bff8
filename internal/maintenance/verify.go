package maintenance

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/verify"
	"example.com/kcl/internal/observe"
)

// Verify adds the network test, whether or not it has passed before, and then waits until every health condition holds.
// It covers the usable nodes. In a plan its steps are done, so they never count as drift.
func (s *Steps) Verify(opts verify.Options) {
	s.networkTest(s.task.Health.IsUsable, opts, func(tested *connect.Clients) *connect.Clients { return tested })
	s.AwaitHealth("health")
}

// VerifyNewNodes adds the network test for an operation that only adds and removes workers. If the cluster had passed before,
// it tests the new nodes and the control plane, and the result counts for all nodes.
func (s *Steps) VerifyNewNodes() {
	t := s.task
	if !(connect.Verification{Clients: t.Cluster.Clients}).Passed() {
		s.networkTest(t.Health.IsUsable, verify.Options{}, func(tested *connect.Clients) *connect.Clients { return tested })
		return
	}
	// These clients only list the nodes, and never connect.
	all := func(*connect.Clients) *connect.Clients { return t.Operation.Env.Clients(t.Store) }
	isNew := func(n inventory.Node) bool { return t.Saved.Nodes().Find(n.Name) == nil }
	s.Stage("new-nodes", "Network test", func(context.Context) (*engine.Graph, error) {
		test := t.NewSteps()
		switch {
		case t.Planning:
		case slices.ContainsFunc(inventory.Nodes(t.Store), isNew):
			test.networkTest(func(n inventory.Node) bool { return isNew(n) || t.Health.IsUsableControlPlane(n) }, verify.Options{}, all)
		default:
			return test.Graph, connect.Verification{Clients: all(nil)}.MarkPassed()
		}
		return test.Graph, nil
	}).Phase = kube.PhaseVerify
}

// networkTest tests the selected nodes. countsFor returns the nodes for which a pass is recorded.
func (s *Steps) networkTest(keep func(inventory.Node) bool, opts verify.Options, countsFor func(tested *connect.Clients) *connect.Clients) {
	var latest *freshVerification
	s.runOnly("test", "Network test", keep, func(b converge.Builder) {
		latest = &freshVerification{recorded: connect.Verification{Clients: countsFor(b.Clients)}}
		b.Clients.Orchestrator.Verify(b.Graph, latest, opts)
	})
	s.task.Operation.OnClose(func() error {
		if latest != nil && !latest.Passed() {
			removeFailedTest(s.task)
		}
		return nil
	})
}

// runOnly adds a stage of the verify phase that is empty in a plan.
func (s *Steps) runOnly(id, title string, keep func(inventory.Node) bool, build func(converge.Builder)) {
	stage := s.On(id, title, keep, build)
	expand := stage.Expand
	stage.Phase, stage.Expand = kube.PhaseVerify, func(ctx context.Context) (*engine.Graph, error) {
		if s.task.Planning {
			return &engine.Graph{}, nil
		}
		return expand(ctx)
	}
}

// removeFailedTest cleans up after a test that failed or was interrupted. One that passes has its own step for that.
func removeFailedTest(t *Task) {
	ctx, cancel := t.Operation.CleanupContext()
	defer cancel()
	b, err := t.Builder(t.Health.IsUsable)
	if err == nil {
		b.Clients.Orchestrator.RemoveTest(b.Graph)
		err = engine.Run(ctx, b.Graph, engine.Options{})
	}
	if err != nil {
		t.Operation.Remarkf("The test containers may still exist (%v). The next `kcl verify` that succeeds removes them.", err)
	}
}

// freshVerification holds only once the test has passed in this run.
type freshVerification struct {
	recorded connect.Verification
	passed   atomic.Bool
}

// Passed reports whether the test has passed in this run.
func (p *freshVerification) Passed() bool { return p.passed.Load() }

// MarkPassed records that the test has passed, in the state too.
func (p *freshVerification) MarkPassed() error {
	err := p.recorded.MarkPassed()
	p.passed.Store(err == nil)
	return err
}

// AwaitHealth adds a step that waits until every health condition holds.
func (s *Steps) AwaitHealth(id string) {
	s.runOnly(id, "Health conditions", s.task.Health.IsUsable, func(b converge.Builder) {
		step := b.Graph.Add(engine.Step{
			ID: "verify/" + id, Title: "The cluster is healthy", Timeout: health.RecoveryTime, Fix: "Run `kcl doctor`, which gives the cause and its fix.",
		})
		step.Check = func(ctx context.Context) (engine.Verdict, error) {
			conditions, err := s.task.Conditions(ctx, b.Clients, nil)
			if err != nil || conditions.Healthy() {
				return engine.Done(""), err
			}
			// etcd does not shrink by itself, so waiting would not help.
			if space, found := conditions.Find(health.EtcdSpace); found && space.Status == health.Failing {
				return engine.Verdict{}, failure.New(failure.Failed, "%s", space.Reason).
					WithFix("`kcl repair` compacts and defragments etcd once all its members are up. If it has just done so, the rest is live data. %s", LiveDataAdvice(b.Nodes[0].Name))
			}
			return engine.Wait("the cluster to be healthy (%s)", conditions.Causes()[0].Reason), nil
		}
	})
}

// Conditions evaluates the health of some nodes from inside an operation. The lock that it finds is this run's, the test is
// about to run, the caller decides whether unfinished work counts, and no workload depends on the agent.
func (t *Task) Conditions(ctx context.Context, clients *connect.Clients, unfinished error) (health.Conditions, error) {
	t.Cluster.InvalidateCloud()
	o, err := observe.Cluster(ctx, existing.New(t.Operation.Env, clients, t.Project), observe.Timeout)
	o.Running, o.Tested, o.Unfinished, o.Agent = nil, true, unfinished, nil
	return health.Evaluate(o.Observation), err
}

// LiveDataAdvice says how to make room in an etcd that compaction does not shrink. Its example command names the node.
func LiveDataAdvice(node string) string {
	return fmt.Sprintf("Delete objects that you do not need, such as Events, Secrets or ConfigMaps: etcd accepts deletions while it is full. "+
		"Or raise the quota on each control-plane node, one at a time, for example to 8 GiB: run `kcl ssh %s -t -- sudo systemctl edit etcd`, "+
		"add the lines `[Service]` and `Environment=ETCD_QUOTA_BACKEND_BYTES=8589934592`, and restart the unit. Then run `kcl repair` again.", node)
}
