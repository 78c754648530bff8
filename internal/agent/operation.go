package agent

import (
	"context"
	"errors"
	"sync"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/clusterlock"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

// planTimeout bounds the planning of an operation, during which the agent does not see a pause.
const planTimeout = 5 * time.Minute

type planner func(context.Context, session.Env, operation.Target) (*operation.Operation, error)

// plan locks the cluster and plans an operation on the named nodes. The caller closes it.
// Nobody is there to agree to a destructive change, so a plan with one that was not asked for is refused.
func (l *leader) plan(ctx context.Context, latest snapshot, nodes []string, build planner) (op *operation.Operation, err error) {
	if latest.busy != nil {
		return nil, latest.busy
	}
	record := latest.store.Cluster()
	env, err := environment(l.config, record)
	if err != nil {
		return nil, err
	}
	if err := l.source.install(l.catchUp.known); err != nil {
		return nil, err
	}
	env.Note = func(message string) { l.config.Journal.Info(message) }
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	err = failure.Guarded(func() (err error) {
		op, err = build(ctx, env, operation.Target{Cluster: record.ID, Nodes: nodes, Command: state.AgentCommand, Admit: admit})
		return err
	})()
	if err != nil {
		if !mustWait(latest, err) {
			l.login.expire()
		}
		return nil, err
	}
	if unrequested := op.Plan.Unrequested(); len(unrequested) > 0 {
		op.Close()
		return nil, failure.Refuse("An operator must confirm that, with `kcl scale` or `kcl replace`.", "it would lose %s (%s)", unrequested[0].Subject, unrequested[0].Text)
	}
	return op, nil
}

// mustWait reports whether an error only means that a person is changing the cluster.
func mustWait(latest snapshot, err error) bool {
	return errors.As(err, new(*clusterlock.HeldError)) || latest.busy != nil && errors.Is(err, latest.busy)
}

// explainWait leaves out the advice about a lock, which is for a person and changes with the time.
func explainWait(err error) string {
	if held, found := errors.AsType[*clusterlock.HeldError](err); found {
		return held.Error() + "."
	}
	return explain(err)
}

// execute runs a planned operation, and closes it. A pause stops a repair at the next safe point, and lets a resize finish.
func (l *leader) execute(ctx context.Context, op *operation.Operation, activity string) error {
	l.recorder.edit(func(report *health.AgentReport) { report.Activity = activity })
	defer l.recorder.edit(func(report *health.AgentReport) { report.Activity = "" })
	began, ended, paused := time.Now(), make(chan error, 1), make(chan struct{})
	stop := sync.OnceFunc(func() { close(paused) })
	watch := func() {
		latest, _ := l.source.current()
		if l.readPause(ctx, latest) == nil && l.pausedBy != "" && op.Plan.Operation == plan.Repair {
			stop()
		}
		l.groups.Update(op.Store, l.hold(checkNobodyIsBusy(op.Store.Cluster())))
		l.repairer.look(ctx, latest)
		l.publishSizes()
		l.recorder.flush(ctx)
	}
	watch()
	go func() {
		err := failure.Guarded(func() error { return op.Run(ctx, engine.Options{Stop: paused, Events: l.logStep}) })()
		_ = op.Close() // It reports a lock that it cannot free.
		ended <- err
	}()
	for {
		select {
		case <-time.After(tick):
			watch()
		case err := <-ended:
			result := "succeeded"
			if err != nil {
				result = "failed"
				l.login.expire()
			}
			if final, err := op.Store.Replica().Read(); err == nil {
				l.catchUp.known = final.Version()
			}
			l.metrics.operations.WithLabelValues(op.Plan.Operation, result).Observe(time.Since(began).Seconds())
			return err
		}
	}
}

func (l *leader) logStep(e engine.Event) {
	if e.Kind == engine.StepChanged || e.Kind == engine.StepFailed {
		l.config.Journal.Info(e.Message+e.Error, "step", e.Step)
	}
}

// retry spaces out the tries of something that keeps failing. Its zero value is due.
type retry struct {
	pause time.Duration
	next  time.Time
}

// lockRetry is how soon the agent asks again for a lock that a person holds.
const lockRetry = 15 * time.Second

func (r *retry) isDue() bool { return !time.Now().Before(r.next) }

func (r *retry) wait() { r.next = time.Now().Add(lockRetry) }

func (r *retry) failed() {
	r.pause = min(max(2*r.pause, lockRetry), 10*time.Minute)
	r.next = time.Now().Add(r.pause)
}
