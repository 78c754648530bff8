// Package backoff spaces out retries. Each caller keeps its own loop, because only the caller knows what may be repeated.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Policy is an exponential back-off with jitter. Its ceiling starts at First, and doubles after each failure up to Max.
type Policy struct{ First, Max time.Duration }

// Delay returns the pause after that many failures in a row. It is a random time between half of the ceiling and the
// ceiling, so that callers that failed together do not retry together.
func (p Policy) Delay(failures int) time.Duration {
	ceiling := p.First
	for ; failures > 1 && ceiling < p.Max; failures-- {
		ceiling *= 2
	}
	half := min(ceiling, p.Max) / 2
	return half + rand.N(half+1)
}

// Wait sleeps for the delay after that many failures in a row.
func (p Policy) Wait(ctx context.Context, failures int) error { return Sleep(ctx, p.Delay(failures)) }

// Sleep pauses for the duration. If the context ends first, it returns the context's error.
func Sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return ctx.Err()
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
