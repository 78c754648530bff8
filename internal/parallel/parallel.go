package parallel

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/kcl/internal/failure"
)

// Do runs the functions side by side. Its error is a panic in one of them.
func Do(funcs ...func()) error {
	var group errgroup.Group
	for _, f := range funcs {
		group.Go(failure.Guarded(func() error {
			f()
			return nil
		}))
	}
	return group.Wait()
}

// Within gives up on ask after the limit, also while ask is queued behind
// someone else's dial, which no context ends.
func Within[T any](ctx context.Context, limit time.Duration, ask func(context.Context) (T, error)) (T, error) {
	type answer struct {
		value T
		err   error
	}
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	answers := make(chan answer, 1)
	go func() {
		var value T
		err := failure.Guarded(func() (err error) {
			value, err = ask(limited)
			return err
		})()
		answers <- answer{value, err}
	}()
	select {
	case a := <-answers:
		if a.err == nil || limited.Err() == nil {
			return a.value, a.err
		}
	case <-limited.Done():
	}
	var none T
	if ctx.Err() != nil {
		return none, ctx.Err()
	}
	return none, failure.New(failure.Transient, "no answer in %s", limit)
}

// nodesAtOnce bounds the nodes that are asked side by side.
const nodesAtOnce = 32

// Each asks the nodes side by side, and returns each one's error.
func Each[T any](nodes []T, ask func(i int, m T) error) []error {
	errs := make([]error, len(nodes))
	var group errgroup.Group
	group.SetLimit(nodesAtOnce)
	for i, m := range nodes {
		group.Go(func() error {
			errs[i] = failure.Guarded(func() error { return ask(i, m) })()
			return nil
		})
	}
	_ = group.Wait() // The errors are in errs.
	return errs
}
