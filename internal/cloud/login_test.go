package cloud

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/failure"
)

// echoKeystone lets anyone in, and gives the request's body back as the user's name.
func echoKeystone(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	w.Header().Set("X-Subject-Token", "token")
	w.WriteHeader(http.StatusCreated)
	_ = json.NewEncoder(w).Encode(map[string]any{"token": Token{User: User{Named: Named{Name: string(body)}}}})
}

func logIn(t *testing.T, world map[string]string) (*Login, error) {
	t.Helper()
	e, err := load(t, world, "")
	if err != nil {
		return nil, err
	}
	return e.Login(t.Context(), slog.New(slog.DiscardHandler))
}

func sendsJSON(t *testing.T, world map[string]string, want string) {
	t.Helper()
	login, err := logIn(t, world)
	if err != nil {
		t.Fatalf("%q: %v", world, err)
	}
	var sent, wanted any
	_ = json.Unmarshal([]byte(login.User.Name), &sent)
	if err := json.Unmarshal([]byte(want), &wanted); err != nil || !cmp.Equal(sent, wanted) {
		t.Errorf("%q: %v\n%s", world, err, cmp.Diff(wanted, sent))
	}
}

// asciiJSON escapes as Python's json module does.
func asciiJSON(value any) string {
	data, _ := json.Marshal(value)
	var text strings.Builder
	for _, unit := range utf16.Encode([]rune(string(data))) {
		if unit < 0x7f {
			text.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&text, `\u%04x`, unit)
		}
	}
	return strings.ReplaceAll(text.String(), "/", `\/`)
}

