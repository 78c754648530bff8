package yamlfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"

	"example.com/kcl/internal/failure"
)

// outline writes a tree out, and fails on anything that Read promises to remove.
func outline(t *testing.T, n *yaml.Node, depth int) string {
	if n.Kind == yaml.AliasNode || depth > maxDepth {
		t.Fatalf("an alias, or depth %d", depth)
	}
	seen := map[string]bool{}
	for key := range Pairs(n) {
		if seen[key.Value] || key.ShortTag() == "!!merge" {
			t.Fatalf("the key %q is left", key.Value)
		}
		seen[key.Value] = true
	}
	text := fmt.Sprintf("%d%q(", n.Kind, n.Value)
	for _, child := range n.Content {
		text += outline(t, child, depth+1)
	}
	return text + ")"
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		"a: &a {b: 0071}\nc:\n  <<: [*a]\n  d: |\n    é\n", `{"a": ["\ud83d\udd11", 1.30]}`, "a: &a [*a]", "\xff\xfea\x00:\x00", "a: !b c", "a: 1\na: 2", "---\n", "\ta",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		root, err := Read("f", bytes.NewReader(data))
		if err != nil {
			if !failure.Is(err, failure.BadInput) || !strings.HasPrefix(err.Error(), "f") || failure.Describe(err).Fix == "" {
				t.Fatalf("not bad input with a place and a fix: %v", err)
			}
			return
		}
		want := outline(t, root, 0)
		if !utf8.Valid(data) || bytes.ContainsAny(data, "\x00\r\ufeff") || len(data) > MaxSize/4 {
			return
		}
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(data)
		for _, saved := range [][]byte{wide, append([]byte("\ufeff"), data...), bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))} {
			if again, err := Read("f", bytes.NewReader(saved)); err != nil || outline(t, again, 0) != want {
				t.Errorf("%q reads differently: %v", saved, err)
			}
		}
	})
}

func FuzzJSONString(f *testing.F) {
	for _, seed := range []string{"plain", `\ud83d\udd11`, `\\ud83d\/`, "🔑", "a\u0085 b\u2028\x7f\ufffe", `\udd11`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, inside string) {
		var want string
		if json.Unmarshal([]byte(`"`+inside+`"`), &want) != nil || !utf8.ValidString(inside) {
			return
		}
		if root, err := Read("f", strings.NewReader(`{"a": "`+inside+`"}`)); err != nil || Text(Get(root, "a")) != want {
			t.Errorf("want %q, got %q, %v", want, Text(Get(root, "a")), err)
		}
	})
}

// endless counts what is taken of it.
type endless struct{ taken int }

func (e *endless) Read(p []byte) (int, error) {
	e.taken += len(p)
	return len(p), nil
}

func TestEachLimitIsExact(t *testing.T) {
	for name, c := range map[string]struct {
		most int
		file func(n int) string
	}{
		"size":   {MaxSize, func(n int) string { return strings.Repeat("#", n) }},
		"depth":  {maxDepth, func(n int) string { return "a: " + strings.Repeat("[", n) + strings.Repeat("]", n) }},
		"values": {maxNodes, func(n int) string { return "a: [" + strings.Repeat("1,", n-3) + "]" }},
		"text": {7, func(n int) string {
			return "a: &a " + strings.Repeat("x", MaxSize/2-9) + "\nb: [" + strings.Repeat("*a,", n) + "]"
		}},
	} {
		if _, err := Read("f", strings.NewReader(c.file(c.most))); err != nil {
			t.Errorf("%s at the limit: %v", name, err)
		}
		if _, err := Read("f", strings.NewReader(c.file(c.most+1))); err == nil || !strings.Contains(err.Error()+failure.Describe(err).Fix, "limit") {
			t.Errorf("%s past the limit: %v", name, err)
		}
	}
	stream := &endless{}
	if _, err := Read("f", stream); err == nil || stream.taken > MaxSize+1 {
		t.Errorf("took %d bytes of an endless file: %v", stream.taken, err)
	}
}
