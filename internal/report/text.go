// Package report writes plans, events, results and errors as plain text.
package report

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"text/tabwriter"
	"unicode"

	"example.com/kcl/internal/failure"
)

// Clean makes text from a node or a cloud harmless on a terminal. Colours are
// dropped, and any other control character is spelled out.
func Clean(text string) string {
	harmful := func(r rune) bool {
		return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == unicode.ReplacementChar
	}
	if !strings.ContainsFunc(text, harmful) {
		return text
	}
	var clean strings.Builder
	for _, r := range regexp.MustCompile(`\x1b\[[0-9;]*[mK]`).ReplaceAllString(text, "") {
		switch {
		case r == '\t':
			clean.WriteByte(' ')
		case harmful(r):
			clean.WriteString(strings.Trim(fmt.Sprintf("%+q", r), "'"))
		default:
			clean.WriteRune(r)
		}
	}
	return clean.String()
}

// Line writes one line, with everything in it cleaned.
func Line(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, Clean(fmt.Sprintf(format, args...)))
}

// table writes rows in columns, each row after the indent.
func table(w io.Writer, indent string, rows [][]string) {
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Clean(cell)
		}
		fmt.Fprintln(columns, indent+strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	columns.Flush()
}

// Error writes what failed, the lines that explain it, and what to do next.
func Error(w io.Writer, err error) {
	described := failure.Describe(err)
	lead := "Error: "
	for line := range strings.SplitSeq(err.Error(), "\n") {
		Line(w, "%s%s", lead, line)
		lead = "  "
	}
	for _, evidence := range described.Evidence {
		for line := range strings.SplitSeq(strings.TrimRight(evidence, "\n"), "\n") {
			Line(w, "  | %s", line)
		}
	}
	if described.Fix != "" {
		Line(w, "%s", described.Fix)
	}
}

// Warnings writes each warning on a line.
func Warnings(w io.Writer, warnings []string) {
	for _, warning := range warnings {
		Line(w, "Warning: %s", warning)
	}
}
