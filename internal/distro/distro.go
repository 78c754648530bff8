// Package distro holds what differs between operating systems, and encodes a node's bootstrap configuration as the user-data that
// its operating system reads.
package distro

import (
	"fmt"
	"slices"
	"strings"

	"example.com/kcl/internal/bootstrap"
)

// The names of the operating systems that other code refers to.
const (
	Ubuntu       = "ubuntu"
	Debian       = "debian"
	Rocky        = "rocky"
	AlmaLinux    = "almalinux"
	CentOSStream = "centos-stream"
	Flatcar      = "flatcar"
	FedoraCoreOS = "fedora-coreos"
)

// OS is one supported operating system.
type OS struct {
	// Name is the value of the cluster file's os key, and Title is the name that people know.
	Name, Title string
	// User is the login user. It is the stock image's, and user-data creates it on an image that has another.
	User     string
	Releases Releases
	// Ignition is false for an OS that reads cloud-config.
	Ignition bool
	// ReadOnlyUsr is true for an image-based operating system, which has no package manager.
	ReadOnlyUsr bool
	// LinkDir is on the PATH of users and of sudo.
	LinkDir string
	// CADir holds extra CA certificates, and the command CAUpdate adds them to the trust store. If CAOneEach is set, that command
	// ignores a file with several certificates. If CASuffix is set, it ignores a file whose name ends otherwise.
	CADir     string
	CAUpdate  string
	CAOneEach bool
	CASuffix  string
	// Volatile lists the directories other than /run that are empty after each boot.
	Volatile []string
	// SSHUnit is the unit of the SSH server.
	SSHUnit  string
	Packages Packages
	// RedHat is true for the Red Hat family, which has SELinux, NetworkManager and chrony, and may have firewalld.
	RedHat bool
	// OldLibc is true if containerd's usual build needs a newer C library.
	OldLibc bool
	// NoReboots keeps an update from rebooting a node that nobody has drained.
	NoReboots []bootstrap.File
	// Overrides replace files of the image that would interfere.
	Overrides []bootstrap.File

	// writable, if set, lists the only places that can be written.
	writable []string
	// pattern is a regular expression that finds the OS in an image's lower-case name, in which each _ has become a space.
	pattern string
	// aliases are other values of os_distro that operators give this OS's images, because Glance's list of values predates the OS.
	aliases []string
}

// Packages names what a node installs if its image lacks it. It is empty for an OS without a package manager.
type Packages struct {
	Manager  string
	IPTables string
	NTP      string
	// Modules holds br_netfilter where the kernel's own package does not.
	Modules string
	// Vault is the archive of earlier minor releases, which has the Modules for an older image's kernel.
	Vault string
}

