package tails

import (
	"fmt"
	"strings"
	"testing"
)

func TestOnlyNewConsoleLinesAreShown(t *testing.T) {
	var log strings.Builder
	for i := range 300 {
		fmt.Fprintln(&log, "line", i)
	}
	before := log.String()
	for name, c := range map[string][2]string{
		"unchanged":                     {before, ""},
		"grown":                         {before + "new\n", "new\n"},
		"grown, with its start cut off": {before[1000:] + "new\n", "new\n"},
		"another server's":              {"fresh\n", "fresh\n"},
	} {
		if got := unread(before, c[0]); got != c[1] {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
