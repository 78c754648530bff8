package agent

import (
	"cmp"
	"context"
	"errors"
	"time"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/agent/externalgrpc"
	"example.com/kcl/internal/agent/nodegroups"
	"example.com/kcl/internal/executable"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/kube/kubeagent"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/state"
)

const (
	// tick is the interval at which the leader looks at its node's state, and at whether it is paused.
	tick = 3 * time.Second
	// labelInterval is that at which it checks that its Node alone has the leader's label.
	labelInterval = 30 * time.Second
	// resignAfter is how long a leader that can do nothing keeps the Lease.
	resignAfter = 3 * time.Minute
)

var errResigned = errors.New("this agent cannot work, so it releases leadership to another agent")

// leader is an agent for as long as it holds the Lease.
type leader struct {
	config   Config
	source   *nodeState
	metrics  *metrics
	recorder *recorder
	groups   *nodegroups.Groups
	login    loginTest
	scaler   *scaler
	repairer *repairer

	catchUp catchUp

	pausedBy   string
	labelledAt time.Time
	// workedAt is when the agent last had no problem.
	workedAt time.Time
}

func newLeader(config Config, source *nodeState, counters *metrics) *leader {
	l := &leader{config: config, source: source, metrics: counters, workedAt: time.Now()}
	l.recorder = &recorder{config: config, source: source, metrics: counters, warned: map[health.AgentEvent]time.Time{}}
	l.scaler, l.repairer = &scaler{leader: l, retries: map[string]*retry{}}, &repairer{leader: l}
	l.groups = nodegroups.New(l.scaler.mayRemove)
	return l
}

// run leads until the context ends.
func (l *leader) run(ctx context.Context) error {
	latest, _ := l.source.current()
	former, err := kubeagent.ReadConfigMap(ctx, latest.api)
	if err != nil {
		return err
	}
	l.pausedBy = former.PausedBy
	l.recorder.report = health.AgentReport{Leader: l.config.Node, Version: executable.Version(), Events: former.Events, Repairs: former.Repairs, LocalData: former.LocalData}
	l.groups.Update(latest.store, nodegroups.HoldAll)
	stop, err := l.serveAutoscaler()
	if err != nil {
		return err
	}
	defer stop()
	l.metrics.leader.Set(1)
	defer l.metrics.resign()
	l.recorder.notef("LeaderElected", "", "The agent on %s is the leader.", l.config.Node)

	for {
		latest, mayWork := l.observe(ctx)
		if l.repairer.look(ctx, latest); mayWork && !l.scaler.work(ctx, latest) {
			l.repairer.work(ctx, latest)
		}
		if l.recorder.flush(ctx); l.shouldResign(latest) {
			return errResigned
		}
		select {
		case <-ctx.Done():
			return nil
		case <-l.groups.Changed:
		case <-time.After(tick):
		}
	}
}

// shouldResign is true once for each version of the state. Another node may have a later copy, with a newer credential, or a newer binary.
func (l *leader) shouldResign(latest snapshot) bool {
	if latest.store.Cluster().Spec.ControlPlane.Count == 1 || time.Since(l.workedAt) < resignAfter || l.source.resignedAt == latest.version {
		return false
	}
	l.source.resignedAt = latest.version
	return true
}

func (l *leader) serveAutoscaler() (stop func(), err error) {
	listener, err := l.config.Listen(addons.AgentAddress)
	if err != nil {
		return nil, failure.New(failure.Failed, "could not serve the Cluster Autoscaler: %w", err).WithFix("Stop the other process that listens on %s.", addons.AgentAddress)
	}
	server := externalgrpc.NewServer(l.groups.Provider(), func() pki.Pair {
		latest, _ := l.source.current()
		return latest.store.Cluster().Keys[state.KubernetesCA]
	}, addons.AutoscalerUser)
	go server.Serve(listener) //nolint:errcheck // It ends when it is stopped.
	return server.Stop, nil
}

// observe brings the groups, the report and the metrics up to date, and reports whether the agent may begin an operation.
func (l *leader) observe(ctx context.Context) (_ snapshot, mayWork bool) {
	latest, problem := l.source.current()
	record := latest.store.Cluster()
	if problem = cmp.Or(problem, latest.tooNew); problem == nil {
		problem = l.login.check(ctx, l.config, record, l.catchUp.learn)
	}
	apiErr := l.readPause(ctx, latest)
	if problem == nil && apiErr == nil && l.pausedBy == "" {
		latest, problem = l.updateCopy(ctx, latest)
		record = latest.store.Cluster()
	}
	if ctx.Err() != nil {
		return latest, false
	}
	var text, fix string
	if problem == nil {
		l.workedAt = time.Now()
	} else {
		l.recorder.warnf("Blocked", "", "The agent cannot work: %s", explain(problem))
		text, fix = l.recorder.clean(problem.Error()), failure.Describe(problem).Fix
	}
	l.recorder.edit(func(report *health.AgentReport) { report.Problem, report.Fix, report.HeldBy = text, fix, l.pausedBy })
	hold := l.hold(latest.busy)
	if problem != nil || apiErr != nil || l.catchUp.isBehind(latest) {
		hold = nodegroups.HoldAll
	}
	l.groups.Update(latest.store, hold)
	setIf(l.metrics.blocked, problem != nil)
	l.publishSizes()
	if record.Spec.Autoscales() && time.Since(l.labelledAt) > labelInterval && kubeagent.MoveLabel(ctx, latest.api, record.Name+"-"+l.config.Node) == nil {
		l.labelledAt = time.Now()
	}
	return latest, hold != nodegroups.HoldAll
}

// hold returns what a pause, or a person's unfinished operation, keeps the autoscaler from.
func (l *leader) hold(busy error) nodegroups.Hold {
	switch {
	case l.pausedBy != "":
		return nodegroups.HoldAll
	case busy != nil:
		return nodegroups.HoldRemovals
	}
	return nodegroups.NoHold
}

// readPause updates pausedBy. It fails if the API does not answer.
func (l *leader) readPause(ctx context.Context, latest snapshot) error {
	found, err := kubeagent.ReadConfigMap(ctx, latest.api)
	if err != nil {
		return err
	}
	switch l.recorder.seen(found.AgentReport); {
	case found.PausedBy != "" && l.pausedBy == "":
		l.recorder.notef("Paused", "", "The agent was paused by %s.", found.PausedBy)
	case found.PausedBy == "" && l.pausedBy != "":
		l.recorder.notef("Resumed", "", "The agent was resumed.")
		l.repairer.policy.Restart()
	}
	l.pausedBy = found.PausedBy
	setIf(l.metrics.paused, l.pausedBy != "")
	return nil
}

func (l *leader) publishSizes() {
	l.metrics.targetSizes.Reset()
	for pool, size := range l.groups.TargetSizes() {
		l.metrics.targetSizes.WithLabelValues(pool).Set(float64(size))
	}
}
