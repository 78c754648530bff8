package offline

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"io/fs"
	"net/url"
	"slices"
	"strings"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/download"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/keygen"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/mirror"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
)

// anyMirror stands in where a file names no mirror, so that each download shows its path on one.
const anyMirror = "https://mirror.invalid"

// Downloads is what the nodes of a cluster file download.
type Downloads struct {
	mirror.List
	Warnings []string `json:"warnings,omitempty"`
	// Mirrors are the file's.
	Mirrors spec.Mirrors `json:"-"`
}

// ListDownloads asks the code that configures nodes, with no network. Given no
// architectures, it takes each image's from its name.
func ListDownloads(env session.Env, file clusterfile.Document, architectures []string) (*Downloads, error) {
	resolved, warnings, err := resolveOffline(env, file)
	if err != nil {
		return nil, err
	}
	d := &Downloads{Warnings: warnings, Mirrors: resolved.Mirrors}
	d.Images, d.Packages = []mirror.Image{}, []mirror.Package{}
	if err := d.addImages(resolved.Cluster); err != nil {
		return nil, err
	}
	for _, n := range resolved.Nodes() {
		if _, err := distro.Lookup(guessOS(n)); err != nil {
			return nil, badField(resolved, "os", fmt.Sprintf("the name of the image %q does not show a supported system", n.Image),
				"Set `os` to one of "+strings.Join(distro.Names(), ", ")+".")
		}
	}
	resolved.Mirrors.Files = cmp.Or(resolved.Mirrors.Files, anyMirror)
	choices := keygen.GuessChoices(resolved, "")
	first, _ := distro.Lookup(guessOS(resolved.Nodes()[0])) // It was found above.
	if resolved.ControlPlane.Count > 1 && first.Packages.Manager != "" && cmp.Or(resolved.API.Endpoint, spec.EndpointAuto) == spec.EndpointAuto {
		// That is the choice on a cloud that has no Octavia.
		choices.Endpoint = spec.EndpointKeepalived
	}
	_, all, err := keygen.Placeholders(resolved, choices)
	if err != nil {
		return nil, err
	}
	for i, m := range all {
		if i == 0 || m.Pool != all[i-1].Pool {
			d.addNode(m, architectures)
		}
	}
	slices.Sort(d.Architectures)
	return d, nil
}

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func (d *Downloads) warn(format string, args ...any) {
	d.Warnings = appendNew(d.Warnings, fmt.Sprintf(format, args...))
}

func (d *Downloads) addImages(cluster *spec.Cluster) error {
	for _, name := range nodeconfig.RuntimeFor(cluster).Images(cluster) {
		image, err := mirror.NewImage(name, kubeadm.UpstreamImage(cluster, name))
		if err != nil {
			return failure.New(failure.BadInput, "nodes would pull %q, which is not an image reference", name).
				WithFix("Check components.verify.image, and the images that `kubeadm` and `containerd` name.")
		}
		d.Images = appendNew(d.Images, image)
	}
	return nil
}

func (d *Downloads) addNode(m inventory.Node, architectures []string) {
	if len(architectures) == 0 {
		architectures = []string{keygen.GuessArchitecture(m.Image)}
	}
	for _, m.Build.Image.Arch = range architectures {
		d.Architectures = appendNew(d.Architectures, m.Build.Image.Arch)
		for _, component := range nodeconfig.Components(m) {
			d.addComponent(component, m.State.Cluster().Spec.Mirrors.Files)
		}
		for _, name := range nodeconfig.HostSetup(m).Packages() {
			d.Packages = appendNew(d.Packages, mirror.Package{OS: m.Distro.Name, Name: name, Mirror: nodeconfig.HostSetup(m).PackageMirror()})
		}
	}
}

func (d *Downloads) addComponent(c install.Component, base string) {
	file := locateFile(c.Name, c.URL, base)
	file.Name, file.SHA256 = c.File, c.SHA256
	switch {
	case file.Path == "":
		d.warn("Nodes get %s from its own url, not from mirrors.files, so `kcl mirror fetch` leaves it out. To have it mirrored, write the url as MIRROR/HOST/PATH.", c.Name)
	case file.URL == "":
		d.warn("kcl knows no publisher of %s, so `kcl mirror fetch` saves it only with --from-files.", file.Path)
	}
	if c.SHA256 != "" && slices.ContainsFunc(d.Files, func(f mirror.File) bool { return f.Component == c.Name && f.Path != file.Path }) {
		d.warn("components.%s.sha256 can match only one of the builds that are listed.", c.Name)
	}
	// A node reads the checksum file only if it has no hash.
	if c.SHA256 != "" || c.ChecksumURL == "" {
		d.Files = appendNew(d.Files, file)
		return
	}
	checksums := locateFile(c.Name, c.ChecksumURL, base)
	file.Checksums, checksums.IsChecksums = checksums.Path, true
	d.Files = appendNew(appendNew(d.Files, file), checksums)
}

// locateFile reads the publisher's address off a mirror's, where each host has a folder.
func locateFile(component, address, base string) mirror.File {
	rest, mirrored := strings.CutPrefix(address, base+"/")
	path, err := url.PathUnescape(rest)
	if !mirrored || err != nil || !fs.ValidPath(path) || strings.ContainsAny(rest, "?#") || strings.ContainsAny(path, "\\\r\n") {
		return mirror.File{Component: component, URL: address}
	}
	file := mirror.File{Component: component, Path: path}
	if host, _, ok := strings.Cut(path, "/"); ok && strings.Contains(host, ".") {
		file.URL = "https://" + rest
	}
	return file
}

// Transport trusts what nodes trust: the system's authorities, and mirrors.ca.
func (d *Downloads) Transport() download.Transport {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM([]byte(d.Mirrors.CA))
	return download.Transport{Roots: roots}
}
