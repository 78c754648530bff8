package agent

import (
	"context"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

// catchUp notices that this node has missed a version of the state, as happens if it is down during an operation.
type catchUp struct {
	// known is the latest version that the cluster's lock has shown, or with which the agent's own last operation has ended.
	known state.Version
	retry retry
	// err is why the last try has failed.
	err error
}

func (c *catchUp) learn(version state.Version) {
	if version.Serial >= c.known.Serial {
		c.known = version
	}
}

func (c *catchUp) isBehind(latest snapshot) bool { return latest.version.Serial < c.known.Serial }

// updateCopy brings this node's copy up to date, with an operation that has no steps. Like any other, that fetches the latest state and copies it to each node.
func (l *leader) updateCopy(ctx context.Context, latest snapshot) (snapshot, error) {
	c := &l.catchUp
	if !c.isBehind(latest) {
		c.retry, c.err = retry{}, nil
	}
	if !c.isBehind(latest) || !c.retry.isDue() {
		return latest, c.err
	}
	// What the outdated copy says of a person's operation no longer counts.
	outdated := latest
	outdated.busy = nil
	op, err := l.plan(ctx, outdated, nil, func(ctx context.Context, env session.Env, target operation.Target) (*operation.Operation, error) {
		target.Admit = checkStoreNotNewer
		return maintenance.Begin(ctx, env, "refresh", target, rollout.Options{}, func(*maintenance.Task) error { return nil })
	})
	if mustWait(outdated, err) {
		c.retry.wait()
		return latest, nil
	}
	if err == nil {
		err = l.execute(ctx, op, "updating its copy of the state")
	}
	if latest, _ = l.source.current(); err == nil && !c.isBehind(latest) {
		l.recorder.notef("StateUpdated", "", "The copy of the state on %s was out of date, and has been updated.", l.config.Node)
		return latest, nil
	}
	c.retry.failed()
	problem := failure.New(failure.Failed, "the copy of the state on %s is out of date, and a newer copy could not be stored there", l.config.Node)
	if err != nil {
		problem = failure.New(failure.Failed, "the copy of the state on %s is out of date: %w", l.config.Node, err)
	}
	c.err = problem.WithFix("Run `kcl repair`, which also copies the state to each control-plane node.")
	return latest, c.err
}
