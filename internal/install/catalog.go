package install

import (
	"fmt"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/spec"
)

// CNIDir holds the network plugins.
const CNIDir = "/opt/cni/bin"

// Catalog knows where each publisher keeps its releases and checksums.
type Catalog struct {
	Cluster *spec.Cluster
	// Arch is amd64 or arm64.
	Arch string
	OS   distro.OS
}

// Containerd is the container runtime.
func (c Catalog) Containerd() Component {
	r := c.Cluster.Components.Containerd
	build := "containerd"
	// A pinned URL or checksum refers to the usual build, which other pools may need.
	if c.OS.OldLibc && r.Source == (spec.Source{}) {
		build = "containerd-static"
	}
	file := fmt.Sprintf("%s-%s-linux-%s.tar.gz", build, r.Version, c.Arch)
	return c.locate(Component{Name: "containerd", Binaries: []string{"containerd", "containerd-shim-runc-v2", "ctr"}},
		r, github("containerd/containerd", r), file, file+".sha256sum")
}

// Runc starts containers.
func (c Catalog) Runc() Component {
	r := c.Cluster.Components.Runc
	return c.locate(Component{Name: "runc", Binaries: []string{"runc"}},
		r, github("opencontainers/runc", r), "runc."+c.Arch, "runc.sha256sum")
}

// CNI is the set of network plugins that give pods addresses from flannel's subnets.
func (c Catalog) CNI() Component {
	r := c.Cluster.Components.CNI
	file := fmt.Sprintf("cni-plugins-linux-%s-v%s.tgz", c.Arch, r.Version)
	return c.locate(Component{
		Name: "cni", Binaries: []string{"bridge", "host-local", "loopback", "portmap"},
		Dest: CNIDir, Search: []string{CNIDir, "/usr/lib/cni"},
	}, r, github("containernetworking/plugins", r), file, file+".sha256")
}

// Etcd is etcdctl and, for a member, the server.
func (c Catalog) Etcd(member bool) Component {
	r := c.Cluster.Components.Etcd
	etcd := Component{Name: "etcd", Binaries: []string{"etcdctl"}, VersionArgs: "version"}
	if member {
		etcd.Binaries = append(etcd.Binaries, "etcd")
	}
	return c.locate(etcd, r, github("etcd-io/etcd", r), fmt.Sprintf("etcd-v%s-linux-%s.tar.gz", r.Version, c.Arch), "SHA256SUMS")
}

// Flannel is flanneld, for which no checksum is published.
func (c Catalog) Flannel() Component {
	r := c.Cluster.Components.Flannel
	return c.locate(Component{Name: "flannel", Binaries: []string{"flanneld"}},
		r, github("flannel-io/flannel", r), "flanneld-"+c.Arch, "")
}

// Kubernetes is kubeadm, kubelet and, for the control plane, kubectl.
func (c Catalog) Kubernetes(controlPlane bool) []Component {
	binary := func(name, versionArgs string, source spec.Source) Component {
		dir := fmt.Sprintf("dl.k8s.io/release/v%s/bin/linux/%s", c.Cluster.Version, c.Arch)
		return c.locate(Component{Name: name, Binaries: []string{name}, VersionArgs: versionArgs},
			spec.Release{Version: c.Cluster.Version, Source: source}, dir, name, name+".sha256")
	}
	pins := c.Cluster.Components
	components := []Component{binary("kubeadm", "version -o short", pins.Kubeadm), binary("kubelet", "", pins.Kubelet)}
	if controlPlane {
		components = append(components, binary("kubectl", "version --client", pins.Kubectl))
	}
	return components
}

func github(repository string, r spec.Release) string {
	return "github.com/" + repository + "/releases/download/v" + r.Version
}

// locate fills in the addresses. A mirror holds each host's tree under the host's name.
func (c Catalog) locate(component Component, r spec.Release, dir, file, checksums string) Component {
	base := "https://" + dir + "/"
	if mirror := c.Cluster.Mirrors.Files; mirror != "" {
		base = strings.TrimSuffix(mirror, "/") + "/" + dir + "/"
	}
	component.Version, component.File, component.URL, component.SHA256 = r.Version, file, base+file, r.SHA256
	if checksums != "" {
		component.ChecksumURL = base + checksums
	}
	if component.Dest == "" {
		component.Dest = bootstrap.BinDir
		component.Search = []string{"/usr/local/bin", "/usr/local/sbin", "/usr/bin", "/usr/sbin"}
	}
	if component.VersionArgs == "" {
		component.VersionArgs = "--version"
	}
	if r.URL != "" {
		component.URL = r.URL
	}
	if r.Source != (spec.Source{}) {
		// The user pinned an exact file, so a binary in the image is not used, even if its version matches.
		component.Search = nil
	}
	return component
}
