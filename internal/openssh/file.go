package openssh

import (
	"cmp"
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
	// matchHostKeyword is the first line of a block that was written as "Match host".
	matchHostKeyword = "KclMatchHost"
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
	text = regexp.MustCompile(`(?im)^[ \t]*include\b`).ReplaceAll(normalizeConditions(textfile.Decode(text)), []byte(includeKeyword))
	parsed, err := ssh_config.DecodeBytes(text)
	if err != nil {
		return configFile{}, fmt.Errorf("%s: %w", path, err)
	}
	file := configFile{blocks: parsed.Hosts, included: map[*ssh_config.KV][]configFile{}}
	for _, block := range parsed.Hosts {
		for _, line := range linesOf(block) {
			if line.Key != includeKeyword {
				continue
			}
			for _, path := range includedPaths(getenv, line) {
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

func includedPaths(getenv func(string) string, line *ssh_config.KV) (paths []string) {
	for _, pattern := range argumentsOf(line) {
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

// normalizeConditions rewrites each Host and Match line as a Host line with single spaces and no quotes, which is all that
// the library reads correctly. A Match block applies to no host, unless its only criterion is all, host or originalhost.
func normalizeConditions(text []byte) []byte {
	return regexp.MustCompile(`(?im)^[ \t]*(host|match)[ \t=]+[^#\r\n]+`).ReplaceAllFunc(text, func(line []byte) []byte {
		words := strings.Fields(strings.NewReplacer("=", " ", `"`, "").Replace(string(line)))
		is := func(criterion string, length int) bool {
			return len(words) == length && strings.EqualFold(words[1], criterion)
		}
		patterns := "!*"
		switch {
		case strings.EqualFold(words[0], "host"):
			patterns = strings.Join(words[1:], " ")
		case is("all", 2):
			patterns = "*"
		case is("originalhost", 3):
			patterns = strings.ReplaceAll(words[2], ",", " ")
		case is("host", 3):
			patterns = strings.ReplaceAll(words[2], ",", " ") + "\n" + matchHostKeyword + " yes"
		}
		return []byte("Host " + patterns + " ")
	})
}

// argumentsOf splits the value of a keyword that takes a list. An argument may be in quotes.
func argumentsOf(line *ssh_config.KV) (arguments []string) {
	// Only the line's text still has its quotes.
	text, _, _ := strings.Cut(line.String(), "#")
	for _, word := range regexp.MustCompile(`"[^"]*"|\S+`).FindAllString(text, -1)[1:] {
		if word != "=" {
			arguments = append(arguments, strings.Trim(word, `"`))
		}
	}
	return arguments
}

func linesOf(block *ssh_config.Host) (lines []*ssh_config.KV) {
	for _, node := range block.Nodes {
		if line, ok := node.(*ssh_config.KV); ok {
			lines = append(lines, line)
		}
	}
	return lines
}

// settings are the lines that apply to one host, in the order in which ssh reads them.
type settings []*ssh_config.KV

// appendSettings adds the file's lines for a host to those that have been read before it.
func (f configFile) appendSettings(read settings, alias string) settings {
	for _, block := range f.blocks {
		lines, name := linesOf(block), alias
		if len(lines) > 0 && lines[0].Key == matchHostKeyword {
			name = read.hostName(alias)
		}
		if !block.Matches(name) {
			continue
		}
		for _, line := range lines {
			read = append(read, line)
			for _, included := range f.included[line] {
				read = included.appendSettings(read, alias)
			}
		}
	}
	return read
}

// first returns the first line that has one of the keywords, or an empty line.
func (s settings) first(keywords ...string) *ssh_config.KV {
	for _, line := range s {
		if slices.ContainsFunc(keywords, func(keyword string) bool { return strings.EqualFold(line.Key, keyword) }) {
			return line
		}
	}
	return &ssh_config.KV{}
}

// all returns every value of a keyword.
func (s settings) all(keyword string) (values []string) {
	for _, line := range s {
		if strings.EqualFold(line.Key, keyword) {
			values = append(values, line.Value)
		}
	}
	return values
}

// list returns the arguments of the first line that has the keyword.
func (s settings) list(keyword string) []string {
	if line := s.first(keyword); line.Value != "" {
		return argumentsOf(line)
	}
	return nil
}

func (s settings) hostName(alias string) string {
	return strings.ReplaceAll(cmp.Or(s.first("HostName").Value, alias), "%h", alias)
}

// proxy returns the ProxyJump or the ProxyCommand. As in ssh, the one that comes first turns off the other.
func (s settings) proxy() (jumps, command string) {
	switch line := s.first("ProxyJump", "ProxyCommand"); {
	case strings.EqualFold(line.Value, "none"):
		return "", ""
	case strings.EqualFold(line.Key, "ProxyJump"):
		return line.Value, ""
	default:
		return "", line.Value
	}
}
