package content

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"example.com/kcl/internal/sandbox/content/cache"
	"example.com/kcl/internal/sandbox/content/debian"
	"example.com/kcl/internal/sandbox/content/gobuild"
	"example.com/kcl/internal/sandbox/content/kubernetes"
	"example.com/kcl/internal/sandbox/content/oci"
)

const (
	// imagesRevision is raised when this file or package oci changes what is written.
	imagesRevision = "1"

	// pauseName is what the kubeadm of kubernetes.Prebuilt asks for. The binary in it is this project's own.
	pauseName         = "registry.k8s.io/pause:3.10.1"
	busyboxRepository = "docker.io/library/busybox"
)

// baseFiles is what binaries expect of any OS.
func baseFiles() oci.Layer {
	return oci.Layer{
		"etc/passwd":        oci.Text("root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n"),
		"etc/group":         oci.Text("root:x:0:\nnogroup:x:65534:\n"),
		"etc/nsswitch.conf": oci.Text("hosts: files dns\n"),
		"root":              oci.Directory(0o700),
		"run":               oci.Directory(0o755),
		"tmp":               oci.Directory(0o1777),
		"var/run":           oci.Symlink("../run"),
	}
}

func kubernetesImages(version string, kube, packages *cache.Part) *cache.Part {
	return &cache.Part{
		Name:   "images-kubernetes",
		Title:  "the container images of Kubernetes " + version,
		Recipe: []string{imagesRevision},
		Needs:  []*cache.Part{kube, packages},
		Build: func(_ context.Context, job *cache.Job) error {
			libc, netfilter, err := debianLayers(job.Dir(packages))
			if err != nil {
				return err
			}
			images := []oci.Image{kubernetesImage(version, job.Dir(kube), "kube-proxy", libc, netfilter)}
			for _, name := range kubernetes.ControlPlaneBinaries() {
				images = append(images, kubernetesImage(version, job.Dir(kube), name, libc))
			}
			return oci.Write(job.Out, images...)
		},
	}
}

func kubernetesImage(version, bin, name string, below ...oci.Layer) oci.Image {
	return oci.Image{
		Name:   "registry.k8s.io/" + name + ":v" + version,
		Layers: append(below, oci.Layer{"usr/local/bin/" + name: oci.Binary(filepath.Join(bin, name))}),
	}
}

// debianLayers returns libc, which conda-forge's builds need, and what
// kube-proxy needs on top of it.
func debianLayers(packagesDir string) (libc, netfilter oci.Layer, err error) {
	packages, err := debian.ReadPackages(packagesDir)
	if err != nil {
		return nil, nil, err
	}
	libc, netfilter = baseFiles(), oci.Layer{}
	for name, p := range packages {
		switch {
		case name == "libc6":
			err = errors.Join(err, libc.AddTree(p.Root, unusedInImages))
		case p.Netfilter:
			err = errors.Join(err, netfilter.AddTree(p.Root, unusedInImages))
		}
	}
	linkIptables(netfilter)
	return libc, netfilter, err
}

func unusedInImages(dir string) bool { return dir == "usr/share" || path.Base(dir) == "gconv" }

// linkIptables adds the links that installing the package would have made.
func linkIptables(layer oci.Layer) {
	for _, name := range []string{"iptables", "ip6tables"} {
		for _, suffix := range []string{"", "-save", "-restore"} {
			layer["usr/sbin/"+name+suffix] = oci.Symlink("xtables-nft-multi")
		}
	}
}

// DebianLayer returns a small root file system with the files of every package in a
// directory built by [debian.WithDependencies]. No package's scripts have run.
func DebianLayer(packagesDir string) (oci.Layer, error) {
	packages, err := debian.ReadPackages(packagesDir)
	layer := baseFiles()
	for _, p := range packages {
		err = errors.Join(err, layer.AddTree(p.Root, unusedInImages))
	}
	return layer, err
}

