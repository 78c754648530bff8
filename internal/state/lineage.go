package state

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
)

// Version identifies one content of a cluster's state. The zero value comes before all others.
type Version struct {
	Serial int
	Digest string
}

func (v Version) String() string {
	if v.Serial == 0 {
		return ""
	}
	return fmt.Sprintf("%d.%s", v.Serial, v.Digest)
}

// ParseVersion reads what String wrote. Any other text is the zero value.
func ParseVersion(text string) Version {
	parts := regexp.MustCompile(`^([1-9][0-9]{0,5})\.([0-9a-f]{16})$`).FindStringSubmatch(text)
	if parts == nil {
		return Version{}
	}
	serial, _ := strconv.Atoi(parts[1]) // It is six digits at most.
	return Version{Serial: serial, Digest: parts[2]}
}

// Lineage holds the digest of each version that a state has had, oldest first.
// Unlike a counter or a clock, it distinguishes a later state from one that has diverged.
type Lineage []string

// Version returns the latest version.
func (l Lineage) Version() Version {
	if len(l) == 0 {
		return Version{}
	}
	return Version{Serial: len(l), Digest: l[len(l)-1]}
}

// Covers reports whether the state is that version, or descends from it.
func (l Lineage) Covers(v Version) bool {
	return v.Serial == 0 || v.Serial <= len(l) && l[v.Serial-1] == v.Digest
}

// extendedTo adds a version, unless the content is still that of the latest.
func (l Lineage) extendedTo(digest string) Lineage {
	if l.Version().Digest == digest {
		return l
	}
	return append(slices.Clone(l), digest)
}
