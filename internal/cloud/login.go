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
	"example.com/kcl/internal/redact"
)

// Named is something that Keystone knows by ID and by name.
type Named struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// Token is what Keystone says about a login.
type Token struct {
	User    Named    `json:"user"`
	Project Named    `json:"project"`
	Domain  Named    `json:"domain"`
	Roles   []Named  `json:"roles"`
	Methods []string `json:"methods"`
	// Trust and ApplicationCredential are nil unless the login used one.
	Trust                 *struct{} `json:"OS-TRUST:trust"`
	ApplicationCredential *struct {
		Restricted bool `json:"restricted"`
	} `json:"application_credential"`
	Catalog []tokens.CatalogEntry `json:"catalog"`
}

// Login is a session with Keystone. It renews its token by itself.
type Login struct {
	Token
	Entry    *Entry
	Identity *gophercloud.ServiceClient

	source *source
}

func (e *Entry) newLogin(s *source) *Login {
	g, _, _ := s.current()
	provider := newProvider(s)
	provider.SetToken(g.id)
	address := s.keystone.address
	provider.IdentityBase, _ = splitVersion(address)
	if override := e.endpointOverride([]string{"identity"}); override != "" {
		address = keystoneAddress(override)
	}
	return &Login{Token: g.Token, Entry: e, source: s, Identity: &gophercloud.ServiceClient{ProviderClient: provider, Endpoint: address, Type: "identity"}}
}

// keystoneAddress is that of v3, whichever version the address names, if any.
func keystoneAddress(address string) string {
	root, _ := splitVersion(address)
	return root + "v3/"
}

// Login logs in as the entry says, with whatever scope it has.
func (e *Entry) Login(ctx context.Context, log *slog.Logger) (*Login, error) {
	if _, err := e.authType(); err != nil {
		return nil, err
	}
	transport, err := e.transport(log)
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
	m, err := e.method()
	if err != nil {
		return nil, err
	}
	k := &keystone{address: keystoneAddress(address), transport: transport, keyring: cmp.Or(e.Keyring, &Keyring{})}
	s := k.keyring.find(e.key())
	if s == nil {
		if s, err = e.authenticate(ctx, k, m, log); err != nil {
			return nil, e.explainLogin(ctx, address, k.explain(err))
		}
		k.keyring.keep(e.key(), s)
	}
	return e.newLogin(s), nil
}

func (e *Entry) authenticate(ctx context.Context, k *keystone, m method, log *slog.Logger) (*source, error) {
	g, err := e.fromCache(ctx, k)
	if err != nil {
		return nil, err
	}
	key, p := e.key(), &person{entry: e}
	if g == nil {
		if g, err = m.logIn(ctx, k, e.scope(), p); err != nil {
			return nil, err
		}
	}
	s := newSource(k, m, e.scope(), g)
	if p.involved {
		s.renewed = func(g *grant) {
			if err := k.keyring.Cache.save(key, g); err != nil {
				log.Warn("the login could not be cached", "error", err)
			}
		}
		s.renewed(g)
	}
	return s, nil
}

// fromCache returns nil if there is no cached token that Keystone still takes.
func (e *Entry) fromCache(ctx context.Context, k *keystone) (*grant, error) {
	cached, ok := k.keyring.Cache.load(e.key())
	// Nobody is asked in the middle of a run, so it is better to ask before.
	if !ok || cached.nearlyOver() && e.AskPassword != nil {
		return nil, nil
	}
	k.keyring.note(cached.Token)
	g, err := k.validate(ctx, cached.Token)
	if refused(err) {
		k.keyring.Cache.forget(e.key())
		return nil, nil
	}
	return g, err
}

// explain is Explain for a login, whose refusal may quote what was sent.
func (k *keystone) explain(cause error) error {
	err := Explain(cause)
	if api := new(APIError); errors.As(err, &api) {
		// A refusal that many requests share is clean already, and so is only read.
		if clean := redact.New(k.keyring.Secrets()...).Known(api.Message); clean != api.Message {
			api.Message = clean
		}
	}
	return err
}

func (e *Entry) explainLogin(ctx context.Context, address string, err error) error {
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
	case !refused(err):
		class, fix = failure.Failed, "The cloud is in trouble or busy. Try again later."
	case errors.As(err, &provider):
		fix = "Check the user name and password, client_id, client_secret and the identity provider's address in clouds.yaml."
	case authType == "token" && (status == http.StatusUnauthorized || status == http.StatusNotFound):
		fix = "The token may have expired, or be for another cloud or project. Get a new one."
	case strings.HasPrefix(authType, "oidc"):
		fix = "Check identity_provider, protocol and the project in clouds.yaml, and that an access_token there has not expired."
	case status == http.StatusUnauthorized, status == http.StatusNotFound && authType == "applicationcredential":
		fix = "Check the user name, password or secret, domain and project in clouds.yaml." + e.lookalikes()
	default:
		fix = "Check that auth_url is the address of Keystone, with its v3 API, and that the entry's other settings are right."
	}
	return failure.New(class, "could not log in to cloud %s at %s: %w", e.Name, address, err).WithFix("%s", fix)
}

// AuthURL is Keystone's versioned address.
func (l *Login) AuthURL() string { return strings.TrimSuffix(l.source.keystone.address, "/") }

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
	return l.beside(ctx, sameUser{l.source}, &gophercloud.AuthScope{TrustID: trustID})
}

// As logs in to the same Keystone with other credentials.
func (l *Login) As(ctx context.Context, opts gophercloud.AuthOptions) (*Login, error) {
	return l.beside(ctx, directFor(opts), opts.Scope)
}

func (l *Login) beside(ctx context.Context, m method, scope *gophercloud.AuthScope) (*Login, error) {
	k := l.source.keystone
	g, err := m.logIn(ctx, k, scope, nil)
	if err != nil {
		return nil, k.explain(err)
	}
	return l.Entry.newLogin(newSource(k, m, scope, g)), nil
}

// sameUser logs in as another login did or, if that took a person, with its token.
type sameUser struct{ as *source }

func (u sameUser) logIn(ctx context.Context, k *keystone, scope *gophercloud.AuthScope, _ *person) (*grant, error) {
	g, err := u.as.method.logIn(ctx, k, scope, nil)
	if errors.Is(err, errNobody) {
		return k.rescope(ctx, u.as.live(ctx).id, scope)
	}
	return g, err
}
