package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"example.com/kcl/internal/failure"
)

// Options adjusts a run. The zero value is usable.
type Options struct {
	// Events receives every event, in order, from one goroutine.
	Events func(Event)
	// Stop, once closed, lets changes under way finish and starts no more.
	// Cancelling the context aborts those too.
	Stop <-chan struct{}
	// BeforeChange is called before each change, and can veto it.
	BeforeChange func(*Step) error
	// BeforeDestroy is called before each destructive change, and can veto it.
	BeforeDestroy func(subject, summary string) error
	// Rollback is called with the error of a run that has failed. The graph that it returns, if any, is then run.
	Rollback func(error) *Graph
	// Scrub is applied to a step's error before anyone sees it.
	Scrub func(error) error
	// TimeoutFactor multiplies every step's timeout and its number of retries, for slow machines.
	TimeoutFactor int
}

type run struct {
	Options
	events *emitter
	// slots is keyed by phase, and lastOfKind by kind of step.
	slots, lastOfKind sync.Map
	// failed is closed at the first failure.
	failed chan struct{}
	fail   func()
}

// errAbandoned ends a step that was waiting when the run stopped.
var errAbandoned = errors.New("the run stopped")

// StepError is the failure that ended a run.
type StepError struct {
	Step *Step
	Err  error
}

func (e *StepError) Error() string { return e.Step.ID + ": " + e.Err.Error() }

func (e *StepError) Unwrap() error { return e.Err }

type ending struct {
	step *Step
	outcome
	err error
}

// Run brings every step to done. After a failure it lets the changes under way
// finish, starts no others, runs the rollback if there is one, and returns the first error.
func Run(ctx context.Context, g *Graph, opts Options) error {
	if err := g.Validate(); err != nil {
		return err
	}
	if opts.Events == nil {
		opts.Events = func(Event) {}
	}
	opts.TimeoutFactor = max(opts.TimeoutFactor, 1)
	r := newRun(opts, startEmitter(opts.Events))
	defer r.events.close()

	r.announce(Event{Kind: RunStarted}, g)
	finished, err := r.complete(ctx, g)
	if err == nil && !finished {
		err = stopCause(ctx)
	} else if err != nil && opts.Rollback != nil {
		err = newRun(opts, r.events).rollBack(ctx, err)
	}
	r.events.emit(Event{Kind: RunFinished}.withError(err))
	return err
}

func newRun(opts Options, events *emitter) *run {
	r := &run{Options: opts, events: events, failed: make(chan struct{})}
	r.fail = sync.OnceFunc(func() { close(r.failed) })
	return r
}

// rollBack runs the rollback, and adds its result to the run's error. An interrupted run is not rolled back.
func (r *run) rollBack(ctx context.Context, cause error) error {
	if r.stopped(ctx) {
		return cause
	}
	g := r.Rollback(cause)
	if g == nil {
		return cause
	}
	finished, err := false, g.Validate()
	if err == nil {
		r.announce(Event{Kind: StepsAdded}, g)
		finished, err = r.complete(ctx, g)
	}
	described := failure.Describe(cause)
	if err == nil && finished {
		described.Err = fmt.Errorf("%w; the change was rolled back", described.Err)
	} else {
		described.Err = fmt.Errorf("%w; the rollback did not finish either: %w", described.Err, cmp.Or(err, stopCause(ctx)))
	}
	return &described
}

func (r *run) announce(event Event, g *Graph) {
	for _, s := range g.steps {
		event.Steps = append(event.Steps, s.info())
	}
	r.events.emit(event)
}

// complete runs a graph, and emits a final event for each of its steps.
func (r *run) complete(ctx context.Context, g *Graph) (finished bool, err error) {
	ended, err := r.schedule(ctx, g)
	for _, s := range g.steps {
		if !ended[s] {
			r.events.emit(s.event(StepBlocked, errAbandoned.Error()))
		}
	}
	return len(ended) == len(g.steps), err
}

func (r *run) perform(ctx context.Context, s *Step, t ticket) (result outcome, err error) {
	if s.Expand != nil {
		err = r.runStage(ctx, s, t)
	} else {
		result, err = r.converge(ctx, s, t)
	}
	if err != nil && r.Scrub != nil && !errors.As(err, new(innerFailure)) {
		err = r.Scrub(err)
	}
	if err != nil && s.Tolerate != nil && !r.stopped(ctx) {
		return outcome{note: s.Tolerate(err)}, nil
	}
	return result, err
}

// schedule starts each step the moment its needs are done. It returns the
// steps that were done or failed, and the first failure.
func (r *run) schedule(ctx context.Context, g *Graph) (ended map[*Step]bool, first error) {
	ended = map[*Step]bool{}
	queue, endings := newQueue(g), make(chan ending)
	for running := 0; ; running-- {
		for s := queue.next(); s != nil && !r.stopped(ctx); s = queue.next() {
			running++
			r.events.emit(s.event(StepStarted, s.Title))
			t := r.ticketFor(s)
			go func() {
				result, err := r.perform(ctx, s, t)
				endings <- ending{s, result, err}
			}()
		}
		if running == 0 {
			return ended, first
		}
		switch end := <-endings; {
		case end.err == nil:
			ended[end.step] = true
			event := end.step.event(StepDone, end.note)
			event.Lag = end.lag.Round(time.Millisecond).Seconds()
			r.events.emit(event)
			queue.finish(end.step)
		case errors.As(end.err, new(innerFailure)):
			first = cmp.Or(first, end.err)
		case !errors.Is(end.err, errAbandoned):
			ended[end.step] = true
			r.events.emit(end.step.event(StepFailed, "").withError(end.err))
			if first == nil {
				first = &StepError{Step: end.step, Err: end.err}
				r.fail()
			}
		}
	}
}

func (r *run) stopped(ctx context.Context) bool {
	select {
	case <-r.Stop:
	case <-r.failed:
	case <-ctx.Done():
	default:
		return false
	}
	return true
}

func stopCause(ctx context.Context) error {
	const resume = "Run the same command again to continue."
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return failure.New(failure.Failed, "the time allowed for the whole run has expired").WithCode(failure.CodeTimedOut).WithFix(resume)
	}
	return failure.New(failure.Interrupted, "interrupted").WithFix(resume)
}
