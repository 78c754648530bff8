package clusterfile

import (
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/cloudconf"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/yamlfile"
)

// manifest reads a single line as a path, and several lines as the objects' text.
func (d *decoder) manifest(n *yaml.Node, target *spec.Manifest, field string) {
	switch {
	case n.Kind == yaml.ScalarNode && (strings.Contains(strings.TrimSpace(n.Value), "\n") || strings.Contains(n.Value, "apiVersion") || IsPlaceholder(n.Value)):
		target.Content = n.Value
	case n.Kind == yaml.ScalarNode:
		target.From = strings.TrimSpace(n.Value)
		d.positions[field+".from"] = d.positions[field]
	case yamlfile.Get(n, "apiVersion") != nil || yamlfile.Get(n, "kind") != nil:
		d.report(n, field, "Write `- |` and indent the object on the lines below.", "an object must be given as text")
	default:
		d.mapping(n, reflect.ValueOf(target).Elem(), field)
	}
}

// cloudConfig merges into the settings of the earlier documents, key by key.
func (d *decoder) cloudConfig(n *yaml.Node, target *cloudconf.File, field string) {
	if n.Kind != yaml.MappingNode {
		d.report(n, field, "Indent sections below it, and their keys below them, as YAML: "+strings.Join(cloudconf.Headings(), ", ")+".", "this takes the sections of cloud.conf")
		return
	}
	for name, body := range yamlfile.Pairs(n) {
		heading, keys := cloudconf.Lookup(name.Value)
		switch child := field + "." + name.Value; {
		case strings.EqualFold(name.Value, "Route"):
			d.report(name, child, "Remove it.", "flannel carries the pods' traffic, so the cloud controller creates no routes")
		case keys == nil && strings.HasPrefix(strings.ToLower(name.Value), strings.ToLower(cloudconf.Class)):
			d.report(name, child, "Write `"+cloudconf.Class+` "NAME":`+"`, with no quote or backslash in the name.", "a class needs a name in double quotes")
		case keys == nil:
			d.report(name, child, spec.Suggest(name.Value, cloudconf.Headings()), "cloud.conf has no such section")
		case !d.hasValue(name, body, child):
		case body.Kind != yaml.MappingNode:
			d.report(body, child, "Indent one `key: value` for each setting below it.", "this takes keys and values")
		default:
			*target = cloudconf.File{heading: d.cloudSection(body, keys, field+"."+heading)}.Over(*target)
		}
	}
}

func (d *decoder) cloudSection(n *yaml.Node, keys map[string]cloudconf.Key, field string) cloudconf.Section {
	section := cloudconf.Section{}
	for written, value := range yamlfile.Pairs(n) {
		name := strings.ToLower(written.Value)
		key, known := keys[name]
		switch child := field + "." + written.Value; {
		case !known:
			d.report(written, child, spec.Suggest(name, cloudconf.Settable(keys)), "unknown key, which the add-ons would ignore")
		case key.Reserved != "":
			d.report(written, child, key.Instead, "%s", key.Reserved)
		case section[name] != nil:
			d.report(written, child, "Keep one of them.", "this key is written twice")
		case d.hasValue(written, value, child):
			d.positions[field+"."+name] = Position{d.file, value.Line, value.Column}
			section[name] = d.cloudValues(value, key, child)
		}
	}
	return section
}

// cloudValues keeps the text as it was typed.
func (d *decoder) cloudValues(n *yaml.Node, key cloudconf.Key, field string) []string {
	items, values := []*yaml.Node{n}, []string{}
	if n.Kind == yaml.SequenceNode && (key.Repeats || len(n.Content) == 1) {
		items = n.Content
	}
	for _, item := range items {
		if item.Kind != yaml.ScalarNode {
			d.report(item, field, "Write a single value, in quotes if it starts with [ or {.", "this takes one value, not a list or a mapping")
		} else if cause, fix := key.Check(yamlfile.Text(item)); cause != "" {
			d.report(item, field, fix, "%s", cause)
		}
		values = append(values, yamlfile.Text(item))
	}
	return values
}
