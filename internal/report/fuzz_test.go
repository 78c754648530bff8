package report

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func FuzzClean(f *testing.F) {
	for _, text := range []string{"plain 集群", "\x1b\x1b[m[2J", "\x1b]0;title\a", "\u202e\u009b\xff"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if clean := Clean(text); !utf8.ValidString(clean) || strings.ContainsFunc(clean, unicode.IsControl) || Clean(clean) != clean {
			t.Errorf("%q became %q", text, clean)
		}
	})
}
