package cloud

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"example.com/kcl/internal/backoff"
)

// Rates are in requests a second. A 429 takes a share off the rate. Each other answer adds a
// little, and next to nothing near the rate that was refused, since a 429 may hold all callers up.
const (
	// firstGuess stands in for the rate when a 429 comes before there is one to measure.
	firstGuess = 20
	slowest    = 2
	slowDown   = 0.75
	speedUp    = 0.15
	near       = 0.94
	creep      = 1.0001
	// trusted is the least share of the highest refused rate that counts, as a 429 need not be for kcl's rate.
	trusted = 0.8
	// calm is the time without a 429 after which the limit is lifted.
	calm = time.Minute
)

// pacer is what all callers of one service know of it.
type pacer struct {
	// Each of these lets one caller at a time wait, so that a new rate applies to all behind
	// it. Reads have their own, since one listing may be what a thousand changes wait for.
	reads, writes chan struct{}

	mu sync.Mutex
	// limiter is nil until the first 429.
	limiter          *rate.Limiter
	refused, highest rate.Limit
	slowed           time.Time
	heldUntil        time.Time
	// answered counts the answers since a time that is at most a second ago.
	answered int
	since    time.Time
	// down is set from when a request has used up its tries until one is answered.
	down bool
}

// pacers holds a pacer for each service.
type pacers struct{ byService sync.Map }

// of tells services apart by host and first path element, since some clouds
// give each a port and others a path.
func (p *pacers) of(u *url.URL) *pacer {
	first, _, _ := strings.Cut(strings.TrimPrefix(u.Path, "/"), "/")
	found, _ := p.byService.LoadOrStore(u.Host+"/"+first, &pacer{reads: make(chan struct{}, 1), writes: make(chan struct{}, 1)})
	return found.(*pacer)
}

// wait returns when a request may be sent.
func (p *pacer) wait(ctx context.Context, method string) error {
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

func (p *pacer) reserve() (delay time.Duration, held bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch hold := time.Until(p.heldUntil); {
	case hold > 0:
		return hold, true
	case p.limiter == nil || time.Since(p.slowed) > calm:
		p.limiter = nil
		return 0, false
	}
	return p.limiter.Reserve().Delay(), false
}

func (p *pacer) held() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Now().Before(p.heldUntil)
}

// throttled takes a 429 to a request that was sent at the given time, and
// holds every caller back for as long as the service asked.
func (p *pacer) throttled(sent time.Time, hold time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if until := time.Now().Add(hold); until.After(p.heldUntil) {
		p.heldUntil = until
	}
	switch {
	case p.limiter == nil:
		p.limiter = rate.NewLimiter(rate.Limit(max(p.answered, firstGuess))*slowDown, 1)
		p.refused, p.highest = rate.Inf, 0
	case sent.Before(p.slowed):
		return // It went at the old rate, so it says nothing of the new one.
	default:
		p.highest = max(p.highest, p.limiter.Limit())
		p.refused = max(p.limiter.Limit(), p.highest*trusted)
		p.limiter.SetLimit(max(p.limiter.Limit()*slowDown, slowest))
	}
	p.slowed = time.Now()
}

// served takes an answer that is no passing fault.
func (p *pacer) served() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.since) > time.Second {
		p.answered, p.since = 0, time.Now()
	}
	p.answered++
	p.down = false
	if p.limiter != nil {
		now := p.limiter.Limit()
		p.limiter.SetLimit(max(min(now+speedUp, p.refused*near), now*creep))
	}
}

// givesUp reports whether a request that has failed this often should end. While
// the service is down, the requests that follow try only twice.
func (p *pacer) givesUp(failures, limit int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down = p.down || failures >= limit
	return p.down && failures >= min(limit, 2)
}
