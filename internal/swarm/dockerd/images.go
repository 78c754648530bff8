package dockerd

import (
	"cmp"
	"net"
	"net/url"
	"strings"

	"example.com/kcl/internal/spec"
)

// Images lists what the nodes of a cluster pull.
func Images(cluster *spec.Cluster) []string { return []string{cluster.Components.Verify.Image} }

// mirrorHost returns the mirror's host as an image name needs it. Without a dot or a port, Docker would read it as a Docker Hub user.
func mirrorHost(mirror string) string {
	address, err := url.Parse(mirror)
	switch {
	case err != nil || address.Host == "":
		return ""
	case strings.ContainsAny(address.Host, ".:"):
		return address.Host
	}
	return net.JoinHostPort(address.Host, cmp.Or(map[string]string{"http": "80"}[address.Scheme], "443"))
}

// MirroredImage returns an image's name at the mirror. dockerd itself uses a mirror only for Docker Hub, and falls back to Docker Hub if it fails.
func MirroredImage(image, mirror string) string {
	if mirror == "" {
		return image
	}
	registry, repository, found := strings.Cut(image, "/")
	if !found || !strings.ContainsAny(registry, ".:") && registry != "localhost" {
		registry, repository = "docker.io", image
	}
	if registry == "docker.io" && !strings.Contains(repository, "/") {
		repository = "library/" + repository
	}
	return mirrorHost(mirror) + "/" + repository
}
