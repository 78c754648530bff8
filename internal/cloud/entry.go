package cloud

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/yamlfile"
)

// Entry is one cloud of a clouds.yaml.
type Entry struct {
	Name string
	// SiteDefaults are the partial cluster files under the entry's kcl key.
	SiteDefaults []spec.Document
	// AskPassword, if set, is called when the entry has none.
	AskPassword func(prompt string) (string, error)

	// settings is flat: the SDK accepts the keys of auth at the top as well.
	settings map[string]string
	profile  string
	getenv   func(string) string
}

func (e *Entry) set(key, value string) {
	key = strings.Replace(strings.ReplaceAll(strings.ToLower(key), "-", "_"), "tenant_", "project_", 1)
	if key != "password" {
		value = strings.TrimSpace(value)
	}
	if value != "" {
		e.settings[key] = value
	}
}

func (e *Entry) absorb(n *yaml.Node) {
	for _, mapping := range []*yaml.Node{n, yamlfile.Get(n, "auth")} {
		for key, value := range yamlfile.Pairs(mapping) {
			e.set(key.Value, yamlfile.Text(value))
		}
	}
}

func (e *Entry) absorbEnvironment() {
	for key := range strings.FieldsSeq(`auth_url auth_type username user_id password token trust_id
		tenant_id tenant_name project_id project_name domain_id domain_name default_domain
		user_domain_id user_domain_name project_domain_id project_domain_name
		application_credential_id application_credential_name application_credential_secret
		region_name interface endpoint_type cacert cert key insecure`) {
		e.set(key, e.getenv("OS_"+strings.ToUpper(key)))
	}
}

// first returns the first of these settings that is set.
func (e *Entry) first(keys ...string) string {
	for _, key := range keys {
		if value := e.settings[key]; value != "" {
			return value
		}
	}
	return ""
}

func (e *Entry) chooseRegion(wanted string, listed *yaml.Node) error {
	e.set("region_name", wanted)
	if listed == nil || len(listed.Content) == 0 {
		return nil
	}
	var names []string
	for _, region := range listed.Content {
		names = append(names, cmp.Or(yamlfile.Text(region), yamlfile.Text(yamlfile.Get(region, "name"))))
	}
	region := cmp.Or(e.settings["region_name"], names[0])
	i := slices.Index(names, region)
	if i < 0 {
		return bad("cloud %s has no region %q", e.Name, region).WithFix("Choose from: %s.", strings.Join(names, ", "))
	}
	e.absorb(yamlfile.Get(listed.Content[i], "values"))
	e.set("region_name", region)
	return nil
}

func (e *Entry) authURL() (string, error) {
	address := strings.ReplaceAll(e.settings["auth_url"], "{region_name}", e.settings["region_name"])
	switch u, err := url.Parse(address); {
	case address == "" && e.profile != "":
		return "", bad("cloud %s uses the profile %s, which is in no clouds-public.yaml", e.Name, e.profile).
			WithFix("Add auth.auth_url to the entry, or a clouds-public.yaml with that profile.")
	case address == "":
		return "", e.missing("auth_url")
	case err != nil || u.Host == "" || u.User != nil || u.Scheme != "https" && u.Scheme != "http":
		return "", bad("the auth_url of cloud %s is not a plain HTTP or HTTPS address", e.Name).
			WithFix("Write one like https://keystone.example.org:5000/v3.")
	}
	return address, nil
}

func (e *Entry) missing(key string) error {
	return bad("cloud %s has no %s", e.Name, key).WithFix("Add auth.%s to its entry in clouds.yaml.", key)
}

// authOptions picks the one login that the entry describes, and drops the
// leftovers that Keystone or gophercloud would refuse beside it.
func (e *Entry) authOptions() (opts gophercloud.AuthOptions, err error) {
	switch method := strings.TrimPrefix(strings.ToLower(e.settings["auth_type"]), "v3"); {
	case method == "applicationcredential", method == "" && e.first("application_credential_id", "application_credential_name") != "":
		return e.applicationCredential()
	case method == "token", method == "" && e.settings["token"] != "" && e.settings["password"] == "":
		if opts.TokenID = e.settings["token"]; opts.TokenID == "" {
			return opts, e.missing("token")
		}
	case method == "password", method == "":
		if opts, err = e.user(); err != nil {
			return opts, err
		}
		if opts.Password, err = e.password(); err != nil {
			return opts, err
		}
	default:
		return opts, bad("cloud %s has auth_type %s, which this release does not support", e.Name, e.settings["auth_type"]).
			WithFix("Use an application credential, or a token from `openstack token issue`.")
	}
	opts.Scope = e.scope()
	return opts, nil
}

