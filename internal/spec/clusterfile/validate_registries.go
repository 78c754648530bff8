package clusterfile

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"example.com/kcl/internal/spec"
)

func checkRegistries(r *report, c *spec.Cluster) {
	hosts := map[string]bool{}
	for i, registry := range c.Registries {
		field := fmt.Sprintf("registries[%d]", i)
		if !matches(`[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?(:\d{1,5})?`, registry.Host) {
			// The value is not quoted, since it may be a URL with a login.
			r.add(field+".host", "Write it as an image's name starts, like registry.example.org:5000 or docker.io.", "this is not the host of a registry")
		} else if slices.Contains([]string{"index.docker.io", "registry-1.docker.io", "hub.docker.com"}, registry.Host) {
			r.add(field+".host", "Write "+spec.DockerHub+".", "image names do not refer to Docker Hub as %s", registry.Host)
		}
		r.once(hosts, field+".host", registry.Host)
		r.certificates(field+".ca", registry.CA)
		r.names(field+".mirrors", registry.Mirrors)
		for j, mirror := range registry.Mirrors {
			checkRegistryMirror(r, c, fmt.Sprintf("%s.mirrors[%d]", field, j), mirror)
		}
		if c.Swarm() && registry.Host != spec.DockerHub && len(registry.Mirrors) > 0 {
			r.add(field+".mirrors", "Remove it, and name the mirror in the images' names.", "Docker uses mirrors only for "+spec.DockerHub)
		}
		checkRegistryLogin(r, field, registry)
	}
	checkLoginIsEncrypted(r, c, "mirrors.registry", c.Mirrors.Registry)
}

func checkRegistryMirror(r *report, c *spec.Cluster, field, mirror string) {
	checkMirror(r, field, &mirror)
	checkLoginIsEncrypted(r, c, field, mirror)
	if parsed, err := url.Parse(mirror); err == nil && c.Swarm() && parsed.Path != "" {
		r.add(field, "Use a mirror at the root of its host.", "Docker cannot use a mirror that is under a path")
	}
}

func checkLoginIsEncrypted(r *report, c *spec.Cluster, field, mirror string) {
	if strings.HasPrefix(strings.ToLower(mirror), "http:") && c.RegistryAt(mirror).User != "" {
		r.add(field, "Use https.", "nodes would send this mirror its password in plain text")
	}
}

func checkRegistryLogin(r *report, field string, registry spec.Registry) {
	switch hasPassword := registry.PasswordFile+registry.PasswordEnv != ""; {
	case registry.User == "" && hasPassword:
		r.add(field+".user", "Add the name to log in with.", "a password needs a user")
	case registry.User != "" && (registry.PasswordFile == "") == (registry.PasswordEnv == ""):
		r.add(field+".user", "Give the path of a local file in passwordFile, or the name of a variable in passwordEnv.", "a login needs just one of passwordFile and passwordEnv")
	case !matches(`[^:\x00-\x1f]*`, registry.User):
		r.add(field+".user", "Write the name alone.", "a registry's user has no colon or control character")
	case !matches(`([A-Za-z_]\w*)?`, registry.PasswordEnv):
		r.add(field+".passwordEnv", "Write a name like REGISTRY_PASSWORD, with no $.", "this is not the name of a variable")
	}
}
