package main

import (
	"regexp"
	"strings"
)

// exclusion names the tests whose names contain text, and what they lack.
type exclusion struct{ text, reason string }

// leftOut is the one list of tests that are not run. The only valid reasons
// are a missing image and a missing kernel feature. docs/contributing/conformance.md shows it.
func leftOut() []exclusion {
	return []exclusion{
		{"ImageVolume should succeed with pod and pull policy of Always", "It needs upstream's own `kitten` image, in which it looks for Alpine's `/etc/os-release`."},
		{"read only busybox container should not write to root filesystem", "It needs upstream's own `busybox` image, since it compares the error message of that image's shell."},
		{"[Feature:SCTPConnectivity]", "They need SCTP in the kernel (`CONFIG_IP_SCTP`), which the sandbox does not require."},
	}
}

func leftOutPattern() string {
	var patterns []string
	for _, e := range leftOut() {
		patterns = append(patterns, regexp.QuoteMeta(e.text))
	}
	return strings.Join(patterns, "|")
}
