package spec

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/yamlfile"
)

// Document is a whole or partial cluster file, parsed but not yet checked.
type Document struct {
	File string
	Root *yaml.Node
}

// Parse reads a cluster file. The name is for messages.
func Parse(name string, r io.Reader) (Document, error) {
	root, err := yamlfile.Read(name, r)
	return Document{File: name, Root: root}, err
}

// Setting is a document that sets one field, such as "flannel.etcdPrefix".
// The source names where the value came from.
func Setting(source, field, value string) Document {
	root := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
	for _, key := range slices.Backward(strings.Split(field, ".")) {
		root = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Value: key}, root}}
	}
	return Document{File: source, Root: root}
}

// Peek returns the text of a field, for choices that come before the defaults
// are known.
func (d Document) Peek(field string) string {
	return strings.TrimSpace(yamlfile.Text(yamlfile.Get(d.Root, strings.Split(field, ".")...)))
}

// Resolved is a checked cluster file.
type Resolved struct {
	*Cluster
	// Defaults is what the file was laid over.
	Defaults *Cluster
	Warnings Problems

	positions map[string]Position
	// folder is where relative paths start in a file that comes from the state.
	folder string
	// minorOnly is set if the file names a minor release of Kubernetes, and no patch release.
	minorOnly bool
}

// Resolve lays further defaults over base, then the user's file over those,
// and checks the result. Its error holds every mistake, as Problems. If all
// of them are of ranges that overlap or lack room, the file comes with it, so
// that preflight can add what it finds.
func Resolve(base *Cluster, defaults []Document, file Document) (*Resolved, error) {
	r := &Resolved{Cluster: base.clone(), positions: map[string]Position{}}
	var problems Problems
	lay := func(doc Document) {
		d := &decoder{file: doc.File, positions: r.positions}
		d.decode(doc.Root, reflect.ValueOf(r.Cluster).Elem(), "", "")
		problems = append(problems, d.problems...)
	}
	for _, doc := range defaults {
		lay(doc)
	}
	r.Version = fullVersion(r.Version)
	r.Defaults = r.clone()
	lay(file)
	r.Version, r.minorOnly = fullVersion(r.Version), isMinorOnly(r.Version)

	v := &validator{Resolved: r, problems: problems}
	v.validate()
	if len(v.problems) > 0 {
		if v.misfits < len(v.problems) {
			r = nil
		}
		return r, failure.New(failure.BadInput, "%w", v.problems.sorted())
	}
	return r, nil
}

// Revise checks an edit of a saved file, whose relative paths start at folder. The
// edit must replace lists and maps, and not write through them.
func Revise(saved, defaults *Cluster, folder string, edit func(*Cluster)) (*Resolved, error) {
	r := &Resolved{Cluster: saved.clone(), Defaults: defaults, folder: folder}
	r.Workers = slices.Clone(r.Workers)
	edit(r.Cluster)
	v := &validator{Resolved: r}
	if v.validate(); len(v.problems) > 0 {
		return nil, failure.New(failure.BadInput, "%w", v.problems.sorted())
	}
	r.Warnings = nil // They were told when the file was read.
	return r, nil
}

// Problem places a cause at a field, or at its nearest parent that was written.
func (r *Resolved) Problem(field, cause, fix string) Problem {
	at := field
	for at != "" {
		if _, written := r.positions[at]; written {
			break
		}
		at = at[:max(strings.LastIndexAny(at, ".["), 0)]
	}
	return Problem{Position: r.positions[at], Field: field, Cause: cause, Fix: fix}
}

// Written reports whether a field comes from a document that was read just now, and not from a cluster's state or kcl's defaults.
func (r *Resolved) Written(field string) bool {
	_, written := r.positions[field]
	return written
}

func (c *Cluster) clone() *Cluster {
	// The decoder replaces lists, maps and pointers and never writes through them.
	clone := *c
	return &clone
}

// Changes lists the fields in which two clusters differ, such as "network.subnet".
func Changes(old, updated *Cluster) ([]string, error) {
	var trees [2]any
	for i, c := range []*Cluster{old, updated} {
		data, err := json.Marshal(withoutEmptyZones(*c))
		if err == nil {
			err = json.Unmarshal(data, &trees[i])
		}
		if err != nil {
			return nil, fmt.Errorf("compare cluster files: %w", err)
		}
	}
	return differences("", trees[0], trees[1]), nil
}

// withoutEmptyZones is the cluster as the first release saved it.
func withoutEmptyZones(c Cluster) Cluster {
	c.Workers = slices.Clone(c.Workers)
	machines := []*Machine{&c.Machine, &c.ControlPlane.Machine}
	for i := range c.Workers {
		machines = append(machines, &c.Workers[i].Machine)
	}
	for _, m := range machines {
		if len(m.Zones) == 0 {
			m.Zones = nil
		}
	}
	return c
}

func differences(field string, a, b any) []string {
	if reflect.DeepEqual(a, b) {
		return nil
	}
	left, leftOK := a.(map[string]any)
	right, rightOK := b.(map[string]any)
	if !leftOK || !rightOK {
		return []string{field}
	}
	var fields []string
	for _, key := range slices.Sorted(maps.Keys(Settings(left).Over(right))) {
		fields = append(fields, differences(strings.TrimPrefix(field+"."+key, "."), left[key], right[key])...)
	}
	return fields
}

// FieldOf names the field that gave a pool one of a machine's keys, such as "image".
func (r *Resolved) FieldOf(pool, key string) string {
	field := "controlPlane." + key
	if pool != ControlPlanePool {
		field = fmt.Sprintf("workers[%d].%s", slices.IndexFunc(r.Workers, func(p Pool) bool { return p.Name == pool }), key)
	}
	if _, written := r.positions[field]; written {
		return field
	}
	return key
}
