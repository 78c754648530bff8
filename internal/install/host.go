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
	//go:embed assets/kcl-red-hat.sh
	redHatScript string
	//go:embed assets/kcl-ssh-proxies.sh
	sshProxiesScript string
	//go:embed assets/network-manager.conf
	networkManagerConf string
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

// HostsEntry is a line of the hosts file.
type HostsEntry struct {
	Address netip.Addr
	Name    string
}

// Host is what a node is told of its surroundings.
type Host struct {
	OS           distro.OS
	Arch         string
	HostsEntries []HostsEntry
	Mirrors      spec.Mirrors
	// CloudCA is the PEM text of the authority behind the cloud's APIs, if it is a private one.
	CloudCA string
	NTP     []string
	// SSHKeys are the users' own, for the image's login user.
	SSHKeys []string
	// Keepalived is set on a node that runs it.
	Keepalived bool
	// SSHProxies holds the addresses from which everyone's SSH seems to come.
	SSHProxies []netip.Prefix
}

// Packages lists those of the system's that a node installs, unless it has them.
func (h Host) Packages() []string {
	names := []string{h.OS.Packages.IPTables, h.OS.Packages.Modules}
	if len(h.NTP) > 0 {
		names = append(names, h.OS.Packages.NTP)
	}
	if h.Keepalived {
		names = append(names, keepalivedPackage)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// PackageMirror is mirrors.packages for this system, or empty.
func (h Host) PackageMirror() string {
	archive := h.OS.Name
	if archive == distro.Ubuntu && h.Arch != "amd64" {
		archive = "ubuntu-ports"
	}
	return strings.ReplaceAll(h.Mirrors.Packages, "{os}", archive)
}

// Bootstrap returns what every node needs before anything else.
func (h Host) Bootstrap() bootstrap.Config {
	var hosts strings.Builder
	for _, n := range h.HostsEntries {
		fmt.Fprintf(&hosts, "%s %s\n", n.Address, n.Name)
	}
	return bootstrap.Config{
		Files: slices.Concat([]bootstrap.File{
			bootstrap.Script("kcl-prepare", prepareScript),
			bootstrap.Script("kcl-packages", packagesScript),
			bootstrap.Text("/etc/kcl/hosts", hosts.String()).Reloads(PrepareUnit),
			bootstrap.Text("/etc/sysctl.d/90-kcl.conf", sysctlConf).Restarts(PackagesUnit),
			bootstrap.Env("/etc/kcl/host.env", h.env()).Restarts(PrepareUnit, PackagesUnit),
		}, h.caFiles(), h.timeServers(), h.authorizedKeys(), h.sshProxies(), h.redHat(), h.OS.NoReboots, h.OS.Overrides),
		Units: []bootstrap.Unit{
			{Name: PrepareUnit, Content: prepareUnit, Enable: true},
			{Name: PackagesUnit, Content: packagesUnit, Enable: true},
		},
	}
}

func (h Host) env() map[string]string {
	packages := h.OS.Packages
	env := map[string]string{
		"KCL_PACKAGE_MANAGER": packages.Manager, "KCL_PACKAGE_MIRROR": h.PackageMirror(),
		"KCL_IPTABLES_PACKAGE": packages.IPTables, "KCL_MODULES_PACKAGE": packages.Modules, "KCL_CA_UPDATE": "",
	}
	if len(h.NTP) > 0 {
		env["KCL_NTP"], env["KCL_NTP_PACKAGE"] = strings.Join(h.NTP, " "), packages.NTP
	}
	for _, proxies := range h.SSHProxies {
		env["KCL_SSH_PROXIES"], env["KCL_SSH_UNIT"] = strings.TrimPrefix(env["KCL_SSH_PROXIES"]+","+proxies.String(), ","), h.OS.SSHUnit
	}
	if h.Keepalived {
		env["KCL_KEEPALIVED_PACKAGE"] = keepalivedPackage
	}
	if len(h.caFiles()) > 0 {
		env["KCL_CA_UPDATE"] = h.OS.CAUpdate
		if h.OS.CAOneEach {
			env["KCL_CA_SPLIT_INTO"] = h.OS.CADir
		}
	}
	return env
}

// caFiles are taken in by a unit, because only a booted system can rebuild its trust store.
func (h Host) caFiles() (files []bootstrap.File) {
	dir := h.OS.CADir
	if h.OS.CAOneEach {
		dir = "/etc/kcl"
	}
	if h.Mirrors.CA != "" {
		files = append(files, bootstrap.Text(dir+"/kcl-mirrors.crt", h.Mirrors.CA+"\n").Restarts(PrepareUnit))
	}
	if h.CloudCA != "" {
		// A cacert is often a whole bundle, which user-data has no room for.
		files = append(files, bootstrap.Text(dir+"/kcl-cloud.crt", h.CloudCA).Restarts(PrepareUnit).SentAtContact())
	}
	return files
}

// timeServers serves each client that the system's images come with.
func (h Host) timeServers() []bootstrap.File {
	if len(h.NTP) == 0 {
		return nil
	}
	servers := "server " + strings.Join(h.NTP, " iburst\nserver ") + " iburst\n"
	if h.OS.RedHat {
		// Their chrony reads no folder that outlasts a boot.
		return []bootstrap.File{bootstrap.Text("/etc/chrony.conf", servers+"driftfile /var/lib/chrony/drift\nmakestep 1.0 3\nrtcsync\n").Restarts("chronyd.service")}
	}
	return []bootstrap.File{
		bootstrap.Text("/etc/systemd/timesyncd.conf.d/kcl.conf", "[Time]\nNTP="+strings.Join(h.NTP, " ")+"\n").Restarts("systemd-timesyncd.service"),
		bootstrap.Text("/etc/chrony/sources.d/kcl.sources", servers).Restarts("chrony.service"),
	}
}

// authorizedKeys keeps the users' keys in a file of kcl's, so that one that is
// taken out of the cluster file is taken off the node.
func (h Host) authorizedKeys() []bootstrap.File {
	const dir = "/etc/kcl/authorized_keys/"
	files := []bootstrap.File{bootstrap.Text(dir+h.OS.User, "# The keys of access.sshKeys.\n"+strings.Join(append(slices.Clone(h.SSHKeys), ""), "\n"))}
	if len(h.SSHKeys) > 0 {
		// The setting replaces the image's, so it must name where kcl's own key is.
		own := ".ssh/authorized_keys"
		if h.OS.Ignition {
			own += " .ssh/authorized_keys.d/ignition"
		}
		files = append(files, bootstrap.Text("/etc/ssh/sshd_config.d/20-kcl-keys.conf", "AuthorizedKeysFile "+own+" "+dir+"%u\n").Restarts(h.OS.SSHUnit))
	}
	return files
}

func (h Host) sshProxies() []bootstrap.File {
	if len(h.SSHProxies) == 0 {
		return nil
	}
	script := bootstrap.Script("kcl-ssh-proxies", sshProxiesScript)
	return []bootstrap.File{script, bootstrap.DropIn(PrepareUnit, "ssh-proxies.conf", "[Service]\nExecStartPost="+script.Path+" /etc/ssh/sshd_config.d/20-kcl-proxies.conf\n")}
}

func (h Host) redHat() []bootstrap.File {
	if !h.OS.RedHat {
		return nil
	}
	script := bootstrap.Script("kcl-red-hat", redHatScript)
	return []bootstrap.File{
		script,
		// While SELinux enforces, systemd may not run a program in Fedora CoreOS's /opt.
		bootstrap.DropIn(PrepareUnit, "red-hat.conf", "[Service]\nExecStartPre=/bin/sh "+script.Path+"\n"),
		bootstrap.Text("/etc/NetworkManager/conf.d/90-kcl.conf", networkManagerConf),
	}
}

// ObsoleteFiles lists the files of the settings that the host does not have. Red Hat's
// chrony.conf is not among them, as it has replaced the image's.
func (h Host) ObsoleteFiles() (files []bootstrap.File) {
	with := Host{OS: h.OS, Mirrors: spec.Mirrors{CA: "any"}, NTP: []string{"any"}}
	if h.Mirrors.CA == "" {
		files = with.caFiles()
	}
	if len(h.NTP) == 0 && !h.OS.RedHat {
		files = append(files, with.timeServers()...)
	}
	return files
}
