// Package shape describes the configuration files of the components that a cluster file passes settings to.
//
// Each component has a YAML file here, in which a word is the Kind of a value, a list of one item is a list, and a
// mapping lists the known keys. The key "*" stands for every other key. The files of the kubelet and kube-proxy are
// generated from upstream's Go types, which are not linked into kcl because they import Prometheus and OpenTelemetry.
package shape

import (
	"embed"
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
)

//go:embed *.yaml
var files embed.FS

// Kind is the type of a value.
type Kind string

// The kinds of value. Any accepts all of them.
const (
	Any      Kind = "any"
	String   Kind = "string"
	Bool     Kind = "bool"
	Int32    Kind = "int32"
	Int64    Kind = "int64"
	Float    Kind = "float"
	Duration Kind = "duration"
	Quantity Kind = "quantity"
	List     Kind = "list"
	Mapping  Kind = "mapping"
)

const otherKeys = "*"

// Shape describes one value. The zero Shape accepts anything.
type Shape struct{ description any }

// Of returns the shape of the settings under a top-level key of the cluster file, such as "kubelet".
func Of(component string) (Shape, error) {
	var s Shape
	text, err := files.ReadFile(component + ".yaml")
	if err == nil {
		err = yaml.Unmarshal(text, &s.description)
	}
	if err != nil {
		return s, fmt.Errorf("read the description of the %s settings: %w", component, err)
	}
	return s, nil
}

// Kind returns the type of the value.
func (s Shape) Kind() Kind {
	switch description := s.description.(type) {
	case string:
		return Kind(description)
	case []any:
		return List
	case map[string]any:
		return Mapping
	}
	return Any
}

// Item returns the shape of a list's items.
func (s Shape) Item() Shape {
	if items, _ := s.description.([]any); len(items) > 0 {
		return Shape{items[0]}
	}
	return Shape{}
}

// Key returns the shape of a mapping's value, and whether the mapping can have that key.
func (s Shape) Key(name string) (_ Shape, allowed bool) {
	keys, isMapping := s.description.(map[string]any)
	for _, key := range []string{name, otherKeys} {
		if description, found := keys[key]; found {
			return Shape{description}, true
		}
	}
	return Shape{}, !isMapping
}

// Keys lists a mapping's known keys, sorted.
func (s Shape) Keys() []string {
	keys, _ := s.description.(map[string]any)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(keys)), func(key string) bool { return key == otherKeys })
}
