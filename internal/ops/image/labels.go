package image

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.com/kcl/internal/diskimage"
	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/failure"
)

// Glance's limits on the length of a name or a property's key, and on the number of properties. Nova cuts values to the same length.
const (
	maxLabelLength = 255
	maxProperties  = 100
)

// mbrProperty records what an import did with a diskimage.OddMBR.
const mbrProperty = "kcl_mbr"

func keptMBR(odd diskimage.OddMBR) string {
	return fmt.Sprintf("Its MBR is as published: %s. A Nova that inspects the raw disk will refuse it.", odd)
}

// Platform is the OS and architecture that an image declares. An empty field is unknown.
type Platform struct {
	OS        string `json:"os,omitempty"`
	OSVersion string `json:"osVersion,omitempty"`
	// Architecture is in Glance's spelling, such as x86_64.
	Architecture string `json:"architecture,omitempty"`
}

// glanceArchitecture returns "" for an architecture that kcl does not support.
func glanceArchitecture(name string) string {
	return map[string]string{distro.AMD64: "x86_64", distro.ARM64: "aarch64"}[distro.Architecture(name)]
}

// orFromName fills in what is unknown from a name, such as debian-12-generic-amd64.qcow2.
func (s Platform) orFromName(name string) Platform {
	name = strings.ToLower(name)
	s.OS = distro.Detect(s.OS, name)
	version := regexp.MustCompile(regexp.QuoteMeta(strings.ToValidUTF8(s.OS, "")) + `[-_ ]?(\d{4}\.\d{1,2}\.\d{1,2}|\d{1,2}(?:\.\d{1,2})?)(?:\D|$)`)
	if match := version.FindStringSubmatch(name); match != nil && s.OS != "" {
		s.OSVersion = cmp.Or(s.OSVersion, match[1])
	}
	arch := distro.ArchitectureInName(name)
	s.Architecture = cmp.Or(s.Architecture, glanceArchitecture(arch), strings.Replace(arch, "ppc64el", "ppc64le", 1))
	return s
}

// orFromDirectory reads a path such as amd64-usr/4230.2.1/FILE, since Flatcar gives
// the file of every release and architecture the same name.
func (s Platform) orFromDirectory(source string) Platform {
	if match := regexp.MustCompile(`\b(amd64|arm64)-usr/(?:(\d+\.\d+\.\d+)/)?`).FindStringSubmatch(source); match != nil && s.OS == distro.Flatcar {
		s.Architecture, s.OSVersion = cmp.Or(s.Architecture, glanceArchitecture(match[1])), cmp.Or(s.OSVersion, match[2])
	}
	return s
}

func (s Platform) properties() map[string]string {
	properties := map[string]string{"os_distro": s.OS, "os_version": s.OSVersion, "architecture": s.Architecture}
	maps.DeleteFunc(properties, func(_, value string) bool { return value == "" })
	return properties
}

// fault says why `kcl create` would refuse the platform.
func (s Platform) fault() error {
	if s.Architecture != "" && glanceArchitecture(s.Architecture) == "" {
		return failure.New(failure.Refused, "it is for %s", s.Architecture).WithFix("Use an x86_64 or aarch64 image.")
	}
	if _, err := distro.Lookup(s.OS); s.OS != "" && err != nil {
		return failure.New(failure.Refused, "%w", err).WithFix("Use an image of one of these: %s.", strings.Join(distro.Names(), ", "))
	}
	return nil
}

// nameOf removes the extensions of compression and disk formats from a file's name.
func nameOf(fileName string) string {
	return regexp.MustCompile(`(?i)(\.(qcow2|qcow|img|raw|bin))?(\.(gz|bz2|xz))?$`).ReplaceAllString(fileName, "")
}

func checkLabel(what, text string) error {
	// Glance's database takes no character past U+FFFF.
	unfit := func(r rune) bool { return unicode.IsControl(r) || r > 0xffff || r == utf8.RuneError }
	if utf8.RuneCountInString(text) > maxLabelLength || strings.ContainsFunc(text, unfit) || text != strings.TrimSpace(text) {
		return failure.New(failure.BadInput, "%s is not valid in Glance", what).
			WithFix("Use at most %d characters, with no control character, no emoji, and no space at either end.", maxLabelLength)
	}
	return nil
}

// check refuses bad flags, and returns the additional properties.
func (o ImportOptions) check() (map[string]string, error) {
	switch {
	case o.DiskFormat != "" && o.DiskFormat != diskimage.QCOW2 && o.DiskFormat != diskimage.Raw:
		return nil, failure.New(failure.BadInput, "kcl does not import the disk format %q", o.DiskFormat).WithFix("Choose qcow2 or raw.")
	case o.MBR != "" && o.MBR != diskimage.KeepMBR && o.MBR != diskimage.RewriteMBR:
		return nil, failure.New(failure.BadInput, "--mbr cannot be %q", o.MBR).WithFix("Choose rewrite or keep.")
	case o.Architecture != "" && glanceArchitecture(o.Architecture) == "":
		return nil, failure.New(failure.BadInput, "no node can have the architecture %q", o.Architecture).WithFix("Choose x86_64 or aarch64.")
	case len(o.Properties) > maxProperties:
		return nil, failure.New(failure.BadInput, "there are more than %d properties", maxProperties).WithFix("Give fewer.")
	}
	if err := cmp.Or(checkLabel("--os", o.OS), checkLabel("--os-version", o.OSVersion)); err != nil {
		return nil, err
	}
	properties := map[string]string{}
	for _, pair := range o.Properties {
		key, value, ok := strings.Cut(pair, "=")
		if _, twice := properties[key]; !ok || key == "" || twice {
			return nil, failure.New(failure.BadInput, "the property %q is not KEY=VALUE with a unique key", pair).
				WithFix("Write each once, like --property hw_disk_bus=scsi.")
		}
		what := fmt.Sprintf("the property %.40q", key)
		if err := cmp.Or(checkPropertyKey(key), checkLabel(what, key), checkLabel(what, value)); err != nil {
			return nil, err
		}
		properties[key] = value
	}
	return properties, nil
}

// checkPropertyKey keeps properties from overwriting the fields that share their JSON object.
func checkPropertyKey(key string) error {
	flags := map[string]string{"name": "--name", "disk_format": "--disk-format", "os_distro": "--os", "os_version": "--os-version", "architecture": "--arch"}
	fields := strings.Fields(`id status owner visibility protected os_hidden tags container_format min_disk min_ram size virtual_size
		checksum os_hash_algo os_hash_value created_at updated_at deleted deleted_at locations direct_url stores self file schema`)
	switch {
	case flags[key] != "":
		return failure.New(failure.BadInput, "%s has a flag of its own", key).WithFix("Use %s.", flags[key])
	case slices.Contains(fields, key), strings.HasPrefix(key, "kcl_"), strings.HasPrefix(key, "os_glance"):
		return failure.New(failure.BadInput, "%s is a reserved property of Glance or kcl", key).WithFix("Leave it out.")
	}
	return nil
}
