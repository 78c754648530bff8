package cloud

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"example.com/kcl/internal/backoff"
)

// Rates are in requests per second. A 429 multiplies the rate by slowDown. Each other response adds speedUp.
// Close to the rate that was throttled, the rate only creeps up, because a 429 may delay all callers.
const (
	// firstGuess is the assumed rate when a 429 arrives before a rate could be measured.
	firstGuess = 20
	slowest    = 2
	slowDown   = 0.75
	speedUp    = 0.15
	near       = 0.98
	creep      = 1.00001
	// The throttled rate counts as at least this share of the highest one seen, because other clients can cause a 429 too.
	minShareOfHighest = 0.8
	// The limit is lifted after this long without a 429.
	liftAfter = time.Minute
	// remembered is how long a request counts towards the measured rate.
	remembered = 3 * time.Second
)

// rateLimiter holds what all callers know about one service's rate limit and availability.
type rateLimiter struct {
	// Each of these lets one caller wait at a time, so that a new rate applies to all callers in the queue.
	// Reads have their own queue, because a thousand changes may be waiting for one listing.
	reads, writes chan struct{}

	mu sync.Mutex
	// limiter is nil until the first 429.
	limiter              *rate.Limiter
	throttledAt, highest rate.Limit
	slowed               time.Time
	heldUntil            time.Time
	// recent holds when the requests of the last few seconds were sent, in order. It omits those that got a 429.
	recent []time.Time
	// refusedAt is the rate limit that was in force when the latest 429 lowered it.
	refusedAt rate.Limit
	// down is set when a request has used up its tries, and cleared when one gets a response.
	down bool
}

// rateLimiters holds a rateLimiter for each service.
type rateLimiters struct{ byService sync.Map }

// of tells services apart by host and first path element, since some clouds
// give each a port and others a path.
func (p *rateLimiters) of(u *url.URL) *rateLimiter {
	first, _, _ := strings.Cut(strings.TrimPrefix(u.Path, "/"), "/")
	found, _ := p.byService.LoadOrStore(u.Host+"/"+first, &rateLimiter{reads: make(chan struct{}, 1), writes: make(chan struct{}, 1)})
	return found.(*rateLimiter)
}

// wait returns when a request may be sent.
func (p *rateLimiter) wait(ctx context.Context, method string) error {
	turn := p.writes
	if method == http.MethodGet {
		turn = p.reads
	}
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		delay, held := p.reserve()
		if err := backoff.Sleep(ctx, delay); err != nil || !held && !p.held() {
			return err
		}
	}
}

func (p *rateLimiter) reserve() (delay time.Duration, held bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch hold := time.Until(p.heldUntil); {
	case hold > 0:
		return hold, true
	case p.limiter == nil || time.Since(p.slowed) > liftAfter:
		p.limiter = nil
		return 0, false
	}
	return p.limiter.Reserve().Delay(), false
}

func (p *rateLimiter) held() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Now().Before(p.heldUntil)
}

// sending records that a request is sent now, and returns that time.
func (p *rateLimiter) sending() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	for len(p.recent) > 0 && now.Sub(p.recent[0]) > remembered {
		p.recent = p.recent[1:]
	}
	p.recent = append(p.recent, now)
	return now
}

// accepted returns the most requests that the service has recently taken within one second.
func (p *rateLimiter) accepted() rate.Limit {
	most, first := 0, 0
	for last, sent := range p.recent {
		for sent.Sub(p.recent[first]) >= time.Second {
			first++
		}
		most = max(most, last-first+1)
	}
	return rate.Limit(most)
}

// throttled records a 429 for a request that was sent at the given time, and
// holds every caller back for as long as the service asked.
func (p *rateLimiter) throttled(sent time.Time, hold time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if until := time.Now().Add(hold); until.After(p.heldUntil) {
		p.heldUntil = until
	}
	if i := slices.IndexFunc(p.recent, sent.Equal); i >= 0 {
		p.recent = slices.Delete(p.recent, i, i+1)
	}
	accepted := p.accepted()
	switch {
	case p.limiter == nil:
		p.limiter, p.refusedAt, p.highest, p.slowed = rate.NewLimiter(0, 1), rate.Inf, 0, time.Now()
	case !sent.Before(p.slowed):
		p.refusedAt, p.highest, p.slowed = p.limiter.Limit(), max(p.highest, p.limiter.Limit()), time.Now()
	}
	// Any other request was sent at the old rate. It only corrects the measurement, which had counted it as accepted.
	if p.refusedAt != rate.Inf {
		p.throttledAt = max(min(p.refusedAt, accepted), p.highest*minShareOfHighest)
		p.limiter.SetLimit(max(p.refusedAt*slowDown, slowest))
		return
	}
	p.limiter.SetLimit(max(accepted*near, firstGuess*slowDown))
	// A 429 after only a few requests says little about the service's limit.
	if p.throttledAt = accepted; accepted < firstGuess*slowDown {
		p.throttledAt = rate.Inf
	}
}

// served records a response that is not a transient error.
func (p *rateLimiter) served() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down = false
	if p.limiter != nil {
		now := p.limiter.Limit()
		p.limiter.SetLimit(max(min(now+speedUp, p.throttledAt*near), now*creep))
	}
}

// givesUp reports whether a request that has failed this often should end. While
// the service is down, the requests that follow try only twice.
func (p *rateLimiter) givesUp(failures, limit int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down = p.down || failures >= limit
	return p.down && failures >= min(limit, 2)
}
