package install

import (
	"fmt"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/distro"
)

const crictl = "crictl"

// Crictl returns the container runtime's command-line client, or nothing if the cluster has no version of it.
func (c Catalog) Crictl() []Component {
	r := c.Cluster.Components.Crictl
	if r.Version == "" {
		return nil
	}
	file := fmt.Sprintf("crictl-v%s-linux-%s.tar.gz", r.Version, c.Arch)
	return []Component{c.locate(Component{Name: crictl, Binaries: []string{crictl}}, r, github("kubernetes-sigs/cri-tools", r), file, file+".sha256")}
}

// CrictlConfig tells crictl where containerd is. Without it, every command starts with warnings.
func CrictlConfig() bootstrap.Config {
	const socket = "unix:///run/containerd/containerd.sock"
	return bootstrap.Config{Files: []bootstrap.File{bootstrap.Text("/etc/crictl.yaml", "runtime-endpoint: "+socket+"\nimage-endpoint: "+socket+"\n")}}
}

// PullCommand pulls an image as the kubelet would, with containerd's mirrors and logins.
func PullCommand(image string) []string {
	return []string{bootstrap.BinDir + "/" + crictl, "pull", image}
}

// UninstallCrictl returns a script that removes crictl, and the link to it unless that is someone else's.
func UninstallCrictl(os distro.OS) string {
	const script = `[ "$(readlink %[1]s)" != %[2]s ] || rm %[1]s
rm -f %[2]s
systemctl stop %[3]s`
	return fmt.Sprintf(script, os.LinkDir+"/"+crictl, bootstrap.BinDir+"/"+crictl, Component{Name: crictl}.Unit())
}
