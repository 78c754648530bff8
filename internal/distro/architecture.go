package distro

import (
	"regexp"
	"strings"
)

// The architectures that nodes can have, in Go's spelling.
const (
	AMD64 = "amd64"
	ARM64 = "arm64"
)

// Architecture returns AMD64 or ARM64 for any usual spelling of them, and "" for another architecture.
func Architecture(spelling string) string {
	switch strings.ToLower(strings.TrimSpace(spelling)) {
	case "x86_64", "x86-64", "x64", AMD64:
		return AMD64
	case "aarch64", "arm", ARM64:
		return ARM64
	}
	return ""
}

// ArchitectureInName returns the architecture that an image's name mentions, in the name's own spelling, or "".
func ArchitectureInName(name string) string {
	return regexp.MustCompile(`x86[_-]64|amd64|aarch64|arm64|\barm\b|ppc64le|ppc64el|s390x|riscv64`).FindString(strings.ToLower(name))
}

// ArchitectureOfImage returns the architecture that an image's properties or else its name give, in their own spelling, or "".
func ArchitectureOfImage[V any](properties map[string]V, name string) string {
	// Nova emulates the first on a host of the second. The last is Ironic's.
	for _, key := range []string{"hw_emulation_architecture", "hw_architecture", "architecture", "cpu_arch"} {
		if value, _ := any(properties[key]).(string); strings.TrimSpace(value) != "" {
			return value
		}
	}
	return ArchitectureInName(name)
}
