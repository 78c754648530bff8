package spec

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Suggest returns advice for a word that is not among the choices.
func Suggest(word string, choices []string) string {
	const longest, shown = 64, 24
	best, bestDistance := "", max(2, len(word)/3)+1
	for _, choice := range choices {
		if len(word) > longest {
			break
		}
		if d := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(choice)); d < bestDistance {
			best, bestDistance = choice, d
		}
	}
	switch {
	case best != "":
		return fmt.Sprintf("Did you mean %q?", best)
	case len(choices) > shown:
		return fmt.Sprintf("Choose from: %s and %d more.", strings.Join(choices[:shown], ", "), len(choices)-shown)
	}
	return fmt.Sprintf("Choose from: %s.", strings.Join(choices, ", "))
}