// All returns the table of supported operating systems.
func All() []OS {
	debian := OS{
		Name: Debian, Title: "Debian", pattern: `debian|\b(buster|bullseye|bookworm|trixie)\b`,
		Releases: Releases{Oldest: 12, Newest: 13, codenames: map[string]int{"buster": 10, "bullseye": 11, "bookworm": 12, "trixie": 13}},
		User:     "debian", LinkDir: "/usr/local/bin", SSHUnit: "ssh.service",
		CADir: "/usr/local/share/ca-certificates", CAUpdate: "update-ca-certificates", CASuffix: ".crt",
		Packages:  Packages{Manager: "apt", IPTables: "iptables", NTP: "systemd-timesyncd"},
		NoReboots: file("/etc/apt/apt.conf.d/99kcl-no-reboot", "Unattended-Upgrade::Automatic-Reboot \"false\";\n"),
	}
	ubuntu := debian
	ubuntu.Name, ubuntu.Title, ubuntu.pattern, ubuntu.User = Ubuntu, "Ubuntu", `ubuntu|\b(bionic|focal|jammy|noble|resolute)\b`, "ubuntu"
	ubuntu.Releases = Releases{
		Oldest: 22, Newest: 26, Suffix: ".04", codenames: map[string]int{"bionic": 18, "focal": 20, "jammy": 22, "noble": 24, "resolute": 26},
	}
	rocky := OS{
		Name: Rocky, Title: "Rocky Linux", pattern: `rocky`, aliases: []string{"centos", "rhel"}, Releases: Releases{Oldest: 9, Newest: 10},
		// Its sudo does not look in /usr/local/bin.
		User: "rocky", LinkDir: "/usr/bin", SSHUnit: "sshd.service", RedHat: true, OldLibc: true,
		CADir: "/etc/pki/ca-trust/source/anchors", CAUpdate: "update-ca-trust",
		Packages: Packages{Manager: "dnf", IPTables: "iptables-nft", NTP: "chrony", Modules: "kernel-modules-extra", Vault: "https://dl.rockylinux.org/vault/rocky"},
	}
	alma, centos := rocky, rocky
	alma.Name, alma.Title, alma.pattern, alma.User, alma.Packages.Vault = AlmaLinux, "AlmaLinux", `\balma`, "almalinux", "https://vault.almalinux.org"
	centos.Name, centos.Title, centos.pattern, centos.User, centos.Packages.Vault = CentOSStream, "CentOS Stream", `centos`, "cloud-user", ""
	return []OS{ubuntu, debian, rocky, alma, centos, {
		Name: Flatcar, Title: "Flatcar", pattern: `flatcar`, aliases: []string{"coreos"},
		User: "core", LinkDir: "/opt/bin", SSHUnit: "sshd.service", Ignition: true, ReadOnlyUsr: true,
		CADir: "/etc/ssl/certs", CAUpdate: "update-ca-certificates", CAOneEach: true, CASuffix: ".pem",
		Volatile: []string{"/media"},
		// Updates are still fetched, and take effect at the next reboot.
		NoReboots: file("/etc/flatcar/update.conf", "REBOOT_STRATEGY=off\n"),
		Overrides: file("/etc/systemd/system/multi-user.target.d/10-containerd-service.conf",
			"# The image's file upholds containerd, which would repeat a failed download without end.\n"),
	}, {
		Name: FedoraCoreOS, Title: "Fedora CoreOS", pattern: `fedora[ -]?core[ -]?os|\bfcos`, aliases: []string{"coreos", "fedora"},
		User: "core", LinkDir: "/usr/local/bin", SSHUnit: "sshd.service", Ignition: true, ReadOnlyUsr: true, RedHat: true,
		CADir: "/etc/pki/ca-trust/source/anchors", CAUpdate: "update-ca-trust",
		// Zincati has no way to update without rebooting.
		NoReboots: file("/etc/zincati/config.d/90-kcl.toml", "[updates]\nenabled = false\n"),
		writable:  []string{"/usr/local", "/etc", "/var", "/opt", "/home", "/root", "/srv", "/mnt", "/media", "/run", "/tmp"},
	}}
}

func file(path, content string) []bootstrap.File {
	return []bootstrap.File{bootstrap.Text(path, content)}
}

// Lookup returns the operating system with that name. There is no fallback.
func Lookup(name string) (OS, error) {
	for _, os := range All() {
		if os.Name == name {
			return os, nil
		}
	}
	return OS{}, fmt.Errorf("this release does not support the operating system %q", name)
}

// Names lists the values of the cluster file's os key.
func Names() (names []string) {
	for _, os := range All() {
		names = append(names, os.Name)
	}
	return names
}

// List joins a word for each operating system for a sentence, as in "a, b or c".
func List(word func(OS) string) string {
	var words []string
	for _, os := range All() {
		words = append(words, word(os))
	}
	last := len(words) - 1
	return strings.Join(words[:last], ", ") + " or " + words[last]
}

// Users lists the login users of the operating systems.
func Users() (users []string) {
	for _, os := range All() {
		users = append(users, os.User)
	}
	return slices.Compact(users)
}

// ReadOnly reports whether nothing can be written at a path.
func (os OS) ReadOnly(path string) bool {
	under := func(dirs ...string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasPrefix(path+"/", dir+"/") })
	}
	if os.writable != nil {
		return !under(os.writable...)
	}
	return os.ReadOnlyUsr && under("/usr", "/bin", "/sbin", "/lib", "/lib64")
}
