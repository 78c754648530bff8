package spec

import "testing"

func TestSurgeOf(t *testing.T) {
	for text, want := range map[string]int{"0": 0, "0%": 0, "7": 7, "1%": 1, "25%": 3, "100%": 10} {
		if got, valid := SurgeOf(text, 10); got != want || !valid {
			t.Errorf("%s: got %d, %t", text, got, valid)
		}
	}
	for _, text := range []string{"", "%", "-1", "+1", "101%", "0.25", "2.5%", "5 nodes", "25%%", "99999999999"} {
		if got, valid := SurgeOf(text, 10); valid {
			t.Errorf("%q was read as %d", text, got)
		}
	}
}
