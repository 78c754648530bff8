// Package install turns a stock image into a cluster node. It returns the systemd units that prepare the OS and download the cluster's
// binaries.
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

// Host holds the OS-level settings of a node.
type Host struct {
	OS           distro.OS
	Arch         string
	HostsEntries []HostsEntry
	Mirrors      spec.Mirrors
	// CloudCA is the CA certificate of the cloud's APIs in PEM, if that CA is private.
	CloudCA string
	NTP     []string
	// DNS holds the DNS servers of the cluster's own subnet, if the cluster file names any.
	DNS []netip.Addr
	// SSHKeys are the users' own public keys, which are authorized for the image's login user.
	SSHKeys []string
	// Keepalived is set on a node that runs keepalived.
	Keepalived bool
	// Volumes is set on a node that mounts a data volume.
	Volumes bool
	// SSHProxies holds the source addresses of proxies, such as load balancers, through which all SSH connections arrive.
	SSHProxies []netip.Prefix
}

// Packages lists the OS packages that a node installs if its image lacks them.
func (h Host) Packages() []string {
	names := []string{h.OS.Packages.IPTables, h.OS.Packages.Modules}
	if len(h.NTP) > 0 {
		names = append(names, h.OS.Packages.NTP)
	}
	if h.Keepalived {
		names = append(names, keepalivedPackage)
	}
	if h.Volumes {
		names = append(names, VolumePackage)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// PackageMirror returns mirrors.packages for this OS, or "".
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
			bootstrap.Text("/etc/kcl/host.sh", h.liveSettings()).Reloads(PrepareUnit),
			bootstrap.Env("/etc/kcl/host.env", h.env()).Restarts(PrepareUnit, PackagesUnit),
		}, h.caFiles(), h.timeServers(), h.authorizedKeys(), h.sshProxies(), h.redHat(), h.OS.NoReboots, h.OS.Overrides),
		Units: []bootstrap.Unit{
			{Name: PrepareUnit, Content: prepareUnit, Enable: true},
			{Name: PackagesUnit, Content: packagesUnit, Enable: true},
		},
	}
}

// liveSettings is a shell script with the values that can change without a restart, which the container runtime would share.
func (h Host) liveSettings() string {
	return fmt.Sprintf("KCL_DNS='%s'\nKCL_PACKAGE_VAULT='%s'\n", strings.Trim(fmt.Sprint(h.DNS), "[]"), h.OS.Packages.Vault)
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
	if h.OS.Name == distro.CentOSStream {
		env["KCL_RELEASE_SUFFIX"] = "-stream"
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

// caFiles returns the extra CA certificates. A unit adds them to the trust store, because that needs a booted OS.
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

// timeServers configures each NTP client that the OS's images may come with.
func (h Host) timeServers() []bootstrap.File {
	if len(h.NTP) == 0 {
		return nil
	}
	servers := "server " + strings.Join(h.NTP, " iburst\nserver ") + " iburst\n"
	if h.OS.RedHat {
		// Red Hat's chrony includes no directory that survives a reboot.
		return []bootstrap.File{bootstrap.Text("/etc/chrony.conf", servers+"driftfile /var/lib/chrony/drift\nmakestep 1.0 3\nrtcsync\n").Restarts("chronyd.service")}
	}
	return []bootstrap.File{
		bootstrap.Text("/etc/systemd/timesyncd.conf.d/kcl.conf", "[Time]\nNTP="+strings.Join(h.NTP, " ")+"\n").Restarts("systemd-timesyncd.service"),
		bootstrap.Text("/etc/chrony/sources.d/kcl.sources", servers).Restarts("chrony.service"),
		// Ubuntu 26.04 comes with NTS servers, and by default chrony uses no plain server unless one of those answers.
		bootstrap.Text("/etc/chrony/conf.d/kcl.conf", "authselectmode ignore\n").Restarts("chrony.service"),
	}
}

// authorizedKeys keeps the users' keys in a file that kcl owns, so that a key that is removed from the cluster file is also removed
// from the node.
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
		// While SELinux is enforcing, systemd may not execute a file in Fedora CoreOS's /opt.
		bootstrap.DropIn(PrepareUnit, "red-hat.conf", "[Service]\nExecStartPre=/bin/sh "+script.Path+"\n"),
		bootstrap.Text("/etc/NetworkManager/conf.d/90-kcl.conf", networkManagerConf),
	}
}

// ObsoleteFiles lists the files to remove because their settings are unset. Red Hat's chrony.conf is not among them, because it has
// replaced the image's own file.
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
