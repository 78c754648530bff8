package state

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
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
	parts := regexp.MustCompile(`^([1-9][0-9]{0,8})\.([0-9a-f]{16})$`).FindStringSubmatch(text)
	if parts == nil {
		return Version{}
	}
	serial, _ := strconv.Atoi(parts[1]) // It is nine digits at most.
	return Version{Serial: serial, Digest: parts[2]}
}

// keptVersions bounds a lineage, since an agent adds versions for as long as its cluster lives.
const keptVersions = 10000

// Lineage holds the digest of each version that a state has had, oldest first.
// Unlike a counter or a clock, it distinguishes a later state from one that has diverged.
// Once the oldest versions have been dropped, the first item is a plus sign and their number.
type Lineage []string

func (l Lineage) split() (dropped int, digests []string) {
	if len(l) == 0 || !strings.HasPrefix(l[0], "+") {
		return 0, l
	}
	dropped, _ = strconv.Atoi(l[0]) // If that is damaged, no other state takes this one for its descendant.
	return dropped, l[1:]
}

// Version returns the latest version.
func (l Lineage) Version() Version {
	dropped, digests := l.split()
	if len(digests) == 0 {
		return Version{}
	}
	return Version{Serial: dropped + len(digests), Digest: digests[len(digests)-1]}
}

// Covers reports whether the state is that version, or descends from it. It takes any version that it has dropped for an ancestor.
func (l Lineage) Covers(v Version) bool {
	dropped, digests := l.split()
	i := v.Serial - dropped
	return i <= 0 || i <= len(digests) && digests[i-1] == v.Digest
}

// extendedTo adds a version, unless the content is still that of the latest.
func (l Lineage) extendedTo(digest string) Lineage {
	if l.Version().Digest == digest {
		return l
	}
	return l.with(digest)
}

// with adds versions, and drops the oldest beyond the limit.
func (l Lineage) with(more ...string) Lineage {
	dropped, digests := l.split()
	digests = slices.Concat(digests, more)
	excess := max(len(digests)-keptVersions, 0)
	if dropped += excess; dropped == 0 {
		return digests
	}
	return slices.Concat(Lineage{"+" + strconv.Itoa(dropped)}, digests[excess:])
}
