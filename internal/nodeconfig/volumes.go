package nodeconfig

import (
	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/spec"
)

// volumeBootstrap returns the units of the node's data volumes. That of a system volume is there from the first boot, so that its
// component never starts on the root disk. That of any other comes once the volume is attached, since the runtime waits for it too.
func volumeBootstrap(n inventory.Node) bootstrap.Config {
	var volumes []install.Volume
	for _, v := range n.Volumes {
		attached, dependents := n.Record().Resources.Volumes[v.Name], RuntimeOf(n).Services
		if v.Mount == spec.EtcdDataDir {
			dependents = []string{etcd.Unit}
		}
		if attached.ID != "" || v.IsSystem() {
			volumes = append(volumes, install.Volume{Name: v.Name, ID: attached.ID, Size: attached.Size, Mount: v.Mount, Dependents: dependents, AtFirstBoot: v.IsSystem()})
		}
	}
	return install.Volumes(volumes)
}
