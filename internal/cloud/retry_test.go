package cloud

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"
)

// These tests run on synctest's clock, so their times are exact and cost nothing.

type wire func(*http.Request) (*http.Response, error)

func (w wire) RoundTrip(r *http.Request) (*http.Response, error) { return w(r) }

func reply(r *http.Request, status int, body string, header ...string) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	for i := 0; i < len(header); i += 2 {
		recorder.Header().Set(header[i], header[i+1])
	}
	recorder.WriteHeader(status)
	recorder.Body.WriteString(body)
	response := recorder.Result()
	response.Request = r
	return response, nil
}

// failing ends each request as the text says: with a fault's name, or with a status and a body.
func failing(how string, sent *int) wire {
	return func(r *http.Request) (*http.Response, error) {
		*sent++
		switch how {
		case "refused":
			return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
		case "dead":
			return nil, &net.OpError{Op: "dial", Err: context.DeadlineExceeded}
		case "unknown":
			return nil, &net.OpError{Op: "dial", Err: &net.DNSError{IsNotFound: true}}
		}
		if trace := httptrace.ContextClientTrace(r.Context()); trace != nil {
			trace.GotConn(httptrace.GotConnInfo{})
		}
		if body, _ := io.ReadAll(r.Body); string(body) != "body" {
			return nil, badInput("the body was not rewound")
		}
		switch how {
		case "reset":
			return nil, &net.OpError{Op: "read", Err: syscall.ECONNRESET}
		case "cut":
			return &http.Response{Request: r, StatusCode: http.StatusOK, Body: io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))}, nil
		}
		status, _ := strconv.Atoi(how[:3])
		return reply(r, status, how[3:])
	}
}

func stack(next wire) *retryTransport {
	return &retryTransport{next: stallTransport{limit: allowedSilence, next: next}}
}

func send(ctx context.Context, transport http.RoundTripper, method, address string, body io.Reader) (status int, err error) {
	request, _ := http.NewRequestWithContext(ctx, method, address, body)
	request.Header.Set(tokenHeader, "any")
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

func TestOnlyWhatIsSafeIsRepeated(t *testing.T) {
	for how, want := range map[string]struct{ reads, changes int }{
		"429": {maxThrottles, maxThrottles}, "refused": {maxDialFailures, maxDialFailures},
		"503": {maxFaults, 1}, "500": {maxFaults, 1}, "reset": {maxFaults, 1}, "cut": {maxFaults, 1},
		`413{"overLimit": {"message": "Rate-limited.", "retryAfter": "1"}}`:        {maxFaults, 1},
		`413{"overLimit": {"message": "Quota exceeded.", "retryAfter": "1"}}`:      {1, 1},
		`429{"overLimit": {"message": "Come back tomorrow.", "retryAfter": 9999}}`: {1, 1},
		"200": {1, 1}, "404": {1, 1}, "409": {1, 1}, "501": {1, 1}, "dead": {1, 1}, "unknown": {1, 1},
	} {
		for kind, tries := range map[string]int{
			"GET": want.reads, "login": want.reads, "POST": want.changes, "PUT": want.changes, "DELETE": want.changes, "stream": 1,
		} {
			synctest.Test(t, func(t *testing.T) {
				ctx, method, body, sent := t.Context(), kind, io.Reader(strings.NewReader("body")), 0
				switch kind {
				case "login":
					ctx, method = forLogin(ctx), http.MethodPost
				case "stream":
					method, body = http.MethodPut, iotest.OneByteReader(body)
				}
				start := time.Now()
				if _, err := send(ctx, stack(failing(how, &sent)), method, "http://nova/servers", body); sent != tries || time.Since(start) > 20*time.Second {
					t.Errorf("%s, %s: %d tries in %s, want %d; %v", kind, how, sent, time.Since(start), tries, err)
				}
			})
		}
	}
}

func TestServiceThatIsDownIsNotWaitedForAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		how, sent := "", 0
		transport := stack(func(r *http.Request) (*http.Response, error) { return failing(how, &sent)(r) })
		for _, c := range []struct {
			service, how string
			tries        int
		}{{"volume", "503", maxFaults}, {"volume", "503", 2}, {"compute", "503", maxFaults}, {"volume", "200", 1}, {"volume", "503", maxFaults}} {
			how, sent = c.how, 0
			if _, err := send(t.Context(), transport, http.MethodGet, "http://cloud/"+c.service+"/x", strings.NewReader("body")); err != nil || sent != c.tries {
				t.Errorf("%v: %d tries, %v", c, sent, err)
			}
		}
	})
}

