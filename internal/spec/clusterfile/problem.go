package clusterfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Position is a place in a file. Line is 0 for a value from elsewhere, such as
// an environment variable.
type Position struct {
	File   string `json:"file"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Column)
}

// Problem is one mistake, or one thing to warn of.
type Problem struct {
	Position
	Field string `json:"field"`
	Cause string `json:"cause"`
	Fix   string `json:"fix"`
}

func (p Problem) String() string {
	if p.File == "" {
		return fmt.Sprintf("%s: %s. %s", p.Field, p.Cause, p.Fix)
	}
	return fmt.Sprintf("%s: %s: %s. %s", p.Position, p.Field, p.Cause, p.Fix)
}

// Problems is every mistake in a file.
type Problems []Problem

func (ps Problems) Error() string {
	if len(ps) == 1 {
		return ps[0].String()
	}
	lines := []string{fmt.Sprintf("%d problems:", len(ps))}
	for _, p := range ps {
		lines = append(lines, p.String())
	}
	return strings.Join(lines, "\n")
}

func (ps Problems) sorted() Problems {
	slices.SortStableFunc(ps, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	return ps
}

// With adds a problem, unless the list has it already.
func (p Problems) With(problem Problem) Problems {
	if slices.Contains(p, problem) {
		return p
	}
	return append(p, problem)
}
