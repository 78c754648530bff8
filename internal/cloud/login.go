package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"

	"example.com/kcl/internal/failure"
)

// Named is something that Keystone knows by ID and by name.
type Named struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// Token is what Keystone says about a login.
type Token struct {
	User    User     `json:"user"`
	Project Named    `json:"project"`
	Domain  Named    `json:"domain"`
	Roles   []Named  `json:"roles"`
	Methods []string `json:"methods"`
	// Trust and ApplicationCredential are nil unless the login used one.
	Trust                 *struct{} `json:"OS-TRUST:trust"`
	ApplicationCredential *struct {
		ID         string `json:"id"`
		Restricted bool   `json:"restricted"`
	} `json:"application_credential"`
	Catalog []tokens.CatalogEntry `json:"catalog"`
}

// User is the user of a token.
type User struct {
	Named
	// PasswordExpires is empty for a password that does not expire.
	PasswordExpires string `json:"password_expires_at,omitempty"`
	// Federation is nil unless the user has logged in through an identity provider.
	Federation *struct{} `json:"OS-FEDERATION,omitempty"`
}

// IsFederated reports whether the user has logged in through an identity provider.
func (t Token) IsFederated() bool { return t.User.Federation != nil }

// Login is a session with Keystone. It renews its token by itself.
type Login struct {
	Token
	Entry    *Entry
	Identity *gophercloud.ServiceClient

	transport *renewingTransport
}

func newLogin(e *Entry, s *renewingTransport) *Login {
	g, _, _ := s.current()
	provider := newProvider(s)
	provider.SetToken(g.id)
	address := s.keystone.address
	provider.IdentityBase, _ = splitVersion(address)
	if override := e.settings.endpointOverride([]string{"identity"}); override != "" {
		address = keystoneAddress(override)
	}
	return &Login{Token: g.Token, Entry: e, transport: s, Identity: &gophercloud.ServiceClient{ProviderClient: provider, Endpoint: address, Type: "identity"}}
}

// Login logs in as the entry says, with whatever scope it has.
func (e *Entry) Login(ctx context.Context, log *slog.Logger) (*Login, error) {
	if _, err := e.authType(); err != nil {
		return nil, err
	}
	transport, err := newTransport(e, log)
	if err != nil {
		return nil, err
	}
	if err := e.fetchProfile(ctx, transport); err != nil {
		return nil, err
	}
	address, err := e.authURL()
	if err != nil {
		return nil, err
	}
	m, err := newAuthenticator(e)
	if err != nil {
		return nil, err
	}
	k := &keystone{address: keystoneAddress(address), transport: transport, keyring: cmp.Or(e.Keyring, &Keyring{})}
	earlier, _ := k.keyring.logins.Load(e.loginKey())
	s, found := earlier.(*renewingTransport)
	if !found || !s.usable() {
		attempt := loginAttempt{entry: e, keystone: k, address: address}
		if s, err = attempt.run(ctx, m, log); err != nil {
			return nil, attempt.explain(ctx, k.explain(err))
		}
		k.keyring.logins.Store(e.loginKey(), s)
	}
	return newLogin(e, s), nil
}

// loginAttempt is an entry's first login in this process. Unlike a renewal, it may use the token cache and ask the user.
type loginAttempt struct {
	entry    *Entry
	keystone *keystone
	// address is the auth_url as the entry has it.
	address string
}

func (a loginAttempt) run(ctx context.Context, m authenticator, log *slog.Logger) (*renewingTransport, error) {
	e, k := a.entry, a.keystone
	g, err := a.fromCache(ctx)
	if err != nil {
		return nil, err
	}
	key, p := e.loginKey(), &prompter{entry: e}
	if g == nil {
		if g, err = m.logIn(ctx, k, e.scope(), p); err != nil {
			return nil, err
		}
	}
	s := newRenewingTransport(k, m, e.scope(), g)
	if p.used {
		s.renewed = func(g *issuedToken) {
			if err := k.keyring.Cache.save(key, g); err != nil {
				log.Warn("the login could not be cached", "error", err)
			}
		}
		s.renewed(g)
	}
	return s, nil
}

