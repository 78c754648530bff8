package cloud

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"

	"example.com/kcl/internal/failure"
)

const loginTimeout = 15 * time.Second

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

	opts gophercloud.AuthOptions
}

// Login logs in as the entry says, with whatever scope it has.
func (e *Entry) Login(ctx context.Context, log *slog.Logger) (*Login, error) {
	address, err := e.authURL()
	if err != nil {
		return nil, err
	}
	client, err := e.httpClient(log)
	if err != nil {
		return nil, err
	}
	opts, err := e.authOptions()
	if err != nil {
		return nil, err
	}
	opts.IdentityEndpoint = address
	login, err := e.authenticate(ctx, client, opts)
	if err != nil {
		return nil, e.explainLogin(ctx, address, err)
	}
	return login, nil
}

func (e *Entry) authenticate(ctx context.Context, client http.Client, opts gophercloud.AuthOptions) (*Login, error) {
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	provider, err := openstack.NewClient(opts.IdentityEndpoint)
	if err != nil {
		return nil, err
	}
	provider.HTTPClient = client
	provider.UserAgent.Prepend("kcl")
	if err := openstack.AuthenticateV3(ctx, provider, &opts, gophercloud.EndpointOpts{}); err != nil {
		return nil, err
	}
	login := &Login{Entry: e, opts: opts}
	if login.Identity, err = openstack.NewIdentityV3(provider, gophercloud.EndpointOpts{}); err != nil {
		return nil, err
	}
	result, ok := provider.GetAuthResult().(interface{ ExtractInto(any) error })
	if !ok {
		return nil, fmt.Errorf("the reply to the login holds no token")
	}
	return login, result.ExtractInto(&login.Token)
}

func (e *Entry) explainLogin(ctx context.Context, address string, cause error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("log in to cloud %s: %w", e.Name, ctx.Err())
	}
	err := Explain(cause)
	class, fix := failure.Failed, "Check auth_url in clouds.yaml, and that this machine can reach it (VPN, proxy, firewall)."
	switch status := Status(cause); {
	case status == http.StatusUnauthorized, status == http.StatusNotFound && e.settings["application_credential_secret"] != "":
		class, fix = failure.BadInput, "Check the user name, password or secret, domain and project in clouds.yaml."
	case status >= 400 && status < 500 && status != http.StatusTooManyRequests:
		class, fix = failure.BadInput, "Check that auth_url is Keystone's address, and that the entry's other settings are right."
	case status != 0:
		fix = "The cloud is in trouble or busy. Try again later."
	case isCertificateError(cause):
		fix = failure.Describe(err).Fix
	}
	return failure.New(class, "could not log in to cloud %s at %s: %w", e.Name, address, err).WithFix("%s", fix)
}

// AuthURL is Keystone's versioned address.
func (l *Login) AuthURL() string { return strings.TrimSuffix(l.Identity.Endpoint, "/") }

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
	opts := l.opts
	opts.Scope = &gophercloud.AuthScope{TrustID: trustID}
	return l.As(ctx, opts)
}

// As logs in to the same Keystone with other credentials, for a short while:
// the token is not renewed.
func (l *Login) As(ctx context.Context, opts gophercloud.AuthOptions) (*Login, error) {
	opts.IdentityEndpoint, opts.AllowReauth = l.opts.IdentityEndpoint, false
	login, err := l.Entry.authenticate(ctx, l.Identity.HTTPClient, opts)
	return login, Explain(err)
}
