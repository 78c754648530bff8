package node

import (
	"context"
	"slices"
	"sync"

	"example.com/kcl/internal/bootstrap"
)

// Prefetch are what a plan is likely to ask of a node.
type Prefetch struct {
	// Configs are those that Sync will check.
	Configs []bootstrap.Config
	Paths   []string
	Units   []string
}

// WithPrefetch returns a client on the same connection that asks about all the files at once, and
// likewise the units, and then repeats the answers. It is for a plan, which changes nothing.
func (c *Client) WithPrefetch(questions func() Prefetch) *Client {
	questions = sync.OnceValue(questions)
	cached := newClient(c.Target, c.host)
	cached.Units.cache = &memo[UnitState]{likely: func() []string { return questions().Units }}
	cached.Files.cache = &memo[Checksum]{likely: func() []string {
		return slices.Concat(questions().Paths, pathsOf(witnesses(bootstrap.Merge(questions().Configs...).AllFiles())))
	}}
	return cached
}

// memo keeps answers by the name that was asked about. A nil one keeps none.
type memo[T any] struct {
	// likely lists the names that go with the first question.
	likely func() []string

	mu    sync.Mutex
	known map[string]T
}

// recall returns an answer for each name, as ask does.
func (m *memo[T]) recall(ctx context.Context, names []string, ask func(context.Context, []string) ([]T, error)) ([]T, error) {
	if m == nil {
		return ask(ctx, names)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	var open []string
	if m.known == nil {
		m.known, open = map[string]T{}, m.likely()
	}
	open = slices.DeleteFunc(slices.Concat(open, names), func(name string) bool {
		_, known := m.known[name]
		return known
	})
	if len(open) > 0 {
		open = slices.Compact(slices.Sorted(slices.Values(open)))
		answers, err := ask(ctx, open)
		if err != nil {
			return nil, err
		}
		for i, name := range open {
			m.known[name] = answers[i]
		}
	}
	answers := make([]T, len(names))
	for i, name := range names {
		answers[i] = m.known[name]
	}
	return answers, nil
}
