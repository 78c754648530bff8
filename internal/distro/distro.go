// Package distro holds what differs between operating systems, and encodes a
// node's bootstrap as the user-data that its system reads.
package distro

import (
	"fmt"
	"slices"
	"strings"

	"example.com/kcl/internal/bootstrap"
)

// OS is one supported system.
type OS struct {
	Name string
	// User is the stock image's login user.
	User string
	// Ignition is false for a system that reads cloud-config.
	Ignition bool
	// ReadOnlyUsr is true of a system that is an image, not a set of packages.
	ReadOnlyUsr bool
	// LinkDir is on the PATH of users and of sudo.
	LinkDir string
	// CADir holds extra trusted certificates, and CAUpdate takes them in. With
	// CAOneEach it passes over a file that holds several, and with CASuffix one
	// whose name ends otherwise.
	CADir     string
	CAUpdate  string
	CAOneEach bool
	CASuffix  string
	// Volatile lists folders beside /run that are empty after each boot.
	Volatile []string
	// SSHUnit is the unit of the SSH server.
	SSHUnit  string
	Packages Packages
	// RedHat systems have SELinux, NetworkManager and chrony, and may have firewalld.
	RedHat bool
	// OldLibc is true where containerd's usual build asks for a newer C library.
	OldLibc bool
	// NoReboots keeps an update from rebooting a node that nobody has drained.
	NoReboots []bootstrap.File
	// Overrides take the place of files of the image's that would get in the way.
	Overrides []bootstrap.File

	// writable, if set, lists the only places that can be written.
	writable []string
}

// Packages names what a node installs if its image lacks it. It is empty for a
// system that installs nothing.
type Packages struct {
	Manager  string
	IPTables string
	NTP      string
	// Modules holds br_netfilter where the kernel's own package does not.
	Modules string
}

func table() []OS {
	debian := OS{
		Name: "debian", User: "debian", LinkDir: "/usr/local/bin", SSHUnit: "ssh.service",
		CADir: "/usr/local/share/ca-certificates", CAUpdate: "update-ca-certificates", CASuffix: ".crt",
		Packages:  Packages{Manager: "apt", IPTables: "iptables", NTP: "systemd-timesyncd"},
		NoReboots: file("/etc/apt/apt.conf.d/99kcl-no-reboot", "Unattended-Upgrade::Automatic-Reboot \"false\";\n"),
	}
	ubuntu := debian
	ubuntu.Name, ubuntu.User = "ubuntu", "ubuntu"
	return []OS{ubuntu, debian, {
		// Its sudo does not look in /usr/local/bin.
		Name: "rocky", User: "rocky", LinkDir: "/usr/bin", SSHUnit: "sshd.service", RedHat: true, OldLibc: true,
		CADir: "/etc/pki/ca-trust/source/anchors", CAUpdate: "update-ca-trust",
		Packages: Packages{Manager: "dnf", IPTables: "iptables-nft", NTP: "chrony", Modules: "kernel-modules-extra"},
	}, {
		Name: "flatcar", User: "core", LinkDir: "/opt/bin", SSHUnit: "sshd.service", Ignition: true, ReadOnlyUsr: true,
		CADir: "/etc/ssl/certs", CAUpdate: "update-ca-certificates", CAOneEach: true, CASuffix: ".pem",
		Volatile: []string{"/media"},
		// Updates are still fetched, and take effect at the next reboot.
		NoReboots: file("/etc/flatcar/update.conf", "REBOOT_STRATEGY=off\n"),
		Overrides: file("/etc/systemd/system/multi-user.target.d/10-containerd-service.conf",
			"# The image's file upholds containerd, which would repeat a failed download without end.\n"),
	}, {
		Name: "fedora-coreos", User: "core", LinkDir: "/usr/local/bin", SSHUnit: "sshd.service", Ignition: true, ReadOnlyUsr: true, RedHat: true,
		CADir: "/etc/pki/ca-trust/source/anchors", CAUpdate: "update-ca-trust",
		// Zincati has no way to update without rebooting.
		NoReboots: file("/etc/zincati/config.d/90-kcl.toml", "[updates]\nenabled = false\n"),
		writable:  []string{"/usr/local", "/etc", "/var", "/opt", "/home", "/root", "/srv", "/mnt", "/media", "/run", "/tmp"},
	}}
}

func file(path, content string) []bootstrap.File {
	return []bootstrap.File{bootstrap.Text(path, content)}
}

// Lookup returns the system of that name. There is no fallback.
func Lookup(name string) (OS, error) {
	for _, os := range table() {
		if os.Name == name {
			return os, nil
		}
	}
	return OS{}, fmt.Errorf("this release does not support the operating system %q", name)
}

// Users lists the systems' login users.
func Users() (users []string) {
	for _, os := range table() {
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
