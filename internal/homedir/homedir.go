// Package homedir finds the files that users name from their home directory.
package homedir

import (
	"cmp"
	"path/filepath"
	"strings"
)

// Of returns the home directory that an environment names, or "".
func Of(getenv func(string) string) string { return cmp.Or(getenv("HOME"), getenv("USERPROFILE")) }

// HasTilde reports whether a path starts with ~, which stands for the home directory.
func HasTilde(path string) bool {
	return strings.HasPrefix(path, "~/") || strings.HasPrefix(path, `~\`)
}

// Expand reads a leading ~ as a shell would. With no home directory the path stays
// as it is, so that an error shows what the user wrote.
func Expand(getenv func(string) string, path string) string {
	if home := Of(getenv); home != "" && HasTilde(path) {
		return filepath.Join(home, path[2:])
	}
	return path
}
