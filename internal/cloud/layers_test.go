package cloud

import (
	"os"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/utils/v2/openstack/clientconfig"
)

// Each case is a reason for code in this package. If one fails, clientconfig has closed that gap, and the code can go.
func TestClientconfigAloneHasTheseGaps(t *testing.T) {
	type opts = gophercloud.AuthOptions
	const user = "auth_url: 'https://k/v3', username: u, password: p, "
	for gap, c := range map[string]struct {
		entry, secure string
		shows         func(*clientconfig.Cloud, *opts) bool
	}{
		"old, dashed and top-level keys": {"username: u, Region-Name: r, auth: {auth_url: 'https://k/v3', tenant_id: p}", "",
			func(c *clientconfig.Cloud, o *opts) bool { return o.Username+o.TenantID+c.RegionName == "" }},
		"trusts": {"auth: {" + user + "trust_id: t}", "",
			func(_ *clientconfig.Cloud, o *opts) bool { return o.Scope.TrustID == "" }},
		"insecure": {"insecure: true, auth: {" + user + "}", "",
			func(c *clientconfig.Cloud, _ *opts) bool { return *c.Verify }},
		"a false that overrides a true": {"verify: true, auth: {" + user + "}", "verify: false",
			func(c *clientconfig.Cloud, _ *opts) bool { return *c.Verify }},
		"the first region is the default": {"regions: [a, b], auth: {" + user + "}", "",
			func(c *clientconfig.Cloud, _ *opts) bool { return c.RegionName == "" }},
		"an SSO password must not go to Keystone": {"auth_type: v3oidcpassword, auth: {" + user + "}", "",
			func(_ *clientconfig.Cloud, o *opts) bool { return o.Password == "p" }},
		"a stale variable must not choose the project": {"auth: {" + user + "project_name: n}", "",
			func(_ *clientconfig.Cloud, o *opts) bool { return o.Scope.ProjectID == "stale" }},
		"a domain has an ID or a name": {"auth: {" + user + "project_id: p, user_domain_name: D, domain_id: d}", "",
			func(_ *clientconfig.Cloud, o *opts) bool { return o.DomainID != "" && o.DomainName != "" }},
	} {
		t.Run(gap, func(t *testing.T) {
			t.Chdir(t.TempDir())
			t.Setenv("OS_CLIENT_CONFIG_FILE", "")
			for file, text := range map[string]string{"clouds.yaml": c.entry, "secure.yaml": c.secure} {
				if err := os.WriteFile(file, []byte("clouds: {c: {"+text+"}}"), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			if gap == "a stale variable must not choose the project" {
				t.Setenv("GAP_PROJECT_ID", "stale")
			}
			options := &clientconfig.ClientOpts{Cloud: "c", EnvPrefix: "GAP_"}
			cloud, err := clientconfig.GetCloudFromYAML(options)
			if err != nil {
				t.Fatal(err)
			}
			if auth, err := clientconfig.AuthOptions(options); err != nil || !c.shows(cloud, auth) {
				t.Errorf("got %+v, %+v and %v", cloud, auth, err)
			}
		})
	}
}

func TestEachLayerOverridesThoseBeforeIt(t *testing.T) {
	e, err := load(t, map[string]string{
		"clouds-public.yaml": "public-clouds: {v: {cacert: profile, cert: profile, key: profile, interface: profile, protocol: profile, client_id: profile}}",
		"clouds.yaml":        "clouds: {c: {profile: v, cert: clouds, key: clouds, verify: true, regions: [{name: R, values: {interface: region, client_id: region}}]}}",
		"secure.yaml":        "clouds: {c: {key: secure, interface: secure, cert: '', verify: false, auth: {client_id: secure}}}",
	}, "r")
	if err != nil {
		t.Fatal(err)
	}
	got := [...]string{e.cloud.CACertFile, e.cloud.ClientCertFile, e.cloud.ClientKeyFile, e.cloud.EndpointType, e.settings["protocol"], e.settings["client_id"], e.Region()}
	if got != [...]string{"profile", "clouds", "secure", "region", "profile", "region", "R"} || !e.Insecure() {
		t.Errorf("got %q, and insecure is %v", got, e.Insecure())
	}
}
