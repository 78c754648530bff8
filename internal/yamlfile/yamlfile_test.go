package yamlfile

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"example.com/kcl/internal/failure"
)

func TestFilesReadTheSameHoweverSaved(t *testing.T) {
	const clean = "a:\n  b: 0071.30\n  c: é\n"
	wide := func(order unicode.Endianness, bom unicode.BOMPolicy) string {
		text, _ := unicode.UTF16(order, bom).NewEncoder().String(clean)
		return text
	}
	for name, text := range map[string]string{
		"clean":        clean,
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":       wide(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16 BE":    wide(unicode.BigEndian, unicode.UseBOM),
		"JSON":         "{\n\t\"a\": {\"b\": \"0071.30\", \"c\": \"\\u00e9\"}\n}",
		"JSON escapes": `{"x": ["\/", "\ud83d\udd11", "\"", "\\"], "a": {"b": "0071.30", "c": "é"}}`,
		"a quoted !":   clean + "d: '! x'\ne: |\n  ! y\nf: a ! b\n",
		"separators":   "---\n" + clean + "---\n",
		"merge":        "x: &x {b: 0071.30, c: no}\na:\n  c: é\n  <<: *x\n",
	} {
		root, err := Read("f", strings.NewReader(text))
		if b, c := Text(Get(root, "a", "b")), Text(Get(root, "a", "c")); err != nil || b != "0071.30" || c != "é" {
			t.Errorf("%s: b %q, c %q, error %v", name, b, c, err)
		}
	}
}

func TestBadFilesNameTheCauseAndNeverQuoteAValue(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 8))
	}
	for text, want := range map[string]string{
		bomb:                                       "aliases",
		"a: &a [*a]":                               "aliases",
		strings.Repeat("#", MaxSize+1):             "1 MiB",
		"a:\n\tb: hunter2":                         "f:2:1: this line is indented with a tab",
		"a: hunter2\na: 2":                         `f:2:1: the key "a" is already on line 1`,
		"a: 1\n---\nb: hunter2":                    "f:2:1: a second document",
		"- hunter2":                                "keys and values",
		"a: 1\nb: hunter2\xe9":                     "f:2:1: this line is not UTF-8",
		"password: !hunter2 x":                     "f:1:11: a value starts with !",
		"é: 1\r\né2: ! grep hunter2":               "f:2:5: a value starts with !",
		"run: [! test hunter2]":                    "f:1:7: a value starts with !",
		"a: 1\nb:\u00a0hunter2\nc: 2":              "f:2:1: this line has a no-break",
		"```yaml\na: hunter2\n```":                 "f:1:1: this line is a Markdown",
		"// mine\n{\"a\": \"hunter2\",\n\"b\": 1}": "f:1:1: this line is a comment",
		"a\x00:\x00 \x001\x00":                     "f:1:1: the file is not text, or is UTF-16 with no byte order mark",
		"{\"a\": \"hunter2\\/\u2028\",\n\"a\": 2}": `f:2:1: the key "a" is already on line 1`,
		"password: *hunter2":                       "names no anchor",
		"a: 1\npassword: @hunter2\nb: 2":           "f:2:1: not valid YAML",
	} {
		_, err := Read("f", strings.NewReader(text))
		if !failure.Is(err, failure.BadInput) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
