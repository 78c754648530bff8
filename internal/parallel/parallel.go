// Package parallel runs functions concurrently, and turns their panics into errors.
package parallel

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/kcl/internal/failure"
)

// Do runs the functions concurrently. It returns an error only if one of them panics.
func Do(funcs ...func()) error {
	return cmp.Or(Each(funcs, func(_ int, f func()) error {
		f()
		return nil
	})...)
}

// Within calls ask with a time limit. It returns at the limit even if ask does not,
// as when ask waits for another goroutine's dial, which no context cancels.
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

// maxConcurrent limits the number of nodes that Each asks at once.
const maxConcurrent = 32

// Each calls ask for the nodes concurrently, and returns each node's error.
func Each[T any](nodes []T, ask func(i int, node T) error) []error {
	errs := make([]error, len(nodes))
	var group errgroup.Group
	group.SetLimit(maxConcurrent)
	for i, node := range nodes {
		group.Go(func() error {
			errs[i] = failure.Guarded(func() error { return ask(i, node) })()
			return nil
		})
	}
	_ = group.Wait() // The errors are in errs.
	return errs
}

// Map is Each for a question that has an answer.
func Map[T, Answer any](nodes []T, ask func(T) (Answer, error)) ([]Answer, []error) {
	answers := make([]Answer, len(nodes))
	return answers, Each(nodes, func(i int, node T) (err error) {
		answers[i], err = ask(node)
		return err
	})
}
