package netcfg

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/textfile"
)

const maxSysconfig = 1 << 20

// ReadSysconfig returns the FLANNEL_ETCD variables that a file like /etc/sysconfig/flanneld gives flanneld. It executes nothing, and
// skips lines that set none of them. The name is for messages.
func ReadSysconfig(name string, r io.Reader) (map[string]string, error) {
	text, err := readText(r)
	if err != nil {
		return nil, failure.New(failure.BadInput, "%s: %w", name, err).WithFix("Name a text file of lines like %s=\"https://etcd.example.org:2379\".", EndpointsVariable)
	}
	variables := map[string]string{}
	assignment := regexp.MustCompile(`^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*`)
	for rest := text; rest != ""; _, rest, _ = strings.Cut(rest, "\n") {
		match := assignment.FindStringSubmatch(rest)
		if match == nil {
			continue
		}
		variable, v := match[1], scanValue(rest[len(match[0]):])
		wanted := slices.Contains([]string{
			EndpointsVariable, PrefixVariable, OldEndpointsVariable, OldPrefixVariable, CAVariable, CertVariable, KeyVariable, OptionsVariable,
		}, variable)
		at := func() string { return fmt.Sprintf("%s:%d", name, strings.Count(text[:len(text)-len(rest)], "\n")+1) }
		switch {
		case v.open:
			return nil, failure.New(failure.BadInput, "%s: the quote in %s is never closed", at(), variable).WithFix("Close it.")
		case wanted && v.computed && (variable != OptionsVariable || computesEtcdFlag(v.text)):
			return nil, failure.New(failure.BadInput, "%s: %s holds $ or `, and kcl does not run the file", at(), variable).
				WithFix("Write the value out, or put it in single quotes if it is meant as it stands.")
		case wanted:
			variables[variable] = v.text
		}
		rest = v.rest
	}
	// Flags win, since flanneld gets them last.
	maps.Copy(variables, etcdFlags(variables[OptionsVariable]))
	delete(variables, OptionsVariable)
	return variables, nil
}

func readText(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxSysconfig+1))
	text := textfile.Decode(string(data))
	switch {
	case err != nil:
		return "", err
	case len(data) > maxSysconfig:
		return "", fmt.Errorf("it is larger than the limit of %d MiB", maxSysconfig>>20)
	case strings.ContainsRune(text, 0):
		return "", errors.New("it is not text, or is UTF-16 with no byte order mark")
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), nil
}

// value is the right side of an assignment, and the rest of the file after it.
type value struct {
	text, rest string
	// computed is set if a shell would expand something, and open if a quote has no end.
	computed, open bool
}

// scanValue follows sh, but like systemd it lets a value with no quotes hold spaces.
func scanValue(s string) (v value) {
	var (
		text  []byte
		quote byte
		// kept is the length of the text without the spaces that trail it.
		kept, i int
	)
	for ; i < len(s); i++ {
		c := s[i]
		if quote == 0 && (c == '\n' || c == ';' || c == '#' && (i == 0 || kept < len(text))) {
			break
		}
		switch {
		case c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case c == '\\' && quote != '\'' && i+1 < len(s) && (quote == 0 || strings.IndexByte("\\\"$`\n", s[i+1]) >= 0):
			if i++; s[i] != '\n' {
				text = append(text, s[i])
			}
		default:
			v.computed = v.computed || quote != '\'' && (c == '$' || c == '`')
			if text = append(text, c); quote == 0 && (c == ' ' || c == '\t') {
				continue
			}
		}
		kept = len(text)
	}
	v.text, v.rest, v.open = string(text[:kept]), s[i:], quote != 0
	return v
}

// etcdFlags finds the flags in FLANNEL_OPTIONS that stand for a variable.
func etcdFlags(options string) map[string]string {
	found := map[string]string{}
	flags := regexp.MustCompile(`(?:^|\s)--?etcd-(endpoints|prefix|cafile|certfile|keyfile)[=\s]\s*(\S+)`)
	for _, match := range flags.FindAllStringSubmatch(options, -1) {
		found["FLANNEL_ETCD_"+strings.ToUpper(match[1])] = strings.Trim(match[2], `"'`)
	}
	return found
}

func computesEtcdFlag(options string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(etcdFlags(options))), func(value string) bool { return strings.ContainsAny(value, "$`") })
}
