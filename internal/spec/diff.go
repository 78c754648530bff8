package spec

import (
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/crypto/ssh"
)

// Difference is one line of a diff, and holds nothing that may be a secret. Old is
// empty for what is added, such as an item of a list, and New for what is removed.
type Difference struct {
	Field string `json:"field"`
	Old   string `json:"old,omitempty"`
	New   string `json:"new,omitempty"`
}

const (
	hidden        = "(not shown)"
	hiddenChanged = "(changed, not shown)"
)

// Diff lists how two cluster files differ, in the order of their keys. Pools are
// matched by name, as in "workers.gpu.count", and so are files and units.
func Diff(old, updated *Cluster) []Difference {
	var d differ
	d.compare("", reflect.ValueOf(*old), reflect.ValueOf(*updated))
	return d
}

type differ []Difference

// compare takes an invalid value for one that is not there.
func (d *differ) compare(field string, a, b reflect.Value) {
	a, b = bare(a), bare(b)
	switch kind := kindOf(a, b); {
	case kind == reflect.Map:
		d.keys(field, a, b)
	case kind == reflect.Slice && !isSetting(field):
		d.list(field, a, b)
	case kind == reflect.Struct && !isScalar(either(a, b).Type()):
		for _, f := range fileFields(either(a, b).Type()) {
			if key := keyOf(f); key != "name" || field == "" {
				d.compare(strings.TrimPrefix(field+"."+key, "."), fieldOf(a, f), fieldOf(b, f))
			}
		}
	default:
		d.value(field, a, b)
	}
}

func (d *differ) value(field string, a, b reflect.Value) {
	if a.IsValid() == b.IsValid() && (!a.IsValid() || reflect.DeepEqual(a.Interface(), b.Interface())) {
		return
	}
	found := Difference{Field: field, Old: shown(field, a), New: shown(field, b)}
	if found.Old == found.New {
		found.New = hiddenChanged
	}
	*d = append(*d, found)
}

func (d *differ) keys(field string, a, b reflect.Value) {
	left, right := entries(a), entries(b)
	all := maps.Clone(left)
	maps.Copy(all, right)
	if len(all) == 0 && a.IsValid() != b.IsValid() {
		d.value(field, a, b)
	}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		d.compare(field+"."+oneLine(key), left[key], right[key])
	}
}

// item is one of a list's.
type item struct {
	// id matches it with an item of the other list, and name is what may be shown of that.
	id, name string
	value    reflect.Value
}

func (d *differ) list(field string, a, b reflect.Value) {
	left, right := items(field, a), items(field, b)
	// A pool with an empty list of zones inherits none.
	if len(left)+len(right) == 0 && matches(`(controlPlane|workers\..*)\.zones`, field) {
		d.value(field, a, b)
	}
	matched := make([]int, len(right))
	for i, it := range right {
		matched[i] = slices.IndexFunc(left, func(old item) bool { return old.id == it.id && old.value.IsValid() })
		if at := matched[i]; at >= 0 {
			d.compare(field+"."+it.name, left[at].value, it.value)
			left[at].value = reflect.Value{}
		}
	}
	isPools := field == "workers"
	for _, old := range left {
		if old.value.IsValid() && isPools {
			d.value(field+"."+old.name+".count", old.value.FieldByName("Count"), reflect.Value{})
		} else if old.value.IsValid() {
			*d = append(*d, Difference{Field: field, Old: old.name})
		}
	}
	for i, it := range right {
		if matched[i] < 0 && isPools {
			d.compare(field+"."+it.name, reflect.Value{}, it.value)
		} else if matched[i] < 0 {
			*d = append(*d, Difference{Field: field, New: it.name})
		}
	}
	if !slices.IsSorted(slices.DeleteFunc(matched, func(at int) bool { return at < 0 })) {
		*d = append(*d, Difference{Field: field, Old: "(one order)", New: "(another)"})
	}
}

func items(field string, list reflect.Value) (all []item) {
	if !list.IsValid() {
		return nil
	}
	for i := range list.Len() {
		it := item{value: list.Index(i)}
		switch v := it.value.Interface().(type) {
		case Pool, Unit, DropIn:
			it.id = it.value.FieldByName("Name").String()
			it.name = oneLine(it.id)
		case File:
			it.id, it.name = v.Path, oneLine(v.Path)
		case Command:
			it.id, it.name = v.Run, fmt.Sprint("command ", i+1)
		case Manifest:
			if it.id, it.name = v.From+"\n"+v.Content, oneLine(v.From); v.From == "" {
				it.name = fmt.Sprint("manifest ", i+1)
			}
		default:
			it.id, it.name = fmt.Sprint(v), shown(field, it.value)
		}
		all = append(all, it)
	}
	return all
}

// isSetting is true of what kcl passes on unread, and which may therefore hold anything.
func isSetting(field string) bool {
	return matches(`(kubeadm|kubelet|kubeProxy|containerd|api\.extraArgs)\..*`, field)
}

func shown(field string, v reflect.Value) string {
	if !v.IsValid() {
		return ""
	}
	text := fmt.Sprint(v.Interface())
	switch {
	case v.Kind() == reflect.Bool, v.CanInt(), v.CanFloat():
		return text
	case isSetting(field), field == "mirrors.ca", strings.HasSuffix(field, ".content"):
		return hidden
	case field == "access.sshKeys":
		if key, comment, _, _, err := ssh.ParseAuthorizedKey([]byte(text)); err == nil {
			return oneLine(strings.TrimSpace(ssh.FingerprintSHA256(key) + " " + comment))
		}
	case strings.Contains(text, "://") && strings.Contains(text, "?"):
		// A signed address has its token there.
		text = text[:strings.Index(text, "?")+1] + hidden
	}
	return oneLine(text)
}

func oneLine(text string) string {
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// bare takes a value out of its pointer or interface.
func bare(v reflect.Value) reflect.Value {
	if v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		return v.Elem()
	}
	return v
}

// kindOf is Invalid for two values of different kinds, which only settings can be.
func kindOf(a, b reflect.Value) reflect.Kind {
	if a.IsValid() && b.IsValid() && a.Kind() != b.Kind() {
		return reflect.Invalid
	}
	return either(a, b).Kind()
}

func either(a, b reflect.Value) reflect.Value {
	if a.IsValid() {
		return a
	}
	return b
}

// fieldOf is invalid for a field that is not set. A count is always set.
func fieldOf(parent reflect.Value, f reflect.StructField) reflect.Value {
	if !parent.IsValid() {
		return parent
	}
	v := parent.FieldByIndex(f.Index)
	if v.IsZero() && f.Name != "Count" || v.Kind() == reflect.Map && v.Len() == 0 {
		return reflect.Value{}
	}
	return v
}

func entries(m reflect.Value) map[string]reflect.Value {
	all := map[string]reflect.Value{}
	if m.Kind() == reflect.Map {
		for key, value := range m.Seq2() {
			all[key.String()] = value
		}
	}
	return all
}

func isScalar(t reflect.Type) bool {
	return t == reflect.TypeFor[netip.Addr]() || t == reflect.TypeFor[netip.Prefix]()
}
