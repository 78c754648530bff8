package engine

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestLagIsNoLessThanTheDelayThatPollingAdds(t *testing.T) {
	for _, awaited := range []time.Duration{0, time.Second, 40 * time.Second, 150 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			g, began := &Graph{}, time.Now()
			g.Add(Step{ID: "s", Check: func(context.Context) (Verdict, error) {
				if time.Since(began) < awaited {
					return Wait("its time"), nil
				}
				return Done(""), nil
			}})
			endings, _, err := record(t.Context(), t, g, Options{})
			added, most := time.Since(began)-awaited, min(max(awaited/20, firstPoll), longestPoll)
			if lag := endings["s"].Lag; err != nil || lag < added.Seconds()-0.001 || lag > most.Seconds() {
				t.Errorf("after %s, polling added %s; the lag is %vs, and the error %v", awaited, added, lag, err)
			}
		})
	}
}
