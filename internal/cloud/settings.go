package cloud

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/unicode/norm"

	"example.com/kcl/internal/yamlfile"
)

// settings holds an entry's values as they were typed, under normalized keys. It is flat, because the openstack CLI
// also accepts the keys of auth at the top level.
type settings map[string]string

// normalizeKey returns a key's current spelling, and whether it was written with an old name.
func normalizeKey(written string) (key string, old bool) {
	plain := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(written)), "-", "_")
	key = strings.NewReplacer(
		"tenant_", "project_", "endpoint_type", "interface", "auth_plugin", "auth_type", "auth_token", "token", "user_name", "username",
	).Replace(plain)
	return key, key != plain
}

func (s settings) set(key, value string) {
	if key, _ = normalizeKey(key); key != "password" {
		value = strings.TrimSpace(value)
	}
	if value != "" {
		s[key] = value
	}
}

// readSettings reads an entry's mapping and its auth mapping. A key's current name overrides its old name.
func readSettings(n *yaml.Node) settings {
	s := settings{}
	for _, mapping := range []*yaml.Node{n, yamlfile.Get(n, "auth")} {
		for _, oldNames := range []bool{true, false} {
			for key, value := range yamlfile.Pairs(mapping) {
				if _, old := normalizeKey(key.Value); old == oldNames {
					s.set(key.Value, settingText(value))
				}
			}
		}
	}
	return s
}

// settingText returns a scalar's text. It joins a list with commas, as an environment variable would hold it.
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

// serviceSetting reads a setting such as block_storage_interface, under any of a service's types.
func (s settings) serviceSetting(types []string, key string) string {
	for _, name := range types {
		if value := s[strings.ReplaceAll(name, "-", "_")+"_"+key]; value != "" {
			return value
		}
	}
	return ""
}

func (s settings) endpointOverride(types []string) string {
	return cmp.Or(s.serviceSetting(types, "endpoint_override"), s.serviceSetting(types, "endpoint"))
}

// environmentKeys lists the settings that have an OS_* variable, old names first.
func environmentKeys() []string {
	keys := strings.Fields(`tenant_id tenant_name auth_plugin auth_token endpoint_type
		auth_url auth_type auth_methods username user_id password passcode token trust_id system_scope
		project_id project_name domain_id domain_name default_domain default_domain_id default_domain_name
		user_domain_id user_domain_name project_domain_id project_domain_name
		application_credential_id application_credential_name application_credential_secret
		identity_provider protocol client_id client_secret openid_scope access_token access_token_type
		discovery_endpoint access_token_endpoint device_authorization_endpoint code_challenge_method idp_otp_key code redirect_uri
		region_name interface cacert cert key insecure verify`)
	for _, service := range strings.Fields("identity compute network image block_storage volumev3 volume load_balancer") {
		for _, setting := range strings.Fields("endpoint_type interface endpoint endpoint_override region_name service_type service_name") {
			keys = append(keys, service+"_"+setting)
		}
	}
	return keys
}

// variable reads a setting's OS_* variable, without the CR that an openrc file saved on Windows leaves.
func variable(getenv func(string) string, key string) string {
	return strings.TrimSuffix(getenv("OS_"+strings.ToUpper(key)), "\r")
}

func environmentSettings(getenv func(string) string) settings {
	s := settings{}
	for _, key := range environmentKeys() {
		s.set(key, variable(getenv, key))
	}
	return s
}

// lookalikes warns about names that may differ invisibly from Keystone's.
// They are still sent as written, because Keystone's names may have the same characters.
func (s settings) lookalikes() (advice string) {
	for _, key := range []string{"username", "user_domain_name", "project_name", "project_domain_name", "domain_name"} {
		if name := s[key]; !norm.NFC.IsNormalString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }) {
			advice += fmt.Sprintf(" The %s has an invisible character or a detached accent: %+q.", key, name)
		}
	}
	return advice
}
