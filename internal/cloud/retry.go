package cloud

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"syscall"
	"time"

	"example.com/kcl/internal/backoff"
	"example.com/kcl/internal/failure"
)

const (
	// The maximum number of tries of one request, by the kind of failure.
	maxFaults       = 8
	maxThrottles    = 12
	maxDialFailures = 4

	// retryBudget bounds the pauses of one request. A longer Retry-After is left to the caller.
	retryBudget = time.Minute
)

func retryBackoff() backoff.Policy {
	return backoff.Policy{First: 50 * time.Millisecond, Max: 2 * time.Second}
}

type loginContextKey struct{}

// forLogin marks requests that are part of logging in, which may be repeated whatever their method.
func forLogin(ctx context.Context) context.Context {
	return context.WithValue(ctx, loginContextKey{}, true)
}

func isLogin(ctx context.Context) bool { return ctx.Value(loginContextKey{}) != nil }

// retryTransport repeats reads and logins after a transient error. It repeats any
// other request only if that was certainly not carried out, because the step runner
// checks the cloud before it repeats a change.
type retryTransport struct {
	limiters rateLimiters
	next     http.RoundTripper
}

// outcome is the result of one try.
type outcome struct {
	response *http.Response
	err      error
	// tries is how often a request may fail this way. It is 0 for a final answer.
	tries int
	// untouched means that the service certainly did nothing.
	untouched, throttled bool
	retryAfter           time.Duration
}

func (t *retryTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, limiter := request.Context(), t.limiters.of(request.URL)
	harmless := request.Method == http.MethodGet || request.Method == http.MethodHead || isLogin(ctx)
	var paused time.Duration
	for failures := map[int]int{}; ; {
		o := t.try(request, limiter)
		if o.tries == 0 || ctx.Err() != nil || !harmless && !o.untouched {
			return o.response, o.err
		}
		failures[o.tries]++
		count := failures[o.tries]
		pause := max(retryBackoff().Delay(count), o.retryAfter)
		paused += pause
		if count >= o.tries && o.throttled || !o.throttled && limiter.givesUp(count, o.tries) || paused > retryBudget || endsWithin(ctx, pause) {
			return o.response, o.err
		}
		again, ok := rewound(request)
		if !ok {
			return o.response, o.err
		}
		if err := backoff.Sleep(ctx, pause); err != nil {
			return nil, err
		}
		request = again
	}
}

func (t *retryTransport) try(request *http.Request, limiter *rateLimiter) (o outcome) {
	if o.err = limiter.wait(request.Context(), request.Method); o.err != nil {
		closeBody(request)
		return o
	}
	sent := limiter.sending()
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	o.response, o.err = t.next.RoundTrip(request.WithContext(httptrace.WithClientTrace(request.Context(), trace))) //nolint:bodyclose // The caller does.
	if o.err != nil {
		o.untouched, o.tries = !connected.Load(), triesAfter(o.err)
		return o
	}
	if status := o.response.StatusCode; status >= http.StatusBadRequest {
		if parsed := readErrorResponse(status, o.response.Header, peek(o.response)); parsed.transient() {
			o.tries, o.retryAfter = maxFaults, parsed.retryAfter
		}
	}
	switch {
	case o.response.StatusCode == http.StatusTooManyRequests:
		o.tries, o.untouched, o.throttled = maxThrottles, true, true
		hold := o.retryAfter
		if hold > retryBudget {
			hold = 0 // Other callers should get the error too, and not wait that long in silence.
		}
		limiter.throttled(sent, hold)
	case o.tries == 0:
		limiter.served()
	}
	return o
}

// triesAfter allows no retry after a timeout, nor after an error that is not transient.
func triesAfter(err error) int {
	var (
		slow      interface{ Timeout() bool }
		name      *net.DNSError
		operation *net.OpError
	)
	switch {
	case errors.As(err, &slow) && slow.Timeout(), errors.As(err, &name) && name.IsNotFound, errors.As(err, new(*failure.Error)), tlsFix(err) != "":
		return 0
	case errors.Is(err, syscall.EHOSTUNREACH): // The kernel has already waited for seconds.
		return 0
	case errors.As(err, &operation) && (operation.Op == "dial" || operation.Op == "proxyconnect"):
		return maxDialFailures
	}
	return maxFaults
}

func endsWithin(ctx context.Context, d time.Duration) bool {
	deadline, set := ctx.Deadline()
	return set && time.Until(deadline) < d
}

// rewound copies a request for another try, unless its body is a stream.
func rewound(request *http.Request) (again *http.Request, ok bool) {
	again = request.Clone(request.Context())
	if !hasBody(request) {
		return again, true
	}
	if request.GetBody == nil {
		return nil, false
	}
	body, err := request.GetBody()
	again.Body = body
	return again, err == nil
}

// closeBody closes the body of a request that is not sent, as a RoundTripper must.
func closeBody(request *http.Request) {
	if request.Body != nil {
		request.Body.Close()
	}
}
