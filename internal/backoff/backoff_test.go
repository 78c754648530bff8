package backoff

import (
	"context"
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"
)

func TestDelaysDoubleUpToTheMaximumWithJitter(t *testing.T) {
	policy := Policy{First: time.Second, Max: 5 * time.Second}
	for failures, ceiling := range map[int]time.Duration{0: time.Second, 1: time.Second, 2: 2 * time.Second, 3: 4 * time.Second, 4: policy.Max, math.MaxInt: policy.Max} {
		seen := map[time.Duration]bool{}
		for range 100 {
			delay := policy.Delay(failures)
			if seen[delay] = true; delay < ceiling/2 || delay > ceiling {
				t.Fatalf("the delay after %d failures is %s, and the ceiling is %s", failures, delay, ceiling)
			}
		}
		if len(seen) < 2 {
			t.Errorf("the delay after %d failures has no jitter", failures)
		}
	}
}

func TestWaitEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		began := time.Now()
		if err := Sleep(ctx, time.Second); err != nil || time.Since(began) != time.Second {
			t.Errorf("a sleep of 1s returned %v after %s", err, time.Since(began))
		}
		if err := (Policy{First: time.Hour, Max: time.Hour}).Wait(ctx, 1); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != time.Minute {
			t.Errorf("a wait past the deadline returned %v after %s", err, time.Since(began))
		}
		if Sleep(ctx, 0) == nil {
			t.Error("a sleep of no time ignores a context that has ended")
		}
	})
}
