package spec

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Closest returns the choice that a word is most likely a misspelling of, or "" if none is close.
func Closest(word string, choices []string) (best string) {
	const longest = 64
	if len(word) > longest {
		return ""
	}
	bestDistance := max(2, len(word)/3) + 1
	// Two edits turn a short word into too many others.
	if len(word) <= 3 {
		bestDistance = 2
	}
	for _, choice := range choices {
		typed, meant := strings.ToLower(word), strings.ToLower(choice)
		d := levenshtein.ComputeDistance(typed, meant)
		// Two swapped letters are one slip, although they take two edits.
		if d == 2 && slices.Equal(slices.Sorted(slices.Values([]rune(typed))), slices.Sorted(slices.Values([]rune(meant)))) {
			d = 1
		}
		if d < bestDistance {
			best, bestDistance = choice, d
		}
	}
	return best
}

// Suggest returns advice for a word that is not among the choices.
func Suggest(word string, choices []string) string {
	const shown = 24
	best := Closest(word, choices)
	switch {
	case best != "":
		return fmt.Sprintf("Did you mean %q?", best)
	case len(choices) > shown:
		return fmt.Sprintf("Choose from: %s and %d more.", strings.Join(choices[:shown], ", "), len(choices)-shown)
	}
	return fmt.Sprintf("Choose from: %s.", strings.Join(choices, ", "))
}
