package install

// Docker is Docker's static release, which brings its own containerd and runc.
// No checksum is published for it.
func (c Catalog) Docker() Component {
	r := c.Cluster.Components.Docker
	arch := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[c.Arch]
	binaries := []string{"dockerd", "docker", "docker-init", "docker-proxy", "containerd", "containerd-shim-runc-v2", "runc"}
	return c.locate(Component{Name: "docker", Binaries: binaries},
		r, "download.docker.com/linux/static/stable/"+arch, "docker-"+r.Version+".tgz", "")
}
