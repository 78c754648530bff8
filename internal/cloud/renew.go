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
	// maxRenewals bounds the logins that one request causes. maxSends bounds its
	// tries, some of which use a token that another request has fetched.
	maxRenewals = 5
	maxSends    = 16
	// A call that new tokens did not help, as happens under access rules, causes no renewal for this long.
	hopelessFor = time.Minute
)

// renewingTransport gives each request a valid token. It never prompts the
// user, so it is safe while a full-screen view is shown.
type renewingTransport struct {
	keystone      *keystone
	authenticator authenticator
	scope         *gophercloud.AuthScope
	// renewed, if set, is called with each new token.
	renewed func(*issuedToken)
	// renewing lets one renewal run at a time.
	renewing chan struct{}

	mu      sync.Mutex
	token   *issuedToken
	renewAt time.Time
	// rejection ends renewals permanently, because repeating a wrong password can lock the account.
	rejection error
	hopeless  map[string]time.Time
}

func newRenewingTransport(k *keystone, m authenticator, scope *gophercloud.AuthScope, first *issuedToken) *renewingTransport {
	s := &renewingTransport{keystone: k, authenticator: m, scope: scope, renewing: make(chan struct{}, 1), token: &issuedToken{}, hopeless: map[string]time.Time{}}
	s.record(first, nil)
	return s
}

// record stores the outcome of a login. A token is renewed at nine tenths of its
// life, unless it expires no later than the previous token, in which case renewing gains nothing.
func (s *renewingTransport) record(g *issuedToken, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.renewAt = time.Time{}
	switch {
	case err == nil:
		if g.expires.Sub(s.token.expires) > 2*time.Second {
			s.renewAt = g.expires.Add(-time.Until(g.expires) / 10)
		}
		s.token = g
	case isFinal(err):
		s.rejection = err
	}
}

// isFinal reports whether a login failed in a way that another try would repeat.
func isFinal(err error) bool {
	status := Status(err)
	return status >= 400 && status < 500 && !failure.Is(Explain(err), failure.Transient) || failure.Is(err, failure.BadInput)
}

func (s *renewingTransport) current() (g *issuedToken, due bool, rejection error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.token, !s.renewAt.IsZero() && time.Now().After(s.renewAt), s.rejection
}

func (s *renewingTransport) usable() bool {
	g, _, rejection := s.current()
	return rejection == nil && (g.expires.IsZero() || time.Now().Before(g.expires))
}

// replace returns a token other than the stale one, and whether that took a login.
func (s *renewingTransport) replace(ctx context.Context, stale *issuedToken) (g *issuedToken, loggedIn bool, err error) {
	select {
	case s.renewing <- struct{}{}:
		defer func() { <-s.renewing }()
	case <-ctx.Done():
		return nil, false, ctx.Err()
	}
	if now, _, rejection := s.current(); now != stale {
		return now, false, nil
	} else if rejection != nil {
		return nil, false, rejection
	}
	if g, err = s.authenticator.logIn(ctx, s.keystone, s.scope, nil); errors.Is(err, errNeedsUser) {
		// Only the old token is left, so ask Keystone whether it is still valid.
		g, err = s.keystone.validate(ctx, stale.id)
	}
	err = s.keystone.explain(err)
	if s.record(g, err); err == nil && s.renewed != nil && g.id != stale.id {
		s.renewed(g)
	}
	return g, true, err
}

// validToken renews the token before it expires. Only that helps a request that cannot be sent twice.
func (s *renewingTransport) validToken(ctx context.Context) *issuedToken {
	g, due, _ := s.current()
	if due {
		if fresh, _, err := s.replace(ctx, g); err == nil {
			return fresh
		}
	}
	return g
}

func (s *renewingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	// gophercloud takes the header off a request that is redirected to another host.
	if request.Header.Get(tokenHeader) == "" {
		return s.keystone.transport.RoundTrip(request)
	}
	request = atFirstPage(request)
	ctx, call := request.Context(), request.Method+" "+request.URL.Host+request.URL.Path
	for sends, renewals := 1, 0; ; sends++ {
		used := s.validToken(ctx)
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

func (s *renewingTransport) send(request *http.Request, token string) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set(tokenHeader, token)
	response, err := s.keystone.transport.RoundTrip(request)
	if err == nil && response.StatusCode >= http.StatusBadRequest {
		setBody(response, bytes.ReplaceAll(peek(response), []byte(token), []byte(redact.Placeholder)))
	}
	return response, err
}

func (s *renewingTransport) givesUp(call string, exhausted bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if exhausted {
		s.hopeless[call] = time.Now().Add(hopelessFor)
	}
	return time.Now().Before(s.hopeless[call])
}

// explain never passes Keystone's status on. Its 404 for an expired token would
// look as if the requested resource were gone.
func (s *renewingTransport) explain(request *http.Request, cause error) error {
	if request.Context().Err() != nil {
		return request.Context().Err()
	}
	why := s.keystone.explain(cause).Error()
	if !isFinal(cause) {
		return failure.New(failure.Transient, "could not renew the login: %s", why)
	}
	expired := &APIError{Method: request.Method, Path: request.URL.Path, Status: http.StatusUnauthorized, Message: "could not renew the login: " + why}
	return failure.New(failure.Failed, "%w", expired).
		WithFix("The login has expired or was revoked. Run the same command again, which starts a new login, with a fresh token or password if clouds.yaml holds one.")
}
