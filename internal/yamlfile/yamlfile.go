// Package yamlfile parses YAML and JSON files within size limits, and keeps the position and the original text of each value.
package yamlfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/textfile"
)

const (
	// MaxSize is the largest file that is read.
	MaxSize = 1 << 20
	// maxNodes bounds a document with its aliases expanded.
	maxNodes = 200_000
	maxDepth = 64
	// unicodeLineBreaks end a line in YAML.
	unicodeLineBreaks = "\u0085\u2028\u2029"
)

// Read parses one document whose top is a mapping. In the tree that it returns,
// aliases and merge keys are expanded. An empty file is an empty mapping.
func Read(name string, r io.Reader) (*yaml.Node, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return nil, bad("%s: %w", name, err).WithFix("Name a file that you can read.")
	}
	if len(data) > MaxSize {
		return nil, bad("%s is larger than the limit of 1 MiB", name).WithFix("Check that this is the right file.")
	}
	data = requoteJSON(textfile.Decode(data))
	root, err := parse(name, data)
	if err != nil {
		return nil, err
	}
	if root.Kind != yaml.MappingNode {
		return nil, bad("%s:%d:%d: the file must hold keys and values", name, root.Line, root.Column).
			WithFix("Write one `key: value` on each line, with a space after the colon.")
	}
	return newExpander(name, data).expand(root, 0)
}

func bad(format string, args ...any) *failure.Error {
	return failure.New(failure.BadInput, format, args...)
}

// encodingError explains a syntax error in a file that is not UTF-8 text. The parser reports those without a line number.
func encodingError(name string, data []byte) error {
	for i, line := range bytes.Split(data, []byte("\n")) {
		switch {
		case bytes.IndexByte(line, 0) >= 0:
			return bad("%s:%d:1: the file is not text, or is UTF-16 with no byte order mark", name, i+1).WithFix("Save the file as UTF-8.")
		case !utf8.Valid(line):
			return bad("%s:%d:1: this line is not UTF-8", name, i+1).WithFix("Save the file as UTF-8.")
		}
	}
	return nil
}

// requoteJSON rewrites the strings of a JSON file with YAML's escapes, since the YAML parser refuses \/, surrogate pairs and
// some control characters, and folds Unicode line breaks. Lines keep their numbers. Any other file is returned as it is.
func requoteJSON(data []byte) (requoted []byte) {
	if !json.Valid(data) || !utf8.Valid(data) {
		return data
	}
	for {
		start := bytes.IndexByte(data, '"')
		if start < 0 {
			return append(requoted, data...)
		}
		var text string
		decoder := json.NewDecoder(bytes.NewReader(data[start:]))
		_ = decoder.Decode(&text) // The file is valid, so a string starts here.
		requoted = strconv.AppendQuote(append(requoted, data[:start]...), text)
		data = data[start+int(decoder.InputOffset()):]
	}
}

func parse(name string, data []byte) (*yaml.Node, error) {
	root := &yaml.Node{Kind: yaml.MappingNode, Line: 1, Column: 1}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for found := false; ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(name, data, err)
		case len(doc.Content) == 0 || IsNull(doc.Content[0]):
		case found:
			return nil, bad("%s:%d:1: a second document starts here", name, doc.Line).
				WithFix("Keep one document in the file.")
		default:
			root, found = doc.Content[0], true
		}
	}
}

// syntaxError never quotes the file, which may hold a password.
func syntaxError(name string, data []byte, err error) error {
	if err := encodingError(name, data); err != nil {
		return err
	}
	line, cause := "1", strings.TrimPrefix(err.Error(), "yaml: ")
	if m := regexp.MustCompile(`^line (\d+): (.*)`).FindStringSubmatch(cause); m != nil {
		line, cause = m[1], m[2]
	}
	if strings.HasPrefix(cause, "unknown anchor") {
		return bad("%s: a value starts with * but names no anchor", name).WithFix("Put that value in quotes.")
	}
	if err := pastingError(name, data); err != nil {
		return err
	}
	return bad("%s:%s:1: not valid YAML: %s", name, line, cause).
		WithFix("Check the indentation near that line, and quote values that hold : # or start with a symbol.")
}

// pastingError explains a syntax error that comes from copying text out of a web page or a document.
func pastingError(name string, data []byte) error {
	for _, mistake := range []struct{ pattern, cause, fix string }{
		{`(?m)^ *[\t\x{a0}]`, "is indented with a tab or a no-break space", "Indent with plain spaces."},
		{`(?m)^[ -]*[\w-]+:[\x{a0}\x{202f}\x{3000}]`, "has a no-break or wide space after its colon", "Type a plain space there."},
		{"(?m)^```", "is a Markdown code fence", "Remove it, and the one that closes it."},
		{`(?m)^ *(//|/\*)`, "is a comment of a kind that neither YAML nor JSON has", "Remove it, or start it with #."},
	} {
		if at := regexp.MustCompile(mistake.pattern).FindIndex(data); at != nil {
			return bad("%s:%d:1: this line %s", name, bytes.Count(data[:at[0]], []byte("\n"))+1, mistake.cause).WithFix("%s", mistake.fix)
		}
	}
	return nil
}

// IsNull reports whether a node is absent or has no value.
func IsNull(n *yaml.Node) bool {
	return n == nil || n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null"
}

// Get follows keys through nested mappings. It returns nil if one is missing.
func Get(n *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		var next *yaml.Node
		for k, v := range Pairs(n) {
			if k.Value == key {
				next = v
			}
		}
		n = next
	}
	return n
}

// Pairs yields the keys and values of a mapping, and nothing for other nodes.
func Pairs(n *yaml.Node) func(yield func(key, value *yaml.Node) bool) {
	return func(yield func(key, value *yaml.Node) bool) {
		if n == nil || n.Kind != yaml.MappingNode {
			return
		}
		for i := 0; i+1 < len(n.Content); i += 2 {
			if !yield(n.Content[i], n.Content[i+1]) {
				return
			}
		}
	}
}

// Text is a scalar as it was typed, or "" for anything else.
func Text(n *yaml.Node) string {
	if IsNull(n) || n.Kind != yaml.ScalarNode {
		return ""
	}
	return n.Value
}

// Bool parses the spellings of true and false that any version of YAML accepts, and 1 and 0.
func Bool(text string) (value, ok bool) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0":
		return false, true
	}
	return false, false
}
