package clusterfile

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/cloudconf"
	"example.com/kcl/internal/redact"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/yamlfile"
)

// decoder applies YAML trees to a Cluster. Unlike the YAML library's decoder, it continues after a mistake and records where each
// field was written.
type decoder struct {
	file      string
	positions positions
	problems  Problems
}

// decodeInto applies documents to a cluster in order, and records where each field was written.
func decodeInto(c *spec.Cluster, at positions, documents ...Document) Problems {
	d := &decoder{positions: at}
	for _, doc := range documents {
		d.file = doc.File
		d.decode(doc.Root, reflect.ValueOf(c).Elem(), "", "")
	}
	return d.problems
}

func (d *decoder) report(n *yaml.Node, field, fix, format string, args ...any) {
	d.problems = append(d.problems, Problem{
		Position: Position{d.file, n.Line, n.Column},
		Field:    field, Cause: fmt.Sprintf(format, args...), Fix: fix,
	})
}

func (d *decoder) decode(n *yaml.Node, into reflect.Value, field, read string) {
	if yamlfile.IsNull(n) {
		return
	}
	d.positions[field] = Position{d.file, n.Line, n.Column}
	switch target := into.Addr().Interface().(type) {
	case *spec.Settings:
		d.settings(n, target, field)
	case *map[string]string:
		d.labels(n, target, field)
	case *spec.Command:
		d.command(n, target, field)
	case *cloudconf.File:
		d.cloudConfig(n, target, field)
	case *spec.Manifest:
		d.manifest(n, target, field)
	case *spec.Sources:
		if n.Kind == yaml.ScalarNode {
			n = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{n}}
		}
		d.list(n, into, field)
	case *spec.Pool:
		*target = spec.DefaultPool()
		d.mapping(n, into, field)
		completeAutoscaled(target, yamlfile.Get(n, "count") != nil)
	case *spec.File:
		d.mapping(n, into, field)
		target.Mode = cmp.Or(target.Mode, target.DefaultMode())
	case *string, *int, **int, *bool, **bool, *netip.Prefix, *netip.Addr:
		if n.Kind != yaml.ScalarNode {
			d.report(n, field, "Write a single value, in quotes if it starts with [ or {.", "this takes one value, not a list or a mapping")
			return
		}
		d.scalar(n, target, field, read)
	default:
		if into.Kind() == reflect.Slice {
			d.list(n, into, field)
		} else {
			d.mapping(n, into, field)
		}
	}
}

func (d *decoder) scalar(n *yaml.Node, target any, field, read string) {
	text := strings.TrimSpace(n.Value)
	switch target := target.(type) {
	case *string:
		*target = readText(n.Value, read)
	case *int:
		number, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			d.report(n, field, "Write digits only, such as 2.", "%q is not a whole number in range", text)
			return
		}
		*target = int(number)
	case *bool:
		value, ok := yamlfile.Bool(text)
		if !ok && strings.HasSuffix(field, ".secret") {
			d.report(n, field, "Write true, and give the text in content or from.", "this is neither true nor false")
		} else if !ok {
			d.report(n, field, "Write true or false.", "%q is neither true nor false", text)
		}
		*target = value
	case **int:
		*target = new(int)
		d.scalar(n, *target, field, read)
	case **bool:
		*target = new(bool)
		d.scalar(n, *target, field, read)
	case *netip.Addr:
		addr, err := netip.ParseAddr(text)
		if err != nil || !addr.Is4() {
			d.report(n, field, "Write an address like 192.0.2.53.", "%q is not an IPv4 address", text)
			return
		}
		*target = addr
	case *netip.Prefix:
		d.prefix(n, target, field, text)
	}
}

func readText(text, read string) string {
	switch read {
	case "exact":
		return text
	case "fold":
		return strings.ToLower(strings.TrimSpace(text))
	case "version":
		return strings.TrimPrefix(readText(text, "fold"), "v")
	}
	return strings.TrimSpace(text)
}

func (d *decoder) prefix(n *yaml.Node, target *netip.Prefix, field, text string) {
	prefix, err := netip.ParsePrefix(text)
	switch {
	case err != nil || !prefix.Addr().Is4():
		d.report(n, field, "Write a CIDR like 10.0.0.0/24, or 192.0.2.7/32 for one address.", "%q is not an IPv4 CIDR", text)
	case prefix != prefix.Masked():
		d.report(n, field, fmt.Sprintf("Write %s.", prefix.Masked()), "%s does not start at the first address of its CIDR", prefix)
	default:
		*target = prefix
	}
}

// list replaces the list of the earlier documents as a whole.
func (d *decoder) list(n *yaml.Node, into reflect.Value, field string) {
	if n.Kind != yaml.SequenceNode {
		d.report(n, field, "Start each item with a dash, or write [a, b].", "this takes a list")
		return
	}
	maps.DeleteFunc(d.positions, func(old string, _ Position) bool { return strings.HasPrefix(old, field+"[") })
	items := reflect.MakeSlice(into.Type(), len(n.Content), len(n.Content))
	for i, child := range n.Content {
		itemField := fmt.Sprintf("%s[%d]", field, i)
		if yamlfile.IsNull(child) {
			d.report(child, itemField, "Fill it in or remove it.", "this item is empty")
		}
		if pool, ok := items.Index(i).Addr().Interface().(*spec.Pool); ok && yamlfile.IsNull(child) {
			*pool = spec.DefaultPool() // It then has no further mistakes to report.
		}
		d.decode(child, items.Index(i), itemField, "")
	}
	into.Set(items)
}

