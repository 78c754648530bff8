package cli

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/sandbox/api"
)

func TestEachKindOfLoginWorksAndRenewsWithoutAsking(t *testing.T) {
	t.Parallel()
	const asMo = "auth_type: v3oidcpassword, username: mo, "
	trade := []string{"federation", "token"}
	after := func(grants ...string) []string { return append(grants, trade...) }
	for name, k := range map[string]struct {
		settings  string
		needsBoth bool
		answers   []string
		// renewal is nil for a kind that cannot renew.
		logins, renewal []string
		cached          bool
	}{
		"password":       {demoUser + ", password: PASSWORD", false, nil, []string{"password"}, []string{"password"}, false},
		"asked password": {demoUser, false, []string{"PASSWORD"}, []string{"password"}, []string{"password"}, true},
		"v2": {
			"auth_type: v2password, auth_url: URL/identity/v2.0/, username: demo, password: PASSWORD, tenant_name: demo",
			false, nil, []string{"password"}, []string{"password"}, false,
		},
		"no version": {demoUser + ", password: PASSWORD, auth_url: URL/identity", false, nil, []string{"password"}, []string{"password"}, false},
		"TOTP":       {demoUser + ", auth_type: V3TOTP", false, []string{"493 027"}, []string{"totp"}, nil, true},
		"given TOTP": {demoUser + ", auth_type: v3totp, passcode: " + goodPasscode, false, nil, []string{"totp"}, nil, true},
		"multifactor": {
			demoUser + ", auth_type: v3multifactor, auth_methods: [v3password, v3totp]",
			true, []string{"PASSWORD", goodPasscode}, []string{"password+totp"}, nil, true,
		},
		"receipt for a password": {demoUser + ", password: PASSWORD", true, []string{goodPasscode}, []string{"password", "totp"}, nil, true},
		"receipt for a passcode": {demoUser + ", auth_type: v3totp", true, []string{goodPasscode, "PASSWORD"}, []string{"totp", "password"}, nil, true},
		"OIDC password":          {asMo + ssoFound + ", password: " + ssoPassword, false, nil, after("sso password"), after("sso password"), false},
		"OIDC asked password, public client": {
			asMo + ssoBase + ", client_id: public, access_token_endpoint: URL/sso/token",
			false, []string{ssoPassword}, after("sso password"), after("sso password"), true,
		},
		"OIDC password and OTP": {asMo + ssoFound + ", idp_otp_key: otp", true, []string{ssoPassword, goodPasscode}, after("sso password"), nil, true},
		"OIDC access token":     {ssoBase + ", auth_type: v3oidcaccesstoken, access_token: " + ssoBearer, false, nil, trade, trade, false},
		"OIDC client, ID token": {
			ssoFound + ", auth_type: v3oidcclientcredentials, access_token_type: id_token, openid_scope: openid email",
			false, nil, after("sso client_credentials"), after("sso client_credentials"), false,
		},
		"OIDC code": {ssoFound + ", auth_type: v3oidcauthcode, code: once-4410", false, nil, after("sso authorization_code"), nil, true},
		"OIDC device": {
			ssoFound + ", auth_type: v3oidcdeviceauthz, code_challenge_method: S256",
			false, nil, after("sso device", "sso device_code"), after("sso refresh_token"), true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCampus(t, api.Options{})
			c.use(k.settings)
			c.change(func() { c.needsBoth = k.needsBoth })
			session := c.mustConnect(k.answers...)
			c.sawLogins(k.logins...)
			if session.AuthURL() != c.server.URL+"/identity/v3" {
				t.Errorf("at %s", session.AuthURL())
			}
			c.holdsOnlyAToken(session, k.cached)
			if k.cached {
				c.create(minimal, "--dry-run").is(t, 0, "Plan: create")
				c.sawLogins()
			}
			c.revokeTokens()
			for range 2 {
				err := session.Try(t.Context(), session.Login)
				if k.renewal != nil {
					c.check(err)
				} else if cloud.Status(err) != http.StatusUnauthorized || !strings.Contains(failure.Describe(err).Fix, "starts a new login") {
					t.Errorf("got %v", err)
				}
			}
			c.sawLogins(k.renewal...)
		})
	}
}

func (c *campus) holdsOnlyAToken(session *cloud.Session, cached bool) {
	c.Helper()
	text, token := c.cacheText(), session.Identity.Token()
	if strings.Contains(text, token) != cached || !slices.Contains(session.Secrets(), token) {
		c.Errorf("the cache holds %q, and the secrets are %q", text, session.Secrets())
	}
	for _, secret := range session.Secrets() {
		if secret != token && strings.Contains(text, `"`+secret) {
			c.Errorf("the cache holds %q", secret)
		}
	}
	for _, file := range c.cacheFiles() {
		if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 && runtime.GOOS != "windows" {
			c.Errorf("%s: %v, %v", file, info, err)
		}
	}
}

