// Package content builds what the sandbox's servers boot and download, and
// serves the downloads as a mirror in the publishers' own layout.
//
// Everything is built once, from Debian packages, Go modules and Kubernetes'
// release, and kept in a cache; plan.go lists the parts. The cache also holds
// each part's build log, and requests.log, where a mirror notes every request.
package content

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"

	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/sandbox/content/cache"
	"example.com/kcl/internal/sandbox/content/debian"
	"example.com/kcl/internal/sandbox/content/flatcar"
	"example.com/kcl/internal/sandbox/content/gobuild"
	"example.com/kcl/internal/sandbox/content/kubernetes"
)

// NextImage is debian-12 under a second name, for replacing nodes' images.
const NextImage = "debian-12-next"

// Options says what to build, and where.
type Options struct {
	// Cache is the directory that keeps what is built. The default is kcl/sandbox
	// in the user's cache directory.
	Cache string
	// UpstreamContainerd serves the containerd that real clouds get instead of
	// Debian's older one. It takes minutes to compile.
	UpstreamContainerd bool
	// Full serves kcl's default Kubernetes in place of the prebuilt one, and adds crictl and the add-ons' images.
	Full bool
	// Kubernetes lists more releases to serve, such as 1.36.8.
	Kubernetes []string
	// BakedImage also builds the image of that name.
	BakedImage bool
	// Load lists OCI or docker archives to add to the registry.
	Load []string
	// Progress gets a line when a part starts or ends, and a heartbeat. It may be nil.
	Progress io.Writer
}

// DefaultKubernetes returns the release that the site defaults name.
func (o Options) DefaultKubernetes() string {
	if o.Full {
		return releases.Default().Patch
	}
	return kubernetes.Prebuilt
}

// Content is everything that servers boot and download, ready on disk.
type Content struct {
	images     map[string]string // root directories
	tools      map[string]string
	sites      []string // directories served together under /files/
	repository string   // directory served under /debian/
	layouts    []string // OCI layouts served under /v2/
	requestLog string
	versions   versions
}

// versions are those that differ from kcl's defaults, or may.
type versions struct {
	kubernetes, containerd, runc, cni, docker, busybox string
	// These are empty unless the content is full.
	crictl, kubeRouter, metricsServer string
}

// Build builds what is missing from the cache. With nothing missing it needs
// no network, no root and no other binary. After a failure or an interrupt,
// the next call continues from the parts that were finished.
func Build(ctx context.Context, options Options) (*Content, error) {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		return nil, fmt.Errorf("the sandbox's servers need Linux on amd64 or arm64, and this is %s on %s; "+
			"use `kcl sandbox up --no-nodes` for the APIs alone", runtime.GOOS, runtime.GOARCH)
	}
	store, err := OpenStore(options.Cache)
	if err != nil {
		return nil, err
	}
	p, err := newPlan(options)
	if err != nil {
		return nil, err
	}
	if err := store.Build(ctx, options.Progress, p.parts()...); err != nil {
		return nil, err
	}
	served, err := readVersions(options, store.Dir(p.packages), store.Dir(p.docker))
	if err != nil {
		return nil, err
	}
	images := map[string]string{"debian-12": store.Dir(p.image), NextImage: store.Dir(p.image), flatcar.ImageName: store.Dir(p.standIn)}
	if p.baked != nil {
		images[BakedImage] = store.Dir(p.baked)
	}
	return &Content{
		images: images,
		tools: map[string]string{
			"kubeadm":           filepath.Join(store.Dir(p.kube), "kubeadm"),
			"ignition-validate": filepath.Join(store.Dir(p.docker), debian.Ignition, "usr/bin/ignition-validate"),
		},
		sites:      dirs(store, p.sites),
		repository: store.Dir(p.repository),
		layouts:    dirs(store, p.layouts),
		requestLog: filepath.Join(string(store), "requests.log"),
		versions:   served,
	}, nil
}

// Images maps the name of each server image to its root directory, which must
// not be written to.
func (c *Content) Images() map[string]string {
	return maps.Clone(c.images)
}

// Tools maps the names of binaries that check nodes' files, and run on this machine, to their paths.
func (c *Content) Tools() map[string]string { return maps.Clone(c.tools) }

// OpenStore returns the cache in dir, or the default one if dir is empty.
func OpenStore(dir string) (cache.Store, error) {
	if dir == "" {
		base, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("cannot find a directory for the sandbox's cache: %w; set XDG_CACHE_HOME", err)
		}
		dir = filepath.Join(base, "kcl", "sandbox")
	}
	dir, err := filepath.Abs(dir)
	return cache.Store(dir), err
}

func readVersions(options Options, packageDirs ...string) (versions, error) {
	packages, err := debian.ReadPackages(packageDirs...)
	if err != nil {
		return versions{}, err
	}
	v := versions{
		kubernetes: options.DefaultKubernetes(),
		containerd: packages[debian.Containerd].UpstreamVersion(),
		runc:       packages[debian.Runc].UpstreamVersion(),
		cni:        packages[debian.CNIPlugins].UpstreamVersion(),
		docker:     packages[debian.Docker].UpstreamVersion(),
		busybox:    packages[debian.Busybox].UpstreamVersion(),
	}
	if options.UpstreamContainerd {
		v.containerd = gobuild.ContainerdVersion
	}
	if options.Full {
		v.crictl, v.kubeRouter, v.metricsServer = gobuild.CrictlVersion, gobuild.KubeRouterVersion, gobuild.MetricsServerVersion
	}
	return v, nil
}

func dirs(store cache.Store, parts []*cache.Part) []string {
	var list []string
	for _, p := range parts {
		list = append(list, store.Dir(p))
	}
	return list
}
