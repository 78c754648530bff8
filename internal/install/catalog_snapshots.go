package install

import (
	"fmt"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/distro"
)

// Age encrypts the snapshots that leave a node. No checksum is published for it.
func (c Catalog) Age() Component {
	r := c.Cluster.Components.AgeRelease()
	return c.locate(Component{Name: "age", Binaries: []string{"age"}},
		r, github("FiloSottile/age", r), fmt.Sprintf("age-v%s-linux-%s.tar.gz", r.Version, c.Arch), "")
}

// Etcdutl restores a snapshot. It comes in etcd's archive, but is a separate component, because any change to the etcd component
// restarts etcd.
func (c Catalog) Etcdutl() Component {
	etcdutl := c.Etcd(true)
	etcdutl.Name, etcdutl.Binaries = "etcdutl", []string{"etcdutl"}
	return etcdutl
}

// OnDemand returns the environment file that the component's unit needs on a node that does not download it at boot.
func (c Component) OnDemand(os distro.OS) bootstrap.File {
	return bootstrap.Env("/etc/kcl/components/"+c.Name+".env", c.env(os)).Restarts(c.Unit())
}
