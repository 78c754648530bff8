package homedir

import (
	"path/filepath"
	"testing"
)

func TestOnlyALeadingTildeIsTheHomeDirectory(t *testing.T) {
	for _, c := range []struct{ variable, path, want string }{
		{"HOME", "~/ca.crt", filepath.Join("home", "ca.crt")},
		{"USERPROFILE", `~\ca.crt`, filepath.Join("home", "ca.crt")},
		{"HOME", "~other/ca.crt", "~other/ca.crt"},
		{"HOME", "a/~/ca.crt", "a/~/ca.crt"},
		{"NEITHER", "~/ca.crt", "~/ca.crt"},
	} {
		getenv := func(name string) string { return map[string]string{c.variable: "home"}[name] }
		if got := Expand(getenv, c.path); got != c.want {
			t.Errorf("with %s, %s is %s, want %s", c.variable, c.path, got, c.want)
		}
	}
}
