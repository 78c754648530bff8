package plan

import (
	"fmt"
	"strings"
)

// Words joins items with spaces.
func Words[T any](items []T) string { return strings.Trim(fmt.Sprint(items), "[]") }

// FirstFew returns a line for each of the first items, and one that counts the rest.
func FirstFew(prefix string, items []string) (lines []string) {
	const most = 10
	for _, item := range items[:min(len(items), most)] {
		lines = append(lines, prefix+item)
	}
	if len(items) > most {
		lines = append(lines, fmt.Sprintf("and %d more", len(items)-most))
	}
	return lines
}
