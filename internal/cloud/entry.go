package cloud

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"

	"github.com/gophercloud/gophercloud/v2"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/unicode/norm"

	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/yamlfile"
)

// Entry is one cloud of a clouds.yaml.
type Entry struct {
	Name string
	// SiteDefaults are the partial cluster files under the entry's kcl key.
	SiteDefaults []clusterfile.Document
	// AskPassword, if set, is called for a password or passcode that the entry
	// lacks. Only Login and Connect call it; a renewal never does.
	AskPassword func(prompt string) (string, error)
	// Tell, if set, shows where to approve a device code, while the login waits.
	// With AskPassword alone, that is the text of an error, and the next login goes on.
	Tell func(message string)
	// Keyring, if set, spares a second login and keeps those that took a person.
	Keyring *Keyring

	// settings is flat: the SDK accepts the keys of auth at the top as well.
	settings     map[string]string
	regions      *yaml.Node
	profile      string
	profileKnown bool
	getenv       func(string) string
}

// modernKey gives a key's present spelling, and says whether it had an old name.
func modernKey(written string) (key string, old bool) {
	plain := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(written)), "-", "_")
	key = strings.NewReplacer(
		"tenant_", "project_", "endpoint_type", "interface", "auth_plugin", "auth_type", "auth_token", "token", "user_name", "username",
	).Replace(plain)
	return key, key != plain
}

func (e *Entry) set(key, value string) {
	if key, _ = modernKey(key); key != "password" {
		value = strings.TrimSpace(value)
	}
	if value != "" {
		e.settings[key] = value
	}
}

// absorb lays a mapping over the settings. In it, a key's present name beats its old one.
func (e *Entry) absorb(n *yaml.Node) {
	for _, mapping := range []*yaml.Node{n, yamlfile.Get(n, "auth")} {
		for _, oldNames := range []bool{true, false} {
			for key, value := range yamlfile.Pairs(mapping) {
				if _, old := modernKey(key.Value); old == oldNames {
					e.set(key.Value, settingText(value))
				}
			}
		}
	}
}

// settingText writes a list as a variable would hold it.
func settingText(n *yaml.Node) string {
	if n.Kind != yaml.SequenceNode {
		return yamlfile.Text(n)
	}
	var items []string
	for _, item := range n.Content {
		items = append(items, yamlfile.Text(item))
	}
	return strings.Join(items, ",")
}

// words splits a setting that is a list of enumerated values.
func words(setting string) []string {
	return strings.Fields(strings.ToLower(strings.ReplaceAll(setting, ",", " ")))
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

func (e *Entry) authURL() (string, error) {
	// The SDK fills in any setting. Secrets are left out, since addresses are shown.
	address := regexp.MustCompile(`\{\w+\}`).ReplaceAllStringFunc(e.settings["auth_url"], func(field string) string {
		if key := strings.Trim(field, "{}"); e.settings[key] != "" && !isSecret(key) {
			return e.settings[key]
		}
		return field
	})
	switch {
	case address == "" && e.profile != "" && !e.profileKnown:
		return "", bad("cloud %s uses the profile %s, which is in no clouds-public.yaml", e.Name, e.profile).
			WithFix("Add auth.auth_url to the entry, or a clouds-public.yaml with that profile.")
	case address == "":
		return "", e.missing("auth_url")
	case strings.Contains(address, "{region_name}"):
		return "", bad("the auth_url of cloud %s depends on the region, and none is chosen", e.Name).
			WithFix("Pass --os-region-name, or set region_name in clouds.yaml.")
	case !isWebAddress(address):
		return "", bad("the auth_url of cloud %s is not a plain HTTP or HTTPS address", e.Name).
			WithFix("Write one like https://keystone.example.org:5000/v3.")
	}
	return address, nil
}

func isWebAddress(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Hostname() != "" && u.User == nil && (u.Scheme == "https" || u.Scheme == "http")
}

func (e *Entry) missing(key string) error {
	return bad("cloud %s has no %s", e.Name, key).WithFix("Add auth.%s to its entry in clouds.yaml.", key)
}

// lookalikes is advice on names that may differ from Keystone's in a way that
// does not show. They are sent as written, since Keystone's may be the same.
func (e *Entry) lookalikes() (advice string) {
	for _, key := range []string{"username", "user_domain_name", "project_name", "project_domain_name", "domain_name"} {
		if name := e.settings[key]; !norm.NFC.IsNormalString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
			advice += fmt.Sprintf(" The %s has an invisible character or a detached accent: %+q.", key, name)
		}
	}
	return advice
}

// require names the first of these settings that is not set.
func (e *Entry) require(keys ...string) error {
	for _, key := range keys {
		if e.settings[key] == "" {
			return e.missing(key)
		}
	}
	return nil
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
	case e.settings["system_scope"] != "":
		scope.System = true
	case e.first("domain_id", "domain_name") != "":
		scope.DomainID, scope.DomainName = e.domain("domain")
	}
	return scope
}
