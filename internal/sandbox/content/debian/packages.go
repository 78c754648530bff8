package debian

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"example.com/kcl/internal/sandbox/content/cache"
)

// The packages that are fetched for their binaries alone.
const (
	Containerd = "containerd"
	Runc       = "runc"
	CNIPlugins = "containernetworking-plugins"
	Busybox    = "busybox-static"

	binaryPackages = Containerd + " " + Runc + " " + CNIPlugins + " " + Busybox
)

// netfilterPackages are fetched with all that they depend on, down to libc.
// That set serves both the repository and kube-proxy's image, and it does not
// depend on when the node image was built.
const netfilterPackages = "iptables nftables conntrack"

const indexFile = "packages.json"

// Package is a Debian package, fetched and unpacked.
type Package struct {
	// Control is the package's control paragraph.
	Control string
	// Netfilter is set for iptables, nftables, conntrack and what they depend on.
	Netfilter bool
	// Deb is the package file and Root the directory that it is unpacked in.
	Deb, Root string `json:"-"`
}

// Name returns the package's name.
func (p Package) Name() string { return p.field("Package") }

// UpstreamVersion returns the version without Debian's epoch, revision and
// repackaging marks: 1.6.20 for 1:1.6.20~ds1-1.
func (p Package) UpstreamVersion() string {
	return regexp.MustCompile(`^(?:\d+:)?([\d.]*)`).FindStringSubmatch(p.field("Version"))[1]
}

func (p Package) field(name string) string {
	for line := range strings.Lines(p.Control) {
		if value, ok := strings.CutPrefix(line, name+":"); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// ReadPackages returns, by name, the packages in directories such as the one built by [Packages].
func ReadPackages(dirs ...string) (map[string]Package, error) {
	packages := map[string]Package{}
	for _, dir := range dirs {
		var list []Package
		data, err := os.ReadFile(filepath.Join(dir, indexFile))
		if err == nil {
			err = json.Unmarshal(data, &list)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read the cached Debian packages: %w; delete %s to have them fetched again", err, filepath.Dir(dir))
		}
		for _, p := range list {
			packages[p.Name()] = p.in(dir)
		}
	}
	return packages, nil
}

func (p Package) in(dir string) Package {
	p.Root = filepath.Join(dir, p.Name())
	p.Deb = p.Root + ".deb"
	return p
}

// Packages is a directory of Debian packages, to be read with [ReadPackages].
func Packages() *cache.Part {
	return &cache.Part{
		Name:   "debian-packages",
		Title:  "Debian's packages",
		Recipe: append([]string{"1", runtime.GOARCH, binaryPackages, netfilterPackages}, sources()...),
		Tools:  aptTools(),
		Build:  buildPackages,
	}
}

func buildPackages(ctx context.Context, job *cache.Job) error {
	err := download(ctx, job, nil, "apt-get install --yes --download-only "+netfilterPackages, "apt-get download "+binaryPackages)
	if err != nil {
		return err
	}
	return unpackAll(ctx, job, func(p Package) bool { return !slices.Contains(strings.Fields(binaryPackages), p.Name()) })
}

// unpackAll takes the package files from the scratch directory, and writes their index.
func unpackAll(ctx context.Context, job *cache.Job, isNetfilter func(Package) bool) error {
	files, err := os.ReadDir(job.Scratch)
	if err != nil {
		return err
	}
	var list []Package
	for _, file := range files {
		if filepath.Ext(file.Name()) != ".deb" {
			continue
		}
		p, err := unpack(ctx, job, filepath.Join(job.Scratch, file.Name()))
		if err != nil {
			return err
		}
		p.Netfilter = isNetfilter(p)
		list = append(list, p)
	}
	index, err := json.Marshal(list)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(job.Out, indexFile), index, 0o644)
}

// aptConfig makes a directory the root of an OS, and apt's archive.
const aptConfig = `Dir "%[1]s";
Dir::State::status "%[1]s/status";
Dir::Cache::archives "%[1]s";
APT::Install-Recommends "false";
APT::Sandbox::User "root";
Acquire::Languages "none";
Acquire::Retries "3";
`

// download runs apt for an OS with the given dpkg status, and leaves the package files in the scratch directory.
func download(ctx context.Context, job *cache.Job, status []byte, commands ...string) error {
	root := job.Scratch
	config := filepath.Join(root, "apt.conf")
	for _, dir := range []string{"etc/apt/apt.conf.d", "etc/apt/preferences.d", "var/lib/apt/lists/partial", "var/cache/apt", "partial"} {
		if err := os.MkdirAll(filepath.Join(root, dir), 0o755); err != nil {
			return err
		}
	}
	err := errors.Join(
		os.WriteFile(config, fmt.Appendf(nil, aptConfig, root), 0o644),
		os.WriteFile(filepath.Join(root, "status"), status, 0o644),
		os.WriteFile(filepath.Join(root, "etc/apt/sources.list"), []byte(strings.Join(sources(), "\n")+"\n"), 0o644))
	if err != nil {
		return err
	}
	for _, command := range append([]string{"apt-get update --error-on=any"}, commands...) {
		if err := job.Run(ctx, cache.Command{Args: strings.Fields(command), Env: []string{"APT_CONFIG=" + config}}); err != nil {
			return err
		}
	}
	return nil
}

func unpack(ctx context.Context, job *cache.Job, deb string) (Package, error) {
	control, err := job.Output(ctx, cache.Command{Args: []string{"dpkg-deb", "--field", deb}})
	if err != nil {
		return Package{}, err
	}
	p := Package{Control: control}.in(job.Out)
	if err := job.Run(ctx, cache.Command{Args: []string{"dpkg-deb", "--extract", deb, p.Root}}); err != nil {
		return Package{}, err
	}
	return p, os.Rename(deb, p.Deb)
}
