// Package cloudconf models cloud.conf, the gcfg file that OpenStack's cloud controller manager and Cinder CSI read. It encodes the
// file and validates its keys.
package cloudconf

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// The sections of the file.
const (
	Global       = "Global"
	Networking   = "Networking"
	LoadBalancer = "LoadBalancer"
	BlockStorage = "BlockStorage"
	Metadata     = "Metadata"
	// Class is followed by a name in quotes.
	Class = "LoadBalancerClass"
)

// File holds sections by their heading, such as Global or LoadBalancerClass "public".
type File map[string]Section

// Section holds each key's values. Most keys take just one.
type Section map[string][]string

// Set gives a key one value. It does nothing if the value is empty.
func (s Section) Set(key, value string) {
	if value != "" {
		s[key] = []string{value}
	}
}

// Get returns a key's value, or "".
func (s Section) Get(key string) string {
	if values := s[key]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// IsTrue reports whether a key has one of the spellings of true.
func (s Section) IsTrue(key string) bool {
	return slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(s.Get(key)))
}

// Over returns base with f's keys overriding its own. Neither is changed.
func (f File) Over(base File) File {
	merged := File{}
	for _, layer := range []File{base, f} {
		for heading, section := range layer {
			if merged[heading] == nil {
				merged[heading] = Section{}
			}
			maps.Copy(merged[heading], section)
		}
	}
	return merged
}

// Encode returns the file's text. Its error quotes no value.
func (f File) Encode() (string, error) {
	// These are all the escapes that gcfg has. Go's %q writes others.
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\t", `\t`)
	var sections []string
	for _, heading := range slices.Sorted(maps.Keys(f)) {
		var lines strings.Builder
		for _, key := range slices.Sorted(maps.Keys(f[heading])) {
			for _, value := range f[heading][key] {
				if err := expressible(value); err != nil {
					return "", fmt.Errorf("%s in [%s]: %w", key, heading, err)
				}
				lines.WriteString(key + ` = "` + escape.Replace(value) + "\"\n")
			}
		}
		if lines.Len() > 0 {
			sections = append(sections, "["+heading+"]\n"+lines.String())
		}
	}
	return strings.Join(sections, "\n"), nil
}

func expressible(value string) error {
	if !utf8.ValidString(value) || strings.ContainsAny(value, "\r\x00") {
		return errors.New("cloud.conf cannot hold a carriage return, a NUL or text that is not UTF-8")
	}
	return nil
}
