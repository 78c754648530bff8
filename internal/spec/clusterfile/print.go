package clusterfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/spec"
)

// Shortest returns the smallest document that gives the cluster when it is applied to the defaults.
func Shortest(defaults, c *spec.Cluster) Document {
	base := new(*defaults)
	// The keys of the other orchestrator were dropped from the cluster, so the document need not clear them.
	base.Engine = c.Engine
	checkEngine(&report{}, base)
	base.APIVersion, base.Kind, base.Name, base.Engine = "", "", "", defaults.Engine
	return Document{Root: written(reflect.ValueOf(*base), reflect.ValueOf(*c))}
}

// PoolKeys returns the keys of a pool as a file would write them, except its name and count.
func PoolKeys(p spec.Pool) (keys map[string]any) {
	if n := written(reflect.ValueOf(spec.Pool{Name: p.Name, Count: p.Count}), reflect.ValueOf(p)); n != nil {
		_ = n.Decode(&keys) // It is a mapping, with text for keys.
	}
	return keys
}

// written is the inverse of the decoder: lists replace those of base, and mappings merge. It returns nil if v equals base.
func written(base, v reflect.Value) *yaml.Node {
	base, v = indirect(base), indirect(v)
	switch {
	case !v.IsValid():
		return nil
	case v.Kind() == reflect.Map:
		return writtenKeys(base, v)
	case v.Kind() == reflect.Struct && !isScalar(v.Type()):
		return writtenFields(base, v)
	case base.IsValid() && reflect.DeepEqual(base.Interface(), v.Interface()), v.Kind() == reflect.Slice && base.Kind() == reflect.Slice && base.Len()+v.Len() == 0:
		return nil
	case v.Kind() == reflect.Slice:
		return writtenList(v)
	}
	return scalarNode(v.Interface())
}

func writtenFields(base, v reflect.Value) *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode}
	for _, f := range spec.Fields(v.Type()) {
		own := v.FieldByIndex(f.Index)
		child := written(base.FieldByIndex(f.Index), own)
		// In a pool, an empty list of zones says that it inherits none.
		if spec.KeyOf(f) == "zones" && v.Type() != reflect.TypeFor[spec.Cluster]() && base.FieldByIndex(f.Index).IsNil() && !own.IsNil() {
			child = writtenList(own)
		}
		if child != nil {
			n.Content = append(n.Content, scalarNode(spec.KeyOf(f)), child)
		}
	}
	if len(n.Content) == 0 {
		return nil
	}
	return n
}

func writtenKeys(base, v reflect.Value) *yaml.Node {
	n, lower, own := &yaml.Node{Kind: yaml.MappingNode}, entries(base), entries(v)
	for _, key := range slices.Sorted(maps.Keys(own)) {
		if child := written(lower[key], own[key]); child != nil {
			n.Content = append(n.Content, scalarNode(key), child)
		}
	}
	if len(n.Content) == 0 && base.Kind() == reflect.Map {
		return nil
	}
	return n
}

func writtenList(list reflect.Value) *yaml.Node {
	n := &yaml.Node{Kind: yaml.SequenceNode}
	for _, v := range list.Seq2() {
		var blank any
		switch item := v.Interface().(type) {
		case spec.Pool:
			blank = spec.Pool{Count: -1}
		case spec.File:
			blank = spec.File{Mode: item.DefaultMode()}
		case spec.Command:
			if blank = (spec.Command{}); item.Timeout == "" {
				v = reflect.ValueOf(item.Run)
			}
		default:
			if v.Kind() == reflect.Struct && !isScalar(v.Type()) {
				blank = reflect.Zero(v.Type()).Interface()
			}
		}
		n.Content = append(n.Content, written(reflect.ValueOf(blank), v))
	}
	return n
}

func scalarNode(value any) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: fmt.Sprint(value)}
	switch value.(type) {
	case bool:
		n.Tag = "!!bool"
	case int, int64:
		n.Tag = "!!int"
	case float64:
		n.Tag = "!!float"
	default:
		n.Style = styleOf(n.Value)
	}
	return n
}

// styleOf quotes what the YAML library would not read back from its other styles, and what YAML 1.1 takes for a boolean.
func styleOf(text string) yaml.Style {
	odd := strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) && r != '\n' && r != '\t' })
	if odd || text != strings.TrimLeft(text, " \t\n") || matches(`(?i)<<|y|n|yes|no|on|off`, text) {
		return yaml.DoubleQuotedStyle
	}
	return 0
}

// YAML returns the document's text.
func (d Document) YAML() ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(d.Root), encoder.Close())
	return text.Bytes(), err
}

// MarshalJSON gives the document as JSON, which kcl reads too.
func (d Document) MarshalJSON() ([]byte, error) {
	var value any
	if err := d.Root.Decode(&value); err != nil {
		return nil, err
	}
	text, err := json.Marshal(value)
	return escapeForYAML(text), err
}

// escapeForYAML escapes the characters that JSON allows in a string, but that the YAML parser refuses or folds.
func escapeForYAML(text []byte) []byte {
	return regexp.MustCompile(`[\x7f-\x9f\x{feff}\x{fffe}\x{ffff}]`).ReplaceAllFunc(text, func(character []byte) []byte {
		return fmt.Appendf(nil, `\u%04x`, bytes.Runes(character)[0])
	})
}
