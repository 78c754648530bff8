package spec

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"example.com/kcl/internal/redact"
)

// credentialEditor copies the settings that are passed on to components, and replaces each credential in them.
type credentialEditor struct {
	scrubber *redact.Scrubber
	// replace gets a credential and a path that identifies it within the cluster file.
	replace func(path, credential string) any
}

// WithCredentials returns a copy of the cluster in which replace has been applied to each credential
// under kubeadm, kubelet, kubeProxy, containerd, api.extraArgs and the charts' values.
func (c *Cluster) WithCredentials(replace func(path, credential string) any) *Cluster {
	e := credentialEditor{redact.New(), replace}
	edited := c.WithPoolSettings(func(pool string, own PoolSettings) PoolSettings {
		return PoolSettings{Kubelet: e.mapping(pool+".kubelet", own.Kubelet, false), Containerd: e.mapping(pool+".containerd", own.Containerd, false)}
	})
	edited.Addons.Charts = slices.Clone(c.Addons.Charts)
	for i, chart := range c.Addons.Charts {
		edited.Addons.Charts[i].Values = e.mapping("addons.charts."+chart.String()+".values", chart.Values, false)
	}
	for key, settings := range map[string]*Settings{"kubeadm": &edited.Kubeadm, "kubelet": &edited.Kubelet, "kubeProxy": &edited.KubeProxy, "containerd": &edited.Containerd} {
		*settings = e.mapping(key, *settings, false)
	}
	edited.API.ExtraArgs = maps.Clone(c.API.ExtraArgs)
	for name, value := range c.API.ExtraArgs {
		if replaced, isText := e.value("api.extraArgs."+name, name, value, false).(string); isText {
			edited.API.ExtraArgs[name] = replaced
		}
	}
	return edited
}

func (e credentialEditor) mapping(path string, settings map[string]any, areHeaders bool) map[string]any {
	edited := maps.Clone(settings)
	for key, value := range settings {
		name := key
		// kubeadm writes flags and environment variables as a name and a value.
		if given, isPair := settings["name"].(string); isPair && key == "value" {
			name = given
		}
		edited[key] = e.value(path+"."+name, name, value, areHeaders)
	}
	return edited
}

func (e credentialEditor) value(path, name string, value any, isHeader bool) any {
	switch value := value.(type) {
	case map[string]any:
		return e.mapping(path, value, matches(`(?i).*headers?`, name))
	case []any:
		edited := make([]any, len(value))
		for i, item := range value {
			itemName := name
			// In a command line, a value follows its flag.
			if flag, _ := value[max(i-1, 0)].(string); i > 0 && strings.HasPrefix(flag, "-") {
				itemName = flag
			}
			edited[i] = e.value(fmt.Sprintf("%s[%d]", path, i), itemName, item, isHeader)
		}
		return edited
	case string:
		if value == Placeholder || e.isCredential(name, value, isHeader) {
			return e.replace(path, value)
		}
	}
	return value
}

func (e credentialEditor) isCredential(name, value string, isHeader bool) bool {
	switch {
	case value == "", value == "true", value == "false", IsPathArgument(name, value) && strings.HasPrefix(value, "/"):
		return false
	case isHeader:
		// Any header may carry a token, under a name of the server's choice.
		return !matches(`(?i)user-agent|accept(-.*)?|content-type|cache-control|host`, name)
	}
	// A signed URL has its token in the query.
	return redact.IsCredentialName(name) || e.scrubber.Text(value) != value || strings.Contains(value, "://") && strings.Contains(value, "?")
}

// HasCredentials reports whether the settings hold a password, a token or a URL with a login.
func (s Settings) HasCredentials() bool {
	return len(s) > 0 && len((&Cluster{Containerd: s}).Credentials()) > 0
}

// Credentials lists the passwords and tokens in the settings that are passed on to components.
// For a URL or an Authorization header, it also lists the secret part alone, since a component may print only that.
func (c *Cluster) Credentials() (credentials []string) {
	c.WithCredentials(func(_, credential string) any {
		credentials = append(credentials, credential)
		if address, err := url.Parse(credential); err == nil && address.User != nil {
			password, _ := address.User.Password()
			credentials = append(credentials, password)
		}
		if scheme, token, _ := strings.Cut(credential, " "); matches(`(?i)basic|bearer`, scheme) {
			credentials = append(credentials, token)
		}
		return credential
	})
	return credentials
}

// WithoutCredentials returns a copy of the cluster in which those passwords and tokens are redacted.
func (c *Cluster) WithoutCredentials() *Cluster {
	return c.WithCredentials(func(_, _ string) any { return redact.Placeholder })
}

// Placeholder replaces, in a printed cluster file, text that holds a secret and stays in the cluster's state.
const Placeholder = "# kept in the state"