func TestRetryAfterHoldsEveryCallerOfThatServiceAlone(t *testing.T) {
	// synctest's clock starts at midnight, and this server's is an hour ahead.
	for _, says := range [][]string{
		{"", "Retry-After", "7"},
		{"", "Retry-After", "Sat, 01 Jan 2000 01:00:07 GMT", "Date", "Sat, 01 Jan 2000 01:00:00 GMT"},
		{`{"overLimit": {"retryAfter": "7"}}`},
	} {
		synctest.Test(t, func(t *testing.T) {
			var asked atomic.Bool
			start, transport := time.Now(), stack(func(r *http.Request) (*http.Response, error) {
				if asked.CompareAndSwap(false, true) {
					return reply(r, http.StatusTooManyRequests, says[0], says[1:]...)
				}
				return reply(r, http.StatusOK, "")
			})
			var callers sync.WaitGroup
			for _, c := range []struct {
				address string
				wait    time.Duration
			}{{"http://cloud/compute/a", 7 * time.Second}, {"http://cloud/compute/b", 7 * time.Second}, {"http://cloud/network/a", 0}} {
				callers.Go(func() {
					if status, _ := send(t.Context(), transport, http.MethodPost, c.address, nil); status != http.StatusOK || time.Since(start).Round(time.Second) != c.wait {
						t.Errorf("%q: %s got %d after %s", says, c.address, status, time.Since(start))
					}
				})
				synctest.Wait()
			}
			callers.Wait()
		})
	}
}

// burst returns how long it takes the callers to get their requests through.
func burst(t *testing.T, transport http.RoundTripper, callers, each int) time.Duration {
	var group sync.WaitGroup
	start := time.Now()
	for range callers {
		group.Go(func() {
			for range each {
				if status, err := send(t.Context(), transport, http.MethodPost, "http://nova/servers", nil); status != http.StatusOK {
					t.Errorf("got %d, %v", status, err)
				}
			}
		})
	}
	group.Wait()
	return time.Since(start)
}

func TestCallersFindACloudsRateAndForgetItLater(t *testing.T) {
	const callers, each, latency = 16, 60, 20 * time.Millisecond
	for _, allowed := range []int{20, 100} {
		synctest.Test(t, func(t *testing.T) {
			var throttled atomic.Int64
			limit := rate.NewLimiter(rate.Limit(allowed), allowed)
			transport := stack(func(r *http.Request) (*http.Response, error) {
				if time.Sleep(latency); !limit.Allow() {
					throttled.Add(1)
					return reply(r, http.StatusTooManyRequests, "")
				}
				return reply(r, http.StatusOK, "")
			})
			first, took := burst(t, transport, callers, 1), burst(t, transport, callers, each)
			time.Sleep(2 * liftAfter)
			last, best := burst(t, transport, callers, 1), callers*each*time.Second/time.Duration(allowed)
			t.Logf("at %d a second, %d requests got %d 429s in %s", allowed, callers*each, throttled.Load(), took)
			if first != latency || last != latency || throttled.Load() > callers*each/20 || took > best*3/2 {
				t.Errorf("the bursts before and after took %s and %s", first, last)
			}
		})
	}
}

