package clusterfile

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/shape"
	"example.com/kcl/internal/yamlfile"
)

// settings decodes a component's own settings, and checks them against the shape of its configuration.
// Only text that is being read is checked, so a value that is already in a cluster's state blocks no operation.
func (d *decoder) settings(n *yaml.Node, target *spec.Settings, field string) {
	want, err := shape.Of(field[strings.LastIndex(field, ".")+1:])
	if err != nil {
		d.report(n, field, "Report this as a bug in kcl.", "%v", err)
		return
	}
	// Going through JSON gives the values that the saved state will give back.
	var layer spec.Settings
	data, err := json.Marshal(d.setting(n, want, field))
	if err == nil {
		err = json.Unmarshal(data, &layer)
	}
	if err != nil {
		d.report(n, field, "Put that value in quotes.", "a value cannot be passed on: %v", err)
		return
	}
	*target = layer.Over(*target)
}

// setting converts a tree to Go values. It returns nil for a value that it has reported.
func (d *decoder) setting(n *yaml.Node, want shape.Shape, field string) any {
	d.positions[field] = Position{d.file, n.Line, n.Column}
	switch kind := want.Kind(); {
	case n.Kind == yaml.MappingNode && (kind == shape.Mapping || kind == shape.Any):
		return d.settingKeys(n, want, field)
	case n.Kind == yaml.SequenceNode && (kind == shape.List || kind == shape.Any):
		return d.settingItems(n, want.Item(), field)
	case kind == shape.Mapping:
		d.report(n, field, "Indent one `key: value` for each setting below it.", "this takes keys and values")
	case kind == shape.List && slices.Contains(want.Item().Keys(), "value"):
		d.report(n, field, "Write each item like `- {name: NAME, value: VALUE}`.", "this takes a list")
	case kind == shape.List:
		d.report(n, field, "Start each item with a dash, or write [a, b].", "this takes a list")
	case n.Kind != yaml.ScalarNode:
		d.report(n, field, "Write a single value, in quotes if it starts with [ or {.", "this takes one value, not a list or a mapping")
	default:
		return d.settingScalar(n, kind, field)
	}
	return nil
}

func (d *decoder) settingKeys(n *yaml.Node, want shape.Shape, field string) map[string]any {
	values := map[string]any{}
	for key, value := range yamlfile.Pairs(n) {
		child := field + "." + key.Value
		switch childShape, allowed := want.Key(key.Value); {
		case d.splitAtComma(n, key, value, field):
		case matches(`.*://[^/]*@.*`, key.Value):
			d.report(key, field, "Write the address alone, and give the user name and password under `auth`.", "this key is a URL that contains credentials")
		case !allowed || isMisspelled(key.Value, want.Keys()):
			d.report(key, child, spec.Suggest(key.Value, want.Keys()), "unknown key")
		case d.hasValue(key, value, child):
			values[key.Value] = d.setting(value, childShape, child)
		}
	}
	return values
}

func (d *decoder) settingItems(n *yaml.Node, want shape.Shape, field string) []any {
	values := make([]any, len(n.Content))
	for i, item := range n.Content {
		if itemField := fmt.Sprintf("%s[%d]", field, i); yamlfile.IsNull(item) {
			d.report(item, itemField, "Fill it in or remove it.", "this item is empty")
		} else {
			values[i] = d.setting(item, want, itemField)
		}
	}
	return values
}

// isMisspelled reports whether a key is so close to a known one that it cannot be meant as a different key.
func isMisspelled(key string, known []string) bool {
	return !slices.Contains(known, key) && slices.ContainsFunc(known, func(other string) bool {
		limit := min(2, len(other)/5)
		return len(key) <= len(other)+limit && levenshtein.ComputeDistance(strings.ToLower(key), strings.ToLower(other)) <= limit
	})
}

// settingScalar reads a value as the type that the component wants, as the rest of the cluster file is read.
func (d *decoder) settingScalar(n *yaml.Node, kind shape.Kind, field string) any {
	text := strings.TrimSpace(n.Value)
	var cause, fix string
	switch kind {
	case shape.String:
		return n.Value
	case shape.Bool:
		if value, ok := yamlfile.Bool(text); ok {
			return value
		}
		cause, fix = "is neither true nor false", "Write true or false."
	case shape.Int32, shape.Int64:
		if value, err := strconv.ParseInt(numberText(n), 10, map[shape.Kind]int{shape.Int32: 32, shape.Int64: 64}[kind]); err == nil {
			return value
		}
		cause, fix = "is not a whole number in range", "Write digits only, such as 30."
	case shape.Float:
		if value, err := strconv.ParseFloat(numberText(n), 64); err == nil {
			return value
		}
		cause, fix = "is not a number", "Write a number like 0.9."
	case shape.Duration:
		if _, err := time.ParseDuration(text); err == nil {
			return text
		}
		cause, fix = "is not a duration", "Write a duration with its unit, like 30s, 5m or 24h."
	case shape.Quantity:
		if _, err := resource.ParseQuantity(numberText(n)); err == nil {
			return untypedScalar(n)
		}
		cause, fix = "is not a quantity", "Write a quantity like 500Mi or 2Gi."
	default:
		return untypedScalar(n)
	}
	d.report(n, field, fix, "%q %s", text, cause)
	return nil
}

// numberText writes a YAML number, such as 1e3 or 0x10, in decimal. Other values keep their text.
func numberText(n *yaml.Node) string {
	value := untypedScalar(n)
	if number, isFloat := value.(float64); isFloat {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return strings.TrimSpace(fmt.Sprint(value))
}

// untypedScalar converts numbers and booleans, and keeps the text of anything else.
func untypedScalar(n *yaml.Node) any {
	number := *n
	if n.ShortTag() == "!!int" {
		// The YAML library reads 060 as octal, which YAML 1.2 writes as 0o60.
		number.Value = regexp.MustCompile(`^([-+]?)0[0_]*(\d)`).ReplaceAllString(n.Value, "$1$2")
	}
	var value any
	if slices.Contains([]string{"!!int", "!!float", "!!bool"}, n.ShortTag()) && number.Decode(&value) == nil {
		return value
	}
	return n.Value
}
