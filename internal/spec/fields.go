package spec

import (
	"reflect"
	"slices"
	"strings"
)

// Fields lists the fields of a struct that are keys of the cluster file.
func Fields(t reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return f.Anonymous || !f.IsExported() || f.Tag.Get("json") == "-" })
}

// KeyOf returns the key by which the cluster file sets a field.
func KeyOf(f reflect.StructField) string {
	key, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return key
}

// FieldPath returns the struct fields that lead from Cluster to a field of the file, such as "workers[0].bootVolume.size".
// The path ends early at a map, or at a key that does not exist.
func FieldPath(field string) (path []reflect.StructField) {
	section := reflect.TypeFor[Cluster]()
	for key := range strings.SplitSeq(field, ".") {
		key, _, _ = strings.Cut(key, "[")
		if section.Kind() == reflect.Slice {
			section = section.Elem()
		}
		if section.Kind() != reflect.Struct {
			break
		}
		fields := Fields(section)
		i := slices.IndexFunc(fields, func(f reflect.StructField) bool { return KeyOf(f) == key })
		if i < 0 {
			break
		}
		path, section = append(path, fields[i]), fields[i].Type
	}
	return path
}