func TestNamesAndPasswordsReachKeystoneUnchanged(t *testing.T) {
	keystone := httptest.NewServer(http.HandlerFunc(echoKeystone))
	defer keystone.Close()
	for _, text := range []string{
		"研究室", "Мирела", "مشروع", "प्रयोग", "e\u0301 é", "🔑𠮷", `a"b'c`, "a #b;c", `a\nb\\ud83d\udd11\`, "$HOME ${x} $(y) `z`", "{region_name} %s",
		"*a &b !c", "<a>, [b]: c", "0071", "1e3", "null", "No", "~",
	} {
		user, domain, project, password := text, text+"D", text+"P", " "+text+" "
		auth := map[string]string{
			"auth_url": keystone.URL, "username": user, "password": password, "user_domain_name": domain, "project_name": project, "project_domain_name": domain,
		}
		file, variables := map[string]any{"clouds": map[string]any{text: map[string]any{"auth": auth}}}, map[string]string{}
		for key, value := range auth {
			variables["OS_"+strings.ToUpper(key)] = value
		}
		asYAML, _ := yaml.Marshal(file)
		asJSON, _ := json.Marshal(file)
		want := fmt.Sprintf(`{"auth": {"identity": {"methods": ["password"], "password": {"user": {"name": %s, "password": %s, "domain": {"name": %s}}}},
			"scope": {"project": {"name": %s, "domain": {"name": %[3]s}}}}}`, asciiJSON(user), asciiJSON(password), asciiJSON(domain), asciiJSON(project))
		for _, saved := range []string{string(asYAML), string(asJSON), asciiJSON(file)} {
			sendsJSON(t, map[string]string{"clouds.yaml": saved, "OS_CLOUD": text}, want)
		}
		sendsJSON(t, variables, want)
	}
}

func TestLoginsHoldNoLeftovers(t *testing.T) {
	keystone := httptest.NewServer(http.HandlerFunc(echoKeystone))
	defer keystone.Close()
	const byID = `"identity": {"methods": ["password"], "password": {"user": {"id": "i", "password": "p"}}}`
	for settings, want := range map[string]string{
		"user_id: i, username: u, user_domain_name: D, password: p":                 byID,
		"user_id: i, password: p, project_id: new, tenant_id: old":                  byID + `, "scope": {"project": {"id": "new"}}`,
		"user_id: i, password: p, domain_id: d, domain_name: D":                     byID + `, "scope": {"domain": {"id": "d"}}`,
		"user_id: i, password: p, project_name: n, default_domain_name: D":          byID + `, "scope": {"project": {"name": "n", "domain": {"name": "D"}}}`,
		"user_id: i, password: p, system_scope: all":                                byID + `, "scope": {"system": {"all": true}}`,
		"user_id: i, password: p, trust_id: t, project_id: x":                       byID + `, "scope": {"OS-TRUST:trust": {"id": "t"}}`,
		"auth_plugin: ' V2Token ', auth-token: t, user_domain_id: d, project_id: x": `"identity": {"methods": ["token"], "token": {"id": "t"}}, "scope": {"project": {"id": "x"}}`,
		"application_credential_name: n, application_credential_secret: s, user_id: i, project_id: x": `"identity": {"methods": ["application_credential"],
			"application_credential": {"name": "n", "secret": "s", "user": {"id": "i"}}}`,
	} {
		sendsJSON(t, entry("auth_url: "+keystone.URL+", "+settings), `{"auth": {`+want+`}}`)
	}
}

func TestCertificatesAreCheckedAsTheEntrySays(t *testing.T) {
	keystone := httptest.NewUnstartedServer(http.HandlerFunc(echoKeystone))
	keystone.Config.ErrorLog = log.New(io.Discard, "", 0)
	keystone.StartTLS()
	defer keystone.Close()
	strict := httptest.NewUnstartedServer(http.HandlerFunc(echoKeystone))
	strict.Config.ErrorLog, strict.TLS = keystone.Config.ErrorLog, &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	strict.StartTLS()
	defer strict.Close()
	key, err := x509.MarshalPKCS8PrivateKey(keystone.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	both := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: keystone.Certificate().Raw})) +
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	const path = "~/.config/openstack/both.pem"
	for _, c := range [][3]string{
		{keystone.URL, "", "Set cacert"}, {keystone.URL, "verify: False", ""}, {keystone.URL, "verify: true, insecure: Yes", ""},
		{keystone.URL, "cacert: " + path, ""}, {strict.URL, "cacert: " + path + ", cert: " + path, ""},
	} {
		world := entry("auth_url: " + c[0] + ", user_id: i, password: p, " + c[1])
		world["both.pem"] = both
		if _, err := logIn(t, world); (err == nil) != (c[2] == "") || !strings.Contains(failure.Describe(err).Fix, c[2]) {
			t.Errorf("%q: %v", c, err)
		}
	}
}

func TestFilesAreFoundWhereTheCLILooks(t *testing.T) {
	for variable, path := range map[string]string{
		"XDG_CONFIG_HOME": "openstack/clouds.yml", "XDG_CONFIG_DIRS": "openstack/clouds.json", "HOME": "Library/Application Support/openstack/clouds.yaml",
		"LOCALAPPDATA": "OpenStack/openstack/secure.yaml", "PROGRAMDATA": "OpenStack/openstack/clouds.yaml",
	} {
		root := t.TempDir()
		path = filepath.Join(root, path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(`{"clouds": {"found": {}}}`), 0o600)); err != nil {
			t.Fatal(err)
		}
		if _, err := load(t, map[string]string{variable: root, "OS_CLOUD": " found\r"}, ""); err != nil {
			t.Errorf("%s: %v", variable, err)
		}
	}
}

func TestAnEntrysTransportCarriesItsLoginAndThoseDerivedFromIt(t *testing.T) {
	e, err := load(t, entry("auth_url: 'http://keystone.invalid', user_id: i, password: p"), "")
	if err != nil {
		t.Fatal(err)
	}
	keystone := &issuer{}
	e.Transport = wire(func(r *http.Request) (*http.Response, error) {
		r = r.Clone(r.Context())
		r.URL.Host = "keystone"
		return keystone.RoundTrip(r)
	})
	login, err := e.Login(t.Context(), slog.New(slog.DiscardHandler))
	if err == nil {
		_, err = login.WithTrust(t.Context(), "t")
	}
	if err != nil || keystone.logins != 2 {
		t.Errorf("got %v after %d logins", err, keystone.logins)
	}
}
