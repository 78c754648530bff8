package clusterfile

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"example.com/kcl/internal/spec"
)

// Changes lists the fields in which two clusters differ, as the updated file writes them, such as "network.subnet" or
// "workers[1].files". A list or a set of labels counts as one field, and so do the workers' pools, counts and machines together.
func Changes(old, updated *spec.Cluster) (fields []string) {
	for _, d := range Diff(old, updated) {
		// The first release did not store a pool's empty list of zones.
		if !strings.HasSuffix(d.Field, ".zones") || d.Old+d.New != "[]" {
			fields = append(fields, writtenField(d.Field, old, updated))
		}
	}
	slices.Sort(fields)
	return slices.Compact(fields)
}

// writtenField converts the field of a Difference, which identifies the items of a list by name.
func writtenField(field string, old, updated *spec.Cluster) string {
	keys := strings.Split(field, ".")
	if keys[0] == "workers" && len(keys) > 2 {
		named := func(p spec.Pool) bool { return p.Name == keys[1] }
		i := slices.IndexFunc(updated.Workers, named)
		if i < 0 || spec.RuleFor("workers."+keys[2]).Until == spec.UntilServer || !slices.ContainsFunc(old.Workers, named) {
			return "workers"
		}
		keys = slices.Replace(keys, 0, 2, fmt.Sprintf("workers[%d]", i))
	}
	for i, f := range spec.FieldPath(strings.Join(keys, ".")) {
		if key := spec.KeyOf(f); key == "labels" || f.Type.Kind() == reflect.Slice && key != "workers" {
			return strings.Join(keys[:i+1], ".")
		}
	}
	return strings.Join(keys, ".")
}
