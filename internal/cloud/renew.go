package cloud

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/redact"
)

const (
	tokenHeader = "X-Auth-Token"
	// maxRenewals bounds the logins that one request causes, and maxSends its
	// tries, some of which use a token that another request has fetched.
	maxRenewals = 5
	maxSends    = 16
	// A call that new tokens did not help, as under access rules, gets none for this long.
	hopelessFor = time.Minute
)

// source is a transport that gives requests a live token. It never asks a
// person, so it is safe under a full screen.
type source struct {
	keystone *keystone
	method   method
	scope    *gophercloud.AuthScope
	// renewed, if set, hears of each new token.
	renewed func(*grant)
	// turn lets one renewal run at a time.
	turn chan struct{}

	mu      sync.Mutex
	grant   *grant
	renewAt time.Time
	// refusal ends renewals for good: repeating a wrong password can lock the account.
	refusal  error
	hopeless map[string]time.Time
}

func newSource(k *keystone, m method, scope *gophercloud.AuthScope, first *grant) *source {
	s := &source{keystone: k, method: m, scope: scope, turn: make(chan struct{}, 1), grant: &grant{}, hopeless: map[string]time.Time{}}
	s.settle(first, nil)
	return s
}

// settle takes the outcome of a login. A token is renewed at nine tenths of its
// life, unless it outlasts the one before by nothing.
func (s *source) settle(g *grant, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.renewAt = time.Time{}
	switch {
	case err == nil:
		if g.expires.Sub(s.grant.expires) > 2*time.Second {
			s.renewAt = g.expires.Add(-time.Until(g.expires) / 10)
		}
		s.grant = g
	case refused(err):
		s.refusal = err
	}
}

// refused reports whether a login got an answer that another try would get too.
func refused(err error) bool {
	status := Status(err)
	return status >= 400 && status < 500 && !failure.Is(Explain(err), failure.Transient) || failure.Is(err, failure.BadInput)
}

func (s *source) current() (g *grant, due bool, refusal error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.grant, !s.renewAt.IsZero() && time.Now().After(s.renewAt), s.refusal
}

func (s *source) usable() bool {
	g, _, refusal := s.current()
	return refusal == nil && (g.expires.IsZero() || time.Now().Before(g.expires))
}

// replace returns a token other than the stale one, and whether that took a login.
func (s *source) replace(ctx context.Context, stale *grant) (g *grant, loggedIn bool, err error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, false, ctx.Err()
	}
	if now, _, refusal := s.current(); now != stale {
		return now, false, nil
	} else if refusal != nil {
		return nil, false, refusal
	}
	if g, err = s.method.logIn(ctx, s.keystone, s.scope, nil); errors.Is(err, errNobody) {
		// The old token is all that there is, and Keystone knows whether it still holds.
		g, err = s.keystone.validate(ctx, stale.id)
	}
	err = s.keystone.explain(err)
	if s.settle(g, err); err == nil && s.renewed != nil && g.id != stale.id {
		s.renewed(g)
	}
	return g, true, err
}

// live renews ahead of time, which is all that helps a request that cannot be sent twice.
func (s *source) live(ctx context.Context) *grant {
	g, due, _ := s.current()
	if due {
		if fresh, _, err := s.replace(ctx, g); err == nil {
			return fresh
		}
	}
	return g
}

func (s *source) RoundTrip(request *http.Request) (*http.Response, error) {
	// gophercloud takes the header off a request that is redirected to another host.
	if request.Header.Get(tokenHeader) == "" {
		return s.keystone.transport.RoundTrip(request)
	}
	ctx, call := request.Context(), request.Method+" "+request.URL.Host+request.URL.Path
	for sends, renewals := 1, 0; ; sends++ {
		used := s.live(ctx)
		response, err := s.send(request, used.id)
		if err != nil || response.StatusCode != http.StatusUnauthorized || s.givesUp(call, renewals == maxRenewals || sends == maxSends) {
			return response, err
		}
		if sends > 1 {
			_ = retryBackoff().Wait(ctx, min(sends-1, 4)) // The renewal reports a context that has ended.
		}
		_, loggedIn, err := s.replace(ctx, used)
		if err != nil {
			return nil, s.explain(request, err)
		}
		if loggedIn {
			renewals++
		}
		again, ok := rewound(request)
		if !ok {
			response.Body.Close()
			return nil, failure.New(failure.Transient, "the token was refused, and what was sent cannot be sent again with the new one")
		}
		request = again
	}
}

func (s *source) send(request *http.Request, token string) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set(tokenHeader, token)
	response, err := s.keystone.transport.RoundTrip(request)
	if err == nil && response.StatusCode >= http.StatusBadRequest {
		setBody(response, bytes.ReplaceAll(peek(response), []byte(token), []byte(redact.Placeholder)))
	}
	return response, err
}

func (s *source) givesUp(call string, exhausted bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if exhausted {
		s.hopeless[call] = time.Now().Add(hopelessFor)
	}
	return time.Now().Before(s.hopeless[call])
}

// explain never passes Keystone's status on: its 404 for a dead token would read
// as if the thing that was asked about were gone.
func (s *source) explain(request *http.Request, cause error) error {
	if request.Context().Err() != nil {
		return request.Context().Err()
	}
	why := s.keystone.explain(cause).Error()
	if !refused(cause) {
		return failure.New(failure.Transient, "could not renew the login: %s", why)
	}
	expired := &APIError{Method: request.Method, Path: request.URL.Path, Status: http.StatusUnauthorized, Message: "could not renew the login: " + why}
	return failure.New(failure.Failed, "%w", expired).
		WithFix("The login has expired or was revoked. Run the same command again, which logs in anew, with a fresh token or password if clouds.yaml holds one.")
}
