package maintenance

import (
	"context"
	"fmt"
	"sync/atomic"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/operation"
)

// VerifyNow adds the network test, whether or not it has passed before, and ends when every health condition holds.
// It covers the nodes that fit accepts. In a plan its steps are done, so they never count as drift.
func VerifyNow(c *Task, s *engine.Chain) {
	// What was just repaired may need time, and a health condition gives a better reason than a test that times out.
	AwaitHealth(c, s, "recovery")
	RunTest(c, s)
	AwaitHealth(c, s, "health")
}

// verifyStage adds a stage that only a run builds.
func verifyStage(c *Task, s *engine.Chain, id, title string, build func(converge.Builder)) {
	s.Stage(id, title, func(context.Context) (*engine.Graph, error) {
		if c.Planning {
			return &engine.Graph{}, nil
		}
		on, err := c.Builder(c.IsUsable)
		if err != nil {
			return nil, err
		}
		build(on)
		return on.Graph, nil
	}).Phase = kube.PhaseVerify
}

func RunTest(c *Task, s *engine.Chain) {
	var latest *freshProof
	verifyStage(c, s, "test", "Network test", func(on converge.Builder) {
		latest = &freshProof{recorded: connect.Verification{on.Clients}}
		on.Clients.Orchestrator.Verify(on.Graph, latest)
	})
	c.Operation.Closers = append(c.Operation.Closers, operation.CloserFunc(func() error {
		if latest != nil && !latest.Passed() {
			removeFailedTest(c)
		}
		return nil
	}))
}

// removeFailedTest cleans up after a test that failed or was interrupted. One that passes has its own step for that.
func removeFailedTest(c *Task) {
	ctx, cancel := operation.CleanupContext(context.Background(), c.Operation.Hold.Aborted)
	defer cancel()
	on, err := c.Builder(c.IsUsable)
	if err == nil {
		on.Clients.Orchestrator.RemoveTest(on.Graph)
		err = engine.Run(ctx, on.Graph, engine.Options{})
	}
	if err != nil {
		c.Operation.Remarkf("The test containers may still exist (%v). The next `kcl verify` that passes removes them.", err)
	}
}

// freshProof holds only once the test has passed in this run.
type freshProof struct {
	recorded connect.Verification
	passed   atomic.Bool
}

// Passed reports whether the test has passed in this run.
func (p *freshProof) Passed() bool { return p.passed.Load() }

// MarkPassed notes that it has, in the state too.
func (p *freshProof) MarkPassed() error {
	err := p.recorded.MarkPassed()
	p.passed.Store(err == nil)
	return err
}

// AwaitHealth adds a step that waits until every health condition holds.
func AwaitHealth(c *Task, s *engine.Chain, id string) {
	verifyStage(c, s, id, "Health conditions", func(on converge.Builder) {
		step := on.Graph.Add(engine.Step{
			ID: "verify/" + id, Title: "The cluster is healthy", Timeout: health.RecoveryTime, Fix: "Run `kcl doctor`, which gives the cause and its fix.",
		})
		step.Check = func(ctx context.Context) (engine.Verdict, error) {
			conditions, err := ConditionsOf(ctx, c, on.Clients, nil)
			if err != nil || conditions.Healthy() {
				return engine.Done(""), err
			}
			// etcd does not shrink by itself, so waiting would not help.
			if space, found := conditions.Find(health.EtcdSpace); found && space.Status == health.Failing {
				return engine.Verdict{}, failure.New(failure.Failed, "%s", space.Reason).
					WithFix("`kcl repair` compacts and defragments etcd once all its members are up. If it has just done so, the rest is live data. %s", LiveDataAdvice(on.Nodes[0].Name))
			}
			return engine.Wait("the cluster to be healthy (%s)", conditions.Causes()[0].Reason), nil
		}
	})
}

// ConditionsOf evaluates the health of some nodes from inside an operation. The lock that it finds is this run's, the test is
// about to be made, and the caller decides whether unfinished work counts.
func ConditionsOf(ctx context.Context, c *Task, nodes *connect.Clients, unfinished error) (health.Conditions, error) {
	c.Cluster.InvalidateCloud()
	o, err := observe.Cluster(ctx, ViewOf(c, nodes), observe.Timeout)
	o.Running, o.Tested, o.Unfinished = nil, true, unfinished
	return health.Evaluate(o.Observation), err
}

// ViewOf returns the cluster as seen through other connections, with the operation's login.
func ViewOf(c *Task, nodes *connect.Clients) *existing.Cluster {
	return &existing.Cluster{Store: nodes.Store, Clients: nodes, Env: c.Cluster.Env, Site: c.Cluster.Site}
}

// Unhealthy is the error of the first root cause, with the other root causes among its evidence.
func Unhealthy(conditions health.Conditions) error {
	causes := conditions.Causes()
	first := causes[0]
	for _, other := range causes[1:] {
		first.Evidence = append(first.Evidence, "also: "+other.Reason)
	}
	return first.Err()
}

func LiveDataAdvice(node string) string {
	return fmt.Sprintf("Delete objects that you do not need, such as Events, Secrets or ConfigMaps: etcd accepts deletions while it is full. "+
		"Or raise the quota on each control-plane node in turn, for example to 8 GiB: run `kcl ssh %s -t -- sudo systemctl edit etcd`, "+
		"add the lines `[Service]` and `Environment=ETCD_QUOTA_BACKEND_BYTES=8589934592`, and restart the unit. Then run `kcl repair` again.", node)
}
