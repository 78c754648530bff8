// Package redact removes secrets from text: known secrets in their
// usual encodings, and anything that looks like a secret.
package redact

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"sync"
)

// Placeholder replaces a secret.
const Placeholder = "[redacted]"

const (
	// A shorter secret cannot be distinguished from ordinary text, and its placeholders would give it away.
	shortestSecret = 4
	// shortestPart is the same limit for a line or an encoded part of a secret.
	shortestPart = 6
)

// Scrubber is safe for use by several goroutines.
type Scrubber struct {
	known *strings.Replacer
	// The patterns are compiled at their first use, because Known needs none of them.
	keys, lines func() []pattern
}

// New returns a scrubber that knows these secrets. A secret of several lines is
// known line by line too, since a journal splits it.
func New(secrets ...string) *Scrubber {
	var forms []string
	for _, secret := range secrets {
		if len(secret) < shortestSecret {
			continue
		}
		forms = append(forms, encodings(secret)...)
		for line := range strings.Lines(secret) {
			if line = strings.TrimSpace(line); len(line) >= shortestPart && !strings.HasPrefix(line, "-----") {
				forms = append(forms, line)
			}
		}
	}
	// The longest goes first, so that a secret that contains another is removed completely.
	slices.SortFunc(forms, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, form := range forms {
		pairs = append(pairs, form, Placeholder)
	}
	return &Scrubber{known: strings.NewReplacer(pairs...), keys: sync.OnceValue(keyPatterns), lines: sync.OnceValue(linePatterns)}
}

func encodings(secret string) []string {
	quoted, _ := json.Marshal(secret) // A string always encodes.
	forms := []string{secret, string(quoted[1 : len(quoted)-1]), url.QueryEscape(secret)}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		forms = append(forms, encoding.EncodeToString([]byte(secret)))
		// Inside longer data a secret starts at one of three offsets, and the
		// characters at its edges depend on its neighbours.
		for offset := range 3 {
			text := encoding.EncodeToString(append(make([]byte, offset), secret...))
			if core := text[(offset*8+5)/6 : (offset+len(secret))*8/6]; len(core) >= shortestPart {
				forms = append(forms, core)
			}
		}
	}
	return forms
}

// Text returns the text without its secrets. It should be given whole, since a
// key spans lines.
func (s *Scrubber) Text(text string) string {
	var scrubbed strings.Builder
	for line := range strings.Lines(apply(s.keys(), s.known.Replace(text))) {
		scrubbed.WriteString(apply(s.lines(), line))
	}
	return scrubbed.String()
}

// Known removes only the known secrets. It is for text that holds no others.
func (s *Scrubber) Known(text string) string { return s.known.Replace(text) }

// Lines is Text for text that has been split. A key's lines become one.
func (s *Scrubber) Lines(lines []string) []string {
	if len(lines) == 0 {
		return nil
	}
	return strings.Split(s.Text(strings.Join(lines, "\n")), "\n")
}

// JSON encodes the value with each string in it scrubbed, so the result still parses.
func (s *Scrubber) JSON(value any) ([]byte, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	return json.Marshal(s.walk(tree))
}

func (s *Scrubber) walk(value any) any {
	switch v := value.(type) {
	case string:
		return s.Text(v)
	case []any:
		for i := range v {
			v[i] = s.walk(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = s.walk(v[key])
		}
	}
	return value
}
