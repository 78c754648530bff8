package kubeadm

import (
	"net/url"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

const (
	hostsDir = "/etc/containerd/certs.d"
	// mirrorDir takes the place of hostsDir while there is a mirrors.registry, so that the files for that never have to be removed.
	mirrorDir = "/etc/containerd/kcl-mirror.d"
	// dockerHubServer serves the images of spec.DockerHub.
	dockerHubServer = "registry-1.docker.io"
)

func serverOf(host string) string {
	if host == spec.DockerHub {
		return dockerHubServer
	}
	return host
}

// registrySettings returns the registry section of containerd's settings. containerd looks a login up by the host that it calls.
func registrySettings(cluster *spec.Cluster, logins map[string]state.RegistryLogin) object {
	registry, configs := object{"config_path": hostsDir}, object{}
	if cluster.Mirrors.Registry != "" {
		registry["config_path"] = mirrorDir
	}
	for host, login := range logins {
		configs[serverOf(host)] = object{"auth": object{"username": login.User, "password": login.Password}}
		registry["configs"] = configs
	}
	return registry
}

func registryCAFile(host string) string { return "/etc/kcl/registries/" + host + ".crt" }

// hostsFile returns the hosts.toml for a server and the mirrors that are tried before it. The order of its tables counts, so they are written one by one.
func hostsFile(cluster *spec.Cluster, server string, mirrors ...string) string {
	settings := func(address string, own object) object {
		if registry := cluster.RegistryAt(strings.Replace(address, dockerHubServer, spec.DockerHub, 1)); registry.CA != "" {
			own["ca"] = registryCAFile(registry.Host)
		}
		return own
	}
	text, _ := toml.Marshal(settings(server, object{"server": server})) // These hold only text, booleans and lists.
	for _, mirror := range mirrors {
		mirror, own := strings.TrimRight(mirror, "/"), object{"capabilities": []string{"pull", "resolve"}}
		if address, err := url.Parse(mirror); err == nil && strings.HasPrefix(address.Path, "/v2/") {
			// This is how a project of Harbor or Artifactory is addressed. containerd would add /v2 at the end.
			own["override_path"] = true
		}
		table, _ := toml.Marshal(object{"host": object{mirror: settings(mirror, own)}})
		if strings.Contains(string(text), "[host]\n") {
			table = []byte(strings.Replace(string(table), "[host]\n", "", 1))
		}
		text = append(append(text, '\n'), table...)
	}
	if len(mirrors) == 0 {
		// containerd 1.6 and early releases of 1.7 refuse a file that has no such table.
		text = append(text, "\n[host]\n"...)
	}
	return string(text)
}

// mirrorFiles sends every pull to mirrors.registry with no fallback, except from the hosts that registries lists.
func mirrorFiles(cluster *spec.Cluster) (files []bootstrap.File) {
	mirror := cluster.Mirrors.Registry
	// containerd 1.6 does not know _default, so the usual registries are named.
	for _, host := range []string{"_default", spec.DockerHub, "ghcr.io", "quay.io", "registry.k8s.io"} {
		if mirror != "" && !slices.ContainsFunc(cluster.Registries, func(r spec.Registry) bool { return r.Host == host }) {
			files = append(files, bootstrap.Text(mirrorDir+"/"+host+"/hosts.toml", hostsFile(cluster, mirror, mirror)))
		}
	}
	return files
}

// RegistryFiles returns the files for the cluster file's registries, which containerd reads at each pull. They are in
// both directories, so that none is left behind in the one that is not in use.
func RegistryFiles(cluster *spec.Cluster) (files []bootstrap.File) {
	for _, registry := range cluster.Registries {
		if registry.CA != "" {
			files = append(files, bootstrap.Text(registryCAFile(registry.Host), registry.CA+"\n").SentAtContact())
		}
		for _, dir := range []string{hostsDir, mirrorDir} {
			text := hostsFile(cluster, "https://"+serverOf(registry.Host), registry.Mirrors...)
			files = append(files, bootstrap.Text(dir+"/"+registry.Host+"/hosts.toml", text).SentAtContact())
		}
	}
	return files
}
