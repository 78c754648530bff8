package addons

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
)

// repeated is a ConfigMap in which aliases repeat one string.
func repeated(size, times int) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s  s: &s %s\n", first, strings.Repeat("x", size))
	for i := range times {
		fmt.Fprintf(&text, "  k%d: *s\n", i)
	}
	return text.String()
}

func TestAliasesAreMeasuredBeforeTheyAreExpanded(t *testing.T) {
	nested := first + "l0: &l0 [a, a, a, a, a, a, a, a, a]\n"
	for i := 1; i < 12; i++ {
		nested += fmt.Sprintf("l%d: &l%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*l%d, ", i-1), 9))
	}
	for name, c := range map[string][2]string{
		"one long string": {repeated(500_000, 10_000), "at line 26, their YAML aliases expand to more than the limit of 8 MiB"},
		"nested":          {nested, "aliases expand to more than"},
		"many documents":  {strings.Repeat(repeated(10_000, 200)+"---\n", 20), "aliases expand to more than"},
		"a cycle":         {first + "a: &a [*a]", "alias at line 9 refers to itself"},
		"deep":            {first + "a: " + strings.Repeat("{a: ", 5000) + strings.Repeat("}", 5000), "nested more than 128 levels"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Parse(c[0])
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; err == nil || !strings.Contains(err.Error(), c[1]) || allocated > 64<<20 {
			t.Errorf("%s: want %q, got %v after allocating %d bytes", name, c[1], err, allocated)
		}
	}
}

func TestManifestsShareTheLimitOnAliases(t *testing.T) {
	var parser Parser
	manifest := repeated(10_000, 290)
	for range 2 {
		if objects, err := parser.Parse(manifest); err != nil || len(objects[0].Object["data"].(map[string]any)) != 292 {
			t.Fatalf("aliases within the limit give %v", err)
		}
	}
	if _, err := parser.Parse(manifest); !errors.Is(err, ErrTooLarge) {
		t.Errorf("the third manifest gives %v", err)
	}
}
