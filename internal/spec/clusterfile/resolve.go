package clusterfile

import (
	"fmt"
	"slices"

	"example.com/kcl/internal/spec"
)

// Resolved is a validated cluster file with its defaults filled in.
type Resolved struct {
	*spec.Cluster
	// Defaults holds the values that the file was applied to.
	Defaults *spec.Cluster
	Warnings Problems

	positions positions
	// directory is where relative paths start in a file that comes from the state.
	directory string
	// minorOnly is set if the file names a minor release of Kubernetes, and no patch release.
	minorOnly bool
}

// Resolve applies the defaults and then the user's file to base, and validates the result. Its error holds every mistake, as
// Problems. If all of them concern CIDRs that overlap or are too small, it also returns the file, so that preflight can add its
// own findings.
func Resolve(base *spec.Cluster, defaults []Document, file Document) (*Resolved, error) {
	r := &Resolved{Cluster: new(*base), positions: positions{}}
	problems := decodeInto(r.Cluster, r.positions, defaults...)
	r.Version = fullVersion(r.Version)
	r.Defaults = new(*r.Cluster)
	problems = append(problems, decodeInto(r.Cluster, r.positions, file)...)
	r.Version, r.minorOnly = fullVersion(r.Version), isMinorOnly(r.Version)

	found := &report{positions: r.positions, problems: problems}
	validate(found, r.Cluster, r.Defaults)
	if found.cidrProblems < len(found.problems) {
		return nil, found.problems.badInput()
	}
	r.Warnings = found.warnings
	return r, found.problems.badInput()
}

// Revise validates an edit of a saved file, whose relative paths start at directory. The edit must replace lists and maps, and not
// write through them.
func Revise(saved, defaults *spec.Cluster, directory string, edit func(*spec.Cluster)) (*Resolved, error) {
	r := &Resolved{Cluster: new(*saved), Defaults: defaults, directory: directory}
	r.Workers = slices.Clone(r.Workers)
	edit(r.Cluster)
	// The warnings were shown when the file was read, so they are dropped here.
	found := &report{}
	validate(found, r.Cluster, defaults)
	if err := found.problems.badInput(); err != nil {
		return nil, err
	}
	return r, nil
}

// Problem returns a problem at the position of a field, or of its nearest parent that was written.
func (r *Resolved) Problem(field, cause, fix string) Problem {
	return r.positions.problem(field, cause, fix)
}

// Written reports whether a field comes from a document that was read just now, and not from a cluster's state or kcl's defaults.
func (r *Resolved) Written(field string) bool { return r.positions.has(field) }

// FieldOf returns the field from which a pool has one of the keys of Machine, such as "image": its own or the cluster's.
func (r *Resolved) FieldOf(pool, key string) string {
	field := "controlPlane." + key
	if pool != spec.ControlPlanePool {
		field = fmt.Sprintf("workers[%d].%s", slices.IndexFunc(r.Workers, func(p spec.Pool) bool { return p.Name == pool }), key)
	}
	if r.Written(field) {
		return field
	}
	return key
}
