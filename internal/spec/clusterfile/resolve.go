package clusterfile

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
)

// Resolved is a checked cluster file.
type Resolved struct {
	*spec.Cluster
	// Defaults is what the file was laid over.
	Defaults *spec.Cluster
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
func Resolve(base *spec.Cluster, defaults []Document, file Document) (*Resolved, error) {
	r := &Resolved{Cluster: new(*base), positions: map[string]Position{}}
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
	r.Defaults = new(*r.Cluster)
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
func Revise(saved, defaults *spec.Cluster, folder string, edit func(*spec.Cluster)) (*Resolved, error) {
	r := &Resolved{Cluster: new(*saved), Defaults: defaults, folder: folder}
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

// FieldOf names the field that gave a pool one of a machine's keys, such as "image".
func (r *Resolved) FieldOf(pool, key string) string {
	field := "controlPlane." + key
	if pool != spec.ControlPlanePool {
		field = fmt.Sprintf("workers[%d].%s", slices.IndexFunc(r.Workers, func(p spec.Pool) bool { return p.Name == pool }), key)
	}
	if _, written := r.positions[field]; written {
		return field
	}
	return key
}
