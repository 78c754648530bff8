package distro

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// Detect returns an image's operating system, from its os_distro property or, without one,
// from its name. It returns "" when unsure.
func Detect(property, imageName string) string {
	property, byName := strings.ToLower(strings.TrimSpace(property)), findIn(imageName)
	switch {
	case property == "", property == "linux", slices.Contains(byName.aliases, property):
		return byName.Name
	case property == "coreos":
		return ""
	}
	return cmp.Or(findIn(property).Name, property)
}

// findIn returns the OS that a text names, or none if it names several. It also recognizes common operating systems that kcl does not
// support, so that their images are not mistaken for supported ones.
func findIn(text string) (found OS) {
	text = strings.ReplaceAll(strings.ToLower(text), "_", " ")
	candidates := All()
	for _, name := range []string{"fedora", "cirros", "windows"} {
		candidates = append(candidates, OS{Name: name, pattern: name})
	}
	for _, os := range candidates {
		// A match is removed, so that "fedora-coreos" does not also count as "fedora".
		rest := regexp.MustCompile(os.pattern).ReplaceAllString(text, " ")
		if rest == text {
			continue
		}
		if found.Name != "" {
			return OS{}
		}
		found, text = os, rest
	}
	return found
}
