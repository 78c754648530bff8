package cloud

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"example.com/kcl/internal/redact"
)

// keystone makes the requests that yield tokens.
type keystone struct {
	// address ends in v3 and a slash.
	address   string
	transport http.RoundTripper
	keyring   *Keyring
}

// issuedToken is a token and Keystone's description of it.
type issuedToken struct {
	Token
	id string
	// expires is on this machine's clock.
	expires time.Time
}

func newProvider(transport http.RoundTripper) *gophercloud.ProviderClient {
	provider := &gophercloud.ProviderClient{HTTPClient: http.Client{Transport: transport}}
	provider.UseTokenLock()
	provider.UserAgent.Prepend("kcl")
	return provider
}

// call makes a request that is part of a login. It returns the reply's header.
func (k *keystone) call(ctx context.Context, method, address string, opts gophercloud.RequestOpts) (http.Header, error) {
	opts.OkCodes = []int{http.StatusOK, http.StatusCreated}
	response, err := newProvider(k.transport).Request(forLogin(ctx), method, address, &opts) //nolint:bodyclose // gophercloud does.
	if errors.As(err, new(*json.SyntaxError)) {
		return nil, errors.New(address + " answered with something other than JSON")
	}
	if err != nil {
		return nil, err
	}
	return response.Header, nil
}

func (k *keystone) token(ctx context.Context, method, path string, opts gophercloud.RequestOpts) (*issuedToken, error) {
	var body json.RawMessage
	opts.JSONResponse = &body
	header, err := k.call(ctx, method, k.address+path, opts)
	if err != nil {
		return nil, err
	}
	var reply struct{ Token Token }
	var expiry struct {
		Token struct {
			At time.Time `json:"expires_at"`
		}
	}
	id := header.Get("X-Subject-Token")
	if id == "" || json.Unmarshal(body, &reply) != nil {
		return nil, errors.New("the reply to the login holds no token")
	}
	_ = json.Unmarshal(body, &expiry) // With no expiry, the token is renewed when it is refused, and is not cached.
	k.keyring.addSecrets(id)
	g := &issuedToken{Token: reply.Token, id: id}
	if expires := expiry.Token.At; !expires.IsZero() {
		g.expires = time.Now().Add(expires.Sub(serverTime(header))).Round(0)
	}
	return g, nil
}

// issue logs in with the credentials of each method. The receipt, if any, stands for the factors that were sent before.
func (k *keystone) issue(ctx context.Context, methods []string, opts gophercloud.AuthOptions, receipt string) (*issuedToken, error) {
	identity := map[string]any{"methods": methods}
	for _, method := range methods {
		identity[method] = methodCredentials(method, opts)
	}
	auth := map[string]any{"identity": identity}
	// An application credential has its own scope, and Keystone refuses another.
	if identity[byCredential] == nil {
		scope, err := opts.ToTokenV3ScopeMap()
		if err != nil {
			return nil, err
		}
		if len(scope) > 0 {
			auth["scope"] = scope
		}
	}
	request := gophercloud.RequestOpts{JSONBody: map[string]any{"auth": auth}}
	if receipt != "" {
		request.MoreHeaders = map[string]string{receiptHeader: receipt}
	}
	return k.token(ctx, http.MethodPost, "auth/tokens", request)
}

func methodCredentials(method string, opts gophercloud.AuthOptions) map[string]any {
	user := map[string]any{"id": opts.UserID}
	switch {
	case opts.UserID != "":
	case opts.DomainID != "":
		user = map[string]any{"name": opts.Username, "domain": map[string]string{"id": opts.DomainID}}
	default:
		user = map[string]any{"name": opts.Username, "domain": map[string]string{"name": opts.DomainName}}
	}
	switch {
	case method == byToken:
		return map[string]any{"id": opts.TokenID}
	case method == byCredential && opts.ApplicationCredentialID != "":
		return map[string]any{"id": opts.ApplicationCredentialID, "secret": opts.ApplicationCredentialSecret}
	case method == byCredential:
		return map[string]any{"name": opts.ApplicationCredentialName, "secret": opts.ApplicationCredentialSecret, "user": user}
	case method == byPasscode:
		user["passcode"] = opts.Passcode
	default:
		user["password"] = opts.Password
	}
	return map[string]any{"user": user}
}

// rescope exchanges a token for one with another scope, which expires at the same time.
func (k *keystone) rescope(ctx context.Context, id string, scope *gophercloud.AuthScope) (*issuedToken, error) {
	return k.issue(ctx, []string{byToken}, gophercloud.AuthOptions{TokenID: id, Scope: scope}, "")
}

// validate checks a token with Keystone, which also returns its catalog.
func (k *keystone) validate(ctx context.Context, id string) (*issuedToken, error) {
	return k.token(ctx, http.MethodGet, "auth/tokens", gophercloud.RequestOpts{MoreHeaders: map[string]string{tokenHeader: id, "X-Subject-Token": id}})
}

// federate exchanges an identity provider's token for an unscoped Keystone token.
func (k *keystone) federate(ctx context.Context, provider, protocol, bearer string) (*issuedToken, error) {
	path := "OS-FEDERATION/identity_providers/" + url.PathEscape(provider) + "/protocols/" + url.PathEscape(protocol) + "/auth"
	return k.token(ctx, http.MethodPost, path, gophercloud.RequestOpts{MoreHeaders: map[string]string{"Authorization": "Bearer " + bearer}})
}

func unscoped(scope *gophercloud.AuthScope) bool {
	return scope == nil || *scope == gophercloud.AuthScope{}
}

// explain is Explain for a login, whose error response may quote the secret that was sent.
func (k *keystone) explain(cause error) error {
	err := Explain(cause)
	// An error that many requests share is already redacted, so this only reads it.
	api := apiError(err)
	if clean := redact.New(k.keyring.Secrets()...).Known(api.Message); clean != api.Message {
		api.Message = clean
	}
	return err
}

// keystoneAddress returns the address of the v3 API, whichever version the given address names, if any.
func keystoneAddress(address string) string {
	root, _ := splitVersion(address)
	return root + "v3/"
}
