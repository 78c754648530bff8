package cloud

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/utils/v2/openstack/clientconfig"
	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/spec/clusterfile"
)

// Entry is one cloud of a clouds.yaml.
type Entry struct {
	// NATSource names the external network that the entry prefers, or is empty.
	NATSource string
	Name      string
	// SiteDefaults are the partial cluster files under the entry's kcl key.
	SiteDefaults []clusterfile.Document
	// AskPassword, if set, is called for a password or passcode that the entry
	// lacks. Only Login and Connect call it; a renewal never does.
	AskPassword func(prompt string) (string, error)
	// Tell, if set, shows where to approve a device code while the login waits. If only AskPassword
	// is set, the login fails with that instruction, and the next login continues with the same code.
	Tell func(message string)
	// Keyring, if set, avoids a second login, and caches the logins that needed the user.
	Keyring *Keyring
	// Transport, if set, carries the requests in place of the network. Retries, rate limits and logging still wrap it.
	Transport http.RoundTripper

	layers layers
	// cloud and auth are the standard settings, as clientconfig has merged them.
	cloud clientconfig.Cloud
	auth  clientconfig.AuthInfo
	// settings is for the keys that clientconfig does not know, and for looking a key up by its name.
	settings     settings
	regions      *yaml.Node
	profile      string
	profileKnown bool
	getenv       func(string) string
}

func (e *Entry) authURL() (string, error) {
	// The OpenStack SDK substitutes any setting. kcl leaves secrets out, because addresses appear in messages.
	address := regexp.MustCompile(`\{\w+\}`).ReplaceAllStringFunc(e.auth.AuthURL, func(field string) string {
		if key := strings.Trim(field, "{}"); e.settings[key] != "" && !isSecret(key) {
			return e.settings[key]
		}
		return field
	})
	switch {
	case address == "" && e.profile != "" && !e.profileKnown:
		return "", badInput("cloud %s uses the profile %s, which is in no clouds-public.yaml", e.Name, e.profile).
			WithFix("Add auth.auth_url to the entry, or a clouds-public.yaml with that profile.")
	case address == "":
		return "", e.missing("auth_url")
	case strings.Contains(address, "{region_name}"):
		return "", badInput("the auth_url of cloud %s depends on the region, and none is chosen", e.Name).
			WithFix("Pass --os-region-name, or set region_name in clouds.yaml.")
	case !isWebAddress(address):
		return "", badInput("the auth_url of cloud %s is not a plain HTTP or HTTPS address", e.Name).
			WithFix("Write a URL like https://keystone.example.org:5000/v3.")
	}
	return address, nil
}

func isWebAddress(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Hostname() != "" && u.User == nil && (u.Scheme == "https" || u.Scheme == "http")
}

func (e *Entry) missing(key string) error {
	return badInput("cloud %s has no %s", e.Name, key).WithFix("Add auth.%s to its entry in clouds.yaml.", key)
}

// Host returns the host name of an address.
func Host(address string) string {
	if u, err := url.Parse(address); err == nil {
		return strings.ToLower(u.Hostname())
	}
	return address
}

// domains returns the domains of the user and of the project. Each has an ID or a name, never both.
func (e *Entry) domains() (user, project Named) {
	auth, fallback := e.auth, Named{ID: "default"}
	user = idOrName(cmp.Or(auth.UserDomainID, e.settings["user_domain"]), auth.UserDomainName)
	project = idOrName(cmp.Or(auth.ProjectDomainID, e.settings["project_domain"]), auth.ProjectDomainName)
	shared := cmp.Or(
		idOrName(cmp.Or(auth.DomainID, e.settings["domain"]), auth.DomainName),
		idOrName(cmp.Or(e.settings["default_domain_id"], auth.DefaultDomain), e.settings["default_domain_name"]),
	)
	return cmp.Or(user, shared, fallback), cmp.Or(project, shared, user, fallback)
}

func idOrName(id, name string) Named {
	if id != "" {
		return Named{ID: id}
	}
	return Named{Name: name}
}

// scope does not use clientconfig.AuthOptions, which knows no trusts and can give a domain both an ID and a name.
func (e *Entry) scope() *gophercloud.AuthScope {
	_, domain := e.domains()
	switch auth := e.auth; {
	case e.settings["trust_id"] != "":
		return &gophercloud.AuthScope{TrustID: e.settings["trust_id"]}
	case auth.ProjectID != "":
		return &gophercloud.AuthScope{ProjectID: auth.ProjectID}
	case auth.ProjectName != "":
		return &gophercloud.AuthScope{ProjectName: auth.ProjectName, DomainID: domain.ID, DomainName: domain.Name}
	case auth.SystemScope != "":
		return &gophercloud.AuthScope{System: true}
	case auth.DomainID != "" || auth.DomainName != "":
		domain = idOrName(cmp.Or(auth.DomainID, e.settings["domain"]), auth.DomainName)
		return &gophercloud.AuthScope{DomainID: domain.ID, DomainName: domain.Name}
	}
	return &gophercloud.AuthScope{}
}

// secret returns a secret of the entry. One that the entry lacks comes from its OS_* variable, unless the
// other variables show that the environment is for another user or cloud.
func (e *Entry) secret(key string) string {
	own, _ := e.authURL() // An entry without an address has failed before this.
	address, user := strings.TrimSpace(e.getenv("OS_AUTH_URL")), strings.TrimSpace(e.getenv("OS_USERNAME"))
	if address != "" && Host(address) != Host(own) || user != "" && user != e.auth.Username {
		return e.settings[key]
	}
	return cmp.Or(e.settings[key], variable(e.getenv, key))
}

// Summary returns the entry's Keystone host and project. It holds no secret.
func (e *Entry) Summary() (host, project string) {
	address, _ := e.authURL() // An invalid address is reported by the login.
	return Host(address), cmp.Or(e.auth.ProjectName, e.auth.ProjectID)
}

// LeadsTo reports whether the entry's settings name that project at that Keystone address. It makes no request,
// so it is false for an entry that names no project, such as one with an application credential.
func (e *Entry) LeadsTo(authURL, projectID, projectName string) bool {
	own, err := e.authURL()
	if err != nil || keystoneAddress(own) != keystoneAddress(authURL) {
		return false
	}
	if id := e.auth.ProjectID; id != "" && projectID != "" {
		return id == projectID
	}
	return projectName != "" && e.auth.ProjectName == projectName
}

// SameProject reports whether the settings of two entries name one project.
func (e *Entry) SameProject(other *Entry) bool {
	address, err := other.authURL()
	return err == nil && e.LeadsTo(address, other.auth.ProjectID, other.auth.ProjectName)
}
