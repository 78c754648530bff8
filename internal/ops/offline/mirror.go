package offline

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"io/fs"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/download"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/keygen"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/mirror"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
)

const (
	// anyMirror stands in where a file names no mirror, so that each download shows its path on one.
	anyMirror         = "https://mirror.invalid"
	askKubeadmTimeout = 30 * time.Second
)

// Downloads is what the nodes of a cluster file download.
type Downloads struct {
	mirror.List
	Warnings []string `json:"warnings,omitempty"`
	// Mirrors are those that the cluster file names.
	Mirrors spec.Mirrors `json:"-"`
}

// FindDownloads asks the code that configures nodes what they download. With no architectures, it takes each image's from its name.
// kubeadmBinary is run only for a release of Kubernetes that kcl does not know.
func FindDownloads(ctx context.Context, env session.Env, doc clusterfile.Document, architectures []string, kubeadmBinary string) (*Downloads, error) {
	file, notes, err := resolve(env, doc)
	if err != nil {
		return nil, err
	}
	d := &Downloads{Warnings: append(notes, preflight.WarningsOf(file)...), Mirrors: file.Mirrors}
	d.Images, d.Packages = []mirror.Image{}, []mirror.Package{}
	if err := cmp.Or(d.addImages(file.Cluster), requireKnownOS(file)); err != nil {
		return nil, err
	}
	file.Mirrors.Files = cmp.Or(file.Mirrors.Files, anyMirror)
	choices, first := keygen.GuessChoices(file, ""), file.Nodes()[0]
	os, _ := distro.Lookup(cmp.Or(first.OS, choices.Images[first.Image].OS)) // It has been checked above.
	if file.ControlPlane.Count > 1 && os.Packages.Manager != "" && cmp.Or(file.API.Endpoint, spec.EndpointAuto) == spec.EndpointAuto {
		choices.Endpoint = spec.EndpointKeepalived // That is the choice on a cloud that has no Octavia.
	}
	_, nodes, err := keygen.Placeholders(file, choices)
	if err != nil {
		return nil, err
	}
	for i, n := range nodes {
		if i == 0 || n.Pool != nodes[i-1].Pool {
			d.addNode(n, architectures)
		}
	}
	slices.Sort(d.Architectures)
	return d, d.addKubeadmImages(ctx, file.Cluster, kubeadmBinary)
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

// addKubeadmImages completes the list for a release of Kubernetes that kcl does not know, by asking that release's kubeadm on this machine.
// If it cannot be asked, a warning says what is missing.
func (d *Downloads) addKubeadmImages(ctx context.Context, cluster *spec.Cluster, binary string) error {
	if _, known := releases.Lookup(cluster.Version); known || cluster.Swarm() {
		return nil
	}
	components := &cluster.Components
	coreDNS, pause, err := askKubeadm(ctx, binary, cluster.Version)
	if err == nil {
		components.CoreDNS.Version, components.Pause.Version = cmp.Or(components.CoreDNS.Version, coreDNS), pause
		return d.addImages(cluster)
	}
	if components.CoreDNS.Version == "" || components.Pause.Version == "" {
		d.warn("The list is incomplete: only the kubeadm of Kubernetes %s knows its CoreDNS and pause images, and it could not be queried (%v). "+
			"Pass --kubeadm with that binary, or set components.coredns.version and components.pause.version to the tags that its `kubeadm config images list` prints.",
			cluster.Version, err)
	}
	return ctx.Err()
}

func askKubeadm(ctx context.Context, binary, version string) (coreDNS, pause string, err error) {
	ctx, cancel := context.WithTimeout(ctx, askKubeadmTimeout)
	defer cancel()
	own, err := exec.CommandContext(ctx, binary, "version", "-o", "short").Output()
	if err != nil {
		return "", "", err
	}
	if found := strings.TrimSpace(string(own)); !maintenance.IsRelease(found, version) {
		return "", "", fmt.Errorf("%s is version %s", binary, found)
	}
	list, err := exec.CommandContext(ctx, binary, "config", "images", "list", "--kubernetes-version", "v"+version).Output()
	if err != nil {
		return "", "", err
	}
	if coreDNS, pause = kubeadm.ParseKubeadmTags(string(list)); coreDNS == "" || pause == "" {
		return "", "", fmt.Errorf("%s does not list both images", binary)
	}
	return coreDNS, pause, nil
}

func (d *Downloads) addNode(n inventory.Node, architectures []string) {
	if len(architectures) == 0 {
		architectures = []string{cmp.Or(n.Arch, keygen.GuessArchitecture(n.Image))}
	}
	for _, n.Build.Image.Arch = range architectures {
		d.Architectures = appendNew(d.Architectures, n.Build.Image.Arch)
		for _, component := range nodeconfig.Components(n) {
			d.addComponent(component, n.State.Cluster().Spec.Mirrors.Files)
		}
		for _, name := range nodeconfig.HostSetup(n).Packages() {
			d.Packages = appendNew(d.Packages, mirror.Package{OS: n.Distro.Name, Name: name, Mirror: nodeconfig.HostSetup(n).PackageMirror()})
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
		d.warn("kcl knows no download source for %s, so `kcl mirror fetch` saves it only with --from-files.", file.Path)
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

// locateFile derives the publisher's URL from the mirror's, in which each host has a directory.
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

// Transport trusts what nodes trust: the system's CA certificates, and mirrors.ca.
func (d *Downloads) Transport() download.Transport {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM([]byte(d.Mirrors.CA))
	return download.Transport{Roots: roots}
}
