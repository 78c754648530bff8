// Package debian builds what the sandbox takes from Debian 12: the node image,
// a few unpacked packages, and a small signed apt repository.
//
// It uses none of the host's apt settings, so that any release of Debian or
// Ubuntu gives the same result. A proxy is taken from http_proxy.
package debian

import (
	"fmt"

	"example.com/kcl/internal/sandbox/content/cache"
)

const (
	suite   = "bookworm"
	keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
)

// sources returns the lines of a sources.list for Debian's own archive.
func sources() []string {
	line := func(archive, suite string) string {
		return fmt.Sprintf("deb [signed-by=%s] http://deb.debian.org/%s %s main", keyring, archive, suite)
	}
	return []string{
		line("debian", suite),
		line("debian", suite+"-updates"),
		line("debian-security", suite+"-security"),
	}
}

// aptTools returns what fetching from Debian needs on the host, and more.
func aptTools(more ...cache.Tool) []cache.Tool {
	return append(more,
		cache.Tool{Name: "apt-get", Package: "apt"},
		cache.Tool{Name: "dpkg-deb", Package: "dpkg"},
		cache.Tool{Name: keyring, Package: "debian-archive-keyring"})
}
