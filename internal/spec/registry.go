package spec

import (
	"net/url"
	"slices"
)

// DockerHub is the host by which image names refer to Docker Hub.
const DockerHub = "docker.io"

// Registry says how nodes pull from one host. A mirror that needs a CA certificate or a login has an item of its own.
type Registry struct {
	// Host has a port, unless that is 443.
	Host string `json:"host" read:"fold"`
	// Mirrors are URLs, which are tried in order before the host itself.
	Mirrors []string `json:"mirrors,omitempty"`
	// CA is PEM text.
	CA   string `json:"ca,omitempty"`
	User string `json:"user,omitempty"`
	// PasswordFile is a local file, and PasswordEnv the name of an environment variable.
	PasswordFile string `json:"passwordFile,omitempty"`
	PasswordEnv  string `json:"passwordEnv,omitempty"`
}

// RegistryAt returns the item of registries for the host of a URL, or the zero value.
func (c *Cluster) RegistryAt(address string) Registry {
	parsed, err := url.Parse(address)
	i := slices.IndexFunc(c.Registries, func(r Registry) bool { return err == nil && r.Host == parsed.Host })
	if i < 0 {
		return Registry{}
	}
	return c.Registries[i]
}
