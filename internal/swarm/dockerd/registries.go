package dockerd

import (
	"encoding/json"
	"slices"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// RegistryFiles returns the registries' CA certificates, and their logins for root's docker command. dockerd itself keeps
// no login: `docker service create --with-registry-auth` passes one on to the nodes.
func RegistryFiles(cluster *spec.Cluster, logins map[string]state.RegistryLogin) (files []bootstrap.File) {
	for _, registry := range cluster.Registries {
		if registry.CA != "" {
			files = append(files, bootstrap.Text("/etc/docker/certs.d/"+registry.Host+"/kcl.crt", registry.CA+"\n").SentAtContact())
		}
	}
	if len(logins) == 0 {
		return files
	}
	auths := map[string]any{}
	for host, login := range logins {
		if host == spec.DockerHub {
			host = "https://index.docker.io/v1/"
		}
		auths[host] = map[string]string{"auth": login.Encoded()}
	}
	text, _ := json.MarshalIndent(map[string]any{"auths": auths}, "", "\t") // It holds only text.
	return append(files, bootstrap.Secret("/root/.docker/config.json", string(text)+"\n").SentAtContact())
}

// mirrorOptions returns dockerd's flags for the mirrors of Docker Hub.
func mirrorOptions(cluster *spec.Cluster) (options []string) {
	mirrors := cluster.RegistryAt("https://" + spec.DockerHub).Mirrors
	if cluster.Mirrors.Registry != "" {
		mirrors = append(slices.Clone(mirrors), cluster.Mirrors.Registry)
	}
	for _, mirror := range mirrors {
		if options = append(options, "--registry-mirror="+mirror); strings.HasPrefix(strings.ToLower(mirror), "http:") {
			options = append(options, "--insecure-registry="+mirrorHost(mirror))
		}
	}
	return options
}
