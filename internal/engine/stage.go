package engine

import (
	"context"

	"example.com/kcl/internal/failure"
)

// path is the ID by which a step is known outside its own graph.
func (s *Step) path() string {
	if s.stage == nil {
		return s.ID
	}
	return s.stage.path() + ":" + s.ID
}

// expand builds a stage's graph. Its steps take the stage's phase.
func (s *Step) expand(ctx context.Context) (g *Graph, err error) {
	err = failure.Guarded(func() (err error) {
		g, err = s.Expand(ctx)
		return err
	})()
	if err != nil {
		return nil, err
	}
	for _, inner := range g.steps {
		inner.stage, inner.Phase = s, s.Phase
	}
	return g, g.Validate()
}

// innerFailure is the failure of a stage's step, which has been reported as that step's.
type innerFailure struct{ error }

func (f innerFailure) Unwrap() error { return f.error }

// runStage builds the stage's graph with the deadline and retries of a check, and then runs it.
func (r *run) runStage(ctx context.Context, s *Step, t ticket) error {
	var g *Graph
	building := *s
	building.Check = func(ctx context.Context) (_ Verdict, err error) {
		g, err = s.expand(ctx)
		return Done(""), err
	}
	if _, err := r.converge(ctx, &building, t); err != nil {
		return err
	}
	r.announce(s.event(StepsAdded, ""), g)
	switch finished, err := r.complete(ctx, g); {
	case err != nil:
		return innerFailure{err}
	case !finished:
		return errAbandoned
	}
	return nil
}

// planStage sums up the plan of a stage's graph as one verdict.
func planStage(ctx context.Context, s *Step) ([]Planned, Verdict, error) {
	g, err := s.expand(ctx)
	if err != nil {
		return nil, Verdict{}, err
	}
	inner, err := Plan(ctx, g)
	for _, step := range inner {
		if step.Outlook != IsDone {
			return inner, Verdict{}, err
		}
	}
	return inner, Done(""), err
}
