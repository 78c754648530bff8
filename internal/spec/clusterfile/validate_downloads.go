package clusterfile

import (
	"strings"

	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/spec"
)

const releasePattern = `\d{1,4}\.\d{1,4}\.\d{1,4}(-[a-z0-9.]+)?`

func checkDownloads(r *report, c *spec.Cluster) {
	checkMirror(r, "mirrors.files", &c.Mirrors.Files)
	checkMirror(r, "mirrors.registry", &c.Mirrors.Registry)
	checkMirror(r, "mirrors.packages", &c.Mirrors.Packages)
	r.certificates("mirrors.ca", c.Mirrors.CA)
	if !c.Swarm() {
		checkKubernetesComponents(r, c.Components)
	}
	checkRelease(r, "components.etcd", c.Components.Etcd, "3.5.24")
	checkRelease(r, "components.flannel", c.Components.Flannel, "0.20.0")
	if !matches(`[a-z0-9][A-Za-z0-9._:/@-]*`, c.Components.Verify.Image) {
		r.add("components.verify.image", "Name an image that holds BusyBox, with its tag.", "%q is not an image reference", c.Components.Verify.Image)
	}
	checkHTTPSUnlessPinned(r, c.Mirrors, "flannel", "flannel", c.Components.Flannel.Source)
}

func checkKubernetesComponents(r *report, c spec.Components) {
	checkRelease(r, "components.containerd", c.Containerd, releases.Oldest().MinContainerd)
	checkRelease(r, "components.runc", c.Runc, "1.1.0")
	checkRelease(r, "components.cni", c.CNI, "1.0.0")
	checkSource(r, "components.kubeadm", c.Kubeadm)
	checkSource(r, "components.kubelet", c.Kubelet)
	checkSource(r, "components.kubectl", c.Kubectl)
	for key, tag := range c.Tags() {
		checkTag(r, "components."+key+".version", tag.Version)
	}
	// A cluster with no version of crictl has none.
	if c.Crictl != (spec.Release{}) {
		checkRelease(r, "components.crictl", c.Crictl, "1.26.0")
	}
}

// checkHTTPSUnlessPinned is for a component that has no published checksum.
func checkHTTPSUnlessPinned(r *report, mirrors spec.Mirrors, key, name string, s spec.Source) {
	field, address := "components."+key+".url", s.URL
	if address == "" {
		field, address = "mirrors.files", mirrors.Files
	}
	if strings.HasPrefix(strings.ToLower(address), "http:") && s.SHA256 == "" {
		r.add(field, "Use https, or set components."+key+".sha256.", "%s publishes no checksum, so plain HTTP would leave it unverified", name)
	}
}

func checkMirror(r *report, field string, address *string) {
	*address = strings.TrimRight(*address, "/")
	r.url(field, *address)
	if strings.ContainsAny(*address, "?#") {
		r.add(field, "Remove the part from ? or # on.", "paths are added to a mirror's address, so it cannot have a query")
	}
}

func checkRelease(r *report, field string, release spec.Release, oldest string) {
	checkSource(r, field, release.Source)
	switch {
	case !matches(releasePattern, release.Version):
		r.add(field+".version", "Write all three numbers, such as "+oldest+".", "%q is not a full version", release.Version)
	case isOlder(release.Version, oldest):
		r.add(field+".version", "Use "+oldest+" or later.", "%s is too old", release.Version)
	}
}

func checkSource(r *report, field string, s spec.Source) {
	r.url(field+".url", s.URL)
	if s.SHA256 != "" && !matches(`[0-9a-f]{64}`, s.SHA256) {
		r.add(field+".sha256", "Paste the 64 hexadecimal digits alone.", "this is not a SHA-256 hash")
	}
}

func checkTag(r *report, field, version string) {
	if version != "" && !matches(`\d[a-z0-9._-]*`, version) {
		r.add(field, "Write a version like 1.2.3.", "%q is not a version", version)
	}
}
