// Package install turns a stock image into a host for a cluster: it returns the
// units that prepare the system and download the cluster's programs.
package install

import (
	_ "embed"
	"fmt"
	"net/netip"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/spec"
)

var (
	//go:embed assets/kcl-prepare.service
	prepareUnit string
	//go:embed assets/kcl-prepare.sh
	prepareScript string
	//go:embed assets/sysctl.conf
	sysctlConf string
	//go:embed assets/kcl-packages.service
	packagesUnit string
	//go:embed assets/kcl-packages.sh
	packagesScript string
)

// The units of Host.
const (
	PrepareUnit  = "kcl-prepare.service"
	PackagesUnit = "kcl-packages.service"
)

// Name is a line of the hosts file.
type Name struct {
	Address netip.Addr
	Name    string
}

// Host returns what every node needs before anything else.
func Host(os distro.OS, mirrors spec.Mirrors, names []Name) bootstrap.Config {
	var hosts strings.Builder
	for _, n := range names {
		fmt.Fprintf(&hosts, "%s %s\n", n.Address, n.Name)
	}
	config := bootstrap.Config{
		Files: []bootstrap.File{
			bootstrap.Script("kcl-prepare", prepareScript),
			bootstrap.Script("kcl-packages", packagesScript),
			bootstrap.Text("/etc/kcl/hosts", hosts.String()).Restarts(PrepareUnit),
			bootstrap.Text("/etc/sysctl.d/90-kcl.conf", sysctlConf).Restarts(PrepareUnit),
		},
		Units: []bootstrap.Unit{
			{Name: PrepareUnit, Content: prepareUnit, Enable: true},
			{Name: PackagesUnit, Content: packagesUnit, Enable: true},
		},
	}
	env := map[string]string{"KCL_PACKAGE_MIRROR": mirrors.Packages, "KCL_CA_UPDATE": ""}
	if mirrors.CA != "" {
		env["KCL_CA_UPDATE"] = os.CAUpdate
		config.Files = append(config.Files, bootstrap.Text(os.CADir+"/kcl-mirrors.crt", mirrors.CA+"\n").Restarts(PrepareUnit))
	}
	config.Files = append(config.Files, bootstrap.Env("/etc/kcl/host.env", env).Restarts(PrepareUnit))
	return config
}