func TestALimitPerSecondIsMeasuredFromTheFirstBurst(t *testing.T) {
	const callers, each = 64, 16
	for _, allowed := range []int{20, 50} {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			var admitted []time.Time
			admit := func() bool {
				mu.Lock()
				defer mu.Unlock()
				if len(admitted) >= allowed && time.Since(admitted[len(admitted)-allowed]) < time.Second {
					return false
				}
				admitted = append(admitted, time.Now())
				return true
			}
			var throttled atomic.Int64
			transport := stack(func(r *http.Request) (*http.Response, error) {
				if !admit() {
					throttled.Add(1)
					time.Sleep(100 * time.Millisecond)
					return reply(r, http.StatusTooManyRequests, "", "Retry-After", "1")
				}
				time.Sleep(500 * time.Millisecond)
				return reply(r, http.StatusOK, "")
			})
			took, best := burst(t, transport, callers, each), callers*each*time.Second/time.Duration(allowed)
			if throttled.Load() != int64(callers-allowed) || took > best*115/100 {
				t.Errorf("at %d a second, the requests got %d 429s in %s", allowed, throttled.Load(), took)
			}
		})
	}
}

func TestAStray429NowAndThenDoesNotWearTheRateDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked atomic.Int64
		transport := stack(func(r *http.Request) (*http.Response, error) {
			if time.Sleep(20 * time.Millisecond); asked.Add(1)%100 == 0 {
				return reply(r, http.StatusTooManyRequests, "")
			}
			return reply(r, http.StatusOK, "")
		})
		if took := burst(t, transport, 16, 400); float64(asked.Load())/took.Seconds() < 40 {
			t.Errorf("%d requests took %s", asked.Load(), took)
		}
	})
}

// trickle gives a byte a minute.
type trickle struct{ left int }

func (t *trickle) Read(p []byte) (int, error) {
	if t.left--; t.left < 0 {
		return 0, io.EOF
	}
	time.Sleep(time.Minute)
	return copy(p, "x"), nil
}

func TestOnlySilenceEndsARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := stack(func(r *http.Request) (*http.Response, error) {
			_, _ = io.Copy(io.Discard, r.Body)
			return &http.Response{Request: r, StatusCode: http.StatusOK, Body: io.NopCloser(&trickle{60})}, r.Context().Err()
		})
		if status, err := send(t.Context(), slow, http.MethodPut, "http://glance/file", &trickle{60}); status != http.StatusOK {
			t.Errorf("an hour's upload ended with %v", err)
		}
		silent := stack(func(r *http.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, r.Context().Err()
		})
		for limit, ctx := range map[time.Duration]context.Context{silenceLimit: t.Context(), loginSilenceLimit: forLogin(t.Context())} {
			start := time.Now()
			if _, err := send(ctx, silent, http.MethodGet, "http://nova/", nil); !errors.Is(err, stallError(limit)) || time.Since(start) != limit {
				t.Errorf("after %s: %v", time.Since(start), err)
			}
		}
	})
}

func TestReplyPastTheLimitIsRefusedAtOnce(t *testing.T) {
	sent := 0
	_, err := send(t.Context(), stack(func(r *http.Request) (*http.Response, error) {
		sent++
		return &http.Response{Request: r, ContentLength: maxReply + 1, Body: io.NopCloser(iotest.ErrReader(errors.New("it was read")))}, nil
	}), http.MethodGet, "http://nova/", nil)
	if err == nil || !strings.Contains(err.Error(), "64 MiB") || sent != 1 {
		t.Errorf("%d tries: %v", sent, err)
	}
}

func TestADownloadOfAnyTypeHasNoLimit(t *testing.T) {
	reply, err := stack(func(r *http.Request) (*http.Response, error) {
		header := http.Header{"Content-Type": {"application/vnd.age"}}
		return &http.Response{Request: r, StatusCode: http.StatusOK, Header: header, ContentLength: maxReply + 1, Body: http.NoBody}, nil
	}).RoundTrip(httptest.NewRequestWithContext(Streaming(t.Context()), http.MethodGet, "http://swift/0.age", nil))
	if err != nil {
		t.Fatal(err)
	}
	reply.Body.Close()
}
