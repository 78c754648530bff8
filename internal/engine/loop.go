package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"example.com/kcl/internal/backoff"
	"example.com/kcl/internal/failure"
)

const (
	// A change that is requested more often than this in a row evidently has no effect.
	maxRepeats = 3
	// maxRetries bounds transient errors with no progress between them.
	maxRetries = 10

	firstPoll    = 100 * time.Millisecond
	longestPoll  = 3 * time.Second
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 15 * time.Second

	// The time between two reports of a wait's progress grows from the first of these to the second.
	firstProgressGap   = 3 * time.Second
	longestProgressGap = 15 * time.Second
)

// loop is the state of one step's check, apply, check cycle.
type loop struct {
	*run
	step       *Step
	ticket     ticket
	holdsSlot  bool
	began      time.Time
	changed    time.Time // when the last change ended, or else the step began
	pending    string    // what the step waits for, or the change that it is making
	pendingFix string    // the advice of the wait, if it has any
	waiting    string    // the reason of the wait that was last reported
	progress   string    // the progress that was last reported
	reported   time.Time // when either was last reported
	applied    string
	repeats    int
	retries    int
	lastErr    error
	// lag adds up the delays that may have been needless. polled is the pause before the current iteration, if a wait caused it.
	lag, polled time.Duration
}

// outcome is the result of a finished step.
type outcome struct {
	note string
	lag  time.Duration
}

// converge runs a step until it is done.
func (r *run) converge(runCtx context.Context, s *Step, t ticket) (outcome, error) {
	l, queued := &loop{run: r, step: s, ticket: t}, time.Now()
	if l.holdsSlot = l.ticket.enter(runCtx); !l.holdsSlot {
		return outcome{}, errAbandoned
	}
	// A step's timeout starts when it gets a slot, so that queueing in a large cluster cannot use it up.
	l.began, l.changed, l.lag = time.Now(), time.Now(), time.Since(queued)
	ctx, cancel := context.WithTimeout(runCtx, s.Timeout*time.Duration(r.TimeoutFactor))
	defer cancel()
	for {
		verdict, err := guard(ctx, l.iterate)
		// The awaited event may have happened at the very start of the last pause. Earlier pauses added no delay.
		if verdict.kind != wait {
			l.lag += l.polled
		}
		l.polled = 0
		switch {
		case err == nil && verdict.kind == done:
			return outcome{verdict.message, l.lag}, nil
		case errors.Is(runCtx.Err(), context.Canceled):
			return outcome{}, errAbandoned
		case ctx.Err() != nil:
			return outcome{}, l.advise(l.timedOut())
		case failure.Is(err, failure.Transient) && l.retries < maxRetries*r.TimeoutFactor:
			l.backOff(ctx, err)
		case failure.Is(err, failure.Transient):
			return outcome{}, l.advise(failure.New(failure.Failed, "gave up after %d tries: %w", l.retries+1, err))
		case err != nil:
			return outcome{}, l.advise(err)
		case verdict.kind == wait:
			if l.poll(ctx, verdict); verdict.stalled > verdict.patience*time.Duration(r.TimeoutFactor) {
				return outcome{}, l.advise(l.timedOut())
			}
		}
		if ctx.Err() == nil && r.stopped(runCtx) {
			return outcome{}, errAbandoned
		}
	}
}

// guard calls a check, and returns its panic as an error.
func guard(ctx context.Context, check Check) (verdict Verdict, err error) {
	err = failure.Guarded(func() (err error) {
		verdict, err = check(ctx)
		return err
	})()
	return verdict, err
}

// iterate checks once, and applies the change if the check asks for one.
func (l *loop) iterate(ctx context.Context) (Verdict, error) {
	if queued := time.Now(); l.holdsSlot || l.ticket.take(ctx) {
		l.holdsSlot, l.lag = false, l.lag+time.Since(queued)
		defer l.ticket.leave()
	}
	if err := ctx.Err(); err != nil {
		return Verdict{}, err
	}
	verdict, err := l.step.Check(ctx)
	switch {
	case err != nil:
		return verdict, err
	case verdict.kind == 0:
		return verdict, errors.New("the check gave no verdict")
	case verdict.kind == change:
		return verdict, l.apply(ctx, verdict)
	}
	return verdict, nil
}

