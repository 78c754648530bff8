package cli

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

const (
	tokensPath   = "/identity/v3/auth/tokens"
	goodPasscode = "493027"
	ssoPassword  = "sso-heron-+&=1"
	ssoSecret    = "client/secret+77"
	ssoBearer    = "opaque-bearer-5521"

	demoProject = "project_name: demo, project_domain_name: Default"
	demoUser    = "username: demo, user_domain_name: Default, " + demoProject
	ssoBase     = "identity_provider: campus, protocol: openid, " + demoProject
	ssoClient   = ssoBase + ", client_id: kcl, client_secret: " + ssoSecret
	ssoFound    = ssoClient + ", discovery_endpoint: URL/sso/discovery"
)

// campus is a world whose Keystone has TOTP and an identity provider, which the
// sandbox lacks. Both are mocks that end in a login as the sandbox's member.
type campus struct {
	*world
	password string

	lock sync.Mutex
	// needsBoth makes Keystone answer one factor with a receipt.
	needsBoth bool
	// device is the provider's answer to a device code, as an OAuth error, or empty for a token.
	device    string
	challenge string
	// logins holds each attempt's methods or grant type.
	logins []string
	tokens []string
}

func newCampus(t *testing.T, options api.Options) *campus {
	c := &campus{world: newWorld(t, options)}
	c.password = regexp.MustCompile(`password: (\w+)`).FindStringSubmatch(c.clouds())[1]
	c.interceptWith(c.serve)
	return c
}

// use makes one entry the whole clouds.yaml. URL and PASSWORD stand for the world's.
func (c *campus) use(settings string) {
	if !strings.Contains(settings, "auth_url") {
		settings += ", auth_url: URL/identity/v3"
	}
	c.editClouds(func(string) string { return c.fill("clouds: {sandbox: {" + settings + "}}") })
}

func (c *campus) fill(text string) string {
	return strings.NewReplacer("URL", c.server.URL, "PASSWORD", c.password).Replace(text)
}

func (c *campus) change(edit func()) {
	c.lock.Lock()
	defer c.lock.Unlock()
	edit()
}

// sawLogins demands exactly these attempts since the last call.
func (c *campus) sawLogins(want ...string) {
	c.Helper()
	c.change(func() {
		if c.Helper(); !slices.Equal(c.logins, want) {
			c.Errorf("the logins were %q, want %q", c.logins, want)
		}
		c.logins = nil
	})
}

func (c *campus) revokeTokens() {
	c.change(func() {
		for _, token := range c.tokens {
			revokeToken(c.cloud, token)
		}
	})
}

func revokeToken(cloud http.Handler, token string) {
	request := httptest.NewRequest(http.MethodDelete, tokensPath, nil)
	request.Header.Set("X-Auth-Token", token)
	request.Header.Set("X-Subject-Token", token)
	cloud.ServeHTTP(httptest.NewRecorder(), request)
}

// connect logs in as a command on a terminal would, and gives these answers and no more.
func (c *campus) connect(answers ...string) (*cloud.Session, error) {
	config, err := cloud.LoadConfig(func(name string) string { return c.env[name] })
	c.check(err)
	entry, err := config.Entry(c.env["OS_CLOUD"], "")
	c.check(err)
	entry.Keyring, entry.Tell = session.NewKeyring(state.Home(c.env["KCL_HOME"])), func(string) {}
	entry.AskPassword = func(prompt string) (answer string, _ error) {
		if len(answers) == 0 {
			c.Errorf("was asked: %s", prompt)
			return "", nil
		}
		answer, answers = c.fill(answers[0]), answers[1:]
		return answer, nil
	}
	session, err := entry.Connect(c.Context(), slog.New(slog.DiscardHandler))
	if len(answers) > 0 {
		c.Errorf("was not asked for %q", answers)
	}
	return session, err
}

func (c *campus) mustConnect(answers ...string) *cloud.Session {
	c.Helper()
	session, err := c.connect(answers...)
	c.check(err)
	return session
}

func (c *campus) cacheFiles() []string {
	files, _ := filepath.Glob(filepath.Join(c.env["KCL_HOME"], "tokens", "*"))
	return files
}

func (c *campus) cacheText() (text string) {
	for _, file := range c.cacheFiles() {
		data, err := os.ReadFile(file)
		c.check(err)
		text += string(data)
	}
	return text
}