func (e *Entry) applicationCredential() (opts gophercloud.AuthOptions, err error) {
	if opts.ApplicationCredentialID = e.settings["application_credential_id"]; opts.ApplicationCredentialID == "" {
		if e.settings["application_credential_name"] == "" {
			return opts, e.missing("application_credential_id")
		}
		if opts, err = e.user(); err != nil {
			return opts, err
		}
		opts.ApplicationCredentialName = e.settings["application_credential_name"]
	}
	if opts.ApplicationCredentialSecret = e.settings["application_credential_secret"]; opts.ApplicationCredentialSecret == "" {
		return opts, e.missing("application_credential_secret")
	}
	opts.AllowReauth = true
	return opts, nil
}

func (e *Entry) user() (gophercloud.AuthOptions, error) {
	opts := gophercloud.AuthOptions{UserID: e.settings["user_id"], AllowReauth: true}
	if opts.UserID != "" {
		return opts, nil
	}
	if opts.Username = e.first("username", "user_name"); opts.Username == "" {
		return opts, e.missing("username")
	}
	opts.DomainID, opts.DomainName = e.domain("user_domain", "domain", "default_domain")
	return opts, nil
}

func (e *Entry) password() (string, error) {
	if password := cmp.Or(e.settings["password"], e.passwordFromEnvironment()); password != "" {
		return password, nil
	}
	if e.AskPassword != nil {
		password, err := e.AskPassword("Password for " + e.first("username", "user_id") + " on " + e.Name + ": ")
		if e.set("password", password); password != "" || err != nil {
			return password, err
		}
	}
	return "", bad("cloud %s has no password", e.Name).WithFix("Set OS_PASSWORD, or add auth.password to clouds.yaml or secure.yaml.")
}

// passwordFromEnvironment is empty if the variables beside it show that the
// password is for another user or cloud, which must not be sent it.
func (e *Entry) passwordFromEnvironment() string {
	own, _ := e.authURL() // An entry with no address has failed before this.
	if address := e.getenv("OS_AUTH_URL"); address != "" && Host(address) != Host(own) {
		return ""
	}
	if user := e.getenv("OS_USERNAME"); user != "" && user != e.first("username", "user_name") {
		return ""
	}
	return e.getenv("OS_PASSWORD")
}

// Host returns the host name of an address.
func Host(address string) string {
	if u, err := url.Parse(address); err == nil {
		return strings.ToLower(u.Hostname())
	}
	return address
}

// domain returns the first domain that is set, by ID or else by name.
func (e *Entry) domain(prefixes ...string) (id, name string) {
	for _, prefix := range prefixes {
		if id = e.first(prefix+"_id", prefix); id != "" {
			return id, ""
		}
		if name = e.settings[prefix+"_name"]; name != "" {
			return "", name
		}
	}
	return "default", ""
}

func (e *Entry) scope() *gophercloud.AuthScope {
	scope := &gophercloud.AuthScope{}
	switch {
	case e.settings["trust_id"] != "":
		scope.TrustID = e.settings["trust_id"]
	case e.settings["project_id"] != "":
		scope.ProjectID = e.settings["project_id"]
	case e.settings["project_name"] != "":
		scope.ProjectName = e.settings["project_name"]
		scope.DomainID, scope.DomainName = e.domain("project_domain", "domain", "default_domain", "user_domain")
	case e.first("domain_id", "domain_name") != "":
		scope.DomainID, scope.DomainName = e.domain("domain")
	}
	return scope
}

func (e *Entry) availability() (gophercloud.Availability, error) {
	written := cmp.Or(e.first("interface", "endpoint_type"), "public")
	name := strings.TrimSuffix(strings.ToLower(written), "url")
	if choices := []string{"public", "internal", "admin"}; !slices.Contains(choices, name) {
		return "", bad("cloud %s has the unknown interface %q", e.Name, written).WithFix("%s", spec.Suggest(name, choices))
	}
	return gophercloud.Availability(name), nil
}
