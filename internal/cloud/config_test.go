package cloud

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/gophercloud/gophercloud/v2"

	"example.com/kcl/internal/failure"
)

// load reads an entry. Keys with a dot are files, and others are variables.
func load(t *testing.T, world map[string]string, region string) (*Entry, error) {
	t.Helper()
	home := t.TempDir()
	dir := filepath.Join(home, ".config", "openstack")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	env := map[string]string{"HOME": home}
	for key, value := range world {
		if !strings.Contains(key, ".") {
			env[key] = value
		} else if err := os.WriteFile(filepath.Join(dir, key), []byte(value), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	config, err := LoadConfig(func(name string) string { return env[name] })
	if err != nil {
		return nil, err
	}
	return config.Entry(env["OS_CLOUD"], region)
}

func entry(settings string) map[string]string {
	return map[string]string{"clouds.yaml": "clouds: {c: {" + settings + "}}"}
}

func TestEntriesBecomeOneLogin(t *testing.T) {
	user := gophercloud.AuthOptions{
		Username: "u", DomainName: "D", Password: "0071", Scope: &gophercloud.AuthScope{ProjectID: "p"},
	}
	for name, c := range map[string]struct {
		world map[string]string
		want  gophercloud.AuthOptions
	}{
		"ID wins over name": {entry("auth: {username: u, user_domain_name: D, password: 0071, project_id: p, project_name: n}"), user},
		"old spellings":     {entry("username: u, user-domain-name: D, password: 0071, tenant_id: p"), user},
		"secure.yaml and a profile": {map[string]string{
			"clouds.yaml":        "clouds: {c: {profile: v, auth: {username: u, password: old, project_id: p}}}",
			"secure.yaml":        "clouds: {c: {auth: {password: 0071}}}",
			"clouds-public.yaml": "public-clouds: {v: {auth: {user_domain_name: D, username: nobody}}}",
		}, user},
		"password from the environment": {map[string]string{
			"clouds.yaml": "clouds: {c: {auth: {username: u, user_domain_name: D, project_id: p}}}",
			"OS_PASSWORD": "0071", "OS_PROJECT_ID": "stale",
		}, user},
		"no file": {map[string]string{
			"OS_AUTH_URL": "https://k", "OS_USERNAME": "u", "OS_USER_DOMAIN_NAME": "D", "OS_PASSWORD": "0071", "OS_PROJECT_ID": "p",
		}, user},
		"application credential with leftovers": {
			entry("auth_type: V3ApplicationCredential, auth: {application_credential_id: i, application_credential_secret: s, username: u, project_id: p}"),
			gophercloud.AuthOptions{ApplicationCredentialID: "i", ApplicationCredentialSecret: "s"},
		},
		"token": {
			entry("auth: {token: t, user_domain_name: D, project_name: n}"),
			gophercloud.AuthOptions{TokenID: "t", Scope: &gophercloud.AuthScope{ProjectName: "n", DomainName: "D"}},
		},
	} {
		e, err := load(t, c.world, "")
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		m, err := newAuthenticator(e)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		got := m.(*keystoneAuth).opts
		if got.ApplicationCredentialID == "" {
			got.Scope = e.scope()
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestRegionListPicksTheFirstAndItsValues(t *testing.T) {
	world := entry(`auth: {auth_url: "https://{region_name}.k"}, regions: [south, {name: north, values: {auth: {auth_url: "https://n"}}}]`)
	for region, want := range map[string]string{"": "https://south.k", "north": "https://n"} {
		e, err := load(t, world, region)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := e.authURL(); got != want {
			t.Errorf("region %q logs in at %s", region, got)
		}
	}
	if _, err := load(t, world, "west"); !strings.Contains(failure.Describe(err).Fix, "south, north") {
		t.Errorf("got %v", err)
	}
}

func TestUnusableEntriesAreNamedBeforeAnyRequest(t *testing.T) {
	const at = "auth_url: 'http://127.0.0.1:1', username: u, "
	for want, world := range map[string]map[string]string{
		"several entries":            {"clouds.yaml": "clouds: {a: {}, b: {}}"},
		"has no entries":             {"clouds.yaml": "mine: {}"},
		"which does not exist":       {"OS_CLIENT_CONFIG_FILE": "/no/such/file", "clouds.yaml": "clouds: {a: {}}"},
		"profile lark":               entry("profile: lark"),
		"has no auth_url":            entry(""),
		"not a plain HTTP":           entry("auth_url: 'keystone:5000'"),
		"has no password":            entry(at),
		"cloud a has no password":    {"clouds.yaml": "clouds: {a: {" + at + "}}", "OS_PASSWORD": "p", "OS_USERNAME": "other"},
		"cloud b has no password":    {"clouds.yaml": "clouds: {b: {" + at + "}}", "OS_PASSWORD": "p", "OS_AUTH_URL": "https://other", "OS_CLOUD": "b"},
		"v3samlpassword":             entry(at + "password: p, auth_type: v3samlpassword"),
		"v3kerberos in auth_methods": entry(at + "auth_type: v3multifactor, auth_methods: [v3password, v3kerberos]"),
		"has no auth_methods":        entry(at + "auth_type: v3multifactor"),
		"has no passcode":            entry(at + "auth_type: v3totp"),
		"has no identity_provider":   entry(at + "password: p, auth_type: v3oidcpassword"),
		"has no discovery_endpoint":  entry(at + "password: p, auth_type: v3oidcpassword, identity_provider: i, protocol: p"),
		"has no access_token":        entry(at + "auth_type: v3oidcaccesstoken, identity_provider: i, protocol: p"),
		"no terminal":                entry(at + "auth_type: v3oidcdeviceauthz, identity_provider: i, protocol: p, client_id: c, discovery_endpoint: 'http://127.0.0.1:1'"),
		"unknown network_interface":  entry(at + "password: p, network_endpoint_type: inside"),
		"depends on the region":      entry("auth_url: 'http://127.0.0.1:1/{region_name}'"),
		"unknown interface":          entry(at + "password: p, interface: pubic"),
		"cacert of cloud c":          entry(at + "password: p, cacert: ~/ca.pem"),
	} {
		e, err := load(t, world, "")
		if err == nil {
			_, err = e.Connect(t.Context(), nil)
		}
		if !failure.Is(err, failure.BadInput) || !strings.Contains(err.Error(), want) || failure.Describe(err).Fix == "" {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAVendorsProfileIsKnownByItsName(t *testing.T) {
	for settings, want := range map[string]string{
		"profile: otc, region_name: eu-de":                    "https://iam.eu-de.otc.t-systems.com/v3",
		"profile: elastx, auth: {auth_url: 'https://own/v3'}": "https://own/v3",
	} {
		e, err := load(t, entry(settings), "")
		if err != nil {
			t.Fatal(err)
		}
		if got, err := e.authURL(); got != want {
			t.Errorf("%s: got %q and %v", settings, got, err)
		}
	}
	if e, err := load(t, entry("profile: ovh"), ""); err != nil || e.profile != "https://ovhcloud.com" {
		t.Errorf("got %+v and %v", e, err)
	}
}
