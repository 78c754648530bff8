package clusterfile

import (
	"crypto/x509"
	"net/url"
	"strings"

	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/spec"
)

const releasePattern = `\d{1,4}\.\d{1,4}\.\d{1,4}(-[a-z0-9.]+)?`

func (v *validator) downloads() {
	v.mirror("mirrors.files", &v.Mirrors.Files)
	v.mirror("mirrors.registry", &v.Mirrors.Registry)
	v.mirror("mirrors.packages", &v.Mirrors.Packages)
	switch ca := v.Mirrors.CA; {
	case strings.Contains(ca, "PRIVATE KEY"):
		v.report("mirrors.ca", "Keep only the certificates.", "this holds a private key, and a cluster file holds no secret")
	case ca != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(ca)):
		v.report("mirrors.ca", "Paste the PEM text itself, below `ca: |`.", "no certificate was found in it")
	}

	c := v.Components
	if !v.Swarm() {
		v.kubernetesComponents()
	}
	v.release("components.etcd", c.Etcd, "3.5.24")
	v.release("components.flannel", c.Flannel, "0.20.0")
	if !matches(`[a-z0-9][A-Za-z0-9._:/@-]*`, c.Verify.Image) {
		v.report("components.verify.image", "Name an image that holds BusyBox, with its tag.", "%q is not an image reference", c.Verify.Image)
	}
	v.httpsUnlessPinned("flannel", "flannel", v.Components.Flannel.Source)
}

func (v *validator) kubernetesComponents() {
	c := v.Components
	v.release("components.containerd", c.Containerd, releases.Oldest().MinContainerd)
	v.release("components.runc", c.Runc, "1.1.0")
	v.release("components.cni", c.CNI, "1.0.0")
	v.source("components.kubeadm", c.Kubeadm)
	v.source("components.kubelet", c.Kubelet)
	v.source("components.kubectl", c.Kubectl)
	v.tag("components.coredns.version", c.CoreDNS.Version)
	v.tag("components.cloudProvider.version", c.CloudProvider.Version)
	v.tag("components.pause.version", c.Pause.Version)
	v.tag("components.kubeRouter.version", c.KubeRouter.Version)
	v.tag("components.metricsServer.version", c.MetricsServer.Version)
	// A cluster with no version of crictl has none.
	if c.Crictl != (spec.Release{}) {
		v.release("components.crictl", c.Crictl, "1.26.0")
	}
}

// httpsUnlessPinned is for a component whose makers publish no checksum.
func (v *validator) httpsUnlessPinned(key, name string, s spec.Source) {
	field, address := "components."+key+".url", s.URL
	if address == "" {
		field, address = "mirrors.files", v.Mirrors.Files
	}
	if strings.HasPrefix(strings.ToLower(address), "http:") && s.SHA256 == "" {
		v.report(field, "Use https, or set components."+key+".sha256.", "%s publishes no checksum, so plain HTTP would leave it unverified", name)
	}
}

func (v *validator) mirror(field string, address *string) {
	*address = strings.TrimRight(*address, "/")
	v.url(field, *address)
	if strings.ContainsAny(*address, "?#") {
		v.report(field, "Remove the part from ? or # on.", "paths are added to a mirror's address, so it cannot have a query")
	}
}

// url does not echo the value, which may hold a password.
func (v *validator) url(field, address string) {
	if address == "" {
		return
	}
	switch u, err := url.Parse(address); {
	case err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" || !matches(`[!-~]+`, address):
		v.report(field, "Write one like https://mirror.example.org/path.", "this is not an HTTP or HTTPS address")
	case u.User != nil:
		v.report(field, "Use an address that needs no login.", "the address holds a login, which would reach user-data")
	}
}

func (v *validator) release(field string, r spec.Release, oldest string) {
	v.source(field, r.Source)
	switch {
	case !matches(releasePattern, r.Version):
		v.report(field+".version", "Write all three numbers, such as "+oldest+".", "%q is not a full version", r.Version)
	case isOlder(r.Version, oldest):
		v.report(field+".version", "Use "+oldest+" or later.", "%s is too old", r.Version)
	}
}

func (v *validator) source(field string, s spec.Source) {
	v.url(field+".url", s.URL)
	if s.SHA256 != "" && !matches(`[0-9a-f]{64}`, s.SHA256) {
		v.report(field+".sha256", "Paste the 64 hexadecimal digits alone.", "this is not a SHA-256 hash")
	}
}

func (v *validator) tag(field, version string) {
	if version != "" && !matches(`\d[a-z0-9._-]*`, version) {
		v.report(field, "Write one like 1.2.3.", "%q is not a version", version)
	}
}
