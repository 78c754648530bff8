package reconcile

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
	"sigs.k8s.io/yaml"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/redact"
)

const (
	// largestDiffInput is the largest file whose diff a plan shows.
	largestDiffInput = 256 << 10
	longestPlanLine  = 200
	// mostDiffLines is the limit for one file, and mostPlanDiffLines for all files of a plan.
	mostDiffLines     = 60
	mostPlanDiffLines = 400

	secretNotShown = "(not shown, because it holds a secret)"
)

// textDiffer writes the diffs of a plan, without secrets and within a limit on their size.
type textDiffer struct {
	scrubber *redact.Scrubber
	// withheld holds the texts that were kept out of user-data, perhaps for a secret that only a colleague knows.
	withheld []string
	// shown counts the diff lines that the plan already has.
	shown int
}

// lines returns the unified diff of two texts, or one line that says why it is not shown.
func (d *textDiffer) lines(old, updated string) []string {
	for _, text := range []string{old, updated} {
		switch {
		case len(text) > largestDiffInput:
			return []string{fmt.Sprintf("(not shown, because it is larger than %d KiB)", largestDiffInput>>10)}
		case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
			return []string{"(not shown, because it is not text)"}
		case slices.Contains(d.withheld, text) || d.scrubber.Known(text) != text || redact.HoldsSecretObject(text):
			return []string{secretNotShown}
		}
	}
	var lines []string
	for line := range strings.Lines(udiff.Unified("old", "new", d.displayed(old), d.displayed(updated))) {
		lines = append(lines, shortened(strings.TrimSuffix(line, "\n")))
	}
	if len(lines) == 0 {
		return []string{"(the only differences are in secret values or in formatting)"}
	}
	lines = lines[2:] // The first two name the files.
	if room := max(min(mostDiffLines, mostPlanDiffLines-d.shown), 0); len(lines) > room {
		lines = append(lines[:room], fmt.Sprintf("(%d more lines are not shown)", len(lines)-room))
	}
	d.shown += len(lines)
	return lines
}

// displayed ends the last line, so that the diff has no remark about a missing line break.
func (d *textDiffer) displayed(text string) string {
	if text == "" {
		return ""
	}
	return strings.TrimSuffix(d.scrubber.Display(text), "\n") + "\n"
}

// manifestWithoutSecrets writes a manifest's objects as YAML, with only the name of each one that is or embeds a Secret.
func manifestWithoutSecrets(manifest string) string {
	objects, _ := addons.Parse(manifest) // A manifest that does not parse shows no object.
	var documents []string
	for _, object := range objects {
		text, err := yaml.Marshal(object.Object)
		if err != nil || redact.HoldsSecretObject(string(text)) {
			text = []byte("# " + addons.Name(object) + " is not shown.\n")
		}
		documents = append(documents, string(text))
	}
	return strings.Join(documents, "---\n")
}

func shortened(line string) string {
	if runes := []rune(line); len(runes) > longestPlanLine {
		return string(runes[:longestPlanLine]) + "…"
	}
	return line
}
