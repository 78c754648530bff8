package api

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// throttle lets each service take a number of requests in any one second. Refused requests do not count.
type throttle struct {
	limit int

	mu       sync.Mutex
	admitted map[string][]time.Time
	refused  int
}

func (t *throttle) admit(service string, now time.Time) bool {
	if t.limit <= 0 {
		return true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	old := func(at time.Time) bool { return now.Sub(at) >= time.Second }
	maps.DeleteFunc(t.admitted, func(_ string, times []time.Time) bool { return old(times[len(times)-1]) })
	if t.admitted == nil {
		t.admitted = map[string][]time.Time{}
	}
	recent := slices.DeleteFunc(t.admitted[service], old)
	if len(recent) >= t.limit {
		t.refused++
		return false
	}
	t.admitted[service] = append(recent, now)
	return true
}

// Throttled counts the requests that Options.RateLimit has refused.
func (c *Cloud) Throttled() int {
	c.throttle.mu.Lock()
	defer c.throttle.mu.Unlock()
	return c.throttle.refused
}