func (l *loop) apply(ctx context.Context, verdict Verdict) error {
	if l.stopped(ctx) {
		return errAbandoned
	}
	if verdict.message != l.applied {
		l.applied, l.repeats = verdict.message, 0
	}
	if l.repeats == maxRepeats {
		return fmt.Errorf("%q was done %d times and had no effect", verdict.message, maxRepeats)
	}
	if verdict.destructive && l.BeforeDestroy != nil {
		if err := l.BeforeDestroy(verdict.subject, verdict.message); err != nil {
			return err
		}
	}
	if l.BeforeChange != nil {
		if err := l.BeforeChange(l.step); err != nil {
			return err
		}
	}
	l.pending, l.pendingFix = "trying to "+verdict.message, ""
	if err := verdict.apply(ctx); err != nil {
		return fmt.Errorf("could not %s: %w", verdict.message, err)
	}
	l.repeats++
	l.changed = time.Now()
	l.retries, l.lastErr, l.waiting = 0, nil, ""
	l.events.emit(l.step.event(StepChanged, verdict.message))
	return nil
}

// poll pauses for a twentieth of the time waited so far, which keeps both the
// delay that polling adds and the number of polls small.
func (l *loop) poll(ctx context.Context, verdict Verdict) {
	began := time.Now()
	l.retries, l.lastErr, l.pending, l.pendingFix = 0, nil, "waiting for "+verdict.message, verdict.fix
	l.reportWait(verdict)
	if verdict.block != nil {
		verdict.block(ctx)
		l.polled = l.pause(ctx, firstPoll-time.Since(began))
		return
	}
	l.polled = l.pause(ctx, min(max(time.Since(l.changed)/20, firstPoll), cmp.Or(verdict.longestPause, longestPoll)))
}

// reportWait reports a new reason at once. It reports mere progress less and less often, so that a long wait does not fill a log.
func (l *loop) reportWait(verdict Verdict) {
	kind := StepWaiting
	if verdict.message == l.waiting {
		gap := min(max(time.Since(l.changed)/4, firstProgressGap), longestProgressGap)
		if verdict.progress == l.progress || time.Since(l.reported) < gap {
			return
		}
		kind = StepProgress
	}
	l.waiting, l.progress, l.reported = verdict.message, verdict.progress, time.Now()
	event := l.step.event(kind, verdict.message)
	event.Progress = verdict.progress
	l.events.emit(event)
}

func (l *loop) backOff(ctx context.Context, err error) {
	l.retries++
	l.lastErr = err
	event := l.step.event(StepRetrying, "")
	event.Attempt, event.Error = l.retries, err.Error()
	l.events.emit(event)
	delay := backoff.Policy{First: firstBackoff, Max: maxBackoff}.Delay(l.retries)
	l.lag += l.pause(ctx, max(delay, failure.Describe(err).RetryAfter))
}

func (l *loop) pause(ctx context.Context, d time.Duration) time.Duration {
	began, timer := time.Now(), time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	case <-l.Stop:
	case <-l.failed:
	}
	return time.Since(began)
}

// timedOut says what the step was doing, which the context's own error would not.
func (l *loop) timedOut() error {
	spent := time.Since(l.began).Round(time.Second)
	switch {
	case l.lastErr != nil:
		return failure.New(failure.Failed, "timed out after %s: %w", spent, l.lastErr).WithCode(failure.CodeTimedOut)
	case l.pending != "":
		return failure.New(failure.Failed, "timed out after %s %s", spent, l.pending).WithCode(failure.CodeTimedOut).WithFix("%s", l.pendingFix)
	}
	return fmt.Errorf("timed out after %s with no answer to its first check", spent)
}

func (l *loop) advise(err error) error {
	described := failure.Describe(err)
	if described.Fix == "" {
		described.Fix = l.step.Fix
	}
	return &described
}
