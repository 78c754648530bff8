package plan

import (
	"fmt"
	"strings"
)

func Words[T any](items []T) string { return strings.Trim(fmt.Sprint(items), "[]") }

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
