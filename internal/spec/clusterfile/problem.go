package clusterfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/kcl/internal/failure"
)

// Position is a place in a file. Line is 0 for a value from another source, such as an environment variable.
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

// positions records where each field was written. The field "" is the root of the last document, which is the user's own file.
type positions map[string]Position

func (p positions) has(field string) bool {
	_, written := p[field]
	return written
}

// inUserFile reports whether a field comes from the user's own file, and not from a site's defaults.
func (p positions) inUserFile(field string) bool { return p.has(field) && p[field].File == p[""].File }

func (p positions) problem(field, cause, fix string) Problem {
	at := field
	for at != "" && !p.has(at) {
		at = at[:max(strings.LastIndexAny(at, ".["), 0)]
	}
	return Problem{Position: p[at], Field: field, Cause: cause, Fix: fix}
}

// Problem is one mistake or warning.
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

// badInput returns the problems as one error, in the order of their positions, or nil if there are none.
func (ps Problems) badInput() error {
	if len(ps) == 0 {
		return nil
	}
	slices.SortStableFunc(ps, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	return failure.New(failure.BadInput, "%w", ps)
}

// With adds a problem, unless the list has it already.
func (ps Problems) With(problem Problem) Problems {
	if slices.Contains(ps, problem) {
		return ps
	}
	return append(ps, problem)
}
