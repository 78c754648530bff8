package cloud

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/gophercloud/gophercloud/v2"
)

// The OpenID Connect auth types, without their version.
const (
	oidcPassword    = "oidcpassword"
	oidcClient      = "oidcclientcredentials"
	oidcDevice      = "oidcdeviceauthz"
	oidcCode        = "oidcauthcode"
	oidcAccessToken = "oidcaccesstoken"
)

func grantType(authType string) string {
	return map[string]string{
		oidcPassword: "password", oidcClient: "client_credentials", oidcCode: "authorization_code",
		oidcDevice: "urn:ietf:params:oauth:grant-type:device_code",
	}[authType]
}

// oidc gets a token from an identity provider, and exchanges it at Keystone. It sends the forms that keystoneauth sends,
// for which the provider was set up. x/oauth2's calls cannot: they URL-escape the client secret, and the request
// for a device code has no client authentication and ignores its context.
type oidc struct {
	entry    *Entry
	authType string

	mu                     sync.Mutex
	password, refreshToken string
	endpoints              struct {
		Token  string `json:"token_endpoint"`
		Device string `json:"device_authorization_endpoint"`
	}
}

func newOIDC(e *Entry, authType string) (*oidc, error) {
	o := &oidc{entry: e, authType: authType, password: e.secret("password")}
	o.endpoints.Token, o.endpoints.Device = e.settings["access_token_endpoint"], e.settings["device_authorization_endpoint"]
	if err := o.require("identity_provider", "protocol"); err != nil {
		return nil, err
	}
	for _, key := range []string{"discovery_endpoint", "access_token_endpoint", "device_authorization_endpoint"} {
		if address := e.settings[key]; address != "" && !isWebAddress(address) {
			return nil, badInput("the %s of cloud %s is not a plain HTTP or HTTPS address", key, e.Name).WithFix("Write a URL that starts with https://.")
		}
	}
	switch challenge := strings.ToLower(e.settings["code_challenge_method"]); {
	case authType == oidcAccessToken && e.secret("access_token") == "":
		return nil, e.missing("access_token")
	case authType == oidcAccessToken:
		return o, nil
	case !o.knowsEndpoints() && e.settings["discovery_endpoint"] == "":
		return nil, e.missing("discovery_endpoint")
	case authType == oidcPassword:
		return o, o.require("client_id", "username")
	case authType == oidcCode && e.secret("code") == "":
		return nil, e.missing("code")
	case challenge != "" && challenge != "s256" && challenge != "plain":
		return nil, badInput("cloud %s has the unknown code_challenge_method %q", e.Name, challenge).WithFix("Choose S256 or plain.")
	}
	return o, o.require("client_id")
}

// require reports the first of these settings that the entry lacks.
func (o *oidc) require(keys ...string) error {
	if i := slices.IndexFunc(keys, func(key string) bool { return o.entry.settings[key] == "" }); i >= 0 {
		return o.entry.missing(keys[i])
	}
	return nil
}

func (o *oidc) knowsEndpoints() bool {
	return o.endpoints.Token != "" && (o.authType != oidcDevice || o.endpoints.Device != "")
}

func (o *oidc) logIn(ctx context.Context, k *keystone, scope *gophercloud.AuthScope, p *prompter) (*issuedToken, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	bearer, err := o.bearer(ctx, k, p)
	if err != nil {
		return nil, err
	}
	k.keyring.addSecrets(bearer)
	g, err := k.federate(ctx, o.entry.settings["identity_provider"], o.entry.settings["protocol"], bearer)
	if err != nil || unscoped(scope) {
		return g, err
	}
	return k.rescope(ctx, g.id, scope)
}

func (o *oidc) bearer(ctx context.Context, k *keystone, p *prompter) (bearer string, err error) {
	e := o.entry
	if o.authType == oidcAccessToken {
		return e.secret("access_token"), nil
	}
	if o.refreshToken != "" {
		bearer, err = o.exchange(ctx, k, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {o.refreshToken}})
		if !isFinal(err) {
			return bearer, err
		}
		o.refreshToken = ""
	}
	form := url.Values{"grant_type": {grantType(o.authType)}, "scope": {o.scope()}}
	switch {
	case o.authType == oidcClient:
	case o.authType == oidcPassword:
		err = o.addUser(k, form, p)
	case p == nil:
		err = errNeedsUser
	case o.authType == oidcDevice:
		return o.byDevice(ctx, k, p)
	default:
		p.used = true
		form = url.Values{"grant_type": form["grant_type"], "code": {e.secret("code")}, "redirect_uri": {e.settings["redirect_uri"]}}
	}
	if err != nil {
		return "", err
	}
	return o.exchange(ctx, k, form)
}

