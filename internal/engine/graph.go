// Package engine runs a graph of steps and reports what happens as events.
//
// A step has one read-only check, which answers done, wait or change. The
// engine checks, applies or waits, and checks again until the step is done, so
// a first run, a resumed run and a dry run are the same code.
package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// DefaultTimeout bounds a step that sets no timeout of its own.
const DefaultTimeout = 3 * time.Minute

// Phase is a part of an operation, as the user sees it.
type Phase string

// Milestone is a point that a cluster has reached, and that later decisions depend on.
type Milestone string

// Check observes the cloud or a node, and must not change anything.
type Check func(ctx context.Context) (Verdict, error)

// Step is one unit of work.
type Step struct {
	// ID is unique in its graph, and has the form kind or kind/name. It appears in events, and is never saved in the state.
	ID    string
	Title string
	Phase Phase
	// Node names the node that the step works on, if there is one.
	Node    string
	Timeout time.Duration
	// Milestone, if set, is saved before the step's first change is attempted.
	Milestone Milestone
	// Fix is the advice for an error or a timeout that has none of its own.
	Fix   string
	Check Check
	// Tolerate, if set, lets the run continue when the step fails or times out. It returns the step's note.
	Tolerate func(error) string
	// Expand, in place of Check, makes the step a stage: it is done when the graph that
	// Expand builds is. It must change nothing, and is called once the step's needs are done.
	// A stage has no timeout, as each of its steps has one.
	Expand func(ctx context.Context) (*Graph, error)

	// stage is the step whose graph this one is in, if any.
	stage *Step
	// replaysStage is set for a step of Replay that stands for a stage.
	replaysStage bool

	needs []*Step
}

// Kind is the part of the ID before the slash.
func (s *Step) Kind() string { return kindOf(s.ID) }

func kindOf(id string) string {
	kind, _, _ := strings.Cut(id, "/")
	return kind
}

// Reaches sets the step's milestone, and returns s.
func (s *Step) Reaches(milestone Milestone) *Step {
	s.Milestone = milestone
	return s
}

// After makes s wait for other steps, and returns s.
func (s *Step) After(others ...*Step) *Step {
	for _, other := range others {
		if !slices.Contains(s.needs, other) {
			s.needs = append(s.needs, other)
		}
	}
	return s
}

// Out is a value that a step will have found once it is done.
type Out[T any] struct {
	Step  *Step
	value *T
}

// Output gives s a check that also finds a value.
func Output[T any](s *Step, check func(context.Context) (T, Verdict, error)) Out[T] {
	out := Out[T]{Step: s, value: new(T)}
	s.Check = func(ctx context.Context) (Verdict, error) {
		value, verdict, err := check(ctx)
		if err == nil && verdict.kind == done {
			*out.value = value
		}
		return verdict, err
	}
	return out
}

// Then hands the value to use each time the step is found done, before any step
// that waits for it starts. An error from use fails the step.
func (o Out[T]) Then(use func(T) error) {
	check := o.Step.Check
	o.Step.Check = func(ctx context.Context) (Verdict, error) {
		verdict, err := check(ctx)
		if err == nil && verdict.kind == done {
			err = use(*o.value)
		}
		return verdict, err
	}
}

// Input makes s wait for out's step. The function that it returns is the only
// way to read the value, so a step cannot use what it does not wait for.
func Input[T any](s *Step, out Out[T]) func() T {
	s.After(out.Step)
	return func() T { return *out.value }
}

// Graph is a set of steps, in the order in which they were declared.
type Graph struct {
	steps []*Step
}

// Add puts a step in the graph and returns it.
func (g *Graph) Add(s Step) *Step {
	if s.Timeout == 0 {
		s.Timeout = DefaultTimeout
	}
	g.steps = append(g.steps, &s)
	return &s
}

// Only removes the steps of all other phases, which frees their memory, and returns the graph.
func (g *Graph) Only(phases []Phase) *Graph {
	g.steps = slices.DeleteFunc(g.steps, func(s *Step) bool { return !slices.Contains(phases, s.Phase) })
	return g
}

// Validate rejects duplicate IDs, needs from outside the graph, and cycles.
func (g *Graph) Validate() error {
	byID := make(map[string]*Step, len(g.steps))
	for _, s := range g.steps {
		if byID[s.ID] != nil {
			return fmt.Errorf("two steps have the ID %s", s.ID)
		}
		if s.Check == nil && s.Expand == nil {
			return fmt.Errorf("step %s has no check", s.ID)
		}
		byID[s.ID] = s
	}
	for _, s := range g.steps {
		for _, need := range s.needs {
			if byID[need.ID] != need {
				return fmt.Errorf("step %s needs %s, which is not in the graph", s.ID, need.ID)
			}
		}
	}
	return g.findCycle()
}

func (g *Graph) findCycle() error {
	queue := newQueue(g)
	for s := queue.next(); s != nil; s = queue.next() {
		queue.finish(s)
	}
	for _, s := range g.steps {
		if queue.unmet[s] > 0 {
			return fmt.Errorf("step %s is in or behind a cycle", s.ID)
		}
	}
	return nil
}
