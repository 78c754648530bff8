package contract

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// reply is an answer, and its body as a value.
type reply struct {
	value
	status int
	header http.Header
	body   string
}

// is demands a status. The case ends without it, since it needs what the reply should hold.
func (r reply) is(status int) reply {
	r.w.t.Helper()
	if r.status != status {
		r.w.t.Fatalf("%s: want %d, got %d %.600s", r.source, status, r.status, r.body)
	}
	return r
}

// refused demands a status, a type of error, and a part of its message.
func (r reply) refused(status int, kind, text string) reply {
	r.w.t.Helper()
	gotKind, message := r.problem()
	if r.status != status || gotKind != kind || !strings.Contains(message, text) {
		r.w.t.Errorf("%s: want %d %s with %q, got %d %.600s", r.source, status, kind, text, r.status, r.body)
	}
	return r
}

// headed demands the start of a header's value.
func (r reply) headed(name, start string) {
	r.w.t.Helper()
	if got := r.header.Get(name); !strings.HasPrefix(got, start) {
		r.w.t.Errorf("%s: want %s to start with %q, got %q", r.source, name, start, got)
	}
}

// problem reads an error in the form of any of the services.
func (r reply) problem() (kind, message string) {
	var body map[string]any
	_ = json.Unmarshal([]byte(r.body), &body) // What is not JSON has no type.
	v := value{data: body}
	if message := cmp.Or(v.text("NeutronError.message"), v.text("error.message"), v.text("faultstring"), v.text("message")); message != "" {
		return cmp.Or(v.text("NeutronError.type"), v.text("error.title"), v.text("faultcode"), v.text("title")), message
	}
	for kind := range body {
		if message := v.text(kind + ".message"); message != "" {
			return kind, message
		}
	}
	return "", r.body
}

// value is a part of a JSON body.
type value struct {
	w      *world
	source string
	data   any
}

// absent stands for a field that is not there, where nil stands for null.
const absent = "(absent)"

// at follows a path of keys and indexes, with dots between them. The empty path is the value itself.
func (v value) at(path string) value {
	for step := range strings.FieldsFuncSeq(path, func(c rune) bool { return c == '.' }) {
		v.data = member(v.data, step)
	}
	return v
}

func member(data any, key string) any {
	switch data := data.(type) {
	case map[string]any:
		if found, ok := data[key]; ok {
			return found
		}
	case []any:
		if i, err := strconv.Atoi(key); err == nil && i < len(data) {
			return data[i]
		}
	}
	return absent
}

// text is empty unless there is a string at path.
func (v value) text(path string) string {
	if text, ok := v.at(path).data.(string); ok && text != absent {
		return text
	}
	return ""
}

func (v value) id() string { return v.text("id") }

func (v value) items() (items []value) {
	list, _ := v.data.([]any)
	for _, item := range list {
		items = append(items, value{v.w, v.source, item})
	}
	return items
}

// where keeps the items of a list that have a text in a field.
func (v value) where(field, text string) value {
	kept := []any{}
	for _, item := range v.items() {
		if item.text(field) == text {
			kept = append(kept, item.data)
		}
	}
	v.data = kept
	return v
}

// each lists one field of a list's items.
func (v value) each(field string) (texts []string) {
	for _, item := range v.items() {
		texts = append(texts, item.text(field))
	}
	return texts
}

// are demands a field's texts in a list, in any order.
func (v value) are(field string, want ...string) {
	v.w.t.Helper()
	if got := v.each(field); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		v.w.t.Errorf("%s: want the %s to be %q, got %q", v.source, field, want, got)
	}
}

// count demands the length of a list.
func (v value) count(want int) {
	v.w.t.Helper()
	if list, ok := v.data.([]any); !ok || len(list) != want {
		v.w.t.Errorf("%s: want %d items, got %.600s", v.source, want, fmt.Sprint(v.data))
	}
}

// says demands a part of the text at path.
func (v value) says(path, part string) {
	v.w.t.Helper()
	if got := v.text(path); !strings.Contains(got, part) {
		v.w.t.Errorf("%s: want %q in %s, got %q", v.source, part, path, got)
	}
}

// has demands all that want holds. Objects may have more fields; lists may not have more items.
func (v value) has(want any) value {
	v.w.t.Helper()
	encoded, err := json.Marshal(want)
	v.w.check(err)
	var plain any
	v.w.check(json.Unmarshal(encoded, &plain))
	for _, difference := range differences("", v.data, plain) {
		v.w.t.Errorf("%s: %s", v.source, difference)
	}
	return v
}

func differences(path string, got, want any) (found []string) {
	switch want := want.(type) {
	case map[string]any:
		if fields, ok := got.(map[string]any); ok && (len(want) > 0 || len(fields) == 0) {
			for key, field := range want {
				found = append(found, differences(path+"."+key, member(got, key), field)...)
			}
			return found
		}
	case []any:
		if items, ok := got.([]any); ok && len(items) == len(want) {
			for i, item := range want {
				found = append(found, differences(path+"."+strconv.Itoa(i), items[i], item)...)
			}
			return found
		}
	default:
		if got == want {
			return nil
		}
	}
	return []string{fmt.Sprintf("want %s to be %#v, got %.600s", cmp.Or(path, "it"), want, fmt.Sprintf("%#v", got))}
}

// none is an empty list.
func none() []any { return []any{} }

// merged returns base with more laid over it. An absent field is taken out.
func merged(base, more object) object {
	all := object{}
	for _, fields := range []object{base, more} {
		for key, field := range fields {
			if all[key] = field; field == absent {
				delete(all, key)
			}
		}
	}
	return all
}

// unknownID is well formed, and names nothing.
const unknownID = "6f1c1b0e-3a55-4c0b-9d5e-0d8a3f1f7c21"
