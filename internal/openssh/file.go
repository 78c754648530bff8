package openssh

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kevinburke/ssh_config"

	"example.com/kcl/internal/homedir"
	"example.com/kcl/internal/textfile"
)

const (
	// includeKeyword replaces Include before the library parses a file. The library would read the included files itself,
	// and refuse the whole configuration for a Match block in one of them.
	includeKeyword = "KclInclude"
	// maxIncludeDepth is the limit that ssh has.
	maxIncludeDepth = 16
)

// configFile is one parsed ssh_config file. Its zero value is an empty file.
type configFile struct {
	blocks []*ssh_config.Host
	// included holds the files of each Include line.
	included map[*ssh_config.KV][]configFile
}

// readConfigFile reads a file and those that it includes. A file that does not exist is empty.
func readConfigFile(getenv func(string) string, path string, depth int) (configFile, error) {
	if depth > maxIncludeDepth {
		return configFile{}, fmt.Errorf("%s is included by itself", path)
	}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return configFile{}, nil
	} else if err != nil {
		return configFile{}, err
	}
	text = regexp.MustCompile(`(?im)^[ \t]*include\b`).ReplaceAll(skipMatchBlocks(textfile.Decode(text)), []byte(includeKeyword))
	parsed, err := ssh_config.DecodeBytes(text)
	if err != nil {
		return configFile{}, fmt.Errorf("%s: %w", path, err)
	}
	file := configFile{blocks: parsed.Hosts, included: map[*ssh_config.KV][]configFile{}}
	for _, block := range parsed.Hosts {
		for _, line := range settingsOf(block) {
			if line.Key != includeKeyword {
				continue
			}
			for _, path := range includedPaths(getenv, line.Value) {
				included, err := readConfigFile(getenv, path, depth+1)
				if err != nil {
					return configFile{}, err
				}
				file.included[line] = append(file.included[line], included)
			}
		}
	}
	return file, nil
}

// includedPaths takes the value both as one pattern and as several, because the library has removed its quotes.
func includedPaths(getenv func(string) string, value string) (paths []string) {
	for _, pattern := range slices.Compact(append([]string{value}, strings.Fields(value)...)) {
		if pattern = homedir.Expand(getenv, pattern); !filepath.IsAbs(pattern) {
			pattern = filepath.Join(homedir.Of(getenv), ".ssh", pattern)
		}
		matches, _ := filepath.Glob(pattern) // A malformed pattern matches nothing, as in ssh.
		paths = append(paths, slices.DeleteFunc(matches, isDirectory)...)
	}
	return paths
}

func isDirectory(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// skipMatchBlocks makes each Match block apply to no host, unless its only criterion is "all" or "host". The library would
// refuse the whole file for most criteria, and takes a second one for a host pattern.
func skipMatchBlocks(text []byte) []byte {
	return regexp.MustCompile(`(?im)^[ \t]*match[ \t=]+[^#\r\n]+`).ReplaceAllFunc(text, func(line []byte) []byte {
		words := strings.Fields(strings.NewReplacer("=", " ", `"`, "").Replace(string(line)))[1:]
		switch {
		case len(words) == 1 && strings.EqualFold(words[0], "all"):
			return []byte("Host *")
		case len(words) == 2 && strings.EqualFold(words[0], "host"):
			return []byte("Host " + strings.ReplaceAll(words[1], ",", " "))
		}
		return []byte("Host !*")
	})
}

func settingsOf(block *ssh_config.Host) (settings []*ssh_config.KV) {
	for _, node := range block.Nodes {
		if line, ok := node.(*ssh_config.KV); ok {
			settings = append(settings, line)
		}
	}
	return settings
}

// all returns every value of a keyword for a host, in the order in which ssh reads them.
func (f configFile) all(alias, keyword string) (values []string) {
	for _, block := range f.blocks {
		if !block.Matches(alias) {
			continue
		}
		for _, line := range settingsOf(block) {
			if strings.EqualFold(line.Key, keyword) {
				values = append(values, line.Value)
			}
			for _, included := range f.included[line] {
				values = append(values, included.all(alias, keyword)...)
			}
		}
	}
	return values
}
