package addons

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const (
	first  = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  text: |\n    ---\n    项目\n"
	second = `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "b", "uid": "1"}}`
)

func TestManifestsAreReadAsPeopleSaveThem(t *testing.T) {
	both := first + "---\n" + second + "\n"
	for name, text := range map[string]string{
		"plain":           both,
		"mark and CRLF":   "\ufeff" + strings.ReplaceAll(both, "\n", "\r\n"),
		"UTF-16":          must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(both)),
		"empty documents": "---\n# Source: chart\n---\n" + first + "...\n--- # next\n" + second + "\n---\n",
		"a List":          "apiVersion: v1\nkind: List\nitems:\n- " + strings.ReplaceAll(first, "\n", "\n  ") + "\n- " + second,
		"JSON":            "{\n\t\"kind\": \"List\", \"items\": [" + string(must(must(Parse(first))[0].MarshalJSON())) + "," + second + "]}",
	} {
		objects, err := Parse(text)
		if err != nil || len(objects) != 2 || Name(objects[1]) != "Namespace b" || objects[1].GetUID() != "" ||
			objects[0].Object["data"].(map[string]any)["text"] != "---\n项目\n" {
			t.Errorf("%s: %v, %v", name, objects, err)
		}
	}
	if got := must(Parse(first + "mode: 0644\nflag: yes\nday: 2026-01-02\nbig: 9007199254740993"))[0].Object; got["mode"] != int64(420) || got["flag"] != true ||
		got["day"] != "2026-01-02" || got["big"] != int64(9007199254740993) {
		t.Errorf("kubectl reads these otherwise: %v", got)
	}
}

func TestBadManifestsAreExplainedAndNeverQuoted(t *testing.T) {
	for text, want := range map[string]string{
		"# nothing\n---\n":                                             "holds no object",
		first + "---\nhush":                                            "document 2: it is not an object",
		first + "  key: hush: hush":                                    "at line 9",
		first + "  key: *hush":                                         "not valid YAML",
		first + "  key: {{ .hush }}":                                   "template",
		first + "  key: .inf":                                          "JSON cannot",
		first + "  key: hush\xff":                                      "UTF-8",
		second + "\n" + second:                                         "not valid YAML",
		"kind: Secret\npassword: hush":                                 "no apiVersion",
		"apiVersion: v1\npassword: hush":                               "no kind",
		"apiVersion: v1\nkind: Pod":                                    "no metadata.name",
		"kind: List\nitems: [{kind: Pod}]":                             "item 1",
		strings.Replace(first, ": a", ": ../a", 1):                     "no object can have",
		strings.Replace(first, ": a", ": a\n  namespace: 12", 1):       "needs quotes",
		strings.Replace(first, ": a", ": a\n  annotations: {a: 1}", 1): "need quotes",
		first + "  key: " + strings.Repeat("hush", maxObject/4):        "limit of 3 MiB",
		strings.Repeat("#", maxManifest+1):                             "limit of 16 MiB",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%.150q: want %q, got %.200v", text, want, err)
		}
	}
}
