package clusterfile

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/spec"
)

// Difference is one line of a diff. Old and New hold no credential. Old is
// empty for what is added, such as an item of a list, and New for what is removed.
type Difference struct {
	Field string `json:"field"`
	Old   string `json:"old,omitempty"`
	New   string `json:"new,omitempty"`
	// Texts holds the changed content of files, units and manifests, but never that of a secret file.
	// The caller must remove the credentials from it before showing it.
	Texts []TextChange `json:"-"`
}

// TextChange is a text before and after a change.
type TextChange struct {
	Old, New   string
	IsManifest bool
}

const (
	hidden        = "(not shown)"
	hiddenChanged = "(changed, not shown)"
)

// credential is a value that is compared, but never printed.
type credential string

func (credential) MarshalText() ([]byte, error) { return []byte(hidden), nil }

// Diff lists how two cluster files differ, in the order of their keys. Pools are
// matched by name, as in "workers.gpu.count", and so are files and units.
func Diff(old, updated *spec.Cluster) []Difference {
	var d differ
	marked := func(c *spec.Cluster) reflect.Value {
		return reflect.ValueOf(*c.WithCredentials(func(_, text string) any { return credential(text) }))
	}
	d.compare("", marked(old), marked(updated))
	return d
}

type differ []Difference

// compare treats an invalid reflect.Value as a value that is not set.
func (d *differ) compare(field string, a, b reflect.Value) {
	a, b = indirect(a), indirect(b)
	switch kind := kindOf(a, b); {
	case kind == reflect.Map:
		d.keys(field, a, b)
	case kind == reflect.Slice && !isSetting(field):
		d.list(field, a, b)
	case kind == reflect.Struct && !isScalar(either(a, b).Type()):
		for _, f := range spec.Fields(either(a, b).Type()) {
			if key := spec.KeyOf(f); key == "content" {
				d.content(field+".content", a, b)
			} else if key != "name" || field == "" {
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

// content compares the text of two files, units, drop-ins or manifests.
func (d *differ) content(field string, a, b reflect.Value) {
	old, oldIsSecret := contentOf(a)
	updated, updatedIsSecret := contentOf(b)
	switch {
	case old == updated:
	case oldIsSecret || updatedIsSecret:
		d.value(field, fieldOf(a, contentField(either(a, b))), fieldOf(b, contentField(either(a, b))))
	default:
		text := TextChange{Old: old, New: updated, IsManifest: either(a, b).Type() == reflect.TypeFor[spec.Manifest]()}
		*d = append(*d, Difference{Field: field, Old: lineCount(old), New: lineCount(updated), Texts: []TextChange{text}})
	}
}

func contentField(item reflect.Value) reflect.StructField {
	field, _ := item.Type().FieldByName("Content")
	return field
}

func contentOf(item reflect.Value) (text string, isSecret bool) {
	if !item.IsValid() {
		return "", false
	}
	file, _ := item.Interface().(spec.File)
	return item.FieldByName("Content").String(), file.Secret
}

func lineCount(text string) string {
	switch count := len(slices.Collect(strings.Lines(text))); count {
	case 0:
		return ""
	case 1:
		return "1 line"
	default:
		return fmt.Sprint(count, " lines")
	}
}

// addedTexts returns the content of a list's new item.
func addedTexts(field string, item reflect.Value) (texts []TextChange) {
	var d differ
	d.compare(field, reflect.Value{}, item)
	for _, difference := range d {
		texts = append(texts, difference.Texts...)
	}
	return texts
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

// item is an element of a list.
type item struct {
	// id matches the item with one of the other list. name identifies it in the output, where id might reveal a secret.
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
			*d = append(*d, Difference{Field: field, New: it.name, Texts: addedTexts(field, it.value)})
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
	inlineManifests := 0
	for i := range list.Len() {
		it := item{value: list.Index(i)}
		switch v := it.value.Interface().(type) {
		case spec.Pool, spec.Unit, spec.DropIn, spec.StorageClass, spec.Volume:
			it.id = it.value.FieldByName("Name").String()
			it.name = oneLine(it.id)
		case spec.Chart:
			it.id, it.name = v.String(), oneLine(v.String())
		case spec.Registry:
			it.id, it.name = v.Host, oneLine(v.Host)
		case spec.File:
			it.id, it.name = v.Path, oneLine(v.Path)
		case spec.Command:
			it.id, it.name = v.Run, fmt.Sprint("command ", i+1)
		case spec.Manifest:
			if it.id, it.name = v.From, oneLine(v.From); v.From == "" {
				inlineManifests++
				it.id, it.name = fmt.Sprint("\ninline ", inlineManifests), fmt.Sprint("manifest ", i+1)
			}
		default:
			it.id, it.name = fmt.Sprint(v), shown(field, it.value)
		}
		all = append(all, it)
	}
	return all
}

// isSetting reports whether kcl passes a field on to a component.
func isSetting(field string) bool {
	return matches(`(kubeadm|kubeProxy|api\.extraArgs|(controlPlane\.|workers\.[^.]*\.)?(kubelet|containerd)|addons\.charts\.[^.]*\.values)\..*`, field)
}

func shown(field string, v reflect.Value) string {
	if !v.IsValid() {
		return ""
	}
	text := fmt.Sprint(v.Interface())
	switch {
	case v.Kind() == reflect.Bool, v.CanInt(), v.CanFloat():
		return text
	case v.Type() == reflect.TypeFor[credential](), strings.HasSuffix(field, ".content"), isCredentialArgument(field, text):
		return hidden
	case isSetting(field) && v.Kind() != reflect.String:
		data, _ := json.Marshal(v.Interface()) // Settings have been read from JSON.
		text = string(data)
	case matches(`(mirrors|api\.oidc|registries\..*)\.ca`, field):
		return describeCertificates(text)
	case field == "access.sshKeys":
		return DescribeSSHKey(text)
	case strings.Contains(text, "://") && strings.Contains(text, "?"):
		// A signed URL has its token in the query.
		text = text[:strings.Index(text, "?")+1] + hidden
	}
	return oneLine(text)
}

func isCredentialArgument(field, value string) bool {
	name, isArgument := strings.CutPrefix(field, "api.extraArgs.")
	return isArgument && spec.Settings{name: value}.HasCredentials()
}

// describeCertificates gives the subject and the start of the SHA-256 fingerprint of each certificate in PEM text.
func describeCertificates(text string) string {
	var described []string
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			described = append(described, fmt.Sprintf("%s (%.4x)", certificate.Subject, sha256.Sum256(block.Bytes)))
		}
	}
	return oneLine(strings.Join(described, "; "))
}

func oneLine(text string) string {
	if text == "" || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// indirect returns the value inside a pointer or an interface.
func indirect(v reflect.Value) reflect.Value {
	if v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		return v.Elem()
	}
	return v
}

// kindOf returns Invalid for two values of different kinds, which happens only in settings.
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

// fieldOf returns an invalid value for a field that is not set. A count is always set, and so is the lower bound of an autoscaled pool.
func fieldOf(parent reflect.Value, f reflect.StructField) reflect.Value {
	if !parent.IsValid() {
		return parent
	}
	v := parent.FieldByIndex(f.Index)
	if v.IsZero() && f.Name != "Count" && f.Name != "Min" || v.Kind() == reflect.Map && v.Len() == 0 {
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

// DescribeSSHKey returns the fingerprint and the comment of a line of authorized_keys.
func DescribeSSHKey(line string) string {
	if key, comment, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err == nil {
		line = strings.TrimSpace(ssh.FingerprintSHA256(key) + " " + comment)
	}
	return oneLine(line)
}
