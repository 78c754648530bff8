package distro

import (
	"regexp"
	"slices"
	"strings"
)

// Detect names an image's system from its os_distro property or, without one,
// from its name. It returns "" when unsure.
func Detect(property, imageName string) string {
	property, byName := strings.ToLower(strings.TrimSpace(property)), named(imageName)
	// Glance's list of values is older than these systems, so operators label
	// them as their nearest relatives.
	relatives := map[string][]string{
		"rocky": {"centos", "rhel"}, "flatcar": {"coreos"}, "fedora-coreos": {"coreos", "fedora"},
	}
	switch {
	case property == "", property == "linux", slices.Contains(relatives[byName], property):
		return byName
	case property == "coreos":
		return ""
	case named(property) != "":
		return named(property)
	}
	return property
}

// named returns the one system that a text names. Those that kcl does not
// support are named too, so that nobody is offered a wrong one for them.
func named(text string) string {
	text = regexp.MustCompile(`fedora[ _-]?core[ _-]?os`).ReplaceAllString(strings.ToLower(text), " fcos ")
	found := ""
	for system, pattern := range map[string]string{
		"debian":        `debian|\b(bookworm|trixie)\b`,
		"ubuntu":        `ubuntu|\b(jammy|noble)\b`,
		"rocky":         `rocky`,
		"flatcar":       `flatcar`,
		"fedora-coreos": `\bfcos`,
		"fedora":        `fedora`,
		"centos":        `centos`,
		"almalinux":     `almalinux`,
		"cirros":        `cirros`,
		"windows":       `windows`,
	} {
		if regexp.MustCompile(pattern).MatchString(strings.ReplaceAll(text, "_", " ")) {
			if found != "" {
				return ""
			}
			found = system
		}
	}
	return found
}