// fromCache returns nil if there is no cached token that Keystone still accepts.
func (a loginAttempt) fromCache(ctx context.Context) (*issuedToken, error) {
	e, k := a.entry, a.keystone
	cached, ok := k.keyring.Cache.load(e.loginKey())
	// A run cannot prompt once it has started, so prompt now if the token expires soon.
	if !ok || cached.expiresSoon() && e.AskPassword != nil {
		return nil, nil
	}
	k.keyring.addSecrets(cached.Token)
	g, err := k.validate(ctx, cached.Token)
	if isFinal(err) {
		k.keyring.Cache.forget(e.loginKey())
		return nil, nil
	}
	return g, err
}

func (a loginAttempt) explain(ctx context.Context, err error) error {
	e := a.entry
	if ctx.Err() != nil {
		return fmt.Errorf("log in to cloud %s: %w", e.Name, ctx.Err())
	}
	class, fix := failure.BadInput, ""
	authType, _ := e.authType()
	switch status, provider := Status(err), new(providerError); {
	case failure.Is(err, failure.BadInput):
		return err
	case tlsFix(err) != "":
		class, fix = failure.Failed, tlsFix(err)
	case status == 0 && errors.As(err, &provider):
		class, fix = failure.Failed, "Check the identity provider's address in clouds.yaml, and that this machine can reach it."
	case status == 0:
		class, fix = failure.Failed, "Check auth_url in clouds.yaml, and that this machine can reach it (VPN, proxy, firewall)."
	case !isFinal(err):
		class, fix = failure.Failed, "The cloud is failing or overloaded. Try again later."
	case errors.As(err, &provider):
		fix = "Check the user name and password, client_id, client_secret and the identity provider's address in clouds.yaml."
	case authType == "token" && (status == http.StatusUnauthorized || status == http.StatusNotFound):
		fix = "The token may have expired, or be for another cloud or project. Get a new one."
	case strings.HasPrefix(authType, "oidc"):
		fix = "Check identity_provider, protocol and the project in clouds.yaml, and that an access_token there has not expired."
	case status == http.StatusUnauthorized, status == http.StatusNotFound && authType == "applicationcredential":
		fix = "Check the user name, password or secret, domain and project in clouds.yaml." + e.settings.lookalikes()
	default:
		fix = "Check that auth_url is the address of Keystone, with its v3 API, and that the entry's other settings are right."
	}
	return failure.New(class, "could not log in to cloud %s at %s: %w", e.Name, a.address, err).WithCode(failure.CodeLoginFailed).WithFix("%s", fix)
}

// AuthURL is Keystone's versioned address.
func (l *Login) AuthURL() string { return strings.TrimSuffix(l.transport.keystone.address, "/") }

// Delegated reports whether the login is by trust or application credential.
// Keystone lets neither manage trusts.
func (l *Login) Delegated() bool {
	return l.Trust != nil || l.ApplicationCredential != nil || slices.Contains(l.Methods, "application_credential")
}

// Restricted reports whether the login may not make application credentials.
func (l *Login) Restricted() bool {
	return l.Delegated() && (l.ApplicationCredential == nil || l.ApplicationCredential.Restricted)
}

// WithTrust logs the same user in through a trust.
func (l *Login) WithTrust(ctx context.Context, trustID string) (*Login, error) {
	return l.withAuthenticator(ctx, sameUser{l.transport}, &gophercloud.AuthScope{TrustID: trustID})
}

// As logs in to the same Keystone with other credentials.
func (l *Login) As(ctx context.Context, opts gophercloud.AuthOptions) (*Login, error) {
	return l.withAuthenticator(ctx, keystoneAuthFor(opts), opts.Scope)
}

func (l *Login) withAuthenticator(ctx context.Context, m authenticator, scope *gophercloud.AuthScope) (*Login, error) {
	k := l.transport.keystone
	g, err := m.logIn(ctx, k, scope, nil)
	if err != nil {
		return nil, k.explain(err)
	}
	return newLogin(l.Entry, newRenewingTransport(k, m, scope, g)), nil
}

// sameUser repeats another login or, if that needs the user, rescopes its token.
type sameUser struct{ as *renewingTransport }

func (u sameUser) logIn(ctx context.Context, k *keystone, scope *gophercloud.AuthScope, _ *prompter) (*issuedToken, error) {
	g, err := u.as.authenticator.logIn(ctx, k, scope, nil)
	if errors.Is(err, errNeedsUser) {
		return k.rescope(ctx, u.as.validToken(ctx).id, scope)
	}
	return g, err
}
