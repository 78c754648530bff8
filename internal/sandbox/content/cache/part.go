// Package cache builds directories from recipes, once, and keeps them.
//
// A finished part is never changed or removed, because a running sandbox may
// be using it. Deleting the cache, or any part in it, is safe while none runs.
package cache

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
)

// Part is a directory that can be built.
type Part struct {
	// Name starts the name of the part's directory in the cache.
	Name string
	// Title says what the part is, in progress lines and errors.
	Title string
	// Recipe holds all that decides the result. By convention it starts with
	// a revision, to be raised when a change to Build changes what it writes.
	Recipe []string
	// Needs are built first. When one of them is rebuilt, so is this part.
	Needs []*Part
	// Tools are what Build needs on the host.
	Tools []Tool
	// NeedsRoot is set if only root can run Build.
	NeedsRoot bool
	// Build fills job.Out.
	Build func(ctx context.Context, job *Job) error
}

// Store is the directory that holds built parts.
type Store string

// An entry, the directory of one part in the store, holds these.
const (
	outDir    = "out"
	stampFile = "stamp" // random, and so different for every build
)

// Dir returns the directory that p's Build filled, or will fill once its needs
// are built.
func (s Store) Dir(p *Part) string {
	return filepath.Join(s.entry(p), outDir)
}

// entry is keyed by the stamps of p's needs rather than by their recipes,
// since one recipe does not always give the same bytes: keys are random and
// Debian publishes updates.
func (s Store) entry(p *Part) string {
	key := sha256.New()
	fmt.Fprintf(key, "%q", p.Recipe)
	for _, need := range p.Needs {
		fmt.Fprintf(key, "%q", s.stamp(need))
	}
	return filepath.Join(string(s), fmt.Sprintf("%s-%x", p.Name, key.Sum(nil)[:6]))
}

// stamp is empty for a part that is not built.
func (s Store) stamp(p *Part) string {
	stamp, _ := os.ReadFile(filepath.Join(s.entry(p), stampFile))
	return string(stamp)
}

func (s Store) has(p *Part) bool {
	return s.stamp(p) != ""
}

// missing lists what must be built to have parts, each once.
func (s Store) missing(parts []*Part) []*Part {
	var list []*Part
	seen := map[*Part]bool{}
	var visit func(parts []*Part)
	visit = func(parts []*Part) {
		for _, p := range parts {
			if !seen[p] && !s.has(p) {
				seen[p] = true
				visit(p.Needs)
				list = append(list, p)
			}
		}
	}
	visit(parts)
	return list
}
