package install

import (
	_ "embed"
	"strconv"
	"strings"
)

//go:embed assets/download-sizes.sh
var downloadSizesScript string

// DownloadSizesScript returns a script that measures a node's running downloads. It is piped to a root shell, and is never stored on the node.
func DownloadSizesScript() string { return downloadSizesScript }

// ParseDownloadSizes reads the output of DownloadSizesScript, and returns the bytes that each component has received so far.
func ParseDownloadSizes(output string) map[string]int64 {
	sizes := map[string]int64{}
	for line := range strings.Lines(output) {
		number, cgroups, _ := strings.Cut(line, " ")
		size, err := strconv.ParseInt(number, 10, 64)
		if err != nil {
			continue
		}
		for word := range strings.FieldsSeq(strings.ReplaceAll(cgroups, "/", " ")) {
			if component, found := ComponentOfUnit(word); found {
				sizes[component] = size
			}
		}
	}
	return sizes
}

// ComponentOfUnit returns the name of the component that a unit downloads, if it is a download unit.
func ComponentOfUnit(unit string) (component string, found bool) {
	prefix, suffix, _ := strings.Cut(downloadTemplate, "@")
	instance, found := strings.CutPrefix(unit, prefix+"@")
	return strings.TrimSuffix(instance, suffix), found
}