func (o *oidc) scope() string {
	return cmp.Or(o.entry.settings["openid_scope"], o.entry.settings["scope"], "openid profile")
}

func (o *oidc) addUser(k *keystone, form url.Values, p *prompter) (err error) {
	if o.password == "" {
		if o.password, err = p.password(); err != nil {
			return err
		}
	}
	k.keyring.addSecrets(o.password)
	form.Set("username", o.entry.auth.Username)
	form.Set("password", o.password)
	if field := o.entry.settings["idp_otp_key"]; field != "" {
		var passcode string
		passcode, err = p.passcode()
		k.keyring.addSecrets(passcode)
		form.Set(field, passcode)
	}
	return err
}

// discover fills in the endpoints that the entry leaves out.
func (o *oidc) discover(ctx context.Context, k *keystone) error {
	if o.knowsEndpoints() {
		return nil
	}
	address, found := o.entry.settings["discovery_endpoint"], o.endpoints
	if _, err := k.call(ctx, http.MethodGet, address, gophercloud.RequestOpts{JSONResponse: &found}); err != nil {
		return &providerError{address, Explain(err)}
	}
	// An endpoint that was discovered over TLS must use TLS too, because it receives secrets.
	usable := func(endpoint string) string {
		if !isWebAddress(endpoint) || strings.HasPrefix(address, "https:") && !strings.HasPrefix(endpoint, "https:") {
			return ""
		}
		return endpoint
	}
	o.endpoints.Token, o.endpoints.Device = cmp.Or(o.endpoints.Token, usable(found.Token)), cmp.Or(o.endpoints.Device, usable(found.Device))
	if !o.knowsEndpoints() {
		return badInput("%s names no usable endpoint for auth_type %s", address, o.entry.cloud.AuthType).
			WithFix("Check discovery_endpoint, or set access_token_endpoint and, for a device code, device_authorization_endpoint.")
	}
	return nil
}

// exchange redeems an OAuth grant for the token that is sent to Keystone.
func (o *oidc) exchange(ctx context.Context, k *keystone, form url.Values) (string, error) {
	if err := o.discover(ctx, k); err != nil {
		return "", err
	}
	var reply map[string]any
	if err := o.post(ctx, k, o.endpoints.Token, form, &reply); err != nil {
		return "", err
	}
	field := strings.ToLower(cmp.Or(o.entry.settings["access_token_type"], "access_token"))
	bearer, _ := reply[field].(string)
	refresh, _ := reply["refresh_token"].(string)
	k.keyring.addSecrets(refresh)
	if o.refreshToken = cmp.Or(refresh, o.refreshToken); bearer == "" {
		return "", badInput("the reply of %s holds no %s", o.endpoints.Token, field).WithFix("Check access_token_type and openid_scope in clouds.yaml.")
	}
	return bearer, nil
}

func (o *oidc) post(ctx context.Context, k *keystone, address string, form url.Values, reply any) error {
	id, secret := o.entry.settings["client_id"], o.entry.secret("client_secret")
	k.keyring.addSecrets(secret, form.Get("code"))
	headers := map[string]string{"Content-Type": "application/x-www-form-urlencoded"}
	if secret != "" {
		headers["Authorization"] = "Basic " + base64.StdEncoding.EncodeToString([]byte(id+":"+secret))
	} else {
		form.Set("client_id", id)
	}
	opts := gophercloud.RequestOpts{RawBody: strings.NewReader(form.Encode()), MoreHeaders: headers, JSONResponse: reply}
	if _, err := k.call(ctx, http.MethodPost, address, opts); err != nil {
		return &providerError{address, Explain(err)}
	}
	return nil
}

// providerError marks an error as the identity provider's and not Keystone's.
type providerError struct {
	address string
	err     error
}

func (e *providerError) Error() string {
	return fmt.Sprintf("identity provider %s: %v", Host(e.address), e.err)
}

func (e *providerError) Unwrap() error { return e.err }