func TestOpenRCWithNoFileLogsIn(t *testing.T) {
	t.Parallel()
	for name, variables := range map[string]string{
		"password": "OS_USERNAME=demo OS_USER_DOMAIN_NAME=Default OS_PASSWORD=PASSWORD\r OS_INTERFACE=PublicUrl\r OS_REGION_NAME=regionone",
		"TOTP":     "OS_AUTH_TYPE=v3multifactor OS_AUTH_METHODS=v3password,v3totp OS_USERNAME=demo OS_PASSWORD=PASSWORD OS_PASSCODE=" + goodPasscode,
		"OIDC":     "OS_AUTH_TYPE=v3oidcaccesstoken OS_IDENTITY_PROVIDER=campus OS_PROTOCOL=openid OS_ACCESS_TOKEN=" + ssoBearer,
		"token":    "OS_AUTH_TYPE=token OS_TOKEN=ISSUED",
	} {
		t.Run(name, func(t *testing.T) {
			c := newCampus(t, api.Options{})
			variables = strings.Replace(variables, "ISSUED", c.mustConnect().Identity.Token(), 1)
			c.env = map[string]string{"KCL_HOME": c.env["KCL_HOME"], "OS_AUTH_URL": c.server.URL + "/identity/v3/", "OS_TENANT_NAME": "demo"}
			for pair := range strings.SplitSeq(variables, " ") {
				key, value, _ := strings.Cut(pair, "=")
				c.env[key] = c.fill(value)
			}
			c.create(minimal, "--dry-run").is(t, 0, "envvars", "Plan: create")
		})
	}
}

func TestTokenLoginIsUsedAsItIsAndSaysWhenItIsOver(t *testing.T) {
	c := newCampus(t, api.Options{})
	c.use("token: " + c.mustConnect().Identity.Token())
	c.create(minimal, "--dry-run").is(t, 0)
	c.sawLogins("password")
	c.revokeTokens()
	c.create(minimal, "--dry-run").is(t, 2, "token may have expired")
}

func TestCachedTokenIsNeverAnotherLogins(t *testing.T) {
	c := newCampus(t, api.Options{})
	c.use(demoUser)
	c.mustConnect("PASSWORD")
	for old, other := range map[string]string{
		"username: demo": "username: other", "project_name: demo": "project_name: other", "127.0.0.1": "localhost",
		"user_domain_name: Default": "user_domain_name: trustees", "project_domain_name: Default": "project_domain_name: trustees",
	} {
		c.use(demoUser)
		c.editClouds(strings.NewReplacer(old, other).Replace)
		c.create(minimal, "--dry-run").is(t, 2, "has no password")
	}
	c.use(demoUser)
	c.create(minimal, "--dry-run").is(t, 0)
}

func TestUselessCachedTokenFallsBackToLoggingIn(t *testing.T) {
	c := newCampus(t, api.Options{})
	c.use(demoUser)
	c.mustConnect("PASSWORD")
	file := c.cacheFiles()[0]
	put := func(pattern, with string) func() {
		return func() {
			c.check(os.WriteFile(file, []byte(regexp.MustCompile(pattern).ReplaceAllString(c.cacheText(), with)), 0o600))
		}
	}
	spoilers := []func(){
		c.revokeTokens, put(`"issued.*`, ""), put(`"token":"`, `"token":"\n`), put(`"key":"`, `"key":"0`), put(`"expires":"2`, `"expires":"1`),
	}
	if runtime.GOOS != "windows" {
		spoilers = append(spoilers, func() { c.check(os.Chmod(file, 0o644)) })
	}
	for _, spoil := range spoilers {
		spoil()
		c.create(minimal, "--dry-run").is(t, 2, "has no password")
		c.holdsOnlyAToken(c.mustConnect("PASSWORD"), true)
		c.mustConnect()
	}

	// In its last minutes a token serves only where nobody can be asked.
	put(`"issued.*`, fmt.Sprintf(`"issued":"2020-01-01T00:00:00Z","expires":%q}`, time.Now().Add(9*time.Minute).Format(time.RFC3339)))()
	c.create(minimal, "--dry-run").is(t, 0)
	c.mustConnect("PASSWORD")
}

