// Package distro holds what differs between operating systems, and encodes a
// node's bootstrap as the user-data that its system reads.
package distro

import (
	"fmt"
	"strings"
)

// OS is one supported system.
type OS struct {
	Name string
	// User is the stock image's login user.
	User string
	// LinkDir is on the PATH of users and of sudo.
	LinkDir string
	// CADir holds extra trusted certificates, and CAUpdate takes them in.
	CADir    string
	CAUpdate string
	// SSHUnit is the unit of the SSH server.
	SSHUnit string

	encode func(Boot) ([]byte, error)
}

func table() []OS {
	return []OS{{
		Name:     "debian",
		User:     "debian",
		LinkDir:  "/usr/local/bin",
		CADir:    "/usr/local/share/ca-certificates",
		CAUpdate: "update-ca-certificates",
		SSHUnit:  "ssh.service",
		encode:   cloudInit,
	}}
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

// Detect names an image's system from its os_distro property or, without one,
// from its name. It returns "" when unsure.
func Detect(property, imageName string) string {
	if property != "" {
		return strings.ToLower(property)
	}
	// Systems that kcl does not support are named too, so that nobody is offered Debian for them.
	for _, name := range []string{"debian", "ubuntu", "rocky", "flatcar", "fedora", "centos", "almalinux", "cirros", "windows"} {
		if strings.Contains(strings.ToLower(imageName), name) {
			return name
		}
	}
	return ""
}
