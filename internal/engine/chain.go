package engine

import (
	"context"
)

// Chain builds a graph in which each step waits for the one before.
type Chain struct {
	Graph *Graph
	// Phase is that of the steps that are added next.
	Phase Phase
	Last  *Step
}

func NewChain() *Chain { return &Chain{Graph: &Graph{}} }

func (s *Chain) Then(step Step) *Step {
	step.Phase = s.Phase
	added := s.Graph.Add(step)
	if s.Last != nil {
		added.After(s.Last)
	}
	s.Last = added
	return added
}

func (s *Chain) Step(id, title string, check Check) *Step {
	return s.Then(Step{ID: id, Title: title, Check: check})
}

// Stage adds a graph that is built when its turn comes, from what the state holds by then.
func (s *Chain) Stage(id, title string, build func(context.Context) (*Graph, error)) *Step {
	return s.Then(Step{ID: id, Title: title, Expand: build})
}
