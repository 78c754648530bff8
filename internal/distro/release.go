package distro

import (
	"regexp"
	"strconv"
	"strings"
)

// Releases is the range of an operating system's major releases that kcl supports. It is zero for a rolling release.
type Releases struct {
	Oldest, Newest int
	// Suffix completes a major release's number, as in 22.04.
	Suffix string
	// codenames gives the major release for each name that images carry instead of a number.
	codenames map[string]int
}

// Name returns a major release's usual spelling.
func (r Releases) Name(major int) string { return strconv.Itoa(major) + r.Suffix }

// Version returns the release that an image holds, from its os_version property or else from its name. It returns "" when unsure.
func (os OS) Version(property, imageName string) string {
	property = strings.ToLower(strings.TrimSpace(property))
	if major := os.Releases.codenames[property]; major != 0 {
		return os.Releases.Name(major)
	}
	if property != "" || os.Name == "" {
		return property
	}
	name := strings.ReplaceAll(strings.ToLower(imageName), "_", " ")
	// A code name comes first, because a number after it is often a date.
	for _, word := range regexp.MustCompile(`[a-z]+`).FindAllString(name, -1) {
		if major := os.Releases.codenames[word]; major != 0 {
			return os.Releases.Name(major)
		}
	}
	// Only a number right after the OS's name counts, because others may be dates or versions of something else.
	number := regexp.MustCompile(`(?:` + os.pattern + `)(?:[ -]?(?:linux|stream|server|minimal|genericcloud))*[ -]?(\d{1,2}(?:\.\d+)?)\b`)
	if match := number.FindStringSubmatch(name); match != nil {
		return match[len(match)-1]
	}
	return ""
}

// IsTooOld reports whether a version is older than the oldest supported release.
func (r Releases) IsTooOld(version string) bool {
	// No cloud image is older than this, so a smaller number is something else, such as a version of Kubernetes.
	const earliest = 6
	return major(version) >= earliest && major(version) < r.Oldest
}

// IsNewer reports whether a version is newer than the newest release that kcl knows.
func (r Releases) IsNewer(version string) bool { return r.Newest != 0 && major(version) > r.Newest }

// major returns 0 for text that does not start with a release's number.
func major(version string) int {
	number, _ := strconv.Atoi(regexp.MustCompile(`^\d{1,2}\b`).FindString(version))
	return number
}
