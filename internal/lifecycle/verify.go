package lifecycle

import (
	"context"
	"fmt"
	"sync/atomic"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/kube"
)

// Verify plans the pod, Service and DNS test of a cluster. It fails at once if a health condition already shows a fault.
// It takes the cluster's lock, since other operations run the same test with the same objects.
func Verify(ctx context.Context, env Env, target Target) (*Operation, error) {
	return beginChange(ctx, env, "verify", target, func(c *change) error {
		conditions, err := c.conditionsOf(ctx, c.cluster.fleet, unfinishedOperation(c.store.Cluster()))
		if err != nil {
			return err
		}
		if !conditions.Healthy() {
			return fmt.Errorf("cluster %s is not healthy, so the test was not started: %w", c.Plan.Cluster, unhealthy(conditions))
		}
		c.tell(Change{Sign: Adds, Subject: "test", Text: "start test containers on each node, check the network, a service and DNS, and remove them"})
		c.runTest(&c.sequence)
		c.awaitHealth(&c.sequence, "health")
		return nil
	})
}

// verifyNow adds the network test, whether or not it has passed before, and ends when every health condition holds.
// It covers the nodes that fit accepts. In a plan its steps are done, so they never count as drift.
func (c *change) verifyNow(s *sequence) {
	// What was just repaired may need time, and a health condition gives a better reason than a test that times out.
	c.awaitHealth(s, "recovery")
	c.runTest(s)
	c.awaitHealth(s, "health")
}

// verifyStage adds a stage that only a run builds.
func (c *change) verifyStage(s *sequence, id, title string, build func(creation)) {
	s.stage(id, title, func(context.Context) (*engine.Graph, error) {
		if c.planning {
			return &engine.Graph{}, nil
		}
		on, err := c.creation(c.fit)
		if err != nil {
			return nil, err
		}
		build(on)
		return on.graph, nil
	}).Phase = kube.PhaseVerify
}

func (c *change) runTest(s *sequence) {
	var latest *freshProof
	c.verifyStage(s, "test", "Network test", func(on creation) {
		latest = &freshProof{recorded: proof{on.fleet}}
		on.orchestrator().test(on, latest)
	})
	c.closers = append(c.closers, closerFunc(func() error {
		if latest != nil && !latest.Passed() {
			c.removeFailedTest()
		}
		return nil
	}))
}

// removeFailedTest cleans up after a test that failed or was interrupted. One that passes has its own step for that.
func (c *change) removeFailedTest() {
	ctx, cancel := goodbye(context.Background(), c.custody.aborted)
	defer cancel()
	on, err := c.creation(c.fit)
	if err == nil {
		on.orchestrator().removeTest(on)
		err = engine.Run(ctx, on.graph, engine.Options{})
	}
	if err != nil {
		c.remark("The test containers may still exist (%v). The next `kcl verify` that passes removes them.", err)
	}
}

// freshProof holds only once the test has passed in this run.
type freshProof struct {
	recorded proof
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

// awaitHealth adds a step that waits until every health condition holds.
func (c *change) awaitHealth(s *sequence, id string) {
	c.verifyStage(s, id, "Health conditions", func(on creation) {
		step := on.graph.Add(engine.Step{
			ID: "verify/" + id, Title: "The cluster is healthy", Timeout: health.RecoveryTime, Fix: "Run `kcl doctor`, which gives the cause and its fix.",
		})
		step.Check = func(ctx context.Context) (engine.Verdict, error) {
			conditions, err := c.conditionsOf(ctx, on.fleet, nil)
			if err != nil || conditions.Healthy() {
				return engine.Done(""), err
			}
			// etcd does not shrink by itself, so waiting would not help.
			if space, found := conditions.Find(health.EtcdSpace); found && space.Status == health.Failing {
				return engine.Verdict{}, failure.New(failure.Failed, "%s", space.Reason).
					WithFix("`kcl repair` compacts and defragments etcd once all its members are up. If it has just done so, the rest is live data. %s", liveDataAdvice(on.machines[0].Name))
			}
			return engine.Wait("the cluster to be healthy (%s)", conditions.Causes()[0].Reason), nil
		}
	})
}

// conditionsOf evaluates the health of some nodes from inside an operation. The lock that it finds is this run's, the test is
// about to be made, and the caller decides whether unfinished work counts.
func (c *change) conditionsOf(ctx context.Context, nodes *fleet, unfinished error) (health.Conditions, error) {
	c.cluster.forgetCloud()
	o, err := c.viewOf(nodes).observe(ctx, observeTimeout)
	o.Running, o.Tested, o.Unfinished = nil, true, unfinished
	return health.Evaluate(o.Observation), err
}

// viewOf returns the cluster as seen through other connections, with the operation's login.
func (c *change) viewOf(nodes *fleet) *Cluster {
	return &Cluster{fleet: nodes, env: c.cluster.env, site: c.cluster.site}
}

// unhealthy is the error of the first root cause, with the other root causes among its evidence.
func unhealthy(conditions health.Conditions) error {
	causes := conditions.Causes()
	first := causes[0]
	for _, other := range causes[1:] {
		first.Evidence = append(first.Evidence, "also: "+other.Reason)
	}
	return first.Err()
}