func (d *decoder) mapping(n *yaml.Node, into reflect.Value, field string) {
	fields := spec.Fields(into.Type())
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = spec.KeyOf(f)
	}
	if n.Kind != yaml.MappingNode {
		d.report(n, field, fmt.Sprintf("Indent its keys below it: %s.", strings.Join(keys, ", ")), "this takes keys and values")
		return
	}
	for key, value := range yamlfile.Pairs(n) {
		child := strings.TrimPrefix(field+"."+key.Value, ".")
		i := slices.Index(keys, key.Value)
		if i < 0 && mayHoldPassword(n, into) && yamlfile.IsNull(value) {
			d.report(key, field, "Put text that holds a comma in quotes.", "YAML reads what starts here as a key with no value")
			continue
		}
		if i < 0 {
			d.report(key, child, spec.Suggest(key.Value, keys), "unknown key")
			continue
		}
		if d.hasValue(key, value, child) {
			d.decode(value, into.FieldByIndex(fields[i].Index), child, fields[i].Tag.Get("read"))
		}
	}
}

// hasValue reports a key whose value is missing, ~ or null. An empty template variable or a list
// whose items are commented out leaves such a key, and taking the default for it would be a silent change.
func (d *decoder) hasValue(key, value *yaml.Node, field string) bool {
	if yamlfile.IsNull(value) {
		d.report(key, field, `Give it a value, or remove the key to get the default. An empty text is written "".`, "this key has no value")
	}
	return !yamlfile.IsNull(value)
}

// splitAtComma reports a key with no value in a mapping like {password: a,b}, without quoting it, since it is half of the password.
func (d *decoder) splitAtComma(mapping, key, value *yaml.Node, field string) bool {
	if mapping.Style&yaml.FlowStyle == 0 || !yamlfile.IsNull(value) {
		return false
	}
	for before, text := range yamlfile.Pairs(mapping) {
		if before == key {
			break
		}
		if redact.IsCredentialName(before.Value) || before.Value == "name" && redact.IsCredentialName(text.Value) {
			d.report(key, field, "Put text that holds a comma in quotes.", "YAML reads what starts here as a key with no value")
			return true
		}
	}
	return false
}

// mayHoldPassword reports whether a mapping may hold a password, which no problem may quote.
func mayHoldPassword(n *yaml.Node, into reflect.Value) bool {
	return into.Type() == reflect.TypeFor[spec.Command]() || into.Type() == reflect.TypeFor[spec.Manifest]() ||
		into.Type() == reflect.TypeFor[spec.File]() && yamlfile.Get(n, "secret") != nil
}

// labels merges labels, metadata or api.extraArgs into those of the earlier documents.
func (d *decoder) labels(n *yaml.Node, target *map[string]string, field string) {
	if n.Kind != yaml.MappingNode {
		d.report(n, field, "Indent one `key: value` for each entry below it.", "this takes keys and values")
		return
	}
	layer := map[string]string{}
	maps.Copy(layer, *target)
	for key, value := range yamlfile.Pairs(n) {
		// An empty label is a label of its own kind, as in `node-role.kubernetes.io/worker:`, and does not stand for a default.
		isEmptyLabel := strings.HasSuffix(field, "labels") && value.Value == ""
		if !isEmptyLabel && (d.splitAtComma(n, key, value, field) || !d.hasValue(key, value, field+"."+key.Value)) {
			continue
		}
		var text string
		d.decode(value, reflect.ValueOf(&text).Elem(), field+"."+key.Value, "exact")
		layer[key.Value], d.positions[field+"."+key.Value] = text, Position{d.file, key.Line, key.Column}
	}
	if len(layer) > 0 {
		*target = layer
	}
}

func (d *decoder) command(n *yaml.Node, target *spec.Command, field string) {
	switch {
	case n.Kind == yaml.ScalarNode:
		target.Run = n.Value
	case yamlfile.Get(n, "run") != nil:
		d.mapping(n, reflect.ValueOf(target).Elem(), field)
	default:
		// Its keys are not shown: they may be half of a command, with a password.
		d.report(n, field, "Write `- |` and the command on the lines below, or the keys run and timeout.", "YAML reads this as a list or a mapping, not as a command")
	}
}

// completeAutoscaled gives a pool the defaults that follow from its autoscale key.
func completeAutoscaled(pool *spec.Pool, hasCount bool) {
	if pool.IsAutoscaled() && !hasCount {
		pool.Count = pool.Autoscale.Min
	}
	if pool.Autoscale.Resources["nvidia.com/gpu"] != "" {
		labels := map[string]string{spec.GPULabel: "true"}
		maps.Copy(labels, pool.Labels)
		pool.Labels = labels
	}
}
