// Package release lays binaries out as their publishers do: the same paths,
// archive members and checksum files, under a directory named for the host.
package release

import (
	"fmt"
	"path"
	"runtime"

	"example.com/kcl/internal/sandbox/content/kubernetes"
)

const arch = runtime.GOARCH

// Site is the directory that releases are written to. Its methods take a version
// without a leading v, and the directory that holds the binaries.
type Site string

func github(repository, version string) string {
	return "github.com/" + repository + "/releases/download/v" + version
}

// Kubernetes adds kubeadm, kubelet and kubectl.
func (s Site) Kubernetes(version, bin string) error {
	for _, name := range kubernetes.NodeBinaries() {
		file := "dl.k8s.io/" + kubernetes.SitePath(version, name)
		if err := s.link(file, bin, name); err != nil {
			return err
		}
		sum, err := s.sha256(file)
		if err != nil {
			return err
		}
		if err := s.write(file+".sha256", sum); err != nil {
			return err
		}
	}
	return nil
}

// Containerd adds containerd, its shim and ctr.
func (s Site) Containerd(version, bin string) error {
	file := path.Join(github("containerd/containerd", version), fmt.Sprintf("containerd-%s-linux-%s.tar.gz", version, arch))
	if err := s.archive(file, "bin/", bin, "containerd", "containerd-shim-runc-v2", "ctr"); err != nil {
		return err
	}
	return s.checksum(file, file+".sha256sum")
}

// Runc adds runc.
func (s Site) Runc(version, bin string) error {
	dir := github("opencontainers/runc", version)
	file := dir + "/runc." + arch
	if err := s.link(file, bin, "runc"); err != nil {
		return err
	}
	return s.checksum(file, dir+"/runc.sha256sum")
}

// CNIPlugins adds every binary in bin.
func (s Site) CNIPlugins(version, bin string) error {
	file := path.Join(github("containernetworking/plugins", version), fmt.Sprintf("cni-plugins-linux-%s-v%s.tgz", arch, version))
	plugins, err := fileNames(bin)
	if err != nil {
		return err
	}
	if err := s.archive(file, "./", bin, plugins...); err != nil {
		return err
	}
	return s.checksum(file, file+".sha256")
}

// Etcd adds etcd, etcdctl and etcdutl.
func (s Site) Etcd(version, bin string) error {
	dir, name := github("etcd-io/etcd", version), fmt.Sprintf("etcd-v%s-linux-%s", version, arch)
	file := path.Join(dir, name+".tar.gz")
	if err := s.archive(file, name+"/", bin, "etcd", "etcdctl", "etcdutl"); err != nil {
		return err
	}
	return s.checksum(file, dir+"/SHA256SUMS")
}

// Docker adds Docker's static release, for which no checksum is published. Its binaries are in many directories.
func (s Site) Docker(version string, binaries map[string]string) error {
	machine := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[arch]
	return s.pack(fmt.Sprintf("download.docker.com/linux/static/stable/%s/docker-%s.tgz", machine, version), "docker/", binaries)
}

// Flannel adds flanneld, for which no checksum is published.
func (s Site) Flannel(version, bin string) error {
	return s.link(github("flannel-io/flannel", version)+"/flanneld-"+arch, bin, "flanneld")
}