func pauseAndCoreDNSImages(binaries *cache.Part) *cache.Part {
	return &cache.Part{
		Name:   "images-pause-coredns",
		Title:  "the container images of pause and CoreDNS",
		Recipe: []string{imagesRevision, pauseName},
		Needs:  []*cache.Part{binaries},
		Build: func(_ context.Context, job *cache.Job) error {
			bin := job.Dir(binaries)
			return oci.Write(job.Out, pauseImage(pauseName, bin), oci.Image{
				Name:       "registry.k8s.io/coredns/coredns:v" + gobuild.CoreDNSVersion,
				Layers:     []oci.Layer{{"coredns": oci.Binary(filepath.Join(bin, "coredns")).WithLowPorts()}},
				User:       "65532:65532",
				Entrypoint: []string{"/coredns"},
			})
		},
	}
}

func pauseImage(name, bin string) oci.Image {
	return oci.Image{
		Name:       name,
		Layers:     []oci.Layer{{"pause": oci.Binary(filepath.Join(bin, "pause"))}},
		User:       "65535:65535",
		Entrypoint: []string{"/pause"},
	}
}

// pauseImageFor has the name that the kubeadm of a release asks for.
func pauseImageFor(version string, kube, binaries *cache.Part) *cache.Part {
	return &cache.Part{
		Name:   "images-pause",
		Title:  "the pause image of Kubernetes " + version,
		Recipe: []string{imagesRevision},
		Needs:  []*cache.Part{kube, binaries},
		Build: func(ctx context.Context, job *cache.Job) error {
			kubeadm := filepath.Join(job.Dir(kube), "kubeadm")
			images, err := job.Output(ctx, cache.Command{Args: []string{kubeadm, "config", "images", "list", "--kubernetes-version", "v" + version}})
			if err != nil {
				return err
			}
			for name := range strings.FieldsSeq(images) {
				if strings.HasPrefix(name, "registry.k8s.io/pause:") {
					return oci.Write(job.Out, pauseImage(name, job.Dir(binaries)))
				}
			}
			return fmt.Errorf("kubeadm lists no pause image among %q", images)
		},
	}
}

func busyboxImage(packages *cache.Part) *cache.Part {
	return &cache.Part{
		Name:   "images-busybox",
		Title:  "the container image of busybox",
		Recipe: []string{imagesRevision},
		Needs:  []*cache.Part{packages},
		Build: func(ctx context.Context, job *cache.Job) error {
			all, err := debian.ReadPackages(job.Dir(packages))
			if err != nil {
				return err
			}
			files, err := BusyboxLayer(ctx, job, packages)
			if err != nil {
				return err
			}
			return oci.Write(job.Out, oci.Image{
				Name:   busyboxRepository + ":" + all[debian.Busybox].UpstreamVersion(),
				Layers: []oci.Layer{files},
				Cmd:    []string{"sh"},
			})
		},
	}
}

// BusyboxLayer returns a small root file system with every applet of the BusyBox in packages, which is [debian.Packages].
func BusyboxLayer(ctx context.Context, job *cache.Job, packages *cache.Part) (oci.Layer, error) {
	all, err := debian.ReadPackages(job.Dir(packages))
	if err != nil {
		return nil, err
	}
	binary := filepath.Join(all[debian.Busybox].Root, "bin/busybox")
	applets, err := job.Output(ctx, cache.Command{Args: []string{binary, "--list"}})
	if err != nil {
		return nil, err
	}
	files := baseFiles()
	for applet := range strings.FieldsSeq(applets) {
		files["bin/"+applet] = oci.Symlink("busybox")
	}
	files["bin/busybox"] = oci.Binary(binary)
	return files, nil
}

// loadedImages is keyed by the archive's place, size and time, since hashing
// it would slow down every start.
func loadedImages(archive string) (*cache.Part, error) {
	var info os.FileInfo
	file, err := filepath.Abs(archive)
	if err == nil {
		info, err = os.Stat(file)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot load images: %w; give the path of an OCI or docker archive", err)
	}
	return &cache.Part{
		Name:   "images-loaded",
		Title:  "the container images from " + archive,
		Recipe: []string{imagesRevision, file, fmt.Sprint(info.Size(), info.ModTime().UnixNano())},
		Build:  func(_ context.Context, job *cache.Job) error { return oci.Import(file, job.Out) },
	}, nil
}
