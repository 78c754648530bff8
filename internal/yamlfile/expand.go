package yamlfile

import (
	"regexp"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// expander copies a tree with its aliases and merge keys expanded. It counts the result, so that a small file cannot grow without
// bound.
type expander struct {
	file  string
	lines [][]rune
	nodes int
	bytes int
}

func newExpander(file string, data []byte) *expander {
	e := &expander{file: file}
	for _, line := range regexp.MustCompile("\r\n|[\n\r"+unicodeLineBreaks+"]").Split(string(data), -1) {
		e.lines = append(e.lines, []rune(line))
	}
	return e
}

// hasLocalTag reports whether a value starts with a single !, and so loses its first word to a tag. The parser drops
// a ! that stands alone without a trace, which would invert a shell command's test, so that one is found in the text.
func (e *expander) hasLocalTag(n *yaml.Node) bool {
	if n.Style&yaml.TaggedStyle != 0 {
		return !strings.HasPrefix(n.Tag, "!!")
	}
	if n.Line > len(e.lines) || n.Column > len(e.lines[n.Line-1]) {
		return false
	}
	rest := e.lines[n.Line-1][n.Column-1:]
	return rest[0] == '!' && (len(rest) == 1 || unicode.IsSpace(rest[1]))
}

func (e *expander) expand(n *yaml.Node, depth int) (*yaml.Node, error) {
	e.nodes++
	e.bytes += len(n.Value)
	if e.nodes > maxNodes || e.bytes > 4*MaxSize || depth > maxDepth {
		return nil, bad("%s:%d:%d: the document is too deep or too large once its aliases are expanded", e.file, n.Line, n.Column).
			WithFix("Use fewer nested aliases. The limits are %d values, 4 MiB and %d levels.", maxNodes, maxDepth)
	}
	if n.Kind == yaml.AliasNode {
		return e.expand(n.Alias, depth+1)
	}
	if e.hasLocalTag(n) {
		return nil, bad("%s:%d:%d: a value starts with !, which YAML takes for a tag", e.file, n.Line, n.Column).WithFix("Put that value in quotes.")
	}
	out := *n
	out.Anchor, out.Content = "", nil
	for _, child := range n.Content {
		expanded, err := e.expand(child, depth+1)
		if err != nil {
			return nil, err
		}
		out.Content = append(out.Content, expanded)
	}
	if out.Kind == yaml.MappingNode {
		return &out, e.merge(&out)
	}
	return &out, nil
}

// merge replaces << keys with the pairs that the mapping does not have itself.
func (e *expander) merge(mapping *yaml.Node) error {
	var content, sources []*yaml.Node
	seen := map[string]*yaml.Node{}
	for key, value := range Pairs(mapping) {
		switch first := seen[key.Value]; {
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		case key.ShortTag() == "!!merge":
			sources = append(sources, value)
		case first != nil:
			return bad("%s:%d:%d: the key %q is already on line %d", e.file, key.Line, key.Column, key.Value, first.Line).
				WithFix("Keep one of the two.")
		default:
			seen[key.Value] = key
			content = append(content, key, value)
		}
	}
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			return bad("%s:%d:%d: << can only merge keys and values", e.file, source.Line, source.Column).
				WithFix("Point it at an anchor on a mapping.")
		}
		for key, value := range Pairs(source) {
			if seen[key.Value] == nil {
				seen[key.Value] = key
				content = append(content, key, value)
			}
		}
	}
	mapping.Content = content
	return nil
}