func (c *campus) serve(w http.ResponseWriter, r *http.Request, cloud http.Handler) {
	if path := r.URL.Path; !strings.HasPrefix(path, "/sso/") && (r.Method != http.MethodPost || !strings.Contains(path, "/auth")) {
		cloud.ServeHTTP(w, r)
		return
	}
	c.lock.Lock()
	defer c.lock.Unlock()
	switch r.URL.Path {
	case "/sso/discovery":
		fmt.Fprint(w, c.fill(`{"token_endpoint": "URL/sso/token", "device_authorization_endpoint": "URL/sso/device"}`))
	case "/sso/device", "/sso/token":
		c.provider(w, r)
	case "/identity/v3/OS-FEDERATION/identity_providers/campus/protocols/openid/auth":
		c.logins = append(c.logins, "federation")
		c.admit(w, r, r.Header.Get("Authorization") == "Bearer "+ssoBearer, nil)
	case tokensPath:
		c.keystone(w, r)
	default:
		http.NotFound(w, r)
	}
	c.tokens = append(c.tokens, w.Header().Values("X-Subject-Token")...)
}

func (c *campus) admit(w http.ResponseWriter, r *http.Request, right bool, scope json.RawMessage) {
	if !right {
		http.Error(w, `{"error": {"message": "The request you have made requires authentication."}}`, http.StatusUnauthorized)
		return
	}
	body := fmt.Sprintf(`{"auth": {"identity": {"methods": ["password"], "password": {"user":
		{"name": "demo", "domain": {"id": "default"}, "password": %q}}}, "scope": %s}}`, c.password, cmp.Or(string(scope), `"unscoped"`))
	request := httptest.NewRequest(http.MethodPost, "http://"+r.Host+tokensPath, strings.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	c.cloud.ServeHTTP(w, request)
}

func (c *campus) keystone(w http.ResponseWriter, r *http.Request) {
	type authMethod struct {
		User struct{ Name, Password, Passcode string }
	}
	var in struct {
		Auth struct {
			Identity struct {
				Methods        []string
				Password, TOTP *authMethod
			}
			Scope json.RawMessage
		}
	}
	body, _ := io.ReadAll(r.Body)
	_ = json.Unmarshal(body, &in)
	id := in.Auth.Identity
	c.logins = append(c.logins, strings.Join(id.Methods, "+"))
	if id.TOTP == nil && (id.Password == nil || !c.needsBoth) {
		r.Body = io.NopCloser(bytes.NewReader(body))
		c.cloud.ServeHTTP(w, r)
		return
	}
	right := (id.Password == nil || id.Password.User.Password == c.password) &&
		(id.TOTP == nil || id.TOTP.User.Name == "demo" && id.TOTP.User.Passcode == goodPasscode)
	receipt := r.Header.Get("Openstack-Auth-Receipt")
	if right && c.needsBoth && len(id.Methods) == 1 && (receipt == "" || receipt == "receipt-for-"+id.Methods[0]) {
		w.Header().Set("Openstack-Auth-Receipt", "receipt-for-"+id.Methods[0])
		http.Error(w, `{"receipt": {}, "required_auth_methods": [["password", "x509"], ["totp", "password"]]}`, http.StatusUnauthorized)
		return
	}
	c.admit(w, r, right, in.Auth.Scope)
}

func (c *campus) provider(w http.ResponseWriter, r *http.Request) {
	form, refusal := r.PostFormValue, ""
	id, secret, signed := r.BasicAuth()
	verifier := sha256.Sum256([]byte(form("code_verifier")))
	grant := strings.TrimPrefix(form("grant_type"), "urn:ietf:params:oauth:grant-type:")
	c.logins = append(c.logins, "sso "+cmp.Or(grant, "device"))
	switch {
	case signed && (id != "kcl" || secret != ssoSecret), !signed && form("client_id") != "public":
		refusal = "invalid_client"
	case r.URL.Path == "/sso/device":
		c.challenge = form("code_challenge")
		fmt.Fprint(w, `{"device_code": "device-9981", "user_code": "WDJB-MJHT", "verification_uri": "https://sso.example/go", "expires_in": 600, "interval": 1}`)
		return
	case grant == "password" && (form("username") != "mo" || form("password") != ssoPassword || form("scope") != "openid profile"),
		grant == "password" && c.needsBoth && form("otp") != goodPasscode,
		grant == "authorization_code" && form("code") != "once-4410",
		grant == "refresh_token" && form("refresh_token") != "refresh-7730",
		grant == "device_code" && (form("device_code") != "device-9981" || c.challenge != "" && c.challenge != base64.RawURLEncoding.EncodeToString(verifier[:])):
		refusal = "invalid_grant"
	case grant == "device_code":
		refusal = c.device
	}
	switch {
	case refusal != "":
		http.Error(w, fmt.Sprintf(`{"error": %q, "error_description": "No %s"}`, refusal, form("password")), http.StatusBadRequest)
	case grant == "device_code":
		fmt.Fprintf(w, `{"access_token": %q, "refresh_token": "refresh-7730"}`, ssoBearer)
	case form("scope") == "openid email":
		fmt.Fprintf(w, `{"access_token": "not for Keystone", "id_token": %q}`, ssoBearer)
	default:
		fmt.Fprintf(w, `{"access_token": %q}`, ssoBearer)
	}
}
