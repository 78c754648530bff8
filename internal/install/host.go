// Package install turns a stock image into a host for a cluster: it returns the
// units that prepare the system and download the cluster's programs.
package install

import (
	_ "embed"
	"fmt"
	"net/netip"
	"slices"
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

// The units of a Host.
const (
	PrepareUnit  = "kcl-prepare.service"
	PackagesUnit = "kcl-packages.service"
)

// Name is a line of the hosts file.
type Name struct {
	Address netip.Addr
	Name    string
}

// Host is what a node is told of its surroundings.
type Host struct {
	OS      distro.OS
	Names   []Name
	Mirrors spec.Mirrors
	// CloudCA is the PEM text of the authority behind the cloud's APIs, if it is a private one.
	CloudCA string
	NTP     []string
	// SSHKeys are the users' own, for the image's login user.
	SSHKeys []string
}

// Packages lists those of the system's that a node installs, unless it has them.
func (h Host) Packages() []string {
	if len(h.NTP) > 0 {
		return []string{"iptables", "systemd-timesyncd"}
	}
	return []string{"iptables"}
}

// Bootstrap returns what every node needs before anything else.
func (h Host) Bootstrap() bootstrap.Config {
	var hosts strings.Builder
	for _, n := range h.Names {
		fmt.Fprintf(&hosts, "%s %s\n", n.Address, n.Name)
	}
	env := map[string]string{"KCL_PACKAGE_MIRROR": h.Mirrors.Packages, "KCL_CA_UPDATE": ""}
	if len(h.NTP) > 0 {
		env["KCL_NTP"] = strings.Join(h.NTP, " ")
	}
	authorities := h.authorities()
	if len(authorities) > 0 {
		env["KCL_CA_UPDATE"] = h.OS.CAUpdate
	}
	return bootstrap.Config{
		Files: slices.Concat([]bootstrap.File{
			bootstrap.Script("kcl-prepare", prepareScript),
			bootstrap.Script("kcl-packages", packagesScript),
			bootstrap.Text("/etc/kcl/hosts", hosts.String()).Restarts(PrepareUnit),
			bootstrap.Text("/etc/sysctl.d/90-kcl.conf", sysctlConf).Restarts(PrepareUnit),
			bootstrap.Env("/etc/kcl/host.env", env).Restarts(PrepareUnit),
		}, authorities, h.timeServers(), h.authorizedKeys()),
		Units: []bootstrap.Unit{
			{Name: PrepareUnit, Content: prepareUnit, Enable: true},
			{Name: PackagesUnit, Content: packagesUnit, Enable: true},
		},
	}
}

// authorities are taken in by a unit, because only a booted system can rebuild its trust store.
func (h Host) authorities() (files []bootstrap.File) {
	if h.Mirrors.CA != "" {
		files = append(files, bootstrap.Text(h.OS.CADir+"/kcl-mirrors.crt", h.Mirrors.CA+"\n").Restarts(PrepareUnit))
	}
	if h.CloudCA != "" {
		// A cacert is often a whole bundle, which user-data has no room for.
		files = append(files, bootstrap.Text(h.OS.CADir+"/kcl-cloud.crt", h.CloudCA).Restarts(PrepareUnit).SentAtContact())
	}
	return files
}

// timeServers serves both of the clients that images come with.
func (h Host) timeServers() []bootstrap.File {
	if len(h.NTP) == 0 {
		return nil
	}
	return []bootstrap.File{
		bootstrap.Text("/etc/systemd/timesyncd.conf.d/kcl.conf", "[Time]\nNTP="+strings.Join(h.NTP, " ")+"\n").Restarts("systemd-timesyncd.service"),
		bootstrap.Text("/etc/chrony/sources.d/kcl.sources", "server "+strings.Join(h.NTP, " iburst\nserver ")+" iburst\n").Restarts("chrony.service"),
	}
}

// authorizedKeys keeps the users' keys in a file of kcl's, so that one that is
// taken out of the cluster file is taken off the node.
func (h Host) authorizedKeys() []bootstrap.File {
	const dir = "/etc/kcl/authorized_keys/"
	files := []bootstrap.File{bootstrap.Text(dir+h.OS.User, "# The keys of access.sshKeys.\n"+strings.Join(append(slices.Clone(h.SSHKeys), ""), "\n"))}
	if len(h.SSHKeys) > 0 {
		setting := "AuthorizedKeysFile .ssh/authorized_keys " + dir + "%u\n"
		files = append(files, bootstrap.Text("/etc/ssh/sshd_config.d/20-kcl-keys.conf", setting).Restarts(h.OS.SSHUnit))
	}
	return files
}
