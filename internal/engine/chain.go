package engine

import "context"

// Chain builds a graph in which each step waits for the one before.
type Chain struct {
	Graph *Graph
	// Phase is the phase of the steps that are added next.
	Phase Phase
	// last holds the step that Then added last, if any, and parallel the steps that Beside has added since.
	last, parallel []*Step
}

// NewChain returns an empty chain.
func NewChain() *Chain { return &Chain{Graph: &Graph{}} }

// Then adds a step that waits for all the steps before it.
func (c *Chain) Then(step Step) *Step {
	step.Phase = c.Phase
	added := c.Graph.Add(step).After(c.last...).After(c.parallel...)
	c.last, c.parallel = []*Step{added}, nil
	return added
}

// Beside adds steps that wait for all the steps before them, but not for each other.
func (c *Chain) Beside(steps ...Step) {
	earlier := c.parallel
	for _, step := range steps {
		step.Phase = c.Phase
		c.parallel = append(c.parallel, c.Graph.Add(step).After(earlier...).After(c.last...))
	}
}

// Step adds a step with one check.
func (c *Chain) Step(id, title string, check Check) *Step {
	return c.Then(Step{ID: id, Title: title, Check: check})
}

// Stage adds a graph that is built when its turn comes, from what the state holds by then.
func (c *Chain) Stage(id, title string, build func(context.Context) (*Graph, error)) *Step {
	return c.Then(Step{ID: id, Title: title, Expand: build})
}
