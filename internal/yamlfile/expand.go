package yamlfile

import (
	"regexp"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// expander copies a tree with aliases and merge keys replaced, counting what
// it makes so that a small file cannot grow without bound.
type expander struct {
	file string
	// bangs holds the line and column of each ! in the file that a space follows.
	bangs map[[2]int]bool
	nodes int
	bytes int
}

// findBangs is needed because the parser drops a ! that stands alone and leaves
// no trace, which would turn a shell's test around.
func findBangs(data []byte) map[[2]int]bool {
	bangs := map[[2]int]bool{}
	for i, line := range regexp.MustCompile(`\r\n|[\n\r\x{85}\x{2028}\x{2029}]`).Split(string(data), -1) {
		runes := []rune(line + " ")
		for column, r := range runes {
			if r == '!' && unicode.IsSpace(runes[column+1]) {
				bangs[[2]int{i + 1, column + 1}] = true
			}
		}
	}
	return bangs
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
	// Such a value would lose its first word to the tag.
	if n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.Tag, "!!") || e.bangs[[2]int{n.Line, n.Column}] {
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