func TestRefusedLoginIsTriedOnceExplainedAndNotCached(t *testing.T) {
	t.Parallel()
	const asMo = "auth_type: v3oidcpassword, username: mo, " + ssoFound
	for want, k := range map[string]struct {
		settings string
		logins   []string
	}{
		"Check the user name, password or secret": {demoUser + ", password: mistyped", []string{"password"}},
		`detached accent: "de\u0301\u00a0mo"`:     {"username: de\u0301\u00a0mo, password: mistyped", []string{"password"}},
		"requires authentication":                 {demoUser + ", auth_type: v3totp, passcode: 000000", []string{"totp"}},
		"answered 400: No [redacted]":             {asMo + ", password: mistyped", []string{"sso password"}},
		"access_token there has not expired":      {ssoBase + ", auth_type: v3oidcaccesstoken, access_token: mistyped", []string{"federation"}},
		"auth_type v3samlpassword":                {demoUser + ", password: mistyped, auth_type: v3samlpassword", nil},
		"no terminal":                             {ssoFound + ", auth_type: v3oidcdeviceauthz", nil},
	} {
		t.Run(want, func(t *testing.T) {
			c := newCampus(t, api.Options{})
			c.use(k.settings)
			if r := c.create(minimal, "--debug").is(t, 2, want); strings.Contains(r.String(), "mistyped") || len(c.cacheFiles()) > 0 {
				t.Errorf("cached %q: %s", c.cacheFiles(), r)
			}
			c.sawLogins(k.logins...)
		})
	}
}

func TestDeviceCodeThatIsNotApprovedEnds(t *testing.T) {
	t.Parallel()
	for answer, want := range map[string]string{"access_denied": "declined in the browser", "expired_token": "expired before it was approved"} {
		t.Run(answer, func(t *testing.T) {
			c := newCampus(t, api.Options{})
			c.use(ssoBase + ", auth_type: v3oidcdeviceauthz, client_id: public, access_token_endpoint: URL/sso/token, device_authorization_endpoint: URL/sso/device")
			c.change(func() { c.device = answer })
			if _, err := c.connect(); !failure.Is(err, failure.BadInput) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestLoginsBesideTheUsersRenewToo(t *testing.T) {
	c := newCampus(t, api.Options{})
	c.create(minimal+"identity: {trustee: sandbox-trustee}", "--until", "trust").is(t, 0)
	session, trust := c.mustConnect(), c.state().Cluster().Credential.ID
	config, err := cloud.LoadConfig(func(name string) string { return c.env[name] })
	c.check(err)
	entry, err := config.Entry(api.TrusteeCloud, "")
	c.check(err)
	trustee, err := entry.Login(t.Context(), slog.New(slog.DiscardHandler))
	c.check(err)
	trusted, err := trustee.WithTrust(t.Context(), trust)
	c.check(err)
	same, err := session.As(t.Context(), gophercloud.AuthOptions{
		UserID: session.User.ID, Password: c.password, Scope: &gophercloud.AuthScope{ProjectID: session.Project.ID},
	})
	c.check(err)
	c.revokeTokens()
	c.change(func() { c.logins = nil })
	c.check(session.Try(t.Context(), trusted))
	c.check(session.Try(t.Context(), same))
	c.sawLogins("password", "password")
}

func TestFederatedUserWhoCannotDelegateIsToldWhy(t *testing.T) {
	c := newCampus(t, api.Options{})
	c.use(ssoBase + ", auth_type: v3oidcaccesstoken, access_token: " + ssoBearer)
	c.interceptWith(func(w http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/application_credentials") {
			http.Error(w, `{"error": {"message": "Invalid application credential: Could not find role assignment with role: 1."}}`, http.StatusBadRequest)
			return
		}
		c.serve(w, r, cloud)
	})
	c.create(minimal).is(t, 1, "federated (SSO)", "assign you the roles directly")
}

func TestProfileThatIsAnAddressFillsTheGaps(t *testing.T) {
	c := newCampus(t, api.Options{})
	c.interceptWith(func(w http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if r.URL.Path != "/.well-known/openstack/api" {
			cloud.ServeHTTP(w, r)
			return
		}
		fmt.Fprint(w, c.fill(`{"name": "x", "profile": {"auth": {"auth_url": "URL/identity", "username": "nobody"}, "regions": ["RegionOne"], "verify": false}}`))
	})
	c.editClouds(func(string) string {
		return c.fill("clouds: {sandbox: {profile: URL, password: PASSWORD, " + demoUser + "}}")
	})
	if session := c.mustConnect(); session.Entry.Region() != "RegionOne" || session.Entry.Insecure() {
		t.Errorf("region %q, insecure %v", session.Entry.Region(), session.Entry.Insecure())
	}
}
