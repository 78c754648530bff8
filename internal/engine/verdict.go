package engine

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"example.com/kcl/internal/failure"
)

type verdictKind int

const (
	done verdictKind = iota + 1
	wait
	change
)

// Verdict is a check's answer.
type Verdict struct {
	kind        verdictKind
	message     string
	destructive bool
	subject     string
	fix         string
	progress    string
	apply       func(context.Context) error
	block       func(context.Context)
	// stalled is how long there has been no progress, and patience how long that may last. They apply to a wait.
	stalled, patience time.Duration
	// longestPause, if set, replaces longestPoll for a wait.
	longestPause time.Duration
}

// Done says that nothing is left to do. The note, if any, says what was found.
func Done(note string) Verdict {
	return Verdict{kind: done, message: note}
}

// Wait says what the step waits for, in words that follow "waiting for".
func Wait(format string, args ...any) Verdict {
	return Verdict{kind: wait, message: fmt.Sprintf(format, args...)}
}

// Until gives a wait a function that returns when it is worth checking again, and in any case within seconds.
// A run calls it in place of polling, and a plan does not.
func (v Verdict) Until(block func(context.Context)) Verdict {
	v.block = block
	return v
}

// WithProgress says what is happening during a wait, as in "downloading etcd (12.0 MiB, 3.1 MiB/s)". Views show it in place of
// the wait's reason. It may differ at every check, since a run reports it only now and then.
func (v Verdict) WithProgress(progress string) Verdict {
	v.progress = progress
	return v
}

// AtLeastEvery limits the pause between the checks of a wait. It is for a long wait that is cheap to check, and that much else waits for.
func (v Verdict) AtLeastEvery(interval time.Duration) Verdict {
	v.longestPause = interval
	return v
}

// StalledSince makes a wait time out, ahead of its step's timeout, once there has been no progress for longer than the limit.
func (v Verdict) StalledSince(lastProgress time.Time, limit time.Duration) Verdict {
	v.stalled, v.patience = time.Since(lastProgress), limit
	return v
}

// ToDestroy marks a wait that a destructive change follows, so that a plan names that change ahead of time.
func (v Verdict) ToDestroy(subject string) Verdict {
	v.destructive, v.subject = true, subject
	return v
}

// Change names a change, in the imperative, and gives the function that makes it.
func Change(summary string, apply func(context.Context) error) Verdict {
	return Verdict{kind: change, message: summary, apply: apply}
}

// Destroy is a Change that loses data or removes a protection. The subject names what is affected, such as a node,
// so that a run can compare it with what the user confirmed.
func Destroy(subject, summary string, apply func(context.Context) error) Verdict {
	return Verdict{kind: change, message: summary, apply: apply, destructive: true, subject: subject}
}

// Then makes a change call the function after it has succeeded.
func (v Verdict) Then(made func()) Verdict {
	if apply := v.apply; apply != nil {
		v.apply = func(ctx context.Context) error {
			err := apply(ctx)
			if err == nil {
				made()
			}
			return err
		}
	}
	return v
}

// Prepared makes a change call prepare just before it is applied.
func (v Verdict) Prepared(prepare func(context.Context) error) Verdict {
	if apply := v.apply; apply != nil {
		v.apply = func(ctx context.Context) error {
			if err := prepare(ctx); err != nil {
				return err
			}
			return apply(ctx)
		}
	}
	return v
}

// WithFix replaces the advice of the error that a change returns, or of the step if it times out in this wait.
func (v Verdict) WithFix(fix string) Verdict {
	v.fix = fix
	if apply := v.apply; apply != nil {
		v.apply = func(ctx context.Context) error {
			err := apply(ctx)
			if err == nil {
				return nil
			}
			described := failure.Describe(err)
			return described.WithFix("%s", fix)
		}
	}
	return v
}

// IsDone lets a check that is made of other checks continue with the next one.
func (v Verdict) IsDone() bool { return v.kind == done }

// Sequence is a check that is done when all of its parts are, taken in order.
// Its note is the last part's. With no parts it is always done.
func Sequence(parts ...Check) Check {
	return func(ctx context.Context) (verdict Verdict, err error) {
		verdict = Done("")
		for _, part := range parts {
			if verdict, err = part(ctx); err != nil || !verdict.IsDone() {
				break
			}
		}
		return verdict, err
	}
}

// Once returns a check that is not repeated after it was done. It keeps the
// early parts of a Sequence from being repeated while a later one waits.
func Once(check Check) Check { return OnceEvery(math.MaxInt64, check) }

// Do is a check that asks for one change, and is done once that has been made.
func Do(summary string, apply func(context.Context) error) Check {
	return DoWithNote(summary, func(ctx context.Context) (string, error) { return "", apply(ctx) })
}

// DoWithNote is Do for a change that returns the note of its step.
func DoWithNote(summary string, apply func(context.Context) (string, error)) Check {
	made, note := false, ""
	return func(context.Context) (Verdict, error) {
		if made {
			return Done(note), nil
		}
		return Change(summary, func(ctx context.Context) (err error) {
			note, err = apply(ctx)
			made = err == nil
			return err
		}), nil
	}
}

// DoIf is a check that asks for a change for as long as due reports that it is needed.
func DoIf(due func() bool, summary string, apply func(context.Context) error) Check {
	return func(context.Context) (Verdict, error) {
		if !due() {
			return Done(""), nil
		}
		return Change(summary, apply), nil
	}
}

// Lazy builds a check when it first runs, so that it can use what earlier steps have found.
func Lazy(build func() Check) Check {
	check := sync.OnceValue(build)
	return func(ctx context.Context) (Verdict, error) { return check()(ctx) }
}

// OnceEvery is like Once, but repeats the check when its last success is older than the interval.
func OnceEvery(interval time.Duration, check Check) Check {
	var passed time.Time
	return func(ctx context.Context) (Verdict, error) {
		if !passed.IsZero() && time.Since(passed) < interval {
			return Done(""), nil
		}
		verdict, err := check(ctx)
		if err == nil && verdict.IsDone() {
			passed = time.Now()
		}
		return verdict, err
	}
}

// Nothing is a check that is always done.
func Nothing(context.Context) (Verdict, error) { return Done(""), nil }
